"""The gNB's own OLLA on top of a UE's reports, as commercial base stations run one. Its settings are our choice."""

import numpy as np

from lighttune_gym.engine.state import Links
from lighttune_gym.engine.timing import Timing
from lighttune_gym.kernels.jit import helper

_BLER_TARGET = 0.1
_NACK_STEP_DB = 0.25
_ACK_STEP_DB = _NACK_STEP_DB * _BLER_TARGET / (1 - _BLER_TARGET)
_MAX_OFFSET_DB = 40.0


@helper
def steer(links: Links, link: int, slot: int, timing: Timing) -> None:
    """Take the ACK/NACKs that have reached the gNB by a slot."""
    state, n_mcs = links.states[link], links.layout.n_mcs
    loop = state["outer_loop"]
    while loop["n_answered"] < state["heard"]["n_sent"]:
        sent = links.sent[link, loop["n_answered"] & (links.sent.shape[1] - 1)]
        if sent["heard_slot"] - timing.agent_lag_slots > slot:
            break
        loop["n_answered"] += 1
        # At either end of the table the offset changes nothing and would only wind up.
        if sent["attempt"] == 1 and not sent["is_unanswered"] and sent["mcs"] != (n_mcs - 1 if sent["ack"] else 0):
            moved_db = loop["offset_db"] + (_ACK_STEP_DB if sent["ack"] else -_NACK_STEP_DB)
            loop["offset_db"] = min(max(moved_db, -_MAX_OFFSET_DB), _MAX_OFFSET_DB)


@helper
def corrected_format(links: Links, link: int, action: int, formats: np.ndarray) -> int:
    """Return the format that the gNB sends in a full slot for a reported action."""
    sinr_db = formats[action]["threshold_db"] + links.states[link]["outer_loop"]["offset_db"] + 1e-3
    n_mcs = links.layout.n_mcs
    lowest = links.layout.n_actions + action // links.layout.n_levels * n_mcs
    for index in range(lowest + n_mcs - 1, lowest, -1):
        if formats[index]["threshold_db"] <= sinr_db:
            return index
    return lowest
