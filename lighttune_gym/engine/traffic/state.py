"""The records of packets and queues.

A user's packets form one stream of bits, numbered from 0. Queues and blocks hold *pieces* of that stream.
"""

import math
from typing import NamedTuple

import numpy as np

from lighttune_gym.config.own_scheduler import SCHEDULERS
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.subjects import TRAFFICS
from lighttune_gym.engine.state import counts
from lighttune_gym.engine.traffic.replay import Trace
from lighttune_gym.engine.traffic.sessions import SessionTable, session_table

OWN_SCHEDULER = len(SCHEDULERS)
PIECES_PER_BLOCK = 16
MAX_RETURNED_PIECES = 4096  # of one user
SLOTS_REMEMBERED = 128  # for pictures; a power of two
# Histograms have bins of equal ratio, 1.2 % wide, from 0.001 to 10,000,000.
BINS_PER_DECADE, LOWEST_DECADE, N_BINS = 200, -3, 2000


TOTALS = np.dtype(
    [
        *counts("n_grants", "used_prbs", "offered_prbs").descr,  # the last in slots that carry data
        ("delays_ms", np.int64, (N_BINS,)),  # a histogram of the packets
        ("throughputs_mbps", np.int64, (N_BINS,)),
    ]
)
SOURCE = np.dtype(
    [
        ("key", np.int64),
        ("n_drawn", np.int64),
        ("traffic", np.int64),  # index into TRAFFICS
        ("is_session", np.bool_),
        # The user's rows of a trace, and the trace's time as the episode starts.
        ("next_row", np.int64),
        ("end_row", np.int64),
        ("start_ms", np.float64),
        # The next packet, which has not arrived yet.
        ("arrival_ms", np.float64),
        ("size_bits", np.int64),
        ("budget_ms", np.float64),  # infinite where there is none
    ],
    align=True,
)
QUEUE = counts(
    # Places in the stream.
    "first_bit",  # Those before it belong to packets that are delivered or late.
    "next_bit",  # the first that has never been sent
    "end_bit",
    *("first_packet", "end_packet"),
    "n_returned",  # pieces of lost blocks
    "ready_bits",  # that a grant could take in this slot
)
TURN = np.dtype(
    [
        ("reported_bits", np.float64),  # that the latest report promises on the whole band
        ("average_bits", np.float64),  # in a slot, at the reported rates
        ("last_grant", np.int64, (2,)),  # in each kind of slot: its number in the cell, from 1
        ("last_grant_slot", np.int64),
    ]
)
# What became of a user's packets. It is for scores, and no observation reads it.
FATE = np.dtype(
    [
        *counts(
            *("arrived_bits", "dropped_bits"),
            *("packets", "finished_packets", "refused_packets", "late_packets"),
            *("due_packets", "on_time_packets"),  # whose deadline falls within the episode
        ).descr,
        ("delay_sum_ms", np.float64),  # of the finished packets
        ("throughput_sum_mbps", np.float64),  # of all
    ]
)
USER = np.dtype([("source", SOURCE), ("queue", QUEUE), ("turn", TURN), ("fate", FATE)])
PACKET = np.dtype(
    [
        ("arrival_ms", np.float64),
        ("budget_ms", np.float64),
        *counts(
            *("first_bit", "end_bit"),
            "delivered_bits",
            "open_bits",  # that may still be delivered
            "known_slot",  # from which the gNB knows that none is open
        ).descr,
    ]
)
# What a user's own scheduler is told of each user.
CANDIDATE = np.dtype(
    [
        ("ue", np.int64),
        *[(name, np.float64) for name in ("queue_bits", "head_delay_ms", "budget_ms", "reported_bits", "average_bits")],
    ]
)
PIECE = counts("first_bit", "end_bit", "ready_slot")


class Settings(NamedTuple):
    """The cell's fields, as kernels take them."""

    n_ues: int
    slot_ms: float
    episode_ms: float
    scheduler: int  # index into SCHEDULERS, or OWN_SCHEDULER
    fairness_weight: float  # of one slot in the proportional-fair average
    special_share: float  # what a special slot carries, of a full one
    traffics: np.ndarray  # [ue]: index into TRAFFICS
    packet_bits: np.ndarray  # [kind of traffic], on average
    packet_gaps_ms: np.ndarray  # likewise
    file_spread: float
    has_sessions: bool
    trace: Trace
    budget_ms: float  # infinite where there is none
    least_grant_prbs: int
    rlc_delay_slots: int
    report_slots: int  # between two buffer reports of a user; 1 where the queue is the gNB's own
    report_delay_slots: int  # from one of those to the first block that it can bring about
    keeps_owners: bool  # of the PRBs, as a single cell does
    sessions: SessionTable
    warm_up_ms: float  # Packets that arrive earlier are not scored.


