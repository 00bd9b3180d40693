"""One self-contained page. Every statistic is worked out here; the page only sorts, filters and draws."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_agents import is_built_in, summary_of
from lighttune_benchmarks.reports.columns import COLUMNS, TERMS
from lighttune_benchmarks.reports.frontier import equal_bler_gains, has_frontier, points_over
from lighttune_benchmarks.reports.paper import bibtex
from lighttune_benchmarks.reports.remarks import remarks
from lighttune_benchmarks.reports.series import Series, stored_series
from lighttune_benchmarks.reports.sweeps import Axis
from lighttune_benchmarks.reports.templates import page_templates
from lighttune_benchmarks.results.store import BEST_CLASSICAL, About
from lighttune_benchmarks.statistics.board import Board
from lighttune_benchmarks.statistics.standings import RANKS, standings

_MAX_ROWS = 30_000  # of all views; beyond it the page filters by scenario or by SNR, but not by both
_PLOTLY = "plotly/package_data/plotly.min.js"
_INTERVALS = [f"{gain}_{end}" for gain in ("gain", "classical_gain", "equal_bler_gain") for end in ("low", "high")]
Drawn = Mapping[Board, tuple[Sequence[Axis], Sequence[Series]]]  # a board's sweeps and recorded curves
PageData = dict[str, Any]  # what the page's script reads, as JSON


def _numbers(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]


def _view(board: Board, keys: Sequence[str], scenario: str, snr: str, conditions: list[str] | None) -> PageData:
    by_agent = standings(board, conditions)
    places = {name: place for place, name in enumerate(board.agents)}
    frontier = None
    # Each takes a jackknife, so there is none for a scenario at one of its SNRs.
    if has_frontier(board) and not (scenario and snr):
        frontier = points_over(board, conditions)
        for name, gains in equal_bler_gains(frontier, board.ceiling).to_dict("index").items():
            by_agent[name] |= gains
    return {
        "scenario": scenario,
        "snr": snr,
        "rows": [_numbers(by_agent[name].get(key, math.nan) for key in keys) for name in board.agents],
        "notes": [by_agent[name]["note"] for name in board.agents],
        "verdicts": [by_agent[name]["verdict"] for name in board.agents],
        "order": [places[name] for name in by_agent],
        "frontier": None if frontier is None else _frontier_data(frontier),
    }


def _views(board: Board, keys: Sequence[str]) -> list[PageData]:
    groups: dict[tuple[str, str], list[str] | None] = {("", ""): None}
    groups |= {(scenario, ""): names for (scenario,), names in board.conditions_by("scenario").items()}
    groups |= {("", snr): names for (snr,), names in board.conditions_by("snr").items()}
    if len(pairs := board.conditions_by("scenario", "snr")) * len(board.agents) <= _MAX_ROWS:
        groups |= {(scenario, snr): names for (scenario, snr), names in pairs.items()}
    return [_view(board, keys, *place, names) for place, names in groups.items()]


def _series_data(series: Series) -> PageData:
    agents = [[name, _numbers(values.tolist())] for name, values in series.agents.items()]
    return series._asdict() | {"axis": _numbers(series.axis.tolist()), "agents": agents}


def _axis_data(axis: Axis) -> PageData:
    lines = [
        line._asdict() | {"figures": {key: _numbers(values) for key, values in line.figures.items()}}
        for line in axis.lines
    ]
    return axis._asdict() | {"lines": lines}


def _frontier_data(points: pd.DataFrame) -> list[PageData]:
    figures = points.columns.drop(["scenario", "agent", "verdict"])
    return [
        {"agent": agent} | {key: _numbers(curve[key].astype(float)) for key in figures}
        for agent, curve in points.groupby("agent", sort=False)
    ]


def _summary(name: str, agent: PageData) -> str:
    if name == BEST_CLASSICAL:
        return TERMS[BEST_CLASSICAL]
    trainings = f"; {agent['trainings']} trainings" if agent["trainings"] > 1 else ""
    return (summary_of(agent["name"]) or "A user's agent") + f"{trainings}."


def _listed(values: Mapping[str, Any]) -> str:
    def spelt(value: Any) -> str:
        return json.dumps(float(f"{value:.6g}") if isinstance(value, float) else value)

    return ", ".join(f"{name}={spelt(value)}" for name, value in values.items())


def _settings(board: Board, agent: str) -> list[tuple[str, str]]:
    """Return an agent's parameters at the board's own ceiling, with the scenarios that have them if those differ."""
    label = board.labels.get(agent)
    if label is None:  # A derived row has none.
        return []
    stored = board.about.get("made", {}).get("settings", {}).get(label)
    if stored is None:  # Runs of earlier releases hold only what was given.
        stored = {"": board.about["agents"][label].get("parameters", {})}
    here = [scenario for (scenario,) in board.conditions_by("scenario")]
    found = [(names, values) for names, values in stored.items() if not names or any(one in names for one in here)]
    return [(names if found[1:] else "", _listed(values)) for names, values in found if values]


def _board_data(board: Board, table: pd.DataFrame, axes: Sequence[Axis], curves: Sequence[Series]) -> PageData:
    wanted = dict.fromkeys([*RANKS, board.measure.column, *(column.key for column in COLUMNS), *_INTERVALS])
    keys = [key for key in wanted if key in RANKS or (key in table and table[key].notna().any())]
    cells = board.conditions_by("scenario", "snr")
    failures = board.rows[board.rows.status != "ok"]
    gains = board.gains_by(cells.values())
    return {
        "title": board.title,
        "reference": board.reference,
        "measure": board.measure._asdict(),
        "agents": [
            {"name": name, "oracle": agent["oracle"], "own": not (is_built_in(agent["name"]) or name in board.notes)}
            | {"summary": _summary(name, agent), "settings": _settings(board, name)}
            | {"grid": _numbers(gains[name].tolist()) if name in gains else None}
            for name, agent in board.agents.items()
        ],
        "featured": {rank: board.featured(table, 4, rank)[:10] for rank in RANKS},
        "ceiling": board.ceiling,
        "hasRareErrors": board.has_rare_errors,
        "remarks": remarks(board),
        "bestClassical": list(board.best_classical.items()),
        "keys": keys,
        "views": _views(board, keys),
        "cells": list(cells),
        "snrs": [[label, round(snr_db, 2)] for label, snr_db in board.snrs_db().items()],
        "sharesSnrs": board.shares_snrs(),
        "series": [_series_data(series) for series in (*stored_series(board), *curves)],
        "sweeps": [_axis_data(axis) for axis in axes],
        "failures": failures.drop_duplicates("agent")[["agent", "condition", "seed", "error"]].values.tolist(),
    }


def _scenarios(about: About) -> dict[str, PageData]:
    """Return each scenario's env, its SNRs, and the fields that all its conditions share."""
    found: dict[str, PageData] = {}
    for condition in about["conditions"].values():
        fields = {
            name: value for name, value in condition.items() if name not in ("scenario", "snr", "env_id", "swept")
        }
        scenario = found.setdefault(
            condition["scenario"], {"env_id": condition["env_id"], "snrs": {}, "fields": fields}
        )
        scenario["snrs"][condition["snr"]] = None
        scenario["fields"] = {name: value for name, value in scenario["fields"].items() if fields.get(name) == value}
    return found


def report_html(
    title: str,
    about: About,
    boards: Sequence[tuple[Board, pd.DataFrame]],
    drawn: Drawn | None = None,
    files: Sequence[str] = (),
) -> str:
    """Render the page; `files` are the names of those that lie beside it."""
    data = {
        "boards": [_board_data(board, table, *(drawn or {}).get(board, ((), ()))) for board, table in boards],
        "columns": [column._asdict() for column in COLUMNS],
    }
    environment = page_templates()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["listed"] = _listed
    used = {key for board in data["boards"] for key in board["keys"]}
    return environment.get_template("report.html").render(
        title=title,
        about=about,
        data=data,
        bibtex=bibtex(about["packages"]["lighttune-gym"]),
        terms=TERMS | {column.heading: column.meaning for column in COLUMNS if column.key in used},
        scenarios=_scenarios(about),
        files=files,
        plotly=Path(str(distribution("plotly").locate_file(_PLOTLY))).read_text("utf-8"),
    )
