"""The slot loop: parallel HARQ processes, soft combining, a retry limit and delayed ACK/NACK."""

from typing import Any, NamedTuple

import numpy as np

from lighttune_gym._jit import helper
from lighttune_gym.channel.streams import uniform
from lighttune_gym.link.timing import Timing
from lighttune_gym.link.windows import Windows, add_slot_information
from lighttune_gym.phy.decoding import Tables, success_chance
from lighttune_gym.scenario import Scenario

# Why a link is not running; a positive value is the rank that its window lacks.
IDLE, NEEDS_WINDOW = 0, -1
# Rows of the feedback array.
FEEDBACK, ACTION, ATTEMPT = range(3)

# Counted over the feedback that has reached the agent.
TALLY = ("acked_bits", "first_sent", "first_failed", "finished", "dropped", "rank_sum")
LINK = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("slot", "stop", "stall", "action", "n_sent", "n_heard", "seen_report"),
            *TALLY,
            # Within the present step: what the agent heard, and what truly happened.
            *("step_heard", "step_acked_bits", "step_first_acks", "step_first_nacks"),
            *("true_bits", "true_first_sent", "true_first_failed"),
        )
    ]
)
_PROCESS = np.dtype(
    [("ready_slot", np.int64), ("first_slot", np.int64), ("action", np.int32), ("failed_attempts", np.int32)]
)
_SENT = np.dtype(
    [("heard_slot", np.int64), ("action", np.int16), ("attempt", np.int8), ("ack", np.bool_), ("age_slots", np.int32)]
)


class Links(NamedTuple):
    """The state of several links; the first axis of each array is the link."""

    states: np.ndarray
    processes: np.ndarray  # [link, process]
    soft: np.ndarray  # [link, process, (held information, chance of having passed), code block]
    sent: np.ndarray  # [link, ring]: the transmissions whose outcome is on its way
    feedback: np.ndarray  # [link, (FEEDBACK, ACTION, ATTEMPT), entry]: what arrived in this step
    latencies: np.ndarray  # [link, slots]: how many blocks were delivered so long after they were first sent
    max_transmissions: int

    def clear(self, link: int | slice, first_slot: int) -> None:
        """Forget everything. Soft buffers are cleared by each new block."""
        for array in self.states, self.processes, self.latencies:
            array.view(np.uint8).reshape(len(array), -1)[link] = 0
        self.states["slot"][link] = first_slot
        self.states["seen_report"][link] = -1


def new_links(scenario: Scenario, timing: Timing, formats: np.ndarray, n_links: int) -> Links:
    """Allocate links."""
    round_trip = int(timing.feedback_wait_slots.max())
    longest_wait = round_trip + scenario.harq_processes * len(scenario.tdd_pattern)
    return Links(
        np.zeros(n_links, LINK),
        np.zeros((n_links, scenario.harq_processes), _PROCESS),
        np.zeros((n_links, scenario.harq_processes, 2, formats["n_code_blocks"].max()), np.float32),
        np.zeros((n_links, 2 ** (round_trip + timing.agent_lag_slots).bit_length()), _SENT),
        np.zeros((n_links, 3, timing.max_feedback), np.int64),
        np.zeros((n_links, (scenario.max_transmissions - 1) * longest_wait + 2), np.int64),
        scenario.max_transmissions,
    )


@helper
def begin_step(links: Links, link: int, action: int, timing: Timing) -> None:
    """Take a step's action and clear what belongs to the step before."""
    state = links.states[link]
    state["action"] = action
    state["stop"] = state["slot"] + timing.step_slots[_phase(state["slot"], timing)]
    state["step_heard"] = state["step_acked_bits"] = state["step_first_acks"] = state["step_first_nacks"] = 0
    state["true_bits"] = state["true_first_sent"] = state["true_first_failed"] = 0
    clear_feedback(links, link)


@helper
def clear_feedback(links: Links, link: int) -> None:
    """Mark every entry as empty."""
    for entry in range(links.feedback.shape[2]):
        links.feedback[link, FEEDBACK, entry] = links.feedback[link, ATTEMPT, entry] = 0
        links.feedback[link, ACTION, entry] = -1


