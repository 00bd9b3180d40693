"""Searches agents' parameters on the tuning seeds: a constrained search, and then one round on fresh seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lighttune_agents.protocol.agent import Parameters, SearchSpace
from lighttune_agents.stored.tuning_file import FORMAT_VERSION, Tuning, read_tuning, role_of, track_of
from lighttune_benchmarks.common.digests import digest
from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.planning.lineup import MAX_AGENTS
from lighttune_benchmarks.planning.loader import AgentLoader
from lighttune_benchmarks.suites.seed_counts import usual_seeds
from lighttune_benchmarks.suites.sources import played_by
from lighttune_benchmarks.suites.suite import MAX_SEEDS, Row, Suite, conditions_of, count_pieces
from lighttune_benchmarks.tuning.finals import best, bolder_settings, finalists
from lighttune_benchmarks.tuning.record import Record, destination, write_record
from lighttune_benchmarks.tuning.search import Search
from lighttune_benchmarks.tuning.trials import Demand, Setting, Trial, play_trials
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.ceiling import AIM, RARE, USUAL_CEILING
from lighttune_gym.config.seeds import FIRST_TUNING_SEED

_OPEN_SHARE = 0.2  # of the budget, for the choice at any BLER, where the suite has a ceiling
_SMALL_ROUND_ENDS, _LARGE_ROUND_ENDS = (0, 0.42, 0.71, 1), (0, 0.25, 0.45, 0.65, 0.83, 1)  # shares of the budget
_LARGE_BUDGET = 100
Space = Mapping[str, Any]


@dataclass
class _Track:
    """One agent's search for one role and ceiling. Without a ceiling it seeks the most throughput."""

    spec: str
    name: str
    ceiling: float | None
    space: Space
    search: Search
    budget: int
    defenders: list[Parameters]  # earlier choices, which are finalists whatever the search finds
    own: Parameters  # the agent's values of what is searched
    trials: list[Trial] = field(default_factory=list)
    finals: list[Trial] = field(default_factory=list)  # the first has the agent's own settings

    def finalists(self) -> list[Parameters]:
        """Return the settings to play on fresh seeds."""
        return [{}, *finalists(self.trials, self.ceiling is not None, self.defenders)]

    def bolder(self, demand: Demand, is_fine: bool) -> list[Parameters]:
        """Return further ones, once the finalists have played."""
        if self.ceiling is None or self.ceiling >= RARE:
            return []
        own = {name: value for name, value in self.own.items() if name in self.space}
        return bolder_settings(self.finals, demand, self.space, own, is_fine)


@dataclass(frozen=True)
class Budget:
    """How much is played.

    Attributes:
        configurations: For each agent, role and ceiling.
        final_seeds: Fresh seeds, on which the best are played again. By default as many as the ceiling usually needs,
            or as fill the rest of a log's part for tuning.
        most_snrs: Of each scenario, in the search. The fresh seeds play all.
        most_scenarios: That the search plays. The fresh seeds play all.
        has_open_search: Whether some of the configurations seek the most throughput at any BLER, beside a ceiling.
    """

    configurations: int
    final_seeds: int | None = None
    most_snrs: int | None = None
    most_scenarios: int | None = None
    has_open_search: bool = True

    def __post_init__(self) -> None:
        if not 1 <= self.configurations <= MAX_AGENTS:
            got = self.configurations
            raise ValueError(f"budget must be a number of configurations from 1 to {MAX_AGENTS}, got {got}")
        if not 0 <= (self.final_seeds or 0) <= MAX_SEEDS:
            raise ValueError(f"final seeds must be a number of seeds from 0 to {MAX_SEEDS}, got {self.final_seeds}")


_SESSIONS = role_of("cell", "sessions")


def by_role(suite: Suite) -> dict[tuple[str, str], Suite]:
    """Split a suite by (family, role)."""
    rows: dict[tuple[str, str], list[Row]] = {}
    for row in suite.scenarios:
        condition = conditions_of(suite.model_copy(update={"scenarios": [row]}))[0]
        rows.setdefault((condition.family, role_of(condition.family, condition.resolved().traffic_name)), []).append(
            row
        )
    return {
        key: suite.model_copy(update={"scenarios": scenarios, "further_ceilings": []})
        for key, scenarios in rows.items()
    }


def _space(config: AgentConfig, given: Space, kinds: Sequence[str]) -> SearchSpace:
    """Return the values to search. Where an agent declares them by kind of link, those of the first kind count."""
    declared = {name: values for name, values in config.search_space.items() if name not in config.parameters}
    space = {}
    for name, values in (given or declared).items():
        values = values[next(kind for kind in kinds if kind in values)] if isinstance(values, dict) else values
        space[name] = values if isinstance(values, str) else list(values)
    if config.is_rule and not given and _SESSIONS in kinds and "first_offset_db" not in config.parameters:
        space["first_offset_db"] = "-6.0:15.0"
    return space


