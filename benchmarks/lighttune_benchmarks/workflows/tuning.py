"""Searches an agent's parameters on the tuning seeds."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lighttune_agents.stored.tuned import FORMAT_VERSION, role_of
from lighttune_agents.stored.writing import check_file, whole_file
from lighttune_benchmarks.reports.ceiling import worst_bler
from lighttune_benchmarks.reports.rows import episodes
from lighttune_benchmarks.run.cell_metrics import measure_of
from lighttune_benchmarks.run.enrolment import Enrolment
from lighttune_benchmarks.run.runner import MAX_AGENTS, Plan, Workers
from lighttune_benchmarks.run.sources import played_by
from lighttune_benchmarks.run.store import Run
from lighttune_benchmarks.run.suite import Suite, conditions_of
from lighttune_benchmarks.workflows.search import Search
from lighttune_gym import ENV_IDS
from lighttune_gym.config.ceiling import USUAL_CEILING
from lighttune_gym.config.seeds import FIRST_TUNING_SEED

_MARGIN = 0.115 / 0.12  # of the ceiling, since the test seeds are other ones
_ROUND_ENDS = (0, 0.42, 0.71, 1)  # as shares of the budget
Space = Mapping[str, Any]
Trial = dict[str, Any]


def _scores(run: Run, rows: pd.DataFrame) -> pd.Series:
    """Return each agent's geometric mean over the scenarios, so that a gain of 1 % counts alike in each."""
    columns = {name: measure_of(ENV_IDS[own["env_id"]][0], own).column for name, own in run.about["conditions"].items()}
    measured = pd.Series([getattr(row, columns[row.condition]) for row in rows.itertuples()], dtype=float)
    by_scenario = measured.groupby([rows.agent, rows.scenario]).mean()
    if by_scenario.isna().all():
        raise ValueError("no tuning episode has a packet to be scored by; give more seeds, or a longer episode_ms")
    return np.exp(np.log(by_scenario + 1e-12).groupby("agent").mean())


def _played(spec: str, suite: Suite, settings: list[dict[str, Any]], work: Path, workers: Workers) -> list[Trial]:
    with Enrolment("none", timeout_s=workers.timeout_s) as enrolment:
        entrants = [enrolment.entrant(spec, **parameters) for parameters in settings]
    for number, entrant in enumerate(entrants):
        entrant.label = f"trial {number}"
    plan = Plan(suite, entrants, only=True, reference=entrants[0].label, rerun=True)
    with plan.open(None, work) as store:
        run = plan.complete(store, workers)
    rows, by_label = episodes(run), dict(zip((entrant.label for entrant in entrants), settings, strict=True))
    if (rows.status != "ok").any():
        failed = rows[rows.status != "ok"].iloc[0]
        raise ValueError(f"{spec} failed with {by_label[failed.agent]}: {failed.error.strip().splitlines()[-1]}")
    scores, throughputs, blers = (
        _scores(run, rows),
        rows.groupby("agent").throughput_mbps.mean(),
        worst_bler(rows, suite.bler_ceiling),
    )
    return [
        {
            "parameters": parameters,
            "score": round(scores[label], 5),
            "throughput_mbps": round(throughputs[label], 3),
            "worst_bler": None if np.isnan(blers[label]) else float(f"{blers[label]:.4g}"),
        }
        for label, parameters in by_label.items()
    ]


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


def tune(spec: str, suite: Suite, given: Space, budget: int, out: Path, work: Path, workers: Workers) -> dict[str, Any]:
    """Try `budget` configurations for each role, and write all, with the best at any BLER and within the ceiling.

    The runs in `work` resume.
    """
    if not 1 <= budget <= MAX_AGENTS:
        raise ValueError(f"budget must be a number of configurations from 1 to {MAX_AGENTS}, got {budget}")
    name = spec.partition(":")[0]
    with Enrolment("none", timeout_s=workers.timeout_s) as enrolment:
        entrant = enrolment.entrant(spec)
    declared = {key: values for key, values in entrant.search_space.items() if key not in entrant.parameters}
    if not (given or declared):
        raise ValueError(f"agent {name!r} declares no search_space; give --try KEY=A,B,C or --try KEY=LOW:HIGH")
    suite = suite.model_copy(update={"first_seed": FIRST_TUNING_SEED, "all_trainings": False, "sweep": {}})
    record: dict[str, Any] = {"format_version": FORMAT_VERSION, "agent": entrant.label, "suite": suite.name}
    record |= {"suite_version": suite.version, "budget": {}, "choices": {}, "trials": {}}
    record["bler_ceiling"], conditions = suite.bler_ceiling or USUAL_CEILING, conditions_of(suite)
    record |= {"scenarios": sorted({one.scenario for one in conditions}), "played_ms": {}}
    for played in played_by(conditions, suite.seed_range):
        known = record["played_ms"].setdefault(played.digest, [])
        known += [span for span in played.spans_ms if span not in known]
    check_file(out, partial(_is_same_search, record), f"a tuning of {entrant.label} on these scenarios")
    for (family, role), own in _by_role(suite).items():
        if family not in entrant.plays_in:
            continue
        space = {
            key: values[next(r for r in (role, family, "slot") if r in values)] if isinstance(values, dict) else values
            for key, values in (given or declared).items()
        }
        space = {key: values if isinstance(values, str) else list(values) for key, values in space.items()}
        search, trials = Search(space, entrant.search_start), list[Trial]()
        for count in np.diff(np.ceil(budget * np.array(_ROUND_ENDS))).astype(int):
            settings = search.propose(count)
            for trial in _played(spec, own, settings, work, workers) if settings else ():
                search.tell(trial["parameters"], trial["score"])
                trials.append(trial)
        record["budget"][role] = {"configurations": len(trials), "conditions": len(conditions_of(own)), "space": space}
        record["budget"][role] |= {"seeds": suite.seeds, "first_seed": suite.first_seed}
        within = [trial for trial in trials if (trial["worst_bler"] or 0) <= _MARGIN * record["bler_ceiling"]]
        record["choices"][role] = {
            track: max(entered, key=lambda trial: trial["score"])
            for track, entered in (("throughput", trials), ("bler", within))
            if entered
        }
        record["trials"][role] = trials
    if not record["choices"]:
        raise ValueError(f"agent {name!r} runs only in the {' and '.join(entrant.families)} family")
    with whole_file(out) as path:
        path.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    return record
