"""What truly happens to a grant: parallel HARQ processes, soft combining, a retry limit and control errors."""

from typing import Any

import numpy as np

from lighttune_gym.channel.streams import uniform
from lighttune_gym.jit import helper
from lighttune_gym.link.control import happens
from lighttune_gym.link.state import HELD_ROW, PASSED_ROW, Links
from lighttune_gym.link.timing import Timing, phase_of
from lighttune_gym.link.windows import Windows, add_slot_information
from lighttune_gym.phy.decoding import Tables, success_chance

NO_PROCESS = -1


@helper
def next_process(processes: np.ndarray, slot: int, slot_kind: int) -> int:
    """Return the process that sends in a slot: the oldest retransmission, else a free one, else NO_PROCESS."""
    free = oldest = NO_PROCESS
    for index in range(len(processes)):
        process = processes[index]
        if process["ready_slot"] > slot:
            continue
        if not process["failed_attempts"]:
            free = index if free == NO_PROCESS else free
        elif process["slot_kind"] == slot_kind:
            is_older = oldest == NO_PROCESS or process["first_slot"] < processes[oldest]["first_slot"]
            oldest = index if is_older else oldest
    return free if oldest == NO_PROCESS else oldest


@helper
def free_process(processes: np.ndarray, slot: int) -> int:
    """Return a process that can take a new block in a slot, or NO_PROCESS."""
    for index in range(len(processes)):
        if processes[index]["ready_slot"] <= slot and not processes[index]["failed_attempts"]:
            return index
    return NO_PROCESS


@helper
def latest_sent(links: Links, link: int) -> np.void:
    """Return the SENT of a link's latest transmission."""
    return links.sent[link, (links.states[link]["heard"]["n_sent"] - 1) & (links.sent.shape[1] - 1)]


@helper
def _decodes(
    process: Any, soft: np.ndarray, slot: int, windows: Windows, channel: int, block_format: Any, tables: Tables
) -> bool:
    """Add a slot's information to the soft buffer, and return whether the block is now decoded."""
    held, passed, earlier_attempts = soft[HELD_ROW], soft[PASSED_ROW], process["n_received"]
    process["n_received"] += 1
    if not earlier_attempts:
        for block in range(block_format["n_code_blocks"]):
            held[block] = passed[block] = 0.0
    grant = process["grant"]
    add_slot_information(windows, channel, slot, block_format, grant["first_prb"], grant["n_prb"], tables, held)
    # One draw serves all attempts of a block: the chance is that of being decoded *by* this attempt.
    draw = uniform(windows.headers[channel]["decoding_key"], process["first_slot"])
    return draw < success_chance(block_format, earlier_attempts, held, passed, tables)


@helper
def transmit(
    links: Links,
    link: int,
    index: int,
    windows: Windows,
    channel: int,
    timing: Timing,
    formats: np.ndarray,
    tables: Tables,
) -> None:
    """Send the grant of process `index` in the link's present slot, and put its outcome on the way."""
    state, process = links.states[link], links.processes[link, index]
    truth, heard, grant, slot = state["truth"], state["heard"], process["grant"], state["clock"]["slot"]
    block_format, attempt = formats[grant["format"]], process["failed_attempts"] + 1
    control, key = links.control, windows.headers[channel]["control_key"]
    sinr_lin = windows.mean_sinr_lin[channel, slot - windows.headers[channel]["start"]]

    # A UE that misses the grant receives nothing and stays silent, which the gNB takes as a NACK.
    has_grant = not happens(control.grant_miss, sinr_lin, key, 2 * slot)
    decoded = has_grant and not process["is_decoded"]
    if decoded:
        process["is_decoded"] = decoded = _decodes(
            process, links.soft[link, index], slot, windows, channel, block_format, tables
        )
    is_misheard = happens(
        control.ack_miss if process["is_decoded"] else control.nack_to_ack, sinr_lin, key, 2 * slot + 1
    )
    ack = has_grant and process["is_decoded"] != is_misheard
    is_last = ack or attempt == links.max_transmissions

    if decoded:
        truth["delivered_bits"] += grant["payload_bits"]
        truth["step_delivered_bits"] += grant["payload_bits"]
    if attempt == 1:
        heard["n_blocks_started"] += 1
        truth["first_sent"] += 1
        truth["first_failed"] += not decoded
        truth["step_first_failed"] += not decoded

    process["ready_slot"] = slot + phase_of(slot, timing)["feedback_wait_slots"]
    process["failed_attempts"] = 0 if is_last else attempt

    heard["n_sent"] += 1
    sent = latest_sent(links, link)
    sent["slot"], sent["heard_slot"] = slot, process["ready_slot"] + timing.agent_lag_slots
    sent["step"], sent["action"], sent["attempt"] = process["step"], process["action"], attempt
    sent["rank"], sent["mcs"], sent["age_slots"] = (
        block_format["rank"],
        block_format["mcs"],
        slot + 1 - process["first_slot"],
    )
    sent["ack"], sent["delivers"], sent["is_last"] = ack, decoded, is_last
    sent["is_lost"] = is_last and not process["is_decoded"]
    sent["rewarded_bits"] = grant["payload_bits"] if ack and process["is_decoded"] else 0
