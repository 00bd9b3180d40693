"""One self-contained page. Every statistic is worked out here; the page only sorts, filters and draws."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader

from lighttune_benchmarks.harness.metrics import PERIODS_BEFORE
from lighttune_benchmarks.reports.standings import BLER_LIMIT, Board
from lighttune_benchmarks.reports.text import LEGEND

_MAX_VIEWS = 600  # beyond it the page filters by scenario or by SNR, but not by both


def _records(table: pd.DataFrame) -> dict[str, Any]:
    return json.loads(table.to_json(orient="split", double_precision=5))


def _timelines(board: Board) -> list[dict[str, Any]]:
    """Return the mean [(throughput, BLER), period] of each agent around each kind of change, for each condition."""
    found: dict[tuple[str, str], dict[str, list[Any]]] = {}
    for row in board.complete.dropna(subset=["series", "recovery_loss_mbit"]).itertuples():
        for kind, series in json.loads(row.series).items():
            if kind != "misses":
                found.setdefault((row.condition, kind), {}).setdefault(row.agent, []).append(series)
    return [
        {
            **{key: board.conditions[condition][key] for key in ("scenario", "snr")},
            "kind": kind,
            "period_ms": board.conditions[condition].get("csi_period_ms", 80.0),
            "agents": {agent: np.mean(series, axis=0).round(3).tolist() for agent, series in agents.items()},
        }
        for (condition, kind), agents in found.items()
    ]


def _board_data(board: Board, overall: pd.DataFrame) -> dict[str, Any]:
    groups: dict[tuple[str, str], list[str]] = {}
    for name, condition in board.conditions.items():
        scenario, snr = condition["scenario"], condition["snr"]
        for key in (scenario, ""), ("", snr), *([(scenario, snr)] if len(board.conditions) <= _MAX_VIEWS else []):
            groups.setdefault(key, []).append(name)
    views = [{"scenario": "", "snr": "", **_records(overall)}]
    views += [{"scenario": key[0], "snr": key[1], **_records(board.table(names))} for key, names in groups.items()]
    failures = board.rows[board.rows.status != "ok"].drop_duplicates("agent")
    return {
        "title": board.title,
        "reference": board.reference,
        "measure": board.measure._asdict(),
        "views": views,
        "snrs": board.rows.groupby("snr").snr_db.mean().fillna(0).sort_values().round(2).reset_index().values.tolist(),
        "timelines": _timelines(board),
        "failures": failures[["agent", "condition", "seed", "error"]].values.tolist(),
    }


def report_html(title: str, about: dict[str, Any], boards: Sequence[tuple[Board, pd.DataFrame]]) -> str:
    """Render the page."""
    data = {"boards": [_board_data(*pair) for pair in boards], "before": PERIODS_BEFORE, "limit": BLER_LIMIT}
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent / "page"), autoescape=True)
    return environment.get_template("report.html").render(title=title, about=about, legend=LEGEND, data=data)
