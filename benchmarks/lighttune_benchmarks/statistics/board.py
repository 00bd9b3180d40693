"""A board: the part of a run in which agents are compared. Each env family has its own, as not all agents play both."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from lighttune_agents import is_built_in, is_classical
from lighttune_benchmarks.common.means import ratio_of
from lighttune_benchmarks.playing.cell_metrics import Measure, measure_of
from lighttune_benchmarks.results.rows import episodes
from lighttune_benchmarks.results.schema import OBJECT
from lighttune_benchmarks.results.store import BEST_CLASSICAL, About, Run, ceilings_of
from lighttune_benchmarks.statistics.best_classical import derive_best
from lighttune_benchmarks.statistics.comparison import Comparison
from lighttune_benchmarks.statistics.figures import COLUMNS, ByAgent, Figures
from lighttune_benchmarks.statistics.verdict import Verdict, judged_blers, verdicts
from lighttune_gym import ENV_IDS, FAMILIES
from lighttune_gym.config.ceiling import RARE, spelt_bler

_ALL = slice(None)
_DERIVED = {"name": BEST_CLASSICAL, "oracle": False, "track": "derived", "trainings": 1}


def _family_and_measure(condition: About) -> tuple[str, Measure]:
    family, _ = ENV_IDS[condition["env_id"]]
    return family, measure_of(family, condition)


def _labels_at(agents: dict[str, About], ceiling: float | None) -> dict[str, str]:
    """Return by agent the label of the rows that stand for it: those played at the ceiling, if any were."""
    points = {agent["frontier_of"]: label for label, agent in agents.items() if agent.get("bler_ceiling", 0) == ceiling}
    return {label: points.get(label, label) for label, agent in agents.items() if "frontier_of" not in agent}


class Board:
    """The part of a run that is of one family, and is ranked by one measure within one ceiling.

    Attributes:
        played: The rows at every ceiling, of which `rows` are those that count here.
        complete: The rows of the agents that played every episode.
        best_classical: By place, the agent whose rows that derived one has; empty where it is not shown.
        places: By condition, where its BLER is judged: its scenario, at its point of a sweep.
        labels: By agent, the label of the rows that stand for it at this ceiling.
        named: The user's agents, and the built-in ones that the user named.
        notes: By agent, why it has no figures, or how they were derived.
    """

    def __init__(self, run: Run, rows: pd.DataFrame, family: str, measure: Measure, ceiling: float | None) -> None:
        self.about = run.about
        self.family = family
        self.measure = measure
        self.ceiling = ceiling
        self.reference: str = run.about["reference"]
        self.n_seeds: int = run.about["seeds"]["count"]
        self.is_geometric = run.about["suite"].get("overall") == "geometric"
        self.has_rare_errors = (ceiling or 1) < RARE

        self.conditions = {
            name: condition
            for name, condition in run.about["conditions"].items()
            if _family_and_measure(condition) == (family, measure)
        }
        self.scenarios = np.array([condition["scenario"] for condition in self.conditions.values()])
        self.places = {name: self._place(name) for name in self.conditions}

        entered = {name: agent for name, agent in run.about["agents"].items() if family in agent["families"]}
        self.labels = _labels_at(entered, ceiling)
        self.agents = {name: entered[name] for name in self.labels}
        named = run.about.get("made", {}).get("named", ())
        self.named = [name for name, agent in self.agents.items() if name in named or not is_built_in(agent["name"])]

        self.played = rows[rows.condition.isin(self.conditions)]
        self.rows = self._rows_at_the_ceiling()
        self.notes: dict[str, str] = {}
        by_agent = self._complete_figures()
        self.complete = self.rows[self.rows.agent.isin(by_agent)]
        self.best_classical: dict[str, str] = {}
        if run.about["suite"].get("best_classical") or self.reference == BEST_CLASSICAL:
            self._add_best_classical(by_agent)
        self.figures = Figures(by_agent, len(self.conditions), self.n_seeds)

    @property
    def title(self) -> str:
        """Its family, its kind of scenarios and its ceiling, in words."""
        limit = f"BLER at most {spelt_bler(self.ceiling)}" if self.ceiling else "any BLER"
        return ", ".join(filter(None, (FAMILIES[self.family].title, self.measure.scenarios, limit)))

    def _rows_at_the_ceiling(self) -> pd.DataFrame:
        names = {label: name for name, label in self.labels.items()}
        rows = self.played[self.played.agent.isin(names)]
        return rows.assign(agent=rows.agent.map(names), judged_bler=judged_blers(rows, self.ceiling))

    def _complete_figures(self) -> ByAgent:
        """Return those of the agents that played every episode, and note what the others lack."""
        values = self.rows[COLUMNS].to_numpy()
        has_failed = (self.rows.status != "ok").to_numpy()
        places_of, by_agent = self.rows.groupby("agent").indices, {}
        for name, agent in self.agents.items():
            places = places_of.get(name, [])
            shape = len(self.conditions), self.n_seeds, agent["trainings"]
            if n_failed := has_failed[places].sum():
                self.notes[name] = f"failed {n_failed} of {np.prod(shape)} episodes"
            elif len(places) < np.prod(shape):
                self.notes[name] = f"played {len(places)} of {np.prod(shape)} episodes"
            else:
                by_agent[name] = values[places].reshape(*shape, -1).transpose(3, 2, 0, 1)
        return by_agent

    def _add_best_classical(self, by_agent: ByAgent) -> None:
        rivals = {}
        for name, values in by_agent.items():
            agent = self.agents[name]
            if agent["trainings"] == 1 and is_classical(agent["name"]) and agent["fingerprint"] != OBJECT:
                rivals[name] = values
        fewest_rivals = 1 if self.reference == BEST_CLASSICAL else 2
        if BEST_CLASSICAL in self.agents or len(rivals) < fewest_rivals:
            return
        places = list(self.places.values())
        by_agent[BEST_CLASSICAL], self.best_classical = derive_best(rivals, places, self.measure.column, self.ceiling)
        self.agents[BEST_CLASSICAL] = _DERIVED
        self.notes[BEST_CLASSICAL] = f"the best of {len(rivals)} in each scenario"

    def swept_of(self, name: str) -> About:
        """Return the swept values of a condition."""
        condition = self.conditions[name]
        if not self.about["suite"].get("sweeps_snr"):
            return condition.get("swept", {})
        return condition.get("swept", {}) | {"snr_db": condition.get("snr_db")}

    def _place(self, condition: str) -> str:
        swept = (f"{name}={value}" for name, value in self.swept_of(condition).items())
        return ", ".join([self.conditions[condition]["scenario"], *swept])

    def tuning_of(self, agent: str) -> str:
        """Return the name of the tuning that an agent had on this board; nothing if it takes none."""
        by_scenario = self.about.get("made", {}).get("tunings", {}).get(self.labels.get(agent), {})
        names = [name for scenario, name in by_scenario.items() if scenario in self.scenarios]
        return " and ".join(dict.fromkeys(names))

    def sizes_of(self, agent: str) -> dict[str, float]:
        """Return an agent's parameters and bytes of state; NaN for what is not known."""
        known = self.about.get("made", {}).get("sizes", {}).get(agent, {}).get(self.family, {})
        return {name: known.get(name, np.nan) for name in ("n_parameters", "state_bytes")}

    def variants(self) -> list[list[str]]:
        """Return each named agent that has variants: first its form with the fewest changes, and then the others.

        A user's agents of different names count as one, if none of them has variants of its own.
        """
        by_name: dict[str, list[str]] = {}
        for label in self.named:
            by_name.setdefault(self.agents[label]["name"], []).append(label)
        of_user = [labels for name, labels in by_name.items() if not is_built_in(name)]
        groups = list(by_name.values())
        if all(len(labels) == 1 for labels in of_user):
            groups.insert(0, [labels[0] for labels in of_user])
        changes = self.about.get("made", {}).get("changes", {})
        return [sorted(labels, key=lambda label: changes.get(label, 0)) for labels in groups if len(labels) > 1]

    def featured(self, table: pd.DataFrame, n_best: int, rank: str = "rank") -> list[str]:
        """Return the user's agents, the reference and the best ranked, in that order of need."""
        best = table[rank].dropna().sort_values(kind="stable").index[:n_best]
        return [name for name in dict.fromkeys([*self.named, self.reference, *best]) if name in table.index]

    def gains_by(self, groups: Iterable[Sequence[str]]) -> dict[str, np.ndarray]:
        """Return each agent's gain [group of conditions], without an interval."""
        agents = self.figures.agents
        if self.reference not in agents:
            return {}
        places = {name: place for place, name in enumerate(self.conditions)}
        means = self.figures.by_condition(self.measure.column)
        sums = np.array([np.nansum(means[:, [places[name] for name in names]], axis=1) for names in groups]).T
        of_reference = np.broadcast_to(sums[agents.index(self.reference)], sums.shape)
        return dict(zip(agents, ratio_of(sums, of_reference) - 1, strict=True))

    def _is_chosen(self, conditions: Sequence[str] | None) -> np.ndarray:
        wanted = set(self.conditions if conditions is None else conditions)
        return np.array([name in wanted for name in self.conditions])

    def comparison(self, conditions: Sequence[str] | None = None) -> Comparison:
        """Compare the agents that played every episode, over all conditions or the given ones."""
        is_chosen = self._is_chosen(conditions)
        scores = {name: score[:, is_chosen] for name, score in self.figures.column(self.measure.column).items()}
        return self.compared(scores, is_chosen)

    def compared(self, scores: dict[str, np.ndarray], is_chosen: np.ndarray | slice = _ALL) -> Comparison:
        """Compare any scores [training, chosen condition, seed] as this board does."""
        scenarios = self.scenarios[is_chosen].tolist()
        are_alternatives = self.about["suite"].get("are_alternatives", False)
        return Comparison(scores, scenarios if self.is_geometric else None, scenarios if are_alternatives else None)

    def verdicts(self, conditions: Sequence[str] | None = None) -> dict[str, Verdict]:
        """Judge the agents that played every episode, over all conditions or the given ones."""
        is_chosen = self._is_chosen(conditions)
        places = np.array(list(self.places.values()))[is_chosen].tolist()
        found = verdicts(self.figures.judged_blers[:, is_chosen], places, self.ceiling)
        return dict(zip(self.figures.agents, found, strict=True))

    def means(self, conditions: Sequence[str] | None = None) -> dict[str, dict[str, float]]:
        """Return those agents' figures by column. Throughputs are joined over the scenarios as the ranked one is."""
        means = self.figures.means(self._is_chosen(conditions), self.scenarios if self.is_geometric else None)
        by_column = [dict(zip(COLUMNS, values, strict=True)) for values in means.tolist()]
        return dict(zip(self.figures.agents, by_column, strict=True))

    def conditions_by(self, *keys: str) -> dict[tuple[str, ...], list[str]]:
        """Group the conditions' names by "scenario", "snr" or both."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for name, condition in self.conditions.items():
            groups.setdefault(tuple(condition[key] for key in keys), []).append(name)
        return groups

    def shares_snrs(self) -> bool:
        """Return whether all scenarios have the same SNRs. If not, a line against the SNR would jump among links."""
        n_scenarios = len(self.conditions_by("scenario"))
        n_snrs = len(self.conditions_by("snr"))
        return len(self.conditions_by("scenario", "snr")) == n_scenarios * n_snrs

    def snrs_db(self) -> dict[str, float]:
        """Return each SNR label's mean SNR, ascending."""
        return self.rows.groupby("snr").snr_db.mean().dropna().sort_values().to_dict()


def boards(run: Run, rows: pd.DataFrame | None = None) -> list[Board]:
    """Return a board for each family, ceiling and measure in the run; `rows` are its `episodes`."""
    rows = episodes(run) if rows is None else rows
    kinds = dict.fromkeys(map(_family_and_measure, run.about["conditions"].values()))
    in_order = sorted(kinds, key=lambda kind: list(FAMILIES).index(kind[0]))
    return [
        Board(run, rows, family, measure, ceiling) for family, measure in in_order for ceiling in ceilings_of(run.about)
    ]
