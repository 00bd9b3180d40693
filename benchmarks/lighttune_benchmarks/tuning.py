"""Searches an agent's parameters on the tuning seeds."""

import json
import math
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lighttune_agents.seeds import FIRST_TUNING_SEED
from lighttune_agents.tuned import FORMAT_VERSION
from lighttune_benchmarks.harness.enrolment import Enrolment
from lighttune_benchmarks.harness.runner import MAX_AGENTS, Plan, Workers
from lighttune_benchmarks.harness.suite import Suite, conditions_of
from lighttune_benchmarks.reports.standings import BLER_LIMIT, boards, episodes, worst_bler

_MARGIN = 0.005  # under the BLER limit, since the test seeds are other ones
_ROUNDS = 3
Space = Mapping[str, Sequence[Any]]
Point = tuple[int, ...]  # an index into each parameter's values


def _untried(space: Space, scores: Mapping[Point, float], count: int, rng: random.Random) -> list[Point]:
    """Draw new points: anywhere at first, and then near the best ones so far."""
    sizes, found = [len(values) for values in space.values()], dict[Point, None]()
    count = min(count, math.prod(sizes) - len(scores))
    best = sorted(scores, key=lambda point: -scores[point])[:3]
    while len(found) < count:
        point = tuple(rng.randrange(size) for size in sizes)
        if best and rng.random() < 0.97:
            steps = rng.choices((-1, 0, 1), (1, len(sizes), 1), k=len(sizes))
            point = tuple(
                min(max(i + step, 0), size - 1) for i, step, size in zip(rng.choice(best), steps, sizes, strict=True)
            )
        if point not in scores:
            found[point] = None
    return list(found)


def _search(spec: str, suite: Suite, space: Space, budget: int, work: Path, workers: Workers) -> list[dict[str, Any]]:
    """Return each tried configuration's parameters, throughput and worst BLER."""
    trials: dict[Point, dict[str, Any]] = {}
    scores: dict[Point, float] = {}
    rng = random.Random(0)
    for count in np.diff(np.ceil(budget * np.array([0, *np.linspace(0.5, 1, _ROUNDS)]))).astype(int):
        points = {str(point): point for point in _untried(space, scores, count, rng)}
        if not points:
            continue
        settings = {
            label: {key: space[key][i] for key, i in zip(space, point, strict=True)} for label, point in points.items()
        }
        with Enrolment("none", timeout_s=workers.timeout_s) as enrolment:
            entrants = [enrolment.entrant(spec, **parameters) for parameters in settings.values()]
        for entrant, label in zip(entrants, points, strict=True):
            entrant.label = label
        plan = Plan(suite, entrants, only=True, reference=entrants[0].label, rerun=True)
        with plan.open(None, work) as (store, _):
            run = plan.complete(store, workers)
        rows = episodes(run)
        if (rows.status != "ok").any():
            failed = rows[rows.status != "ok"].iloc[0]
            raise ValueError(f"{spec} failed with {settings[failed.agent]}: {failed.error.strip().splitlines()[-1]}")
        throughputs, blers = rows.groupby("agent").throughput_mbps.mean(), worst_bler(rows)
        # A cell's scenarios may have different measures, which only a geometric mean can join.
        merits = np.exp(
            np.mean([np.log(b.table()[b.measure.column].fillna(0) + 1e-12)[list(points)] for b in boards(run)], axis=0)
        )
        for (label, point), merit in zip(points.items(), merits.tolist(), strict=True):
            scores[point] = merit
            trials[point] = {
                "parameters": settings[label],
                "score": round(merit, 5),
                "throughput_mbps": round(throughputs[label], 3),
                "worst_bler": round(blers[label], 4),
            }
    return list(trials.values())


def tune(spec: str, suite: Suite, given: Space, budget: int, out: Path, work: Path, workers: Workers) -> dict[str, Any]:
    """Try `budget` configurations in each family, and write the best for each track. The runs in `work` resume."""
    if not 1 <= budget <= MAX_AGENTS:
        raise ValueError(f"budget must be a number of configurations from 1 to {MAX_AGENTS}, got {budget}")
    name = spec.partition(":")[0]
    with Enrolment("none", timeout_s=workers.timeout_s) as enrolment:
        entrant = enrolment.entrant(spec)
    declared = {key: values for key, values in entrant.search_space.items() if key not in entrant.parameters}
    if not (given or declared):
        raise ValueError(f"agent {name!r} declares no search_space; give --try KEY=A,B,C")
    suite = suite.model_copy(update={"first_seed": FIRST_TUNING_SEED, "all_trainings": False})
    record: dict[str, Any] = {"format_version": FORMAT_VERSION, "agent": entrant.label, "suite": suite.name}
    record |= {"suite_version": suite.version, "budget": {}, "choices": {}}
    for family in entrant.plays_in:
        rows = [
            row
            for row in suite.scenarios
            if conditions_of(suite.model_copy(update={"scenarios": [row]}))[0].family == family
        ]
        if not rows:
            continue
        own = suite.model_copy(update={"scenarios": rows})
        space = {
            key: values[family if family in values else "slot"] if isinstance(values, dict) else values
            for key, values in (given or declared).items()
        }
        trials = _search(spec, own, space, budget, work, workers)
        record["budget"][family] = {
            "configurations": len(trials),
            "conditions": len(conditions_of(own)),
            "space": space,
        }
        record["budget"][family] |= {"seeds": suite.seeds, "first_seed": suite.first_seed}
        tracks = {
            "throughput": trials,
            "bler": [trial for trial in trials if trial["worst_bler"] <= BLER_LIMIT - _MARGIN],
        }
        record["choices"][family] = {
            track: max(entered, key=lambda trial: trial["score"]) for track, entered in tracks.items() if entered
        }
    if not record["choices"]:
        raise ValueError(f"agent {name!r} runs only in the {' and '.join(entrant.families)} family")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    return record
