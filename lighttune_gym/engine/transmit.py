"""What truly happens to a grant: parallel HARQ processes, soft combining, a retry limit and control errors."""

import math

import numpy as np

from lighttune_gym.channel.streams import normal, uniform
from lighttune_gym.engine.control import chance_of, happens
from lighttune_gym.engine.memo import copy_soft, next_history
from lighttune_gym.engine.state import (
    FIRST_BLOCKS,
    HELD_ROW,
    HIGHEST_TOLD_DB,
    LOWEST_TOLD_DB,
    PASSED_ROW,
    SINR_ROW,
    Links,
)
from lighttune_gym.engine.timing import phase_of
from lighttune_gym.engine.windows.bank import add_slot_information, received_sinr_db
from lighttune_gym.engine.world import World
from lighttune_gym.kernels.jit import helper
from lighttune_gym.phy.csi import NO_SIGNAL_DB
from lighttune_gym.phy.decoding import success_chance

NO_PROCESS = -1
_LEAST_ERROR_DB = 0.5  # of a measured SINR, however many pilots it has; our choice
_PILOTS_PER_PRB = 12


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
def _receive(world: World, process: np.void, soft: np.ndarray, channel: int, slot: int) -> float:
    """Add a slot's information to the soft buffer, and return the chance of being decoded by now."""
    held = soft[HELD_ROW]
    passed = soft[PASSED_ROW]
    grant = process["grant"]
    block_format = world.formats[grant["format"]]
    if not process["n_received"]:
        for block in range(block_format["n_code_blocks"]):
            held[block] = passed[block] = 0.0
    first_prb = grant["first_prb"]
    n_prb = grant["n_prb"]
    blocks = (0, block_format["n_code_blocks"])
    add_slot_information(world.windows, channel, slot, block_format, first_prb, n_prb, blocks, world.tables, held)
    return success_chance(block_format, process["n_received"], held, passed, world.tables)


@helper
def _chance(world: World, process: np.void, soft: np.ndarray, channel: int, slot: int, draw: float) -> float:
    """Do as `_receive`, from the memo if possible. The soft buffer is left as it is where the draw succeeds."""
    memo = world.memo
    n_code_blocks = world.formats[process["grant"]["format"]]["n_code_blocks"]
    history = next_history(process, channel, slot) if len(memo.entries) else 0
    place = history & (len(memo.entries) - 1)
    if history and memo.entries[place]["history"] == history:
        chance = memo.entries[place]["chance"]
        if draw >= chance:
            copy_soft(memo.soft[place], soft, n_code_blocks)
    else:
        chance = _receive(world, process, soft, channel, slot)
        if history:
            memo.entries[place]["history"] = history
            memo.entries[place]["chance"] = chance
            copy_soft(soft, memo.soft[place], n_code_blocks)
    process["history"] = history
    return chance


@helper
def _expect(state: np.void, failure: float) -> None:
    """Enter a first transmission's chance to fail. Given the channel, blocks fail independently."""
    truth = state["truth"]
    truth["expected_failures"] += failure
    if state["n_blocks"] < FIRST_BLOCKS:
        truth["early_sent"] += 1
        truth["early_failures"] += failure
    state["n_blocks"] += 1
    truth["expected_two_in_a_row"] += failure * state["last_failure"]
    truth["expected_three_in_a_row"] += failure * state["last_two_failures"]
    state["last_two_failures"] = failure * state["last_failure"]
    state["last_failure"] = failure


@helper
def _measured_sinr_db(world: World, grant: np.void, channel: int, slot: int) -> float:
    """Return a transmission's SINR as its receiver measures it, with an error as that of a report."""
    header = world.windows.headers[channel]
    block_format = world.formats[grant["format"]]
    sinr_db = received_sinr_db(world.windows, channel, slot, block_format, grant["first_prb"], world.tables)
    if header["received_key"]:
        variance = 4.343**2 * (1 + 2 * 10 ** (-sinr_db / 10)) / (_PILOTS_PER_PRB * grant["n_prb"])
        sinr_db += min(math.sqrt(_LEAST_ERROR_DB**2 + variance), 6.0) * normal(header["received_key"], slot)
    return max(sinr_db + header["bias_db"], NO_SIGNAL_DB)


@helper
def _quantised_db(sinr_db: float, step_db: float) -> float:
    """Return the middle of an SINR's step."""
    within_db = min(max(sinr_db, LOWEST_TOLD_DB), HIGHEST_TOLD_DB - step_db / 2)
    return LOWEST_TOLD_DB + step_db * (math.floor((within_db - LOWEST_TOLD_DB) / step_db) + 0.5)