class Traffic(NamedTuple):
    """The traffic of several cells."""

    states: np.ndarray  # [cell] TOTALS
    owners: np.ndarray  # [cell, slot % SLOTS_REMEMBERED, prb]: 1 + the user, negative in a retransmission, else 0
    users: np.ndarray  # [link] USER
    packets: np.ndarray  # [link, number % queue_packets] PACKET
    returned: np.ndarray  # [link, place] PIECE: lost, and to be sent again; the earliest first
    cargo: np.ndarray  # [link, process, place] PIECE: what each block carries, up to the first empty piece
    reported_bits: np.ndarray  # [rank, CQI]
    block_bits: np.ndarray  # [kind of slot, action, PRBs]
    candidates: np.ndarray  # [cell, ue] CANDIDATE
    priorities: np.ndarray  # [cell, ue]: what a user's own scheduler has made of those
    settings: Settings

    def begin(self, cells: slice, keys: list[int]) -> None:
        """Start cells anew, with each user's key. Packets and pieces are overwritten before they are read."""
        users = self.users.reshape(len(self.states), -1)[cells]
        self.states[cells], self.owners[cells], users[:] = 0, 0, 0
        users["source"]["key"] = keys
        users["source"]["traffic"] = self.settings.traffics


def _settings(scenario: Scenario, trace: Trace, warm_up_ms: float) -> Settings:
    of_files = 8.0 * scenario.file_bytes, 1e3 / scenario.files_per_s
    of_others = {
        "xr": (1e6 * scenario.xr_mbps / scenario.xr_fps, 1e3 / scenario.xr_fps),
        "periodic": (8.0 * scenario.packet_bytes, scenario.period_ms),
    }
    packet_bits, packet_gaps_ms = np.array([of_others.get(name, of_files) for name in TRAFFICS]).T.copy()
    return Settings(
        n_ues=scenario.n_users,
        slot_ms=scenario.slot_ms,
        episode_ms=scenario.episode_slots * scenario.slot_ms,
        scheduler=SCHEDULERS.index(scenario.scheduler) if scenario.scheduler in SCHEDULERS else OWN_SCHEDULER,
        fairness_weight=-math.expm1(-scenario.slot_ms / scenario.fairness_ms),
        special_share=scenario.data_res(1, scenario.n_slot_kinds - 1) / scenario.data_res(1),
        traffics=np.resize([TRAFFICS.index(name) for name in scenario.traffics], scenario.n_users),
        packet_bits=packet_bits,
        packet_gaps_ms=packet_gaps_ms,
        file_spread=scenario.file_spread,
        has_sessions=scenario.traffic == "sessions",
        trace=trace,
        budget_ms=scenario.budget_ms or math.inf,
        least_grant_prbs=scenario.least_grant_prbs,
        rlc_delay_slots=math.ceil(scenario.rlc_delay_ms / scenario.slot_ms - 1e-9),
        report_slots=math.ceil(scenario.buffer_report_ms / scenario.slot_ms - 1e-9) if scenario.is_uplink else 1,
        report_delay_slots=scenario.harq_delay_slots * scenario.is_uplink,
        keeps_owners=not scenario.n_sites,
        sessions=session_table(),
        warm_up_ms=float(warm_up_ms),
    )


def bytes_of_a_queue(scenario: Scenario) -> int:
    """Return about how much memory one user's takes."""
    return scenario.queue_packets * PACKET.itemsize + MAX_RETURNED_PIECES * PIECE.itemsize


def new_traffic(scenario: Scenario, n_cells: int, formats: np.ndarray, trace: Trace, warm_up_ms: float) -> Traffic:
    """Allocate the queues, given the formats of every width."""
    sizes_bits = formats["size_bits"].reshape(scenario.n_slot_kinds, scenario.n_prb, -1)
    block_bits = np.pad(sizes_bits.swapaxes(1, 2), [(0, 0), (0, 0), (1, 0)]).astype(np.int32, "C")
    by_cqi = list(scenario.mcs_of_cqi.values())
    reported_bits = np.zeros((5, 16))
    reported_bits[list(scenario.ranks)] = sizes_bits[0, -1].reshape(len(scenario.ranks), -1)[:, [by_cqi[0], *by_cqi]]
    n_links = n_cells * scenario.n_users
    return Traffic(
        states=np.zeros(n_cells, TOTALS),
        owners=np.zeros((n_cells, SLOTS_REMEMBERED, scenario.n_prb), np.int8),
        users=np.zeros(n_links, USER),
        packets=np.zeros((n_links, scenario.queue_packets), PACKET),
        returned=np.zeros((n_links, MAX_RETURNED_PIECES), PIECE),
        cargo=np.zeros((n_links, scenario.harq_processes, PIECES_PER_BLOCK), PIECE),
        reported_bits=reported_bits,
        block_bits=block_bits,
        candidates=np.zeros((n_cells, scenario.n_users), CANDIDATE),
        priorities=np.zeros((n_cells, scenario.n_users)),
        settings=_settings(scenario, trace, warm_up_ms),
    )