def _earlier_choices(
    config: AgentConfig, tunings: Sequence[Tuning], kinds: Sequence[str], ceiling: float | None
) -> list[Parameters]:
    """Return what each tuning has chosen for a ceiling, on the first of the kinds of link that it has.

    The parameters that the agent was given stay as they are.
    """
    found = []
    for tuning in tunings:
        if role := next((kind for kind in kinds if kind in tuning.choices), None):
            found.append(tuning.by_ceiling(role).get(ceiling) if ceiling else tuning.choices[role].get("throughput"))
    return [{name: choice[name] for name in choice if name not in config.parameters} for choice in found if choice]


def _tracks(
    spec: str,
    config: AgentConfig,
    given: Space,
    suite: Suite,
    kinds: Sequence[str],
    budget: Budget,
    earlier: list[Tuning],
) -> list[_Track]:
    ceilings = [ceiling for ceiling in (suite.bler_ceiling, *suite.further_ceilings) if ceiling]
    tracks, n_open = [], budget.configurations
    if ceilings:  # With given values, one search serves both.
        n_open = int(_OPEN_SHARE * n_open) if budget.has_open_search and not given and ceilings[0] >= RARE else 0
    if n_open:
        space = _space(config, given, kinds)
        known = _earlier_choices(config, earlier, kinds, None)
        search = Search(space, [config.search_start, *known], seed=1)
        tracks.append(_Track(spec, "throughput", None, space, search, n_open, known[:1], config.search_start))
    for ceiling in ceilings:
        space = _space(config, given, ["reliability", *kinds] if ceiling < RARE else kinds)
        start = dict(config.search_start)
        aim = float(f"{AIM * ceiling:.3g}")
        if config.is_built_in and not given and "bler_target" in space:  # A higher one would not hold on other links.
            lowest = max(aim / (100 if ceiling < RARE else 10), 1e-6)
            space["bler_target"] = f"{lowest:.2e}:{aim}:log"
            start["bler_target"] = aim
        name = track_of(ceiling, ceilings[0])
        known = _earlier_choices(config, earlier, kinds, ceiling)
        search = Search(space, [start, *(start | choice for choice in known)])
        tracks.append(_Track(spec, name, ceiling, space, search, budget.configurations - n_open, known[:1], start))
    return tracks