@helper
def _phase(slot: int, timing: Timing) -> int:
    return slot % len(timing.step_slots) if len(timing.step_slots) > 1 else 0


@helper
def next_process(processes: np.ndarray, slot: int) -> int:
    """Return the process that sends in a slot: the oldest retransmission, else a free one, else -1."""
    free = oldest = -1
    for index in range(len(processes)):
        process = processes[index]
        if process["ready_slot"] > slot:
            continue
        if not process["failed_attempts"]:
            free = index if free < 0 else free
        elif oldest < 0 or process["first_slot"] < processes[oldest]["first_slot"]:
            oldest = index
    return oldest if oldest >= 0 else free


@helper
def _hear(links: Links, link: int, state: Any, formats: np.ndarray) -> None:
    """Hand the agent the outcomes that reach it in time for its action on `state["slot"]`."""
    while state["n_heard"] < state["n_sent"]:
        sent = links.sent[link, state["n_heard"] & (links.sent.shape[1] - 1)]
        if sent["heard_slot"] > state["slot"]:
            return
        block_format, ack, entry = formats[sent["action"]], sent["ack"], state["step_heard"]
        links.feedback[link, FEEDBACK, entry] = 1 if ack else -1
        links.feedback[link, ACTION, entry], links.feedback[link, ATTEMPT, entry] = sent["action"], sent["attempt"]
        state["n_heard"] += 1
        state["step_heard"] += 1
        if sent["attempt"] == 1:
            state["first_sent"] += 1
            state["first_failed"] += not ack
            state["step_first_acks"] += ack
            state["step_first_nacks"] += not ack
            state["rank_sum"] += block_format["rank"]
        if ack:
            state["acked_bits"] += block_format["size_bits"]
            state["step_acked_bits"] += block_format["size_bits"]
            links.latencies[link, min(sent["age_slots"], links.latencies.shape[1] - 1)] += 1
        if ack or sent["attempt"] == links.max_transmissions:
            state["finished"] += 1
            state["dropped"] += not ack


@helper
def run_slots(
    links: Links, link: int, windows: Windows, channel: int, timing: Timing, formats: np.ndarray, tables: Tables
) -> int:
    """Run a link to the end of its step and return IDLE, or stop early and return what the window lacks."""
    state, header = links.states[link], windows.headers[channel]
    while state["slot"] < state["stop"]:
        slot = state["slot"]
        if slot >= header["end"]:
            return NEEDS_WINDOW
        wait_slots = timing.feedback_wait_slots[_phase(slot, timing)]
        index = next_process(links.processes[link], slot) if wait_slots else -1
        if index >= 0:
            process = links.processes[link, index]
            attempt = process["failed_attempts"]
            if not attempt:
                process["action"], process["first_slot"] = state["action"], slot
            block_format = formats[process["action"]]
            if not header["has_rank"][block_format["rank"]]:
                return block_format["rank"]

            held, passed = links.soft[link, index, 0], links.soft[link, index, 1]
            if not attempt:
                for block in range(block_format["n_code_blocks"]):
                    held[block] = passed[block] = 0.0
            add_slot_information(windows, channel, slot, block_format, len(tables.information), held)
            # One draw serves all attempts of a block: the chance is that of being decoded *by* this attempt.
            draw = uniform(header["decoding_key"], process["first_slot"])
            ack = draw < success_chance(block_format, attempt, held, passed, tables)

            process["ready_slot"] = slot + wait_slots
            process["failed_attempts"] = 0 if ack or attempt + 1 == links.max_transmissions else attempt + 1
            sent = links.sent[link, state["n_sent"] & (links.sent.shape[1] - 1)]
            sent["heard_slot"] = slot + wait_slots + timing.agent_lag_slots
            sent["action"], sent["attempt"], sent["ack"] = process["action"], attempt + 1, ack
            sent["age_slots"] = slot + 1 - process["first_slot"]
            state["n_sent"] += 1
            state["true_bits"] += block_format["size_bits"] * ack
            state["true_first_sent"] += not attempt
            state["true_first_failed"] += not (attempt or ack)
        state["slot"] += 1
        _hear(links, link, state, formats)
    return IDLE
