"""The slot loop of a user who has the whole band and a full buffer."""

from typing import Any

import numpy as np

from lighttune_gym.jit import helper
from lighttune_gym.link.hear import forget_step, hear
from lighttune_gym.link.outer_loop import corrected_format, steer
from lighttune_gym.link.state import Links
from lighttune_gym.link.timing import Timing, phase_of
from lighttune_gym.link.transmit import NO_PROCESS, next_process, transmit
from lighttune_gym.link.windows import Windows
from lighttune_gym.phy.decoding import Tables


@helper
def begin_episode(links: Links, link: int, timing: Timing) -> None:
    """Set a cleared link to its first slot, with nothing to play yet."""
    clock, heard = links.states[link]["clock"], links.states[link]["heard"]
    clock["slot"] = clock["stop_slot"] = timing.first_slot
    clock["step"] = heard["report_number"] = -1
    forget_step(heard, links.feedback[link])


@helper
def begin_step(links: Links, link: int, action: int, timing: Timing) -> None:
    """Take a step's action."""
    clock, truth = links.states[link]["clock"], links.states[link]["truth"]
    clock["step"] += 1
    clock["action"] = action
    clock["stop_slot"] = clock["slot"] + phase_of(clock["slot"], timing)["step_slots"]
    truth["step_delivered_bits"] = truth["step_first_failed"] = 0
    forget_step(links.states[link]["heard"], links.feedback[link])


@helper
def start_block(process: Any, action: int, step: int, slot: int, slot_kind: int) -> None:
    """Give a free process a new block, but for its grant."""
    process["action"], process["step"], process["first_slot"] = action, step, slot
    process["slot_kind"], process["n_received"], process["is_decoded"] = slot_kind, 0, False


@helper
def _grant_whole_band(links: Links, link: int, process: Any, timing: Timing, formats: np.ndarray, n_prb: int) -> None:
    clock = links.states[link]["clock"]
    action, slot_kind = clock["action_in_force"], phase_of(clock["slot"], timing)["slot_kind"]
    start_block(process, action, clock["step_in_force"], clock["slot"], slot_kind)
    index = corrected_format(links, link, action, formats) if links.layout.n_mcs else action
    grant = process["grant"]
    grant["format"], grant["first_prb"], grant["n_prb"] = slot_kind * links.layout.n_per_kind + index, 0, n_prb
    grant["payload_bits"] = formats[grant["format"]]["size_bits"]


@helper
def starts_block(links: Links, link: int, timing: Timing) -> bool:
    """Return whether the link's present slot has room for a new block."""
    slot = links.states[link]["clock"]["slot"]
    index = next_process(links.processes[link], slot, phase_of(slot, timing)["slot_kind"])
    return index != NO_PROCESS and links.processes[link, index]["failed_attempts"] == 0


@helper
def run_slots(
    links: Links, link: int, windows: Windows, channel: int, timing: Timing, formats: np.ndarray, tables: Tables
) -> bool:
    """Run a link to the end of its step and return true, or note what its window lacks and return false."""
    clock, header = links.states[link]["clock"], windows.headers[channel]
    clock["needs_window"] = clock["needs_rank"] = 0
    while clock["slot"] < clock["stop_slot"]:
        slot = clock["slot"]
        if slot >= header["end"]:
            clock["needs_window"] = 1
            return False
        phase = phase_of(slot, timing)
        if not (timing.acts_by_report and phase["report_wait_slots"] and clock["step"]):
            clock["step_in_force"], clock["action_in_force"] = clock["step"], clock["action"]
        if links.layout.n_mcs:
            steer(links, link, timing)
        carries_data = phase["feedback_wait_slots"] > 0
        index = next_process(links.processes[link], slot, phase["slot_kind"]) if carries_data else NO_PROCESS
        if index != NO_PROCESS:
            process = links.processes[link, index]
            if not process["failed_attempts"]:
                _grant_whole_band(links, link, process, timing, formats, windows.n_prb)
            rank = formats[process["grant"]["format"]]["rank"]
            if not header["has_rank"][rank]:
                clock["needs_rank"] = rank
                return False
            transmit(links, link, index, windows, channel, timing, formats, tables)
        clock["slot"] += 1
        hear(links, link)
    return True
