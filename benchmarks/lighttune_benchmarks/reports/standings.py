"""From a run's rows to ranked tables. Each env family has its own, since not every agent runs in both."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lighttune_agents import is_built_in, is_classical
from lighttune_benchmarks.reports.rows import episodes
from lighttune_benchmarks.reports.statistics import Comparison
from lighttune_benchmarks.run.cell_metrics import THROUGHPUT, Measure, measure_of
from lighttune_benchmarks.run.entrant import OBJECT
from lighttune_benchmarks.run.store import BEST_CLASSICAL, METRICS, Run
from lighttune_gym import ENV_IDS, FAMILIES

BLER_LIMIT = 0.12
TRACKS = {"rank": "Throughput track", "capped_rank": f"Capped track (BLER at most {BLER_LIMIT:.0%})"}  # by their column
_DERIVED = {"name": BEST_CLASSICAL, "oracle": False, "track": "derived", "trainings": 1}
_GAINS = ("gain", "gain_low", "gain_high")
_OVER_CLASSICAL = tuple(f"classical_{name}" for name in _GAINS)


def worst_bler(rows: pd.DataFrame) -> pd.Series:
    """Return each agent's highest first-transmission BLER over the scenarios, where the limit can be met."""
    feasible = rows[rows.groupby("condition").floor_bler.transform("mean") <= BLER_LIMIT]
    worst = feasible.groupby(["agent", "scenario"]).first_bler.mean().groupby("agent").max()
    return worst.reindex(rows.agent.unique())


def _kind(condition: dict[str, Any]) -> tuple[str, Measure]:
    family, _ = ENV_IDS[condition["env_id"]]
    return family, measure_of(family, condition)


def _mean(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)


