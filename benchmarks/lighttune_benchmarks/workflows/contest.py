"""One agent's search for one role and ceiling: rounds of proposals on few seeds, and then finals on further ones."""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import spearmanr

from lighttune_benchmarks.workflows.search import Search

Trial = dict[str, Any]  # parameters, score, throughput_mbps, worst_bler, and in the finals likely_bler or bler_bound
_ROUND_ENDS = {False: (0, 0.42, 0.71, 1), True: (0, 0.25, 0.45, 0.65, 0.83, 1)}  # shares of a small and a large budget
_LARGE_BUDGET, _N_FINALISTS = 100, 8
# The share of the ceiling that a choice may take, since the test seeds are other ones. A bound moves far more.
_ROOM, _ROOM_OF_A_BOUND = 0.115 / 0.12, 0.85
_N_MOVES, _MOST_MOVE = 7, 0.25  # of a margin, as a share of its range
_USUAL_SLOPE, _AIMED_EXCESS = 20.0, 0.88
_SEMIFINAL_SHARE = 0.2
_N_REPAIRS, _WORTH_A_REPAIR = 2, 1.005
_SCORE_PER_BLER = 0.13  # A tenth of the errors costs a fixed back-off a quarter of its throughput.


class Round(NamedTuple):
    """What is to be played next."""

    settings: list[dict[str, Any]]
    final_share: float  # of the finals' seeds, on which it is played; 0 for the search's own


def _next_move(misses: dict[float, float], usual_slope: float) -> float:
    """Return where the miss should be 0: between the nearest moves on its two sides, or else on from the latest."""
    *earlier, latest = misses
    if across := [move for move in earlier if misses[move] * misses[latest] < 0]:
        other = min(across, key=lambda move: abs(move - latest))
        share = misses[latest] / (misses[latest] - misses[other])
        return latest + float(np.clip(share, 0.2, 0.8)) * (other - latest)  # One bad seed can make the bound jump.
    secant = (misses[latest] - misses[earlier[-1]]) / (latest - earlier[-1]) if earlier else 0.0
    slope = secant if secant / usual_slope > 0.05 else usual_slope
    return latest - float(np.clip(misses[latest] / slope, -_MOST_MOVE, _MOST_MOVE))


