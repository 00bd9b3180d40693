"""From a run's rows to ranked tables. Each env family has its own, since not every agent runs in both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lighttune_benchmarks.harness.cell_metrics import THROUGHPUT, Measure, measure_of
from lighttune_benchmarks.harness.store import METRICS, Run
from lighttune_benchmarks.reports.statistics import Comparison
from lighttune_gym import ENV_IDS, FAMILIES

BLER_LIMIT = 0.12
_FIRST_COLUMNS = ["env_id", "scenario", "agent", "training", "snr_db", "seed", "status"]


def episodes(run: Run) -> pd.DataFrame:
    """Return the rows with their env id, scenario and SNR label, in the run's own order."""
    conditions = pd.DataFrame.from_dict(run.about["conditions"], orient="index")[["env_id", "scenario", "snr"]]
    rows = run.rows.join(conditions, on="condition")
    orders = {name: {key: place for place, key in enumerate(run.about[f"{name}s"])} for name in ("condition", "agent")}
    rows = rows.sort_values(
        ["condition", "seed", "agent", "training"], key=lambda c: c.map(orders[c.name]) if c.name in orders else c
    )
    # An episode that killed its process could not tell its SNR.
    rows["snr_db"] = rows.snr_db.fillna(pd.to_numeric(rows.snr.str.removesuffix(" dB"), errors="coerce"))
    return rows.reset_index(drop=True)


def public_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return what `episodes.csv` holds."""
    return rows[[*_FIRST_COLUMNS, *METRICS, "error"]]


def worst_bler(rows: pd.DataFrame) -> pd.Series:
    """Return each agent's highest first-transmission BLER over the scenarios, where the limit can be met."""
    feasible = rows[rows.groupby("condition").floor_bler.transform("mean") <= BLER_LIMIT]
    worst = feasible.groupby(["agent", "scenario"]).first_bler.mean().groupby("agent").max()
    return worst.reindex(rows.agent.unique(), fill_value=0.0)


def _kind(condition: dict[str, Any]) -> tuple[str, Measure]:
    family, _ = ENV_IDS[condition["env_id"]]
    return family, measure_of(family, condition)


class Board:
    """The part of a run that is of one family, and is ranked by one measure."""

    def __init__(self, run: Run, rows: pd.DataFrame, family: str, measure: Measure = THROUGHPUT) -> None:
        self.family, self.measure, self.reference = family, measure, run.about["reference"]
        self.title = ", ".join(filter(None, (FAMILIES[family].title, measure.scenarios)))
        self.conditions = {name: c for name, c in run.about["conditions"].items() if _kind(c) == (family, measure)}
        self.rows = rows[rows.condition.isin(self.conditions)]
        self._agents = {name: agent for name, agent in run.about["agents"].items() if family in agent["families"]}
        self.n_seeds = run.about["seeds"]["count"]
        self.notes: dict[str, str] = {}
        self._scores: dict[str, np.ndarray] = {}
        by_agent = dict(list(self.rows.groupby("agent")))
        for name, agent in self._agents.items():
            own, shape = by_agent.get(name, self.rows[:0]), (len(self.conditions), self.n_seeds, agent["trainings"])
            if n_failed := (own.status != "ok").sum():
                self.notes[name] = f"failed {n_failed} of {np.prod(shape)} episodes"
            elif len(own) < np.prod(shape):
                self.notes[name] = f"played {len(own)} of {np.prod(shape)} episodes"
            else:
                # An episode without a packet has no score, whoever plays it.
                self._scores[name] = own[measure.column].fillna(0).to_numpy().reshape(shape).transpose(2, 0, 1)
        self.complete = self.rows[self.rows.agent.isin(self._scores)]

    def _entries(self, track: str, eligible: Sequence[str]) -> list[str]:
        """Return the ranked agents: of several configurations of one agent, the first that is eligible."""
        first: dict[str, str] = {}
        for name in eligible:
            agent = self._agents[name]
            if not agent["oracle"] and agent["track"] in (None, track):
                first.setdefault(agent["name"] if name.startswith(f"{agent['name']}:") else name, name)
        return list(first.values())

    def table(self, conditions: Sequence[str] | None = None) -> pd.DataFrame:
        """Return a row for each agent, the best first, over all conditions or the given ones."""
        rows = self.complete if conditions is None else self.complete[self.complete.condition.isin(conditions)]
        table = rows.groupby("agent")[METRICS].mean().reindex(list(self._agents))
        table["worst_bler"] = worst_bler(rows)
        table["oracle"] = [agent["oracle"] for agent in self._agents.values()]
        table["note"] = [
            self.notes.get(name, "oracle" if agent["oracle"] else "") for name, agent in self._agents.items()
        ]
        compared = ["gain", "gain_low", "gain_high", "iqm", "chance_better"]
        table[["rank", "capped_rank", *compared]] = np.nan
        if self._scores:
            chosen = [conditions is None or name in conditions for name in self.conditions]
            comparison = Comparison({name: score[:, chosen] for name, score in self._scores.items()})
            within = [name for name in self._scores if table.worst_bler[name] <= BLER_LIMIT]
            table["rank"] = pd.Series(comparison.ranks(self._entries("throughput", list(self._scores))), dtype=float)
            table["capped_rank"] = pd.Series(comparison.ranks(self._entries("bler", within)), dtype=float)
            if self.reference in self._scores:
                table.loc[list(self._scores), compared] = [
                    (
                        *comparison.gain(*pair),
                        comparison.interquartile_mean(*pair),
                        comparison.chance_of_improvement(*pair),
                    )
                    for pair in ((name, self.reference) for name in self._scores)
                ]
        for name in self._scores:
            agent = self._agents[name]
            if not agent["oracle"] and agent["track"] is None and np.isnan(table["rank"][name]):
                table.loc[name, "note"] = "further configuration"
        return table.sort_values(self.measure.column, ascending=False, kind="stable")


def boards(run: Run) -> list[Board]:
    """Return a board for each family in the run, and in the cell's for each measure."""
    rows, kinds = episodes(run), dict.fromkeys(map(_kind, run.about["conditions"].values()))
    return [Board(run, rows, family, measure) for family in FAMILIES for own, measure in kinds if own == family]