class Board:
    """The part of a run that is of one family, and is ranked by one measure.

    Attributes:
        complete: The rows of the agents that played every episode.
        best_classical: By scenario, the agent whose rows that derived one has; empty where it is not shown.
        own: The user's agents, and the built-in ones that the user named.
    """

    def __init__(self, run: Run, rows: pd.DataFrame, family: str, measure: Measure = THROUGHPUT) -> None:
        self.family, self.measure, self.reference = family, measure, run.about["reference"]
        self.title = ", ".join(filter(None, (FAMILIES[family].title, measure.scenarios)))
        self.conditions = {name: c for name, c in run.about["conditions"].items() if _kind(c) == (family, measure)}
        self.rows = rows[rows.condition.isin(self.conditions)]
        self.agents = {name: agent for name, agent in run.about["agents"].items() if family in agent["families"]}
        named = set(run.about.get("made", {}).get("named", ()))
        self.own = [name for name, agent in self.agents.items() if name in named or not is_built_in(agent["name"])]
        self.n_seeds, self.is_geometric = run.about["seeds"]["count"], run.about["suite"].get("overall") == "geometric"
        self._scenarios = np.array([condition["scenario"] for condition in self.conditions.values()])
        if self.is_geometric and len({*self._scenarios}) > 1:
            self.title += ", geometric mean over the scenarios"
        self.notes: dict[str, str] = {}
        self._values: dict[str, np.ndarray] = {}  # [metric, training, condition, seed]
        values, is_failed = self.rows[METRICS].to_numpy(), (self.rows.status != "ok").to_numpy()
        by_agent = self.rows.groupby("agent").indices
        for name, agent in self.agents.items():
            own, shape = by_agent.get(name, []), (len(self.conditions), self.n_seeds, agent["trainings"])
            if n_failed := is_failed[own].sum():
                self.notes[name] = f"failed {n_failed} of {np.prod(shape)} episodes"
            elif len(own) < np.prod(shape):
                self.notes[name] = f"played {len(own)} of {np.prod(shape)} episodes"
            else:
                self._values[name] = values[own].reshape(*shape, -1).transpose(3, 2, 0, 1)
        self.complete = self.rows[self.rows.agent.isin(self._values)]
        self.best_classical: dict[str, str] = {}
        if run.about["suite"].get("best_classical") or self.reference == BEST_CLASSICAL:
            self._derive_best_classical()
        self._scores = {name: own[METRICS.index(measure.column)] for name, own in self._values.items()}
        # [agent, metric, condition]
        no_rows = np.zeros((0, len(METRICS), len(self.conditions)))
        self._sums = np.array([np.nansum(own, axis=(1, 3)) for own in self._values.values()] or no_rows)
        self._counts = np.array([(~np.isnan(own)).sum(axis=(1, 3)) for own in self._values.values()] or no_rows)

    def _derive_best_classical(self) -> None:
        entries = {name: self.agents[name] for name in self._values if self.agents[name]["trainings"] == 1}
        rivals = [
            name for name, agent in entries.items() if is_classical(agent["name"]) and agent["fingerprint"] != OBJECT
        ]
        if BEST_CLASSICAL in self.agents or len(rivals) < (1 if self.reference == BEST_CLASSICAL else 2):
            return
        derived, column = self._values[rivals[0]].copy(), METRICS.index(self.measure.column)
        for scenario in dict.fromkeys(self._scenarios.tolist()):
            own = self._scenarios == scenario
            totals = {name: np.nansum(self._values[name][column][:, own]) for name in rivals}
            self.best_classical[scenario] = best = max(totals, key=totals.__getitem__)
            derived[:, :, own] = self._values[best][:, :, own]
        self._values[BEST_CLASSICAL], self.agents[BEST_CLASSICAL] = derived, _DERIVED
        self.notes[BEST_CLASSICAL] = f"the best of {len(rivals)} in each scenario"

    def _entries(self, track: str, eligible: Sequence[str]) -> list[str]:
        """Return the ranked agents: of twins the track's own, and of an agent's configurations the first eligible."""
        first: dict[str, str] = {}
        for name in eligible:
            agent = self.agents[name]
            if not agent["oracle"] and agent is not _DERIVED and not self._gives_way(name, track, eligible):
                first.setdefault(agent["name"] if name.startswith(f"{agent['name']}:") else name, name)
        return list(first.values())

    def _gives_way(self, name: str, track: str, eligible: Collection[str]) -> bool:
        """Return whether an agent was tuned for the other track, and has a twin for this one."""
        twin = name.removesuffix("-capped") if track == "throughput" else f"{name}-capped"
        return self.agents[name]["track"] not in (None, track) and twin != name and twin in eligible

    def shown_in(self, track: str, standings: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """Return the rows of one of TRACKS, in the standings' order; the reference is always among them."""
        if track == "rank":
            return [
                name
                for name in standings
                if name == self.reference or not self._gives_way(name, "throughput", standings)
            ]
        return [name for name, row in standings.items() if name == self.reference or not np.isnan(row[track])]

    def featured(self, table: pd.DataFrame, n_best: int) -> list[str]:
        """Return the user's agents, the reference and the best ranked, in that order of need."""
        best = table.index[table["rank"].notna()][:n_best]
        return [name for name in dict.fromkeys([*self.own, self.reference, *best]) if name in table.index]

    def gains_by(self, groups: Iterable[Sequence[str]]) -> dict[str, np.ndarray]:
        """Return each agent's gain [group of conditions], without an interval."""
        if self.reference not in self._scores:
            return {}
        places = {name: place for place, name in enumerate(self.conditions)}
        column = METRICS.index(self.measure.column)
        means = _mean(self._sums[:, column], self._counts[:, column])
        sums = np.array([np.nansum(means[:, [places[name] for name in names]], axis=1) for names in groups]).T
        base = np.broadcast_to(sums[list(self._scores).index(self.reference)], sums.shape)
        return dict(zip(self._scores, _mean(sums, base) - 1, strict=True))

    def _chosen(self, conditions: Sequence[str] | None) -> np.ndarray:
        wanted = set(self.conditions if conditions is None else conditions)
        return np.array([name in wanted for name in self.conditions])

    def comparison(self, conditions: Sequence[str] | None = None) -> Comparison:
        """Compare the agents that played every episode, over all conditions or the given ones."""
        chosen = self._chosen(conditions)
        groups = self._scenarios[chosen].tolist() if self.is_geometric else None
        return Comparison({name: score[:, chosen] for name, score in self._scores.items()}, groups)

    def _worst_blers(self, chosen: np.ndarray) -> np.ndarray:
        """Do as `worst_bler`."""
        floor, first = METRICS.index("floor_bler"), METRICS.index("first_bler")
        is_feasible = chosen & (
            _mean(self._sums[:, floor].sum(axis=0), self._counts[:, floor].sum(axis=0)) <= BLER_LIMIT
        )
        members = (self._scenarios[:, None] == np.unique(self._scenarios)) & is_feasible[:, None]
        return np.fmax.reduce(_mean(self._sums[:, first] @ members, self._counts[:, first] @ members), axis=1)

    def _means(self, chosen: np.ndarray) -> np.ndarray:
        """Return [agent, metric]. Throughputs are joined over the scenarios as the ranked figure is."""
        means = _mean(self._sums[..., chosen].sum(axis=2), self._counts[..., chosen].sum(axis=2))
        if self.is_geometric:
            members = (self._scenarios[:, None] == np.unique(self._scenarios[chosen])) & chosen[:, None]
            rates = [place for place, name in enumerate(METRICS) if name.endswith("_mbps")]
            by_scenario = _mean(self._sums[:, rates] @ members, self._counts[:, rates] @ members)
            with np.errstate(divide="ignore"):
                means[:, rates] = np.exp(
                    _mean(np.nansum(np.log(by_scenario), axis=2), np.sum(by_scenario >= 0, axis=2))
                )
        return means

    def _note(self, name: str, is_ranked: bool) -> str:
        agent = self.agents[name]
        is_further = name.startswith(f"{agent['name']}:") and not is_ranked
        return self.notes.get(name, "oracle" if agent["oracle"] else "further configuration" if is_further else "")

    def standings(self, conditions: Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """Return each agent's figures, the best first, over all conditions or the given ones."""
        chosen, comparison = self._chosen(conditions), self.comparison(conditions)
        means = self._means(chosen)
        worst = dict(zip(self._scores, self._worst_blers(chosen).tolist(), strict=True))
        ranks = comparison.ranks(self._entries("throughput", list(self._scores)))
        capped_ranks = comparison.ranks(self._entries("bler", [name for name in worst if not worst[name] > BLER_LIMIT]))
        compared = [
            "rank",
            "capped_rank",
            *_GAINS,
            "iqm",
            "chance_better",
            *(_OVER_CLASSICAL if self.best_classical else ()),
        ]
        rows = {
            name: dict.fromkeys([*METRICS, "worst_bler"], np.nan)
            | {"oracle": agent["oracle"], "note": self._note(name, name in ranks)}
            | dict.fromkeys(compared, np.nan)
            for name, agent in self.agents.items()
        }
        for name, own in zip(self._scores, means.tolist(), strict=True):
            row = rows[name]
            row |= zip(METRICS, own, strict=True)
            row[self.measure.column] = comparison.means.get(name, np.nan)
            row["worst_bler"], row["rank"], row["capped_rank"] = (
                worst[name],
                ranks.get(name, np.nan),
                capped_ranks.get(name, np.nan),
            )
            if self.reference in comparison.means:
                row |= zip(_GAINS, comparison.gain(name, self.reference), strict=True)
                row["iqm"] = comparison.interquartile_mean(name, self.reference)
                row["chance_better"] = comparison.chance_of_improvement(name, self.reference)
            if self.best_classical:
                row |= zip(_OVER_CLASSICAL, comparison.gain(name, BEST_CLASSICAL), strict=True)
        return {name: rows[name] for name in sorted(rows, key=lambda name: -comparison.means.get(name, -np.inf))}

    def table(self, conditions: Sequence[str] | None = None) -> pd.DataFrame:
        """Return the same as a table."""
        table = pd.DataFrame.from_dict(self.standings(conditions), orient="index").rename_axis("agent")
        return table.astype({"rank": float, "capped_rank": float})

    def conditions_by(self, *keys: str) -> dict[tuple[str, ...], list[str]]:
        """Group the conditions' names by "scenario", "snr" or both."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for name, condition in self.conditions.items():
            groups.setdefault(tuple(condition[key] for key in keys), []).append(name)
        return groups

    def shares_snrs(self) -> bool:
        """Return whether all scenarios have the same SNRs. If not, a line against the SNR would jump among links."""
        n_scenarios, n_snrs = len(self.conditions_by("scenario")), len(self.conditions_by("snr"))
        return len(self.conditions_by("scenario", "snr")) == n_scenarios * n_snrs

    def snrs_db(self) -> dict[str, float]:
        """Return each SNR label's mean SNR, ascending."""
        return self.rows.groupby("snr").snr_db.mean().dropna().sort_values().to_dict()


def boards(run: Run, rows: pd.DataFrame | None = None) -> list[Board]:
    """Return a board for each family in the run, and in the cell's for each measure; `rows` are its `episodes`."""
    rows, kinds = episodes(run) if rows is None else rows, dict.fromkeys(map(_kind, run.about["conditions"].values()))
    return [Board(run, rows, family, measure) for family in FAMILIES for own, measure in kinds if own == family]
