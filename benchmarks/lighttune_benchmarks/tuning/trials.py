"""Plays an agent's settings on tuning seeds, and judges them as a board would."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lighttune_agents.protocol.agent import Parameters
from lighttune_benchmarks.common.means import (
    geometric_mean,
    known_mean,
)
from lighttune_benchmarks.planning.lineup import MAX_AGENTS
from lighttune_benchmarks.planning.loader import AgentLoader
from lighttune_benchmarks.planning.plan import Plan
from lighttune_benchmarks.playing.cell_metrics import measure_of
from lighttune_benchmarks.results.rows import episodes
from lighttune_benchmarks.statistics.comparison import Comparison
from lighttune_benchmarks.statistics.verdict import Verdict, by_place, judged_blers, verdicts
from lighttune_benchmarks.suites.suite import Suite, conditions_of
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym import ENV_IDS
from lighttune_gym.config.ceiling import RARE

_MOST_IN_A_CELL = 200  # settings at once, each of which has its own queues
# The share of the ceiling that the search aims to stay under, as its bound must hold on other seeds. The mean of rare
# errors varies far more.
_ROOM, _ROOM_OF_RARE_ERRORS = 0.96, 0.5
_OVER_A_FAILING_YARDSTICK = 1.5  # Where the yardstick misses the ceiling, a trial may fail so many times as often.


class Demand(NamedTuple):
    """Where a trial must keep its ceiling. By default it must in each scenario.

    Attributes:
        yardstick: An agent. The ceiling holds only in the scenarios in which that one keeps it.
        is_pooled: It holds for the mean over all scenarios, which is what a rule without a loop can promise.
    """

    yardstick: str | None = None
    is_pooled: bool = False


class Setting(NamedTuple):
    """An agent with some parameters, and the ceiling that it is told."""

    spec: str
    parameters: Parameters
    ceiling: float | None


class Trial(NamedTuple):
    """A setting that was played."""

    parameters: Parameters
    score: float  # the geometric mean over the scenarios, so that a gain of 1 % counts alike in each
    throughput_mbps: float
    verdict: Verdict
    excess: float  # its mean BLER over what the search allows, in the worst scenario
    scores: np.ndarray  # [condition, seed]
    scenarios: list[str]  # by condition

    def gain_over(self, other: "Trial") -> tuple[float, float, float]:
        """Return the gain over a trial of the same episodes, and the ends of its interval."""
        comparison = Comparison({"own": self.scores[None], "other": other.scores[None]}, self.scenarios)
        return comparison.gain("own", "other")


class _Played(NamedTuple):
    """One setting's figures [condition, seed]."""

    scores: np.ndarray
    blers: np.ndarray
    throughput_mbps: float


def _play(settings: Sequence[Setting], suite: Suite, work: Path, workers: Workers) -> list[_Played]:
    loader = AgentLoader(workers.kept, "none")
    configs = [
        replace(loader.load(spec, **parameters), label=f"trial {number}", frontier_of=spec, bler_ceiling=told)
        for number, (spec, parameters, told) in enumerate(settings)
    ]
    run = Plan(suite, configs, workers, only=True, reference=configs[0].label, rerun=True).run(None, work)
    conditions = run.about["conditions"].values()
    measures = [measure_of(ENV_IDS[condition["env_id"]][0], condition).column for condition in conditions]
    by_label = dict(list(episodes(run).groupby("agent")))
    played = []
    for config, setting in zip(configs, settings, strict=True):
        rows = by_label[config.label]
        shape = (len(conditions), suite.seeds, config.trainings)
        if (rows.status != "ok").any():
            error = rows.error.dropna().iloc[0].strip().splitlines()[-1]
            raise ValueError(f"{setting.spec} failed with {setting.parameters}: {error}")
        by_measure = {column: rows[column].to_numpy().reshape(shape) for column in set(measures)}
        scores = np.array([by_measure[column][place] for place, column in enumerate(measures)])
        blers = judged_blers(rows, setting.ceiling).to_numpy().reshape(shape)
        played.append(_Played(known_mean(scores, 2), known_mean(blers, 2), rows.throughput_mbps.mean()))
    return played


def _trial(
    setting: Setting, played: _Played, scenarios: list[str], yardstick: _Played | None, is_pooled: bool
) -> Trial:
    by_scenario = known_mean(by_place(played.scores[None], scenarios)[0], 1)
    if np.isnan(by_scenario).all():
        raise ValueError("no tuning episode has a packet to be scored by; give more seeds, or a longer episode_ms")
    ceiling, blers = setting.ceiling, played.blers
    limits = np.array(np.inf if ceiling is None else ceiling * (_ROOM_OF_RARE_ERRORS if ceiling < RARE else _ROOM))
    places = ["all scenarios"] * len(scenarios) if is_pooled else scenarios
    means = known_mean(by_place(blers[None], places)[0], 1)
    if yardstick and ceiling:
        of_yardstick = by_place(yardstick.blers[None], places)[0]  # [place, seed]
        its_means = known_mean(of_yardstick, 1)
        # The worst of many links is on the safe side already, so rare errors need no more room than common ones.
        usual_limits = np.fmax(_ROOM * ceiling, its_means)
        limits = np.where(its_means > ceiling, _OVER_A_FAILING_YARDSTICK * its_means, usual_limits)
        kept = [one.status == "within" for one in verdicts(of_yardstick[:, None], [""], ceiling)]
        is_held = dict(zip(dict.fromkeys(places), kept, strict=True))
        blers = np.where([[is_held[place]] for place in places], blers, np.nan)
    return Trial(
        parameters=setting.parameters,
        score=float(geometric_mean(by_scenario + 1e-12)),
        throughput_mbps=played.throughput_mbps,
        verdict=verdicts(blers[None], places, ceiling)[0],
        excess=float(np.nan_to_num(means / limits).max()),
        scores=played.scores,
        scenarios=scenarios,
    )


def play_trials(settings: Sequence[Setting], suite: Suite, work: Path, workers: Workers, demand: Demand) -> list[Trial]:
    """Return each setting's trial. They share each episode's channel, and the runs in `work` resume."""
    conditions, yardstick = conditions_of(suite), demand.yardstick
    ceilings = list(dict.fromkeys(setting.ceiling for setting in settings if setting.ceiling and yardstick))
    everyone = [*settings, *(Setting(str(yardstick), {}, ceiling) for ceiling in ceilings)]
    most = _MOST_IN_A_CELL if conditions[0].family == "cell" else MAX_AGENTS
    played: list[_Played] = []
    for start in range(0, len(everyone), most):
        played += _play(everyone[start : start + most], suite, work, workers)
    yardsticks: dict[float | None, _Played] = dict(zip(ceilings, played[len(settings) :], strict=True))
    scenarios = [condition.scenario for condition in conditions]
    return [
        _trial(setting, figures, scenarios, yardsticks.get(setting.ceiling), demand.is_pooled)
        for setting, figures in zip(settings, played, strict=False)
    ]
