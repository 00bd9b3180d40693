"""Searches agents' parameters on the tuning seeds. All searches of a round share each episode's channel."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lighttune_agents.stored.tuned import FORMAT_VERSION, read_tuning, role_of, track_of
from lighttune_agents.stored.writing import check_file, whole_file
from lighttune_benchmarks.reports.ceiling import likely_bler, worst_bler
from lighttune_benchmarks.reports.rows import episodes
from lighttune_benchmarks.run.cell_metrics import measure_of
from lighttune_benchmarks.run.enrolment import Enrolment
from lighttune_benchmarks.run.entrant import Entrant
from lighttune_benchmarks.run.runner import MAX_AGENTS, Plan, Workers
from lighttune_benchmarks.run.sources import played_by
from lighttune_benchmarks.run.store import Run
from lighttune_benchmarks.run.suite import MAX_SEEDS, Suite, conditions_of
from lighttune_benchmarks.workflows.contest import Contest, Trial
from lighttune_gym import ENV_IDS
from lighttune_gym.config.ceiling import AIM, USUAL_CEILING
from lighttune_gym.config.seeds import FIRST_TUNING_SEED

_OPEN_SHARE = 0.2  # of the budget, for the choice at any BLER, where the suite has a ceiling
_MOST_IN_A_CELL = 200  # configurations at once, each of which has its own queues
Space = Mapping[str, Any]
Entry = tuple[str, dict[str, Any], float | None]  # an agent, its parameters and the ceiling that it is told


def _scores(run: Run, rows: pd.DataFrame) -> pd.Series:
    """Return each agent's geometric mean over the scenarios, so that a gain of 1 % counts alike in each."""
    columns = {name: measure_of(ENV_IDS[own["env_id"]][0], own).column for name, own in run.about["conditions"].items()}
    measured = pd.Series([getattr(row, columns[row.condition]) for row in rows.itertuples()], dtype=float)
    by_scenario = measured.groupby([rows.agent, rows.scenario]).mean()
    if by_scenario.isna().all():
        raise ValueError("no tuning episode has a packet to be scored by; give more seeds, or a longer episode_ms")
    return np.exp(np.log(by_scenario + 1e-12).groupby("agent").mean())


def _played(entries: Sequence[Entry], suite: Suite, is_final: bool, work: Path, workers: Workers) -> list[Trial]:
    with Enrolment("none", timeout_s=workers.timeout_s) as enrolment:
        entrants = [
            replace(enrolment.entrant(spec, **parameters), label=f"trial {number}", frontier_of=spec, bler_ceiling=told)
            for number, (spec, parameters, told) in enumerate(entries)
        ]
    plan = Plan(suite, entrants, only=True, reference=entrants[0].label, rerun=True)
    with plan.open(None, work) as store:
        run = plan.complete(store, workers)
    rows, trials = episodes(run), []
    scores, by_label = _scores(run, rows), dict(list(rows.groupby("agent")))
    for entrant, (spec, parameters, told) in zip(entrants, entries, strict=True):
        own = by_label[entrant.label]
        if (own.status != "ok").any():
            raise ValueError(f"{spec} failed with {parameters}: {own.error.dropna().iloc[0].strip().splitlines()[-1]}")
        trial = {"parameters": parameters, "score": round(scores[entrant.label], 5)}
        trial["throughput_mbps"] = round(own.throughput_mbps.mean(), 3)
        ceiling = told or suite.bler_ceiling
        blers = {"worst_bler": worst_bler(own, ceiling).item()}
        if is_final and suite.bler_bound:
            blers["bler_bound"] = worst_bler(own, ceiling, is_bounded=True).item()
        elif is_final:
            blers["likely_bler"] = likely_bler(own, ceiling)
        trials.append(trial | {name: None if np.isnan(bler) else float(f"{bler:.4g}") for name, bler in blers.items()})
    return trials


def _by_role(suite: Suite) -> dict[tuple[str, str], Suite]:
    """Split a suite by (family, role)."""
    rows: dict[tuple[str, str], list[Any]] = {}
    for row in suite.scenarios:
        condition = conditions_of(suite.model_copy(update={"scenarios": [row]}))[0]
        rows.setdefault((condition.family, role_of(condition.family, condition.resolved().traffic)), []).append(row)
    return {key: suite.model_copy(update={"scenarios": own}) for key, own in rows.items()}


