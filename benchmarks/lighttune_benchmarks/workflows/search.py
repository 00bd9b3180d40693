"""Proposes configurations with Optuna, several at a time, so that they can share each episode's channel."""

import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from lighttune_benchmarks.run.options import parse_value

_NUMBER = r"\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}:{_NUMBER}(?::\s*(\w+)\s*)?", re.IGNORECASE)
_GUIDED_TRIES, _TRIES = 3, 200  # for a configuration that is new


def is_range(text: Any) -> bool:
    """Return whether it is "LOW:HIGH" or "LOW:HIGH:SCALE"."""
    return isinstance(text, str) and bool(_RANGE.fullmatch(text))


def _distribution(name: str, values: Any) -> BaseDistribution:
    """A list is searched by index, in which sorted numbers keep their neighbours."""
    if isinstance(values, str) and (match := _RANGE.fullmatch(values)):
        low, high, scale = parse_value(match[1]), parse_value(match[2]), (match[3] or "linear").lower()
        with suppress(ValueError, TypeError):
            if scale in ("log", "linear"):
                kind = IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution
                return kind(low, high, log=scale == "log")
    elif isinstance(values, list | tuple) and values:
        is_ordered = all(type(value) in (int, float) for value in values) and list(values) == sorted(values)
        return IntDistribution(0, len(values) - 1) if is_ordered else CategoricalDistribution(range(len(values)))
    raise ValueError(f"{name} needs a list of values, LOW:HIGH, or LOW:HIGH:log with LOW above 0, got {values!r}")


class Search:
    """Given the same scores it proposes the same again, which is how a search resumes.

    Args:
        start: The agent's own values. Those that lie in the space are tried first.
    """

    def __init__(self, space: Mapping[str, Any], start: Mapping[str, Any], seed: int = 0) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space = space
        self._distributions = {name: _distribution(name, values) for name, values in space.items()}
        with warnings.catch_warnings(action="ignore"):  # Some releases call these two options experimental.
            self._guided = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=4, multivariate=True, constant_liar=True
            )
        self._blind = optuna.samplers.RandomSampler(seed=seed)
        self._study = optuna.create_study(direction="maximize", sampler=self._blind)
        self._numbers: dict[str, int] = {}  # of the trial, by its parameters' text
        self._has_scores = False
        self._study.enqueue_trial({name: own for name in start if (own := self._own(name, start[name])) is not None})

    def _own(self, name: str, value: Any) -> Any:
        values, distribution = self._space.get(name, ()), self._distributions.get(name)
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
        return min(max(float(f"{drawn:.3g}"), distribution.low), distribution.high) if type(drawn) is float else drawn

    def propose(self, count: int) -> list[dict[str, Any]]:
        """Return so many new configurations, or fewer if the space has no more."""
        proposed: list[dict[str, Any]] = []
        n_tries = 0
        while len(proposed) < count and n_tries < _TRIES + 2 * len(self._numbers):
            self._study.sampler = self._guided if self._has_scores and n_tries < _GUIDED_TRIES else self._blind
            trial = self._study.ask(self._distributions)
            parameters = {name: self._value(name, trial.params[name]) for name in self._space}
            if self._numbers.setdefault(repr(parameters), trial.number) == trial.number:
                proposed.append(parameters)
                n_tries = 0
            else:
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
                n_tries += 1
        return proposed

    def around(self, parameters: dict[str, Any], name: str, shares: Iterable[float]) -> list[dict[str, Any]]:
        """Return a configuration with one parameter moved by those shares of its range, if it has a range."""
        distribution = self._distributions.get(name)
        if not isinstance(distribution, FloatDistribution):
            return []
        low, high, value = distribution.low, distribution.high, parameters[name]
        moved = (
            value * (high / low) ** share if distribution.log else value + (high - low) * share for share in shares
        )
        return [parameters | {name: self._value(name, float(one))} for one in moved]

    def between(self, first: dict[str, Any], second: dict[str, Any], share: float) -> dict[str, Any]:
        """Return the configuration that lies a share of the way to the second. Of listed values it has the nearer."""
        blend = dict(first if share <= 0.5 else second)
        for name, own in self._distributions.items():
            if isinstance(own, FloatDistribution):
                start, end = first[name], second[name]
                blend[name] = self._value(
                    name, start * (end / start) ** share if own.log else start + (end - start) * share
                )
        return blend

    def scaled(self, parameters: dict[str, Any], name: str, factor: float) -> list[dict[str, Any]]:
        """Return a configuration with one parameter multiplied, if it has a range."""
        if not isinstance(self._distributions.get(name), FloatDistribution):
            return []
        return [parameters | {name: self._value(name, float(parameters[name] * factor))}]

    def edges(self, parameters: dict[str, Any]) -> list[str]:
        """Name the parameters that lie within 3 % of an end of their range."""
        return [
            name
            for name, own in self._distributions.items()
            if isinstance(own, FloatDistribution)
            and name in parameters
            and {own.low, own.high} & {one[name] for one in self.around(parameters, name, (-0.03, 0.03))}
        ]

    def tell(self, parameters: dict[str, Any], score: float) -> None:
        """Take a proposed configuration's score; more is better."""
        self._study.tell(self._numbers[repr(parameters)], score)
        self._has_scores = True
