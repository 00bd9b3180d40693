"""The records of cells and of their users' links, numbered `cell * n_ues + ue`. A single link is a cell of one.

A link's record has parts with different owners. `choice` is the agent's. `truth` is what really happened, and is
for scores. `heard` is what has reached the agent; observations are made from it alone. `outer_loop` is the
gNB's, where the agent is the UE.
"""

from typing import NamedTuple

import numpy as np

from lighttune_gym.config.scenario import Scenario
from lighttune_gym.engine.control import ControlErrors, control_errors
from lighttune_gym.engine.grants import Layout
from lighttune_gym.engine.timing import Timing
from lighttune_gym.phy.details import details_of


def counts(*names: str) -> np.dtype:
    """Return a record of whole numbers."""
    return np.dtype([(name, np.int64) for name in names])


NO_USER = NO_ACTION = -1
FIRST_BLOCKS = 20
LOWEST_TOLD_DB, HIGHEST_TOLD_DB = -10.0, 38.0  # of a block's SINR that a UE tells; our choice
_STATUS_MS = 50.0  # between two status reports of RLC; our choice
# What a cell is doing. One that is left PLAYING is stalled, until Python has given it what it lacks.
UNSTARTED, PLAYING, AWAITING_ACTION, ENDED = range(4)
CELL = counts(
    "status",
    "slot",  # the one being played
    "stop_slot",  # before which the slot loop hands back to the family
    "n_opened_slots",
    "next_prb",  # the first free one in this slot
    "ue",  # whom the scheduler has named last
    "turn",  # in a network: how many cells have made their grants in this slot
    *("first_ue", "end_ue"),  # those who share the band that is being granted
    "is_named",  # Its block has yet to be sent.
    *("lacking_ue", "lacking_rank"),  # of a stalled cell; rank 0 stands for the next window
    "ranked_band",  # for which a user's own scheduler was last asked
    "lacks_priorities",  # Python has yet to call that scheduler.
    # Since the last step.
    *("acked_bits", "first_nacks", "delivered_bits", "first_failed"),
)
CHOICE = counts(
    "step",  # the present one's number; -1 before the first
    "action",
    *("step_in_force", "action_in_force"),  # the latest that has reached the gNB
)
TRUTH = np.dtype(
    [
        *counts(
            # Since the episode began, as it is sent.
            *("delivered_bits", "first_sent", "first_failed"),
            # The same, of the transmissions whose outcome has come back.
            *("started_blocks", "rank_sum", "finished_blocks", "dropped_blocks"),
        ).descr,
        # Of each user's first FIRST_BLOCKS first transmissions.
        ("early_sent", np.int64),
        ("early_failures", np.float64),
        ("expected_failures", np.float64),  # the sum of the first transmissions' exact chances to fail
        *[
            (f"expected_{count}_in_a_row", np.float64) for count in ("two", "three")
        ],  # and to end such a run of failures
    ]
)
HEARD = counts(
    # Since the episode began.
    *("n_sent", "n_answered", "n_first_answered"),
    "report_number",  # of the latest; -1 before the first
    "unreported_bits",  # delivered without an answer, and waiting for the next status report
    # Within the present step.
    *("n_outcomes", "acked_bits", "first_acks", "first_nacks", "n_blocks_started", "has_new_report"),
)
OUTER_LOOP = np.dtype([("offset_db", np.float64), ("n_answered", np.int64)])
LINK = np.dtype(
    [
        ("choice", CHOICE),
        ("truth", TRUTH),
        ("heard", HEARD),
        ("outer_loop", OUTER_LOOP),
        ("last_failure", np.float64),  # the chance that the latest first transmission has failed
        ("last_two_failures", np.float64),
        ("has_reported", np.bool_),  # in a cell
        ("reported_rank", np.int8),  # These two are those of the report in force.
        ("reported_cqi", np.int8),
        ("n_users", np.int64),  # that it has had
        ("first_report_number", np.int64),
        ("n_blocks", np.int64),  # that its present user has been sent
        ("n_failed", np.int64),  # processes that hold a block to be sent again
        ("free_from_slot", np.int64),  # A user receives one block a slot.
    ],
    align=True,
)

GRANT = np.dtype(
    [
        ("payload_bits", np.int64),
        ("format", np.int32),  # index into the formats
        ("first_prb", np.int16),
        ("n_prb", np.int16),
    ],
    align=True,
)
# A HARQ process, with the block that it holds.
PROCESS = np.dtype(
    [
        ("grant", GRANT),
        ("ready_slot", np.int64),  # from which it may send again
        ("first_slot", np.int64),
        ("step", np.int64),  # whose action the block carries
        ("earned_bits", np.int64),  # of the payload, those that were on time when it was decoded
        ("history", np.int64),  # a hash of where and how it was received so far; see `memo`
        ("action", np.int32),
        ("failed_attempts", np.int32),  # as the gNB has heard them; 0 when it is free
        ("slot_kind", np.int16),  # a block is sent again only in a slot of its own kind
        ("n_received", np.int16),  # attempts whose grant the UE did not miss
        ("is_decoded", np.bool_),
    ],
    align=True,
)
# A transmission whose outcome is on its way.
SENT = np.dtype(
    [
        ("slot", np.int64),
        ("heard_slot", np.int64),  # the first slot whose action may know the outcome
        ("step", np.int64),
        ("rewarded_bits", np.int64),  # the payload, if it is both decoded and acknowledged
        ("sinr_db", np.float64),  # as its receiver measures and tells it
        ("age_slots", np.int32),  # of its block, at the end of the slot
        ("action", np.int16),
        ("rank", np.int8),
        ("attempt", np.int8),  # from 1
        ("mcs", np.int8),
        ("ack", np.bool_),  # as it is heard
        ("is_unanswered", np.bool_),  # Its process has no feedback.
        ("delivers", np.bool_),  # Its block was decoded by this very transmission.
        ("is_last", np.bool_),
        ("is_lost", np.bool_),  # It is the last, and its block was never decoded.
    ],
    align=True,
)

