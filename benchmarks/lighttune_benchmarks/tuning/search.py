"""Proposes configurations with Optuna, several at a time, so that they can share each episode's channel."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from lighttune_agents.protocol.agent import Parameters
from lighttune_benchmarks.common.options import parse_value

_NUMBER = r"\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}(?::\s*(\w+)\s*)?", re.IGNORECASE)
_EDGE_SHARE = 0.03
_GUIDED_TRIES, _TRIES = 3, 200  # for a configuration that is new


def is_range(text: Any) -> bool:
    """Return whether it is "LOW:HIGH" or "LOW:HIGH:SCALE"."""
    return isinstance(text, str) and bool(_RANGE.fullmatch(text))


def rounded(value: Any) -> Any:
    """Keep three digits of a real number, so that a setting is easy to read and to type."""
    return float(f"{value:.3g}") if type(value) is float else value


def _distribution(name: str, values: Any) -> BaseDistribution:
    """A list is searched by index, in which sorted numbers keep their neighbours."""
    if isinstance(values, str) and (match := _RANGE.fullmatch(values)):
        low = parse_value(match[1])
        high = parse_value(match[2])
        scale = (match[3] or "linear").lower()
        with suppress(ValueError, TypeError):
            if scale in ("log", "linear"):
                kind = IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution
                return kind(low, high, log=scale == "log")
    elif isinstance(values, list | tuple) and values:
        is_ordered = all(type(value) in (int, float) for value in values) and list(values) == sorted(values)
        return IntDistribution(0, len(values) - 1) if is_ordered else CategoricalDistribution(range(len(values)))
    raise ValueError(f"{name} needs a list of values, LOW:HIGH, or LOW:HIGH:log with LOW above 0, got {values!r}")


def _constraints(trial: optuna.trial.FrozenTrial) -> tuple[float]:
    """A trial is feasible where this is 0 or less."""
    return (trial.user_attrs.get("excess", 1.0) - 1,)


class Search:
    """Given the same scores it proposes the same again, which is how a search resumes.

    Args:
        starts: Settings that are tried first, such as the agent's own. Their values outside the space are drawn anew.
    """

    def __init__(self, space: Mapping[str, Any], starts: Sequence[Mapping[str, Any]], seed: int = 0) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space = space
        self._distributions = {name: _distribution(name, values) for name, values in space.items()}
        with warnings.catch_warnings(action="ignore"):  # Some releases call these options experimental.
            self._guided = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=4, multivariate=True, constant_liar=True, constraints_func=_constraints
            )
        self._blind = optuna.samplers.RandomSampler(seed=seed)
        self._study = optuna.create_study(direction="maximize", sampler=self._blind)
        self._asked: dict[str, optuna.Trial] = {}  # by their parameters' text
        self._has_scores = False
        for start in starts:
            placed = {name: self._own(name, value) for name, value in start.items()}
            self._study.enqueue_trial({name: place for name, place in placed.items() if place is not None})

    def _own(self, name: str, value: Any) -> Any:
        values = self._space.get(name, ())
        distribution = self._distributions.get(name)
        if isinstance(values, str) and isinstance(distribution, IntDistribution | FloatDistribution):
            return (
                value
                if type(value) is type(distribution.low) and distribution.low <= value <= distribution.high
                else None
            )
        return list(values).index(value) if value in values else None

    def _value(self, name: str, drawn: Any) -> Any:
        if not isinstance(self._space[name], str):
            return self._space[name][drawn]
        distribution: Any = self._distributions[name]
        return min(max(rounded(drawn), distribution.low), distribution.high)

    def propose(self, count: int) -> list[Parameters]:
        """Return so many new configurations, or fewer if the space has no more."""
        proposed: list[Parameters] = []
        n_tries = 0
        while len(proposed) < count and n_tries < _TRIES + 2 * len(self._asked):
            self._study.sampler = self._guided if self._has_scores and n_tries < _GUIDED_TRIES else self._blind
            trial = self._study.ask(self._distributions)
            parameters = {name: self._value(name, trial.params[name]) for name in self._space}
            if self._asked.setdefault(repr(parameters), trial) is trial:
                proposed.append(parameters)
                n_tries = 0
            else:
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
                n_tries += 1
        return proposed

    def edges(self, parameters: Parameters) -> list[str]:
        """Name the parameters that lie within 3 % of an end of their range."""
        found = []
        for name, distribution in self._distributions.items():
            if isinstance(distribution, FloatDistribution) and isinstance(parameters.get(name), float):
                scale = math.log if distribution.log and parameters[name] > 0 else float
                low, value, high = map(scale, (distribution.low, parameters[name], distribution.high))
                if min(value - low, high - value) <= _EDGE_SHARE * (high - low):
                    found.append(name)
        return found

    def tell(self, parameters: Parameters, score: float, excess: float) -> None:
        """Take a proposed configuration's score, of which more is better, and its BLER over what is allowed."""
        trial = self._asked[repr(parameters)]
        trial.set_user_attr("excess", excess)
        self._study.sampler = self._guided  # It notes the constraint.
        self._study.tell(trial, score)
        self._has_scores = True
