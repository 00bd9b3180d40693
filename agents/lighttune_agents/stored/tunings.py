"""Chooses an agent's parameters from its tunings, by its role and its ceiling.

A tuning has choices for a few ceilings, and one for any BLER. Between them the parameters are interpolated.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lighttune_agents.protocol.agent import Parameters
from lighttune_agents.stored.tuning_file import GENERAL, SHIPPED, Tuning, read_tuning
from lighttune_agents.stored.weights import DATA
from lighttune_gym.config.ceiling import AIM

__all__ = ["blended"]


class Choice(NamedTuple):
    """The parameters for one ceiling, and the name of the tuning that they come from."""

    ceiling: float
    parameters: Parameters
    tuning: str


NO_CHOICE = Choice(math.nan, {}, "none")


def blended(low: Parameters, high: Parameters, share: float) -> Parameters:
    """Go a share of the way from one setting to another. What is no real number comes from the nearer one."""
    blend = dict(low if share <= 0.5 else high)
    for name in low.keys() & high.keys():
        start, end = low[name], high[name]
        if type(start) is float and type(end) is float:
            is_scale = start > 0 and end > 0
            blend[name] = start * (end / start) ** share if is_scale else start + (end - start) * share
    return blend


def _with_target_in_scale(choice: Choice, ceiling: float) -> Parameters:
    if not (target := choice.parameters.get("bler_target")):
        return choice.parameters
    return choice.parameters | {"bler_target": float(np.clip(target * (ceiling / choice.ceiling), 1e-6, 0.99))}


def _between(low: Choice, high: Choice, ceiling: float) -> Choice:
    """Blend two choices. The target may not rise faster than the ceiling, unless it stays within our usual aim."""
    share = math.log(ceiling / low.ceiling) / math.log(high.ceiling / low.ceiling)
    blend = blended(low.parameters, high.parameters, share)
    if blend.get("bler_target"):
        in_scale = _with_target_in_scale(low, ceiling).get("bler_target", 0)
        blend["bler_target"] = min(blend["bler_target"], max(in_scale, AIM * ceiling))
    return Choice(ceiling, blend, " and ".join(dict.fromkeys([low.tuning, high.tuning])))


def _within_aim(parameters: Parameters, ceiling: float) -> Parameters:
    """Limit a shipped target, which must hold on other links than those that it was tuned on."""
    if not parameters.get("bler_target"):
        return parameters
    return parameters | {"bler_target": min(parameters["bler_target"], round(AIM * ceiling, 12))}


class Tunings:
    """The tunings that `tuned_for` stands for, the most particular first.

    Args:
        tuned_for: "general", a suite's name, "none", or the path of a user's file.
        algorithm: The stem of the shipped tuning files, if the agent is built in.
    """

    def __init__(self, tuned_for: str, algorithm: str | None = None) -> None:
        self.tuned_for = tuned_for
        self.is_users = tuned_for not in ("none", *SHIPPED)
        self._may_interpolate = algorithm is not None  # A user's parameters may allow only the values that were tried.
        paths: dict[str, Path] = {}
        if self.is_users:
            paths[tuned_for] = Path(tuned_for)
        elif tuned_for != "none":
            # The general tuning serves the links and the ceilings for which a suite's has no choice.
            shipped = {name: DATA / "tuned" / f"{algorithm}-{name}.json" for name in (tuned_for, GENERAL)}
            paths = {name: path for name, path in shipped.items() if path.exists()}
        self.files = list(paths.values())
        self._by_name = {name: read_tuning(path) for name, path in paths.items()}

    @property
    def roles(self) -> list[str]:
        """Those for which there is a choice."""
        return [role for tuning in self._by_name.values() for role in tuning.choices]

    def check_agent(self, is_same_agent: Callable[[str], bool]) -> None:
        """Refuse a user's file that was made for another agent."""
        if not self.is_users:
            return
        agent = self._by_name[self.tuned_for].agent
        if agent and not is_same_agent(agent):
            raise ValueError(f"tuned_for must be a tuning of this agent, got {self.tuned_for!r}, which is of {agent!r}")

    def _serving(self, roles: Sequence[str]) -> list[tuple[str, Tuning, str]]:
        """Return the name, the tuning and the first fitting role of each tuning that has one of the roles."""
        found = []
        for name, tuning in self._by_name.items():
            if fitting := [role for role in roles if role in tuning.choices]:
                found.append((name, tuning, fitting[0]))
        return found

    def _for_ceilings(self, roles: Sequence[str]) -> list[Choice]:
        """Return them ascending. A later tuning adds only those beyond the range of the earlier ones."""
        choices: list[Choice] = []
        for name, tuning, role in self._serving(roles):
            covered = [choice.ceiling for choice in choices]
            for ceiling, parameters in tuning.by_ceiling(role).items():
                if covered and min(covered) <= ceiling <= max(covered):
                    continue
                choices.append(Choice(ceiling, parameters if self.is_users else _within_aim(parameters, ceiling), name))
        return sorted(choices, key=lambda choice: choice.ceiling)

    def _for_any_bler(self, roles: Sequence[str]) -> Choice | None:
        """Return it with the ceiling that it would keep."""
        for name, tuning, role in self._serving(roles):
            if "throughput" in tuning.choices[role]:
                return Choice(tuning.worst_blers[role] / AIM, tuning.choices[role]["throughput"], name)
        return None

    def choose(self, roles: Sequence[str], ceiling: float | None) -> Choice:
        """Return the choice for the first of the roles that has one, or NO_CHOICE."""
        choices = self._for_ceilings(roles)
        for_any_bler = self._for_any_bler(roles)
        if not choices:
            return for_any_bler or NO_CHOICE
        if for_any_bler:  # It takes over, step by step, as the ceiling ceases to bind.
            takeover_ceiling = max(for_any_bler.ceiling, 2 * choices[-1].ceiling)
            if ceiling is None or ceiling >= takeover_ceiling:
                return for_any_bler
            choices.append(for_any_bler._replace(ceiling=takeover_ceiling))
        ceiling = ceiling or choices[-1].ceiling
        n_below = bisect_right([choice.ceiling for choice in choices], ceiling)
        nearest = choices[max(n_below - 1, 0)]
        if not self._may_interpolate:
            return nearest
        if n_below in (0, len(choices)) or nearest.ceiling == ceiling:
            return nearest._replace(parameters=_with_target_in_scale(nearest, ceiling))
        return _between(nearest, choices[n_below], ceiling)