# A first transmission, as a gNB would log it.
LOGGED = np.dtype(
    [
        ("slot", np.int64),
        ("user", np.int32),  # counts those that its link has had
        ("sinr_db", np.float32),  # NaN if it was not measured
        ("prbs", np.int16),
        *[(name, np.int8) for name in ("mcs", "rank", "ri", "cqi")],
        ("ack", np.bool_),
    ],
    align=True,
)

# The `harq_*` arrays of `info`, with what their unused entries hold. They are the rows of one array, so that a step
# copies them at once.
FEEDBACK_KEYS = {
    "harq_feedback": 0,
    "harq_action": -1,
    "harq_attempt": 0,
    "harq_step": -1,
    "harq_slot": -1,
    "harq_mcs": -1,
}
FEEDBACK_ROW, ACTION_ROW, ATTEMPT_ROW, STEP_ROW, SLOT_ROW, MCS_ROW = range(len(FEEDBACK_KEYS))
SINR_ROW = len(FEEDBACK_KEYS)  # Where blocks are measured there is one more, `harq_sinr_db`, whose numbers are floats.
# The rows of a soft buffer: information per bit over the attempts so far, and the chance of having been decoded.
HELD_ROW, PASSED_ROW = range(2)


def named_feedback(rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return views of the `harq_*` arrays, given [feedback row, ...]."""
    named = dict(zip(FEEDBACK_KEYS, rows, strict=False))
    return named | ({"harq_sinr_db": rows[SINR_ROW].view(np.float64)} if len(rows) > SINR_ROW else {})


class Links(NamedTuple):
    """The state of several links; the first axis of each array is the link."""

    states: np.ndarray  # [link] LINK
    processes: np.ndarray  # [link, process] PROCESS
    soft: np.ndarray  # [link, process, soft buffer row, code block]
    sent: np.ndarray  # [link, ring] SENT
    feedback: np.ndarray  # [link, feedback row, entry]: what arrived in this step
    latencies: np.ndarray  # [link, slots]: how many blocks were delivered so long after they were first sent
    details: np.ndarray  # [link, word]: those of the report in force
    log: np.ndarray  # [link, block] LOGGED: the episode's first ones, if any are kept
    max_transmissions: int
    n_answered_processes: int  # The others have their feedback disabled.
    status_slots: int  # between two status reports on the blocks of those others; 0 without any
    sinr_step_db: float  # in which a UE tells a block's SINR; 0 where the gNB measures it
    layout: Layout
    control: ControlErrors

    def clear(self, link: int | slice) -> None:
        """Forget everything. Soft buffers are cleared by each new block."""
        for array in self.states, self.processes, self.latencies:
            array.view(np.uint8).reshape(len(array), -1)[link] = 0


def new_links(
    scenario: Scenario, timing: Timing, layout: Layout, max_code_blocks: int, n_links: int, n_logged: int = 0
) -> Links:
    """Allocate links."""
    round_trip_slots = int(timing.phases["feedback_wait_slots"].max())
    longest_wait_slots = round_trip_slots + scenario.harq_processes * len(scenario.tdd_pattern)
    ring_size = 2 ** (round_trip_slots + timing.agent_lag_slots).bit_length()
    return Links(
        states=np.zeros(n_links, LINK),
        processes=np.zeros((n_links, scenario.harq_processes), PROCESS),
        soft=np.zeros((n_links, scenario.harq_processes, 2, max_code_blocks), np.float32),
        sent=np.zeros((n_links, ring_size), SENT),
        feedback=np.zeros((n_links, len(FEEDBACK_KEYS) + scenario.measures_blocks, timing.max_feedback), np.int64),
        latencies=np.zeros((n_links, (scenario.max_transmissions - 1) * longest_wait_slots + 2), np.int64),
        details=np.zeros((n_links, details_of(scenario).n_words), np.int64),
        log=np.zeros((n_links, n_logged), LOGGED),
        max_transmissions=scenario.max_transmissions,
        n_answered_processes=scenario.harq_processes - scenario.feedback_disabled_processes,
        status_slots=round(_STATUS_MS / scenario.slot_ms) if scenario.feedback_disabled_processes else 0,
        sinr_step_db=0.0 if scenario.is_uplink else (HIGHEST_TOLD_DB - LOWEST_TOLD_DB) / 2**scenario.feedback_bits,
        layout=layout,
        control=control_errors(scenario),
    )
