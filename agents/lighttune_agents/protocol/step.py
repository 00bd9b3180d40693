"""A step and a link as the kernels of compiled agents read them: what `Reader` and `LinkInfo` are to Python."""

from typing import Any, NamedTuple

import numpy as np

from lighttune_agents.protocol.agent import Infos
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper
from lighttune_gym.phy import capacity_bits, sinr_db_at

MAX_RANK, MAX_LEVELS = 4, 29
NO_SIGNAL_DB = -30.0
MAX_ACTIONS = MAX_RANK * MAX_LEVELS
_FIELD = np.dtype([("start", np.int64), ("slope", np.float64), ("middle", np.float64)])
_FIELDS = (
    *("ri", "cqi", "sinr_db", "average_ri", "average_sinr_db", "past_ri", "past_sinr_db", "csi_age_slots", "new_block"),
    *("acks", "nacks", "capacity_sinr_db", "snr_db", "delay_spread_ns", "doppler_hz"),
    *("queue_bits", "head_delay_ms", "free_prbs", "slots_since_grant"),
)


def record(**kinds: Any) -> np.dtype:
    """Return a record of the named types; a pair is a type and a shape."""
    return np.dtype(
        [(name, *kind) if isinstance(kind, tuple) else (name, kind) for name, kind in kinds.items()], align=True
    )


LINK = record(
    **dict.fromkeys(("n_ranks", "n_levels", "n_actions", "n_prb", "max_transmissions"), int),
    **dict.fromkeys(("csi_period_slots", "harq_delay_slots", "harq_processes"), int),
    slot_ms=float,
    is_ue=bool,  # The agent then measures every rank, and decides once a period.
    is_in_cell=bool,
    is_uplink=bool,
    has_packets=bool,  # and sees their queue
    budget_ms=float,  # 0 without one
    ranks=(int, MAX_RANK),
    first_action=(int, MAX_RANK + 1),  # by rank
    level_of_cqi=(int, 16),
    block_bits=(int, MAX_ACTIONS),
    **dict.fromkeys(_FIELDS, _FIELD),
)
REPORT = record(rank=int, cqi=int, sinr_db=float, sinr_db_by_rank=(float, MAX_RANK))


class Step(NamedTuple):
    """The first axis is the row; the outcomes' second is the entry."""

    n_actions: int
    rows: np.ndarray  # the active ones
    observations: np.ndarray
    feedback: np.ndarray
    action: np.ndarray
    attempt: np.ndarray
    chosen_step: np.ndarray
    sent_slot: np.ndarray
    mcs: np.ndarray
    slot: np.ndarray
    new_report: np.ndarray
    # Those of the uplink, which are empty on the downlink.
    sinr_db: np.ndarray
    max_prbs: np.ndarray
    headroom_db: np.ndarray


STEP_KEYS = ("harq_feedback", "harq_action", "harq_attempt", "harq_step", "harq_slot", "harq_mcs", "slot", "new_report")


UPLINK_KEYS = {"harq_sinr_db": np.zeros((0, 0)), "max_prbs": np.zeros(0, np.int64), "power_headroom_db": np.zeros(0)}


def step_of(n_actions: int, observations: np.ndarray, infos: Infos) -> Step:
    """Gather a batch's arrays."""
    of_uplink = map(infos.get, UPLINK_KEYS, UPLINK_KEYS.values())
    return Step(n_actions, infos["active"].nonzero()[0], observations, *map(infos.__getitem__, STEP_KEYS), *of_uplink)


def link_record(link: LinkInfo) -> np.ndarray:
    """Return an array of one LINK."""
    links = np.zeros(1, LINK)
    own, n_levels = links[0], len(link.levels)
    for name in "n_actions", "n_prb", "max_transmissions", "csi_period_slots", "harq_delay_slots", "harq_processes":
        own[name] = getattr(link, name)
    own["n_ranks"], own["n_levels"], own["slot_ms"] = len(link.ranks), n_levels, link.slot_ms
    own["is_ue"], own["is_uplink"] = link.family == "ue", link.direction == "uplink"
    if link.cell:
        own["is_in_cell"], own["budget_ms"] = True, link.cell.budget_ms or 0
        own["has_packets"] = link.cell.traffic != "full" and "queue_bits" in link.fields
    own["ranks"][: len(link.ranks)] = link.ranks
    own["first_action"][list(link.ranks)] = range(0, link.n_actions, n_levels)
    own["level_of_cqi"], own["block_bits"][: link.n_actions] = link.level_of_cqi, link.block_bits
    for name in link.fields.keys() & _FIELDS:
        field = link.fields[name]
        own[name] = field.start, (field.high - field.low) / 2, (field.high + field.low) / 2
    return links


