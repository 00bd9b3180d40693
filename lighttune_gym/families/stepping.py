"""The parts of a step kernel that the families share.

A single link's kernel is bound to (exchange, records, links, windows, timing, rules, formats, tables), where `records`
names the fields of `exchange.physical`. For each link it calls `advance`, updates the record, and calls `publish`.
It returns how many links are stalled, and is called again once they have been served.
"""

from typing import NamedTuple

import numpy as np

from lighttune_gym.jit import helper
from lighttune_gym.link.slots import begin_episode, begin_step, run_slots
from lighttune_gym.link.state import Links
from lighttune_gym.link.timing import Timing
from lighttune_gym.link.windows import Windows
from lighttune_gym.phy.decoding import Tables

# In place of an action. The kernel leaves NO_ACTION behind, so that calling it again only resumes stalled links.
NO_ACTION, NEW_EPISODE = -1, -2
# What became of a link in `advance`.
RESTED, STALLED, STEPPED = range(3)
RESULT = np.dtype(
    [("reward", np.float64), ("acked_bits", np.int64), ("slot", np.int64), ("new_report", np.bool_)], align=True
)


class Rules(NamedTuple):
    """What is fixed for a simulation, beside its timing."""

    links_per_channel: int
    peak_bits: float  # in one step
    bler_penalty: float
    undelayed_reward: bool


class Exchange(NamedTuple):
    """What Python and the kernel hand each other. A cell has one row of each, but of `physical` one for each user."""

    actions: np.ndarray  # [link]
    physical: np.ndarray  # [link, element]: the observation before scaling
    scaling: np.ndarray  # [element] SCALING
    observations: np.ndarray  # [link, element]
    results: np.ndarray  # [link] RESULT

    def part(self, links: slice) -> "Exchange":
        """Return a view of some single links."""
        return Exchange(
            self.actions[links], self.physical[links], self.scaling, self.observations[links], self.results[links]
        )


@helper
def _channel_of(link: int, rules: Rules) -> int:
    return link // rules.links_per_channel if rules.links_per_channel > 1 else link


@helper
def advance(
    exchange: Exchange,
    links: Links,
    link: int,
    windows: Windows,
    timing: Timing,
    rules: Rules,
    formats: np.ndarray,
    tables: Tables,
) -> int:
    """Play a link's step if it has an action, or the rest of it if it was stalled."""
    action, clock = exchange.actions[link], links.states[link]["clock"]
    exchange.actions[link] = NO_ACTION
    if action >= 0:
        begin_step(links, link, action, timing)
    elif action == NEW_EPISODE:
        begin_episode(links, link, timing)
    elif not (clock["needs_window"] or clock["needs_rank"]):
        return RESTED
    if not run_slots(links, link, windows, _channel_of(link, rules), timing, formats, tables):
        return STALLED
    return STEPPED


@helper
def take_report(exchange: Exchange, links: Links, link: int, windows: Windows, rules: Rules, number: int) -> np.void:
    """Let the report of that number reach the agent, and return it."""
    heard, channel = links.states[link]["heard"], _channel_of(link, rules)
    exchange.results[link]["new_report"] = number != heard["report_number"]
    heard["report_number"] = number
    return windows.reports[channel, number - windows.headers[channel]["first_report"]]


@helper
def scale(exchange: Exchange, link: int, row: int) -> None:
    """Write a link's scaled observation to a row of the observations."""
    for element in range(len(exchange.scaling)):
        scaling = exchange.scaling[element]
        scaled = exchange.physical[link, element] * scaling["slope"] + scaling["offset"]
        exchange.observations[row, element] = min(max(scaled, np.float32(-1)), np.float32(1))


@helper
def publish(exchange: Exchange, links: Links, link: int, timing: Timing, rules: Rules) -> None:
    """Write a link's scaled observation and its RESULT."""
    scale(exchange, link, link)
    state, result = links.states[link], exchange.results[link]
    bits, failures = state["heard"]["acked_bits"], state["heard"]["first_nacks"]
    result["acked_bits"], result["slot"] = bits, state["clock"]["slot"]
    if rules.undelayed_reward:  # For training only: this is the one place where truth reaches an agent.
        bits, failures = state["truth"]["step_delivered_bits"], state["truth"]["step_first_failed"]
    result["reward"] = bits / rules.peak_bits - rules.bler_penalty * failures / timing.data_slots_per_step
