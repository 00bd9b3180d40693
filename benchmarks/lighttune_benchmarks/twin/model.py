"""The simulator as a model of a log: from the values of the unknowns to stretches of blocks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lighttune_agents.classical.olla import Olla
from lighttune_agents.protocol.batching import decisions
from lighttune_agents.rules.rule import RuleRows
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.twin.checks import measures_of
from lighttune_benchmarks.twin.evidence import Known
from lighttune_benchmarks.twin.summary import Stretch, summary_of
from lighttune_benchmarks.twin.unknowns import AUTHOR
from lighttune_gym import Scenario, ScenarioWarning, Simulation
from lighttune_gym.config.scenario import build_scenario
from lighttune_gym.hints import Fields
from lighttune_gym.logs.blocks import BLOCK

_SPARE_STEPS = 1.15  # Retransmissions take some of the slots.


@dataclass(frozen=True)
class Model:
    """All that a process needs to play a log's rule on links that might be the log's.

    Attributes:
        policy: The rule, or None for an outer loop whose parameters are among the unknowns.
        n_blocks: Of a stretch.
        n_warm_blocks: Before it, while the rule settles.
        block_ms: The log's mean time for a block, where there are packets.
        slot_shape: By slot of a frame, how much of `slot_rise_db` it has.
    """

    carrier: Fields
    policy: AgentConfig | None
    known: Known
    n_blocks: int
    n_warm_blocks: int
    block_ms: float
    slot_shape: tuple[float, ...]

    @property
    def family(self) -> str:
        """The family of its links."""
        return "cell" if "traffic" in self.carrier else "slot"

    def fields(self, values: Fields) -> Fields:
        """Return those of the link that has these values."""
        fields = self.carrier | {name: value for name, value in values.items() if not name.startswith(AUTHOR)}
        if spread_db := fields.pop("snr_spread_db", 0):
            fields["snr_db"] = round(fields["snr_db"] - spread_db, 2), round(fields["snr_db"] + spread_db, 2)
        if rise_db := fields.pop("slot_rise_db", 0):
            fields["slot_noise_rise_db"] = tuple(round(rise_db * share, 2) for share in self.slot_shape)
        return fields

    def scenario(self, values: Fields) -> Scenario:
        """Return that link, with an episode that is long enough for one stretch."""
        n_steps = _SPARE_STEPS * (self.n_warm_blocks + self.n_blocks)
        length = {"episode_steps": round(n_steps)}
        if self.family == "cell":
            length = {"episode_steps": 10**9, "episode_ms": round(n_steps * self.block_ms)}
        return build_scenario(self.fields(values) | length)

    def _agent(self, simulation: Simulation, links: Sequence[Fields]) -> Any:
        if self.policy:
            return self.policy.in_rows(0, simulation.describe())
        return RuleRows([Olla(**author_of(values)) for values in links])

    def _stretch(self, logged: np.ndarray, scenario: Scenario) -> Stretch:
        """Show of a simulated link's blocks what the log shows of its own."""
        logged = logged[min(self.n_warm_blocks, len(logged) // 2) :]
        blocks = np.zeros(max(len(logged), 2), BLOCK)
        for name in "slot", "mcs", "rank", "ri", "cqi", "sinr_db", "prbs", "ack":
            blocks[name][: len(logged)] = logged[name]
        blocks["link"][: len(logged)] = logged["user"]
        blocks["rank"] = blocks["rank"].clip(1)
        blocks["mcs_table"] = scenario.mcs_table
        if not self.known.cqi:
            blocks["cqi"], blocks["ri"] = -1, blocks["rank"]
        return Stretch(blocks, self.known, scenario)

    def play(self, links: Sequence[Fields], seeds: Sequence[int]) -> np.ndarray:
        """Return for each link and its seed the summary of a stretch, and after it the measures that are checked."""
        scenarios = [self.scenario(values) for values in links]
        with warnings.catch_warnings(action="ignore", category=ScenarioWarning):
            simulation = Simulation(
                scenarios[0], self.family, len(links), logged_blocks=self.n_warm_blocks + self.n_blocks
            )
        for channel, (scenario, seed) in enumerate(zip(scenarios, seeds, strict=True)):
            simulation.prepare(seed, channel, variant=scenario)
        simulation.run()
        row_seeds = np.repeat(seeds, simulation.n_ues) % 2**31
        for _ in decisions(simulation, self._agent(simulation, links), row_seeds):
            pass
        stretches = [self._stretch(simulation.blocks(link), scenario) for link, scenario in enumerate(scenarios)]
        return np.array([np.r_[summary_of(stretch), measures_of(stretch)] for stretch in stretches])


def author_of(values: Fields) -> Fields:
    """Return the parameters of a fitted outer loop."""
    return {name.removeprefix(AUTHOR): value for name, value in values.items() if name.startswith(AUTHOR)}