def _thinned(suite: Suite, most_snrs: int) -> Suite:
    """Leave each scenario so many of its SNRs, in turns, so that all of them are still played in some."""
    rows = []
    for place, row in enumerate(suite.scenarios):
        snrs_db = (suite.snr_db if row.snr_db is None else row.snr_db) or []
        stride = max(len(snrs_db) // most_snrs, 1)
        kept = sorted({(place + stride * turn) % len(snrs_db) for turn in range(min(most_snrs, len(snrs_db)))})
        rows.append(row.model_copy(update={"snr_db": [snrs_db[index] for index in kept]}))
    return suite.model_copy(update={"scenarios": rows})


def _figures(trial: Trial) -> dict[str, Any]:
    blers = {"worst_bler": trial.verdict.bler, "bler_bound": trial.verdict.bound}
    return {
        "parameters": trial.parameters,
        "score": round(trial.score, 5),
        "throughput_mbps": round(trial.throughput_mbps, 3),
        **{name: None if np.isnan(bler) else float(f"{bler:.4g}") for name, bler in blers.items()},
        "verdict": trial.verdict.status,
    }


def _choice(track: _Track, trial: Trial) -> dict[str, Any]:
    choice = _figures(trial) | {"on_the_edge": track.search.edges(trial.parameters)}
    if track.finals:
        gains = zip(("gain", "gain_low", "gain_high"), trial.gain_over(track.finals[0]), strict=True)
        choice |= {name: None if np.isnan(gain) else round(gain, 5) for name, gain in gains}
    return choice


def _enter(record: Record, role: str, tracks: Sequence[_Track], sizes: dict[str, int], demand: Demand) -> None:
    """Write an agent's choices for a role."""
    trials = [trial for track in tracks for trial in track.trials]
    record["budget"][role] = sizes | {"configurations": len(trials), "space": tracks[-1].space}
    record["trials"][role] = list(map(_figures, trials))
    choices = {track.name: _choice(track, best(track.finals or track.trials, demand)) for track in tracks}
    if "throughput" not in choices and (tracks[0].ceiling or 1) >= RARE:
        choices["throughput"] = _choice(tracks[0], max(tracks[0].finals or trials, key=lambda trial: trial.score))
    record["choices"][role] = choices


def _new_record(config: AgentConfig, suite: Suite, given: Space, budget: Budget, n_final_seeds: int) -> Record:
    conditions = conditions_of(suite)
    played_ms: dict[str, list[Any]] = {}
    for played in played_by(conditions, range(suite.first_seed, suite.first_seed + suite.seeds + n_final_seeds)):
        known = played_ms.setdefault(played.digest, [])
        known += [span for span in played.spans_ms if span not in known]
    ceilings = [suite.bler_ceiling, *suite.further_ceilings]
    return {
        "format_version": FORMAT_VERSION,
        "agent": config.label,
        "suite": suite.name,
        "suite_version": suite.version,
        "bler_ceiling": suite.bler_ceiling or USUAL_CEILING,
        "scenarios": sorted({condition.scenario for condition in conditions}),
        "search": digest([config.label, [condition.identity() for condition in conditions], ceilings, given]),
        "size": {"configurations": budget.configurations, "seeds": suite.seeds, "final_seeds": n_final_seeds},
        "played_ms": played_ms,
        "budget": {},
        "choices": {},
        "trials": {},
    }


def _check_tunable(config: AgentConfig, given: Space, families: set[str]) -> None:
    if not (given or config.search_space.keys() - config.parameters.keys()):
        raise ValueError(f"agent {config.name!r} declares no search_space; give --try KEY=A,B,C or --try KEY=LOW:HIGH")
    if not families & set(config.plays_in):
        raise ValueError(f"agent {config.name!r} runs only in the {' and '.join(config.families)} family")


def tune(
    outs: Mapping[str, Path | None],
    suite: Suite,
    given: Space,
    budget: Budget,
    work: Path,
    workers: Workers,
    earlier: Mapping[str, Sequence[Path]] | None = None,
    demand: Demand | None = None,
    narrowed: Mapping[str, Space] | None = None,
) -> dict[str, Path]:
    """Search each agent's parameters for each role and ceiling, and return the file that each has got.

    Args:
        outs: By agent, the file to write. None takes a free one beside `work`, in which the runs resume.
        given: The values to search, in place of the agents' own spaces.
        earlier: By agent, tunings whose choices are tried first. Those of the first are finalists too, so that an
            unlucky search does not weaken the agent.
        narrowed: By agent, other values to search for some of its parameters.
    """
    suite = suite.model_copy(update={"first_seed": FIRST_TUNING_SEED, "all_trainings": False, "sweep": {}})
    asked, n_final_seeds = demand or Demand(), budget.final_seeds
    if n_final_seeds is None:
        needed = map(usual_seeds, [suite.bler_ceiling, *suite.further_ceilings])
        n_final_seeds = max(*needed, count_pieces(suite, FIRST_TUNING_SEED) - suite.seeds)
    loader = AgentLoader(workers.kept, "none")
    configs = {spec: loader.load(spec) for spec in outs}
    for spec, space in (narrowed or {}).items():
        configs[spec].search_space |= space
    roles = by_role(suite)
    for config in configs.values():
        _check_tunable(config, given, {family for family, _ in roles})
    records = {spec: _new_record(config, suite, given, budget, n_final_seeds) for spec, config in configs.items()}
    paths = {spec: destination(outs[spec], records[spec], work.parent) for spec in outs}
    tunings = {spec: list(map(read_tuning, (earlier or {}).get(spec, ()))) for spec in outs}

    def play(wanted: list[tuple[_Track, dict[str, Any]]], played: Suite) -> list[tuple[_Track, Trial]]:
        settings = [Setting(track.spec, parameters, track.ceiling) for track, parameters in wanted]
        trials = play_trials(settings, played, work, workers, asked) if settings else []
        return [(track, trial) for (track, _), trial in zip(wanted, trials, strict=True)]

    def play_finals(wanted: list[tuple[_Track, dict[str, Any]]], fresh: Suite) -> None:
        for track, trial in play(wanted, fresh):
            track.finals.append(trial)

    for (family, role), whole in roles.items():
        tracks = [
            track
            for spec, config in configs.items()
            if family in config.plays_in
            for track in _tracks(spec, config, given, suite, [role, family, "slot"], budget, tunings[spec])
        ]
        searched = _thinned(whole, budget.most_snrs) if budget.most_snrs else whole
        searched = searched.model_copy(update={"scenarios": searched.scenarios[: budget.most_scenarios]})
        ends = _LARGE_ROUND_ENDS if budget.configurations >= _LARGE_BUDGET else _SMALL_ROUND_ENDS
        for end in ends[1:]:
            proposed = [
                (track, parameters)
                for track in tracks
                for parameters in track.search.propose(int(np.ceil(end * track.budget)) - len(track.trials))
            ]
            for track, trial in play(proposed, searched):
                track.search.tell(trial.parameters, trial.score, trial.excess)
                track.trials.append(trial)

        fresh = whole.model_copy(update={"first_seed": suite.first_seed + suite.seeds, "seeds": n_final_seeds})
        if n_final_seeds:
            play_finals([(track, settings) for track in tracks for settings in track.finalists()], fresh)
            for is_fine in False, True:
                play_finals([(track, settings) for track in tracks for settings in track.bolder(asked, is_fine)], fresh)

        sizes = {"conditions": len(conditions_of(searched)), "first_seed": suite.first_seed}
        sizes |= {"seeds": suite.seeds, "final_seeds": n_final_seeds}
        for spec in dict.fromkeys(track.spec for track in tracks):
            _enter(records[spec], role, [track for track in tracks if track.spec == spec], sizes, asked)
    for spec, record in records.items():
        write_record(record, paths[spec])
    return paths