@helper
def read(step: Step, row: int, field: Any, index: int) -> float:
    """Return an element of one of a LINK's fields, in its unit; on a logarithmic scale, its log10."""
    scaled = np.float64(step.observations[row, field["start"] + index])
    if not -1 <= scaled <= 1:
        raise ValueError("observation must be the env's own, scaled from -1 to 1")
    return scaled * field["slope"] + field["middle"]


@helper
def read_whole(step: Step, row: int, field: Any, index: int) -> int:
    """Do the same for an integer."""
    return int(np.rint(read(step, row, field, index)))


@helper
def read_report(step: Step, row: int, link: Any, report: Any) -> None:
    """Write the latest REPORT. A gNB knows one rank, and takes the others to have the same capacity."""
    report["rank"] = rank = read_whole(step, row, link["ri"], 0)
    column = rank - 1 if link["is_ue"] else 0
    report["cqi"], report["sinr_db"] = (
        read_whole(step, row, link["cqi"], column),
        read(step, row, link["sinr_db"], column),
    )
    bits = capacity_bits(rank, report["sinr_db"])
    for other in range(MAX_RANK):
        known = read(step, row, link["sinr_db"], other) if link["is_ue"] else sinr_db_at(other + 1, bits)
        report["sinr_db_by_rank"][other] = known


@helper
def count_outcomes(step: Step, row: int) -> int:
    """Return how many entries are in use."""
    count = 0
    while count < step.attempt.shape[1] and step.attempt[row, count]:
        if not (0 <= step.action[row, count] < step.n_actions and step.mcs[row, count] < MAX_LEVELS):
            raise ValueError("info's harq_action and harq_mcs must be among the link's actions and MCS")
        count += 1
    return count


@helper
def count_first(step: Step, row: int) -> tuple[int, int]:
    """Return how many first transmissions were answered, and how many of those by a NACK."""
    n_blocks = n_nacks = 0
    for entry in range(count_outcomes(step, row)):
        n_blocks += step.attempt[row, entry] == 1
        n_nacks += step.attempt[row, entry] == 1 and step.feedback[row, entry] < 0
    return n_blocks, n_nacks


@helper
def was_measured(step: Step, row: int, entry: int) -> bool:
    """Return whether an outcome has an SINR: it is of the uplink, and the UE did send."""
    return len(step.sinr_db) > 0 and NO_SIGNAL_DB < step.sinr_db[row, entry] < 100


@helper
def rank_of(link: Any, action: int) -> int:
    """Return an action's rank."""
    return link["ranks"][action // link["n_levels"]]


@helper
def usual_rank(step: Step, row: int, link: Any) -> int:
    """Return the link's rank nearest to the mean of a gNB's recent reports."""
    mean, nearest = read(step, row, link["average_ri"], 0), link["ranks"][0]
    for rank in link["ranks"][1 : link["n_ranks"]]:
        nearest = rank if abs(rank - mean) < abs(nearest - mean) else nearest
    return nearest


@helper
def clipped(value: float, low: float, high: float) -> float:
    """Return a value within limits."""
    return min(max(value, low), high)


def grant_sizes(link: LinkInfo) -> tuple[np.ndarray, np.ndarray]:
    """Return a cell's block sizes [kind of slot, action, PRBs from 0] and its slots' kinds; else empty ones."""
    if link.cell is None:
        return np.zeros((1, 0, 0), np.int32), np.zeros(1, int)
    return link.cell.sizes_bits, np.array(link.cell.slot_kinds)
