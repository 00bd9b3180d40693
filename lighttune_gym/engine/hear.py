"""What reaches the agent: each transmission's ACK or NACK, after its delay."""

import numpy as np

from lighttune_gym.engine.state import (
    ACTION_ROW,
    ATTEMPT_ROW,
    FEEDBACK_ROW,
    MCS_ROW,
    SINR_ROW,
    SLOT_ROW,
    STEP_ROW,
    Links,
)
from lighttune_gym.kernels.jit import helper


@helper
def forget_step(heard: np.void, feedback: np.ndarray) -> None:
    """Clear what belongs to the step before."""
    heard["n_outcomes"] = heard["acked_bits"] = heard["n_blocks_started"] = 0
    heard["first_acks"] = heard["first_nacks"] = heard["has_new_report"] = 0
    for entry in range(feedback.shape[1]):
        feedback[FEEDBACK_ROW, entry] = feedback[ATTEMPT_ROW, entry] = 0
        feedback[ACTION_ROW, entry] = feedback[STEP_ROW, entry] = feedback[SLOT_ROW, entry] = -1
        feedback[MCS_ROW, entry] = -1
        if len(feedback) > SINR_ROW:
            feedback[SINR_ROW, entry] = 0


@helper
def _tell(sent: np.void, heard: np.void, feedback: np.ndarray) -> None:
    ack, entry = sent["ack"], heard["n_outcomes"]
    feedback[FEEDBACK_ROW, entry] = 1 if ack else -1
    feedback[ACTION_ROW, entry] = sent["action"]
    feedback[ATTEMPT_ROW, entry] = sent["attempt"]
    feedback[STEP_ROW, entry] = sent["step"]
    feedback[SLOT_ROW, entry] = sent["slot"]
    feedback[MCS_ROW, entry] = sent["mcs"]
    if len(feedback) > SINR_ROW:
        feedback[SINR_ROW, entry] = np.float64(sent["sinr_db"]).view(np.int64)
    heard["n_outcomes"] += 1
    heard["acked_bits"] += sent["rewarded_bits"]
    if sent["attempt"] == 1:
        heard["n_first_answered"] += 1
        heard["first_acks"] += ack
        heard["first_nacks"] += not ack


@helper
def _close_books(sent: np.void, truth: np.void, latencies: np.ndarray) -> None:
    if sent["attempt"] == 1:
        truth["started_blocks"] += 1
        truth["rank_sum"] += sent["rank"]
    if sent["delivers"]:
        latencies[min(sent["age_slots"], len(latencies) - 1)] += 1
    truth["finished_blocks"] += sent["is_last"]
    truth["dropped_blocks"] += sent["is_lost"]


@helper
def hear(links: Links, link: int, cell: np.void) -> None:
    """Hand the agent the outcomes that reach it in time for its action on its cell's present slot."""
    state = links.states[link]
    heard = state["heard"]
    while heard["n_answered"] < heard["n_sent"]:
        sent = links.sent[link, heard["n_answered"] & (links.sent.shape[1] - 1)]
        if sent["heard_slot"] > cell["slot"]:
            break
        heard["n_answered"] += 1
        _close_books(sent, state["truth"], links.latencies[link])
        if sent["is_unanswered"]:
            heard["unreported_bits"] += sent["rewarded_bits"]
        else:
            _tell(sent, heard, links.feedback[link])
            cell["acked_bits"] += sent["rewarded_bits"]
            cell["first_nacks"] += sent["attempt"] == 1 and not sent["ack"]
    if heard["unreported_bits"] and cell["slot"] % links.status_slots == 0:
        heard["acked_bits"] += heard["unreported_bits"]
        cell["acked_bits"] += heard["unreported_bits"]
        heard["unreported_bits"] = 0


@helper
def action_in_flight(links: Links, link: int, back: int) -> int:
    """Return the action of the latest unanswered transmission but `back`, or -1 if there are fewer."""
    heard = links.states[link]["heard"]
    number = heard["n_sent"] - 1 - back
    return links.sent[link, number & (links.sent.shape[1] - 1)]["action"] if number >= heard["n_answered"] else -1
