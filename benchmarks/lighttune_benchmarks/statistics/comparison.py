"""Paired comparisons of agents that played the same episodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from lighttune_benchmarks.common.means import (
    Variance,
    geometric_mean,
    half_width,
    ratio_of,
    variance_of_mean,
)


def _filled(score: np.ndarray) -> np.ndarray:
    """Stand in for episodes without a score, so that each condition's mean and its variance are those of the others."""
    has_score = ~np.isnan(score)
    counts = has_score.sum(axis=2, keepdims=True)
    means = np.nansum(score, axis=2, keepdims=True) / np.maximum(counts, 1)
    return np.where(has_score, means + (score - means) * score.shape[2] / np.maximum(counts, 1), means)


def _geometric(score: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Weigh each condition so that the mean becomes the geometric mean of the groups' means.

    To first order the weighted scores then also vary as that does.
    """
    sizes = np.bincount(groups)
    means = np.bincount(groups, score.mean(axis=(0, 2))) / sizes
    if not means.all():
        return 0 * score
    weights = geometric_mean(means) / means * len(groups) / (len(sizes) * sizes)
    return score * weights[groups, None]


class Comparison:
    """Takes each agent's score [training, condition, seed].

    A seed's fading recurs in each condition, so the samples are whole seeds, and an interval is Student's over them.

    Args:
        groups: Each condition's scenario, to join the scenarios by their geometric mean.
        alternatives: Each condition's scenario, where only one of them is the true one. An interval then also holds
            the figure of one more such scenario.
    """

    def __init__(
        self,
        scores: Mapping[str, np.ndarray],
        groups: Sequence[str] | None = None,
        alternatives: Sequence[str] | None = None,
    ) -> None:
        # An episode without a packet has no score, whoever plays it.
        has_score = np.any([~np.isnan(score).all(axis=0) for score in scores.values()] or [[[False]]], axis=0)
        conditions = has_score.any(axis=1)
        seeds = has_score.any(axis=0)
        self._scores = scores = {
            agent: score[:, conditions][..., seeds] for agent, score in scores.items() if seeds.any()
        }
        weighted = scores = {agent: _filled(score) for agent, score in scores.items()}
        self._by_alternative: dict[str, np.ndarray] = {}
        if alternatives is not None and scores:
            numbers = np.unique(np.array(alternatives)[conditions], return_inverse=True)[1]
            for agent, score in scores.items():
                self._by_alternative[agent] = np.bincount(numbers, score.mean(axis=(0, 2))) / np.bincount(numbers)
        if groups is not None and scores:
            numbers = np.unique(np.array(groups)[conditions], return_inverse=True)[1]
            weighted = {agent: _geometric(score, numbers) for agent, score in scores.items()}
        self._by_seed = {agent: score.mean(axis=(0, 1)) for agent, score in weighted.items()}
        self._by_training = {agent: score.mean(axis=(1, 2)) for agent, score in weighted.items()}
        self.means = {agent: float(by_seed.mean()) for agent, by_seed in self._by_seed.items()}

    def _spread(self, agent: str, over: str | None = None) -> list[Variance]:
        """Return the variance among the alternatives of an agent's mean, or of its ratio to another's."""
        values = self._by_alternative.get(agent, np.zeros(0))
        values = ratio_of(values, self._by_alternative[over]) if over and len(values) else values
        values = values[~np.isnan(values)]
        return [Variance(values.var(ddof=1) * (1 + 1 / len(values)), len(values) - 1)] if len(values) > 1 else []

    def _half_width(self, by_seed: np.ndarray, slopes: Mapping[str, float], spread: Sequence[Variance]) -> float:
        """Join the seeds' variance with that of each agent's trainings, which moves the figure by the given slope."""
        if len(by_seed) < 2:
            return np.nan
        samples = [by_seed, *(slope * self._by_training[agent] for agent, slope in slopes.items())]
        return half_width([*(variance_of_mean(sample) for sample in samples if len(sample) > 1), *spread])

    def interval(self, agent: str) -> tuple[float, float]:
        """Return the ends of the interval of an agent's own mean."""
        if agent not in self.means:
            return np.nan, np.nan
        half = self._half_width(self._by_seed[agent], {agent: 1.0}, self._spread(agent))
        return self.means[agent] - half, self.means[agent] + half

    def gain(self, agent: str, reference: str) -> tuple[float, float, float]:
        """Return the ratio of the means minus 1, and the ends of its interval; NaN where there is none."""
        if agent not in self.means:
            return np.nan, np.nan, np.nan
        base = self.means[reference]
        if agent == reference or base == 0:
            return (0.0, 0.0, 0.0) if base else (np.nan, np.nan, np.nan)
        ratio = self.means[agent] / base
        # To first order, so that a seed on which the reference delivers nothing does no harm.
        by_seed = (self._by_seed[agent] - ratio * self._by_seed[reference]) / base
        half = self._half_width(by_seed, {agent: 1 / base, reference: ratio / base}, self._spread(agent, reference))
        return ratio - 1, ratio - 1 - half, ratio - 1 + half

    def told_apart(self, one: str, other: str) -> bool:
        """Return whether the interval of their difference leaves out zero."""
        spread = [part._replace(value=part.value * self.means[other] ** 2) for part in self._spread(one, other)]
        half = self._half_width(self._by_seed[one] - self._by_seed[other], {one: 1.0, other: 1.0}, spread)
        return abs(self.means[one] - self.means[other]) > half

    def ranks(self, agents: Sequence[str]) -> dict[str, int]:
        """Rank by the mean; an agent that cannot be told apart from the first of the group above joins that group."""
        ranks: dict[str, int] = {}
        leader = None
        for place, agent in enumerate(
            sorted(filter(self.means.__contains__, agents), key=lambda agent: -self.means[agent]), 1
        ):
            if leader is None or self.told_apart(leader, agent):
                leader, ranks[agent] = agent, place
            ranks[agent] = ranks[leader]
        return ranks

    def interquartile_mean(self, agent: str, reference: str) -> float:
        """Return that of the episodes' throughputs, each over the reference's mean in its condition."""
        scale = np.nanmean(self._scores[reference], axis=(0, 2))
        scores = self._scores[agent][:, scale > 0] / scale[scale > 0, None]
        scores = scores[~np.isnan(scores)]
        quarter = scores.size // 4
        return float(np.sort(scores, axis=None)[quarter : scores.size - quarter].mean()) if scores.size else np.nan

    def chance_of_improvement(self, agent: str, reference: str) -> float:
        """Return the share of paired episodes that the agent wins; a tie counts half."""
        return float(np.nanmean(np.sign(self._scores[agent][:, None] - self._scores[reference]) + 1) / 2)
