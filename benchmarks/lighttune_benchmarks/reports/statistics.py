"""Paired comparisons of agents that played the same episodes."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
_RESAMPLES = 2000


class Comparison:
    """Takes each agent's throughput [training, condition, seed].

    Every resample keeps all conditions, and draws seeds as wholes, because a seed's fading recurs in each condition.
    An interval is the bootstrap's standard error times Student's t: with five seeds, percentiles cover far too little.
    """

    def __init__(self, scores: Mapping[str, np.ndarray]) -> None:
        self._scores = scores
        by_seed = np.array([score.mean(axis=(0, 1)) for score in scores.values()])
        self._n_seeds = by_seed.shape[-1]
        self.means = dict(zip(scores, by_seed.mean(axis=-1).tolist(), strict=True))
        resampled = by_seed
        if self._n_seeds > 1:
            resampled = stats.bootstrap(
                (by_seed,), np.mean, axis=-1, n_resamples=_RESAMPLES, batch=200, method="percentile", rng=0
            ).bootstrap_distribution
        self._resampled = dict(zip(scores, resampled, strict=True))

    def _half_width(self, resampled: np.ndarray, slopes: Mapping[str, float]) -> float:
        """Join the seeds' variance with that of each agent's trainings, which moves the figure by the given slope."""
        if self._n_seeds < 2:
            return np.nan
        # (variance, degrees of freedom)
        parts = [(resampled.var() * self._n_seeds / (self._n_seeds - 1), self._n_seeds - 1)]
        for agent, slope in slopes.items():
            if len(trainings := self._scores[agent].mean(axis=(1, 2))) > 1:
                parts.append((slope**2 * trainings.var(ddof=1) / len(trainings), len(trainings) - 1))
        variance = sum(part for part, _ in parts)
        if variance == 0:
            return 0.0
        freedom = 1 / sum((part / variance) ** 2 / count for part, count in parts)  # Welch and Satterthwaite
        return float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(variance))

    def gain(self, agent: str, reference: str) -> tuple[float, float, float]:
        """Return the ratio of the mean throughputs minus 1, and the ends of its interval; NaN where there is none."""
        base = self.means[reference]
        if agent == reference or base == 0:
            return (0.0, 0.0, 0.0) if base else (np.nan, np.nan, np.nan)
        ratio = self.means[agent] / base
        # To first order, so that a resample in which the reference delivers nothing does no harm.
        resampled = (self._resampled[agent] - ratio * self._resampled[reference]) / base
        half = self._half_width(resampled, {agent: 1 / base, reference: ratio / base})
        return ratio - 1, ratio - 1 - half, ratio - 1 + half

    def told_apart(self, one: str, other: str) -> bool:
        """Return whether the interval of their difference leaves out zero."""
        half = self._half_width(self._resampled[one] - self._resampled[other], {one: 1.0, other: 1.0})
        return abs(self.means[one] - self.means[other]) > half

    def ranks(self, agents: Sequence[str]) -> dict[str, int]:
        """Rank by the mean; an agent that cannot be told apart from the first of the group above joins that group."""
        ranks: dict[str, int] = {}
        leader = None
        for place, agent in enumerate(sorted(agents, key=lambda agent: -self.means[agent]), 1):
            if leader is None or self.told_apart(leader, agent):
                leader, ranks[agent] = agent, place
            ranks[agent] = ranks[leader]
        return ranks

    def interquartile_mean(self, agent: str, reference: str) -> float:
        """Return that of the episodes' throughputs, each over the reference's mean in its condition."""
        scale = self._scores[reference].mean(axis=(0, 2))
        scores = self._scores[agent][:, scale > 0] / scale[scale > 0, None]
        return float(stats.trim_mean(scores.ravel(), 0.25)) if scores.size else np.nan

    def chance_of_improvement(self, agent: str, reference: str) -> float:
        """Return the share of paired episodes that the agent wins; a tie counts half."""
        return float(np.mean(np.sign(self._scores[agent][:, None] - self._scores[reference]) + 1) / 2)
