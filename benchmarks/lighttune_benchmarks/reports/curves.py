"""Recorded curves, for each episode and as means over seeds."""

import numpy as np
import pandas as pd

from lighttune_benchmarks.harness.recording import OWN, unpacked
from lighttune_benchmarks.harness.store import Run
from lighttune_benchmarks.reports.rows import FIRST_COLUMNS, column_for, episodes, swept_names


def _named(stored: str, swept: list[str]) -> dict[str, np.ndarray]:
    return {
        column_for(name.removeprefix(OWN), swept) if name.startswith(OWN) else name: values
        for name, values in unpacked(stored).items()
    }


def _joined(keys: pd.DataFrame, parts: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    """Repeat each row of `keys` beside its part's curves."""
    lengths = [len(part["time_ms"]) for part in parts]
    table = keys.iloc[np.arange(len(keys)).repeat(lengths)].reset_index(drop=True)
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = [
            part[name] if name in part else np.full(n, np.nan, np.float32)
            for part, n in zip(parts, lengths, strict=True)
        ]
        table[name] = np.concatenate(pieces)
    return table


def curves_of(run: Run) -> pd.DataFrame:
    """Return a row for each CSI period of each recorded episode; `time_ms` is the period's end."""
    rows, swept = episodes(run).dropna(subset="curves"), swept_names(run)
    if rows.empty:
        raise ValueError("the run has no curves; play it with --record, or with record=True")
    return _joined(rows[[*FIRST_COLUMNS[:-1], *swept]], [_named(stored, swept) for stored in rows.curves])


def mean_curves(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the same as means over seeds and trainings, with `condition` and `snr`; empty without curves."""
    swept, recorded, parts = swept_names(run), rows.dropna(subset="curves"), []
    for _, own in recorded.groupby(["condition", "agent"], sort=False):
        played = [_named(stored, swept) for stored in own.curves]
        names = dict.fromkeys(name for one in played for name in one)
        by_name = {name: np.ma.masked_invalid([one[name] for one in played if name in one]) for name in names}
        parts.append({name: values.mean(axis=0).filled(np.nan).astype(np.float32) for name, values in by_name.items()})
    keys = recorded.drop_duplicates(["condition", "agent"])[["condition", "env_id", "scenario", "snr", "agent", *swept]]
    return _joined(keys, parts)