class Contest:
    """Without a ceiling it seeks the most throughput.

    Attributes:
        trials, finals: What was played.
    """

    def __init__(
        self, space: Mapping[str, Any], start: Mapping[str, Any], ceiling: float | None, is_bounded: bool
    ) -> None:
        self.space, self.ceiling, self._is_bounded = space, ceiling, is_bounded
        self.search = Search(space, start, seed=int(ceiling is None))
        self.trials: list[Trial] = []
        self.finals: list[Trial] = []

    def _excess(self, trial: Trial) -> float:
        """Return the trial's BLER over what it may have."""
        if "bler_bound" in trial:
            return (trial["bler_bound"] or 0) / (_ROOM_OF_A_BOUND * (self.ceiling or np.inf))
        room = _ROOM_OF_A_BOUND / 2 if self._is_bounded else _ROOM
        return max((trial["worst_bler"] or 0) / room, trial.get("likely_bler") or 0) / (self.ceiling or np.inf)

    def merit(self, trial: Trial) -> float:
        """Return the score, marked down the further its BLER is too high, so that the search finds its way back."""
        return trial["score"] / max(self._excess(trial), 1) ** (0.25 if self._is_bounded else 1)

    def _promise(self, trial: Trial) -> float:
        """Return about what it would score with its margin set right."""
        return trial["score"] / max(self._excess(trial), 0.1) ** _SCORE_PER_BLER

    def best(self, trials: list[Trial]) -> Trial | None:
        """Return the best that is within the ceiling."""
        return max((one for one in trials if self._excess(one) <= 1), key=lambda one: one["score"], default=None)

    def rounds(self, budget: int, has_finals: bool, margin: str | None) -> Generator[Round, list[Trial], None]:
        """Yield each round, and take its trials. A `margin` parameter is set finely in the finals."""
        for count in np.diff(np.ceil(budget * np.array(_ROUND_ENDS[budget >= _LARGE_BUDGET]))).astype(int):
            for trial in (yield Round(self.search.propose(count), 0)):
                self.search.tell(trial["parameters"], self.merit(trial))
                self.trials.append(trial)
        if not has_finals or not self.trials:
            return
        ranked = sorted(self.trials, key=self.merit, reverse=True)
        if self._is_bounded and margin in self.space:
            # The search's few seeds may hold no bad one. So its best at several times meet more seeds first.
            size = -(-len(self.trials) // _N_FINALISTS)
            by_time = [
                max(self.trials[start : start + size], key=self.merit) for start in range(0, len(self.trials), size)
            ]
            shapes = [one["parameters"] for one in (*ranked[: _N_FINALISTS // 2], *by_time, self.trials[0])]
            semifinals = yield Round(self._new(shapes), _SEMIFINAL_SHARE)
            yield from self._set_margin(max(semifinals, key=self._promise)["parameters"], str(margin))
            return
        # Few seeds tell the BLER only roughly, and favour a slow loop that happens to start right. So shyer settings
        # enter too, and some between the best and the agent's own.
        best, own = ranked[0]["parameters"], self.trials[0]["parameters"]
        shyer = [next((one for one in ranked if self._excess(one) <= room), ranked[0]) for room in (1, 0.8, 0.4)]
        finalists = [one["parameters"] for one in (*ranked[: _N_FINALISTS // 2], *shyer)]
        finalists += [self.search.between(best, own, share) for share in (0.25, 0.5, 0.75)]
        self.finals += yield Round(self._new([*finalists, own]), 1)
        for _ in range(_N_REPAIRS):
            if repaired := self._new(self._repaired()):
                self.finals += yield Round(repaired, 1)

    def defence(self, earlier: dict[str, Any]) -> Generator[Round, list[Trial], None]:
        """Let an earlier search's choice enter the finals."""
        if settings := self._new([earlier]):
            self.finals += yield Round(settings, 1)

    def _repaired(self) -> list[dict[str, Any]]:
        """Return shyer forms of the finalists above the ceiling that promise more than the best within it."""
        best = self.best(self.finals)
        over = sorted((one for one in self.finals if self._excess(one) > 1), key=self._promise, reverse=True)
        over = [one for one in over if not best or self._promise(one) > _WORTH_A_REPAIR * best["score"]]
        if not over:
            return []
        settings, safest = [], best or min(over, key=self._excess)
        for one in over[0], min(over, key=self._excess):
            settings += self.search.scaled(one["parameters"], "bler_target", 0.98 / self._excess(one) ** 1.5)
        return settings + [
            self.search.between(over[0]["parameters"], safest["parameters"], share) for share in (0.33, 0.67)
        ]

    def _set_margin(self, best: dict[str, Any], margin: str) -> Generator[Round, list[Trial], None]:
        """Seek the margin at which the bound is just within the ceiling.

        A bound takes so many seeds that only one setting is played in a round.
        """
        values, blers = zip(*((one["parameters"][margin], one["worst_bler"] or 0) for one in self.trials), strict=True)
        slope = _USUAL_SLOPE if spearmanr(values, blers).statistic > 0 else -_USUAL_SLOPE
        move, misses = 0.0, dict[float, float]()  # by move: the logarithm of its bound over the aim
        for number in range(1, 2 * _N_MOVES):
            if not (settings := self._new(self.search.around(best, margin, [move]))):
                return
            self.finals += yield Round(settings, 1)
            misses[move] = miss = np.log(self._excess(self.finals[-1]) / _AIMED_EXCESS + 1e-9)
            if self.best(self.finals) and (number >= _N_MOVES or abs(miss) <= -np.log(_AIMED_EXCESS)):
                return
            move = _next_move(misses, slope)

    def _new(self, settings: list[dict[str, Any]]) -> list[dict[str, Any]]:
        known = [trial["parameters"] for trial in self.finals]
        return [one for place, one in enumerate(settings) if one not in known and one not in settings[:place]]