def _is_same_search(record: dict[str, Any], path: Path) -> bool:
    stored = dict(json.loads(path.read_text("utf-8-sig")))
    return "choices" in stored and all(
        stored.get(key, record[key]) == record[key] for key in ("agent", "suite", "scenarios", "bler_ceiling")
    )


def _contests(entrant: Entrant, given: Space, suite: Suite, family: str, role: str) -> dict[str, Contest]:
    """Return an agent's, by their track."""
    declared = {key: values for key, values in entrant.search_space.items() if key not in entrant.parameters}
    kinds = *["reliability"] * suite.bler_bound, role, family, "slot"
    space = {
        key: values[next(kind for kind in kinds if kind in values)] if isinstance(values, dict) else values
        for key, values in (given or declared).items()
    }
    space = {key: values if isinstance(values, str) else list(values) for key, values in space.items()}
    contests = (
        {}
        if suite.bler_bound and suite.bler_ceiling
        else {"throughput": Contest(space, entrant.search_start, None, False)}
    )
    for ceiling in filter(None, [suite.bler_ceiling, *suite.further_ceilings]):
        own, start, aim = dict(space), dict(entrant.search_start), float(f"{AIM * ceiling:.3g}")
        if entrant.is_built_in and not given and "bler_target" in space:  # A higher one would not hold on other links.
            own["bler_target"], start["bler_target"] = (
                f"{max(aim / (100 if suite.bler_bound else 10), 1e-6):.2e}:{aim}:log",
                aim,
            )
        contests[track_of(ceiling, suite.bler_ceiling or 0)] = Contest(own, start, ceiling, suite.bler_bound)
    return contests