@helper
def _log(logged: np.void, state: np.void, sent: np.void, n_prb: int, is_measured: bool) -> None:
    logged["slot"] = sent["slot"]
    logged["user"] = state["n_users"]
    logged["sinr_db"] = sent["sinr_db"] if is_measured and sent["sinr_db"] > NO_SIGNAL_DB else math.nan
    logged["prbs"] = n_prb
    logged["mcs"] = sent["mcs"]
    logged["rank"] = sent["rank"]
    logged["ri"] = state["reported_rank"]
    logged["cqi"] = state["reported_cqi"]
    logged["ack"] = sent["ack"]


@helper
def transmit(world: World, link: int, index: int, channel: int, slot: int) -> None:
    """Send the grant of a link's process, and put its outcome on the way."""
    links = world.links
    windows = world.windows
    timing = world.timing
    state = links.states[link]
    process = links.processes[link, index]
    truth = state["truth"]
    heard = state["heard"]
    grant = process["grant"]
    block_format = world.formats[grant["format"]]
    attempt = process["failed_attempts"] + 1
    control = links.control
    key = windows.headers[channel]["control_key"]
    sinr_lin = windows.mean_sinr_lin[channel, slot - windows.headers[channel]["start"]]

    # A UE that misses the grant receives nothing and stays silent, which the gNB takes as a NACK.
    has_grant = not happens(control.grant_miss, sinr_lin, key, 2 * slot)
    decoded = False
    if not process["is_decoded"] and (has_grant or attempt == 1):
        # One draw serves all attempts of a block: the chance is that of being decoded *by* this attempt.
        draw = uniform(windows.headers[channel]["decoding_key"], process["first_slot"])
        chance = _chance(world, process, links.soft[link, index], channel, slot, draw)
        process["is_decoded"] = decoded = has_grant and draw < chance
        process["n_received"] += has_grant
        if attempt == 1:
            _expect(state, 1 - chance * (1 - chance_of(control.grant_miss, sinr_lin)))
    is_unanswered = index >= links.n_answered_processes
    is_misheard = not is_unanswered and happens(
        control.ack_miss if process["is_decoded"] else control.nack_to_ack, sinr_lin, key, 2 * slot + 1
    )
    ack = has_grant and process["is_decoded"] != is_misheard
    is_last = ack or is_unanswered or attempt == links.max_transmissions

    if decoded:
        truth["delivered_bits"] += grant["payload_bits"]
    if attempt == 1:
        heard["n_blocks_started"] += 1
        truth["first_sent"] += 1
        truth["first_failed"] += not decoded

    answer_slot = slot + phase_of(slot, timing)["feedback_wait_slots"]
    process["ready_slot"] = slot + 1 if is_unanswered else answer_slot
    state["n_failed"] += int(not is_last) - int(attempt > 1)
    process["failed_attempts"] = 0 if is_last else attempt

    heard["n_sent"] += 1
    sent = latest_sent(links, link)
    sent["slot"] = slot
    sent["heard_slot"] = answer_slot + timing.agent_lag_slots
    sent["step"] = process["step"]
    sent["action"] = process["action"]
    sent["attempt"] = attempt
    sent["rank"] = block_format["rank"]
    sent["mcs"] = block_format["mcs"]
    sent["age_slots"] = slot + 1 - process["first_slot"]
    sent["ack"] = ack
    sent["is_unanswered"] = is_unanswered
    sent["delivers"] = decoded
    sent["is_last"] = is_last
    if links.feedback.shape[1] > SINR_ROW:
        sent["sinr_db"] = NO_SIGNAL_DB
        if has_grant and not is_misheard:  # It is lost with the answer that carries it.
            sinr_db = _measured_sinr_db(world, grant, channel, slot)
            sent["sinr_db"] = _quantised_db(sinr_db, links.sinr_step_db) if links.sinr_step_db else sinr_db
    sent["is_lost"] = is_last and not process["is_decoded"]
    sent["rewarded_bits"] = grant["payload_bits"] if ack and process["is_decoded"] else 0
    if attempt == 1 and truth["first_sent"] <= links.log.shape[1]:
        _log(links.log[link, truth["first_sent"] - 1], state, sent, grant["n_prb"], links.feedback.shape[1] > SINR_ROW)
