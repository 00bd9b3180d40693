"""The compiled step of many links: slots, then observation and reward."""

from typing import NamedTuple

import numpy as np

from lighttune_gym._jit import helper, kernel
from lighttune_gym.envs.observation import observe_harq, observe_report, observe_ue
from lighttune_gym.link.harq import IDLE, Links, begin_step, clear_feedback, run_slots
from lighttune_gym.link.timing import Timing
from lighttune_gym.link.windows import Windows
from lighttune_gym.phy.decoding import Tables

# In place of an action. The kernel leaves NO_ACTION behind, so that calling it again only resumes stalled links.
NO_ACTION, OBSERVE_ONLY = -1, -2


class Rules(NamedTuple):
    """What is fixed for a batch, beside its timing."""

    is_ue: bool
    links_per_channel: int
    csi_delay_slots: int
    peak_bits: float  # in one step
    bler_penalty: float
    undelayed_reward: bool


class Exchange(NamedTuple):
    """What Python and the kernel hand each other; the first axis is the link."""

    actions: np.ndarray
    physical: np.ndarray  # [link, element]: the observation before scaling
    observations: np.ndarray
    rewards: np.ndarray
    acked_bits: np.ndarray


@helper
def _reward(links: Links, link: int, timing: Timing, rules: Rules) -> float:
    state = links.states[link]
    bits = state["true_bits"] if rules.undelayed_reward else state["step_acked_bits"]
    failures = state["true_first_failed"] if rules.undelayed_reward else state["step_first_nacks"]
    return bits / rules.peak_bits - rules.bler_penalty * failures / timing.data_slots_per_step


@kernel
def step_links(
    exchange: Exchange,
    ue_records: np.ndarray,
    slot_records: np.ndarray,
    scaling: np.ndarray,
    links: Links,
    windows: Windows,
    timing: Timing,
    rules: Rules,
    formats: np.ndarray,
    tables: Tables,
) -> int:
    """Run each link that has an action or was stalled; return how many are stalled now.

    The family's records are a view of `exchange.physical`; the other family's are empty.
    """
    n_stalled = 0
    for link in range(len(links.states)):
        state, action = links.states[link], exchange.actions[link]
        channel = link // rules.links_per_channel if rules.links_per_channel > 1 else link
        exchange.actions[link] = NO_ACTION
        if action >= 0:
            begin_step(links, link, action, timing)
        elif action == OBSERVE_ONLY:
            clear_feedback(links, link)
            state["stop"] = state["slot"]
        elif state["stall"] == IDLE:
            continue
        state["stall"] = run_slots(links, link, windows, channel, timing, formats, tables)
        if state["stall"] != IDLE:
            n_stalled += 1
            continue

        number = state["slot"] // timing.csi_period_slots
        report = windows.reports[channel, number - windows.headers[channel]["first_report"]]
        is_new, state["seen_report"] = number != state["seen_report"], number
        if rules.is_ue:
            observe_ue(ue_records[link], links, link, report, formats)
        else:
            seen = slot_records[link]
            observe_harq(seen, links, link, formats)
            if is_new:
                observe_report(seen, report, number)
            seen["csi_age_slots"] = state["slot"] - number * timing.csi_period_slots + rules.csi_delay_slots
        for element in range(scaling.shape[1]):
            scaled = exchange.physical[link, element] * scaling[0, element] + scaling[1, element]
            exchange.observations[link, element] = min(max(scaled, np.float32(-1)), np.float32(1))
        exchange.rewards[link] = _reward(links, link, timing, rules)
        exchange.acked_bits[link] = state["step_acked_bits"]
    return n_stalled