def _thinned(suite: Suite, most_snrs: int) -> Suite:
    """Leave each scenario so many of its SNRs, in turns, so that all of them are still played in some."""
    rows = []
    for place, row in enumerate(suite.scenarios):
        snrs_db = (suite.snr_db if row.snr_db is None else row.snr_db) or []
        stride = max(len(snrs_db) // most_snrs, 1)
        kept = sorted({(place + stride * turn) % len(snrs_db) for turn in range(min(most_snrs, len(snrs_db)))})
        rows.append(row.model_copy(update={"snr_db": [snrs_db[index] for index in kept]}))
    return suite.model_copy(update={"scenarios": rows})


def _hold(
    running: dict[Any, tuple[str, Contest]], searched: Suite, finals: Suite, work: Path, workers: Workers
) -> None:
    """Play all contests' rounds, given each one's generator with its agent."""
    most = _MOST_IN_A_CELL if conditions_of(searched)[0].family == "cell" else MAX_AGENTS
    due = {rounds: own for rounds in running if (own := next(rounds, None))}
    while due:
        share = min(own.final_share for own in due.values())
        now = {rounds: own for rounds, own in due.items() if own.final_share == share}
        entries = [
            (running[rounds][0], one, running[rounds][1].ceiling) for rounds, own in now.items() for one in own.settings
        ]
        played = finals.model_copy(update={"seeds": math.ceil(share * finals.seeds)}) if share else searched
        trials = [
            trial
            for start in range(0, len(entries), most)
            for trial in _played(entries[start : start + most], played, share == 1, work, workers)
        ]
        for rounds, own in now.items():
            taken, trials = trials[: len(own.settings)], trials[len(own.settings) :]
            try:
                due[rounds] = rounds.send(taken)
            except StopIteration:
                del due[rounds]


def _enter(record: dict[str, Any], role: str, contests: dict[str, Contest], about: dict[str, Any]) -> None:
    """Write a role's choices. The same trial may be the best of several tracks."""
    trials = [trial for contest in contests.values() for trial in contest.trials]
    judged = [trial for contest in contests.values() for trial in contest.finals] or trials
    record["budget"][role] = about | {"configurations": len(trials), "space": [*contests.values()][-1].space}
    record["choices"][role], record["trials"][role] = {}, trials
    if len(contests) == 1 and "throughput" in contests:
        contests = contests | {"bler": Contest({}, {}, USUAL_CEILING, False)}
    for track, contest in contests.items():
        # What was played for another ceiling was also told another, and so counts only without one.
        if best := contest.best(contest.finals or contest.trials or judged if track != "throughput" else judged):
            record["choices"][role][track] = best | {"on_the_edge": contest.search.edges(best["parameters"])}


def _new_record(entrant: Entrant, suite: Suite) -> dict[str, Any]:
    record: dict[str, Any] = {"format_version": FORMAT_VERSION, "agent": entrant.label, "suite": suite.name}
    record |= {"suite_version": suite.version, "budget": {}, "choices": {}, "trials": {}}
    record["bler_ceiling"], conditions = suite.bler_ceiling or USUAL_CEILING, conditions_of(suite)
    record |= {"scenarios": sorted({one.scenario for one in conditions}), "played_ms": {}}
    for played in played_by(conditions, suite.seed_range):
        known = record["played_ms"].setdefault(played.digest, [])
        known += [span for span in played.spans_ms if span not in known]
    return record


def tune(
    outs: Mapping[str, Path],
    suite: Suite,
    given: Space,
    budget: int,
    final_seeds: int,
    work: Path,
    workers: Workers,
    most_snrs: int | None = None,
    earlier: Mapping[str, Path] | None = None,
) -> dict[str, dict[str, Any]]:
    """Try `budget` configurations of each agent, for each role and ceiling, and write each agent's file.

    The best are played again on `final_seeds` further seeds, if any. Until then, each scenario is played at no more
    than `most_snrs` of its SNRs. The runs in `work` resume. The choices of an agent's `earlier` file enter the
    finals too, so that an unlucky search does not weaken it.
    """
    if not 1 <= budget <= MAX_AGENTS:
        raise ValueError(f"budget must be a number of configurations from 1 to {MAX_AGENTS}, got {budget}")
    if not 0 <= final_seeds <= MAX_SEEDS:
        raise ValueError(f"final seeds must be a number of seeds from 0 to {MAX_SEEDS}, got {final_seeds}")
    suite = suite.model_copy(update={"first_seed": FIRST_TUNING_SEED, "all_trainings": False, "sweep": {}})
    with Enrolment("none", timeout_s=workers.timeout_s) as enrolment:
        entrants = {spec: enrolment.entrant(spec) for spec in outs}
    all_played, roles = suite.model_copy(update={"seeds": suite.seeds + final_seeds}), _by_role(suite)
    records = {spec: _new_record(entrant, all_played) for spec, entrant in entrants.items()}
    for spec, entrant in entrants.items():
        if not (given or entrant.search_space.keys() - entrant.parameters.keys()):
            raise ValueError(
                f"agent {entrant.name!r} declares no search_space; give --try KEY=A,B,C or --try KEY=LOW:HIGH"
            )
        if not any(family in entrant.plays_in for family, _ in roles):
            raise ValueError(f"agent {entrant.name!r} runs only in the {' and '.join(entrant.families)} family")
        check_file(
            outs[spec], partial(_is_same_search, records[spec]), f"a tuning of {entrant.label} on these scenarios"
        )
    for (family, role), own in roles.items():
        contests = {
            spec: _contests(one, given, suite, family, role) for spec, one in entrants.items() if family in one.plays_in
        }
        running = {}
        for spec, by_track in contests.items():
            n_open = int(_OPEN_SHARE * budget) * (len(by_track) > 1 and "throughput" in by_track and not given)
            for track, contest in by_track.items():
                count = n_open if track == "throughput" and len(by_track) > 1 else budget - n_open
                running[contest.rounds(count, final_seeds > 0, entrants[spec].margin_parameter)] = spec, contest
        whole = own.model_copy(update={"further_ceilings": []})
        searched = _thinned(whole, most_snrs) if most_snrs else whole
        finals = whole.model_copy(update={"first_seed": suite.first_seed + suite.seeds, "seeds": final_seeds})
        _hold(running, searched, finals, work, workers)
        defences = {
            contests[spec][track].defence(parameters): (spec, contests[spec][track])
            for spec, path in (earlier or {}).items()
            for track, parameters in read_tuning(path).choices.get(role, {}).items()
            if track in contests.get(spec, {})
        }
        _hold(defences, searched, finals, work, workers)
        about = {"conditions": len(conditions_of(searched)), "seeds": suite.seeds, "final_seeds": final_seeds}
        for spec, by_track in contests.items():
            _enter(records[spec], role, by_track, about | {"first_seed": suite.first_seed})
    for spec, record in records.items():
        with whole_file(outs[spec]) as path:
            path.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    return records
