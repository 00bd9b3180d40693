"""What LightTune and its rivals share as agents: their parameters, their weights, and the way in for Python."""

import copy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.lighttune import selection
from lighttune_agents.lighttune.features import EARLIER_NAMES, FEATURE_NAMES, N_FEATURES, note_width
from lighttune_agents.lighttune.first_features import FIRST_NAMES, FirstFeatures
from lighttune_agents.lighttune.selection import is_due
from lighttune_agents.protocol.agent import aimed_bler
from lighttune_agents.protocol.step import Step
from lighttune_agents.rules import (
    BlerTarget,
    Events,
    Grant,
    Link,
    Record,
    Rule,
    SearchSpace,
    Share,
    helper,
    parameters,
    record,
    within,
)
from lighttune_agents.rules.driver import OWN_CHOICE, Kernels, kernels_of
from lighttune_agents.rules.events import Function, from_python
from lighttune_agents.rules.records import packed
from lighttune_agents.rules.rule import RuleRows
from lighttune_agents.stored.weights import Arrays, Shipped, check_features, load_weights
from lighttune_gym import LinkInfo

# Periods that can wait for their BLER. In a log each block may start one; a device has no room for so many.
_USUAL_PERIODS, _EXPORTED_PERIODS = 64, 12


@parameters
class Selector(Rule, Shipped):
    """Decides once a CSI period, and as a gNB at least every 80 slots. The selection rule is ours, not the paper's.

    Args:
        rank_span: How far from the reported rank it may go.
        rank_cost: The share by which another rank is marked down. A gNB can only guess its SINR.
        caution: A block of BLER b is taken to need 1 + caution * b + b² slots.
        probe_bler: While the BLER stays below this, candidates are judged at an ever higher SINR. Otherwise a model
            that is too gloomy would never be shown wrong, and so never be tuned.
        bler_target: While the BLER is above this, candidates are judged at an ever lower SINR.
        drop_step_db: By so much for each period at twice the target. A low target has smaller steps.
        margin_db: And always this much lower. By default 0, and more for targets that NACKs are too rare to hold.
        loops: Without them, ACKs reach the agent through its fine-tuning alone, as in the paper: there is no probing,
            no target, and no correction among the features.
        dither: Choose a candidate at random instead. All predictors then meet the same actions.

    Attributes:
        link, observation: For a subclass's `features`. The observation is that of the latest report.
    """

    bler_target: BlerTarget = None
    rank_span: Annotated[int, within(0, 3, "a number of layers")] = 0
    rank_cost: Share = 0.0
    caution: Annotated[float, within(0, 1000, "a number of slots")] = 1.0
    probe_bler: Share = 0.005
    drop_step_db: Annotated[float, within(0, 3, "dB")] = 0.05
    margin_db: Annotated[float | None, within(-10, 30, "dB")] = None
    loops: bool = True
    dither: bool = False
    weights: Path | None = None

    kind = ""  # of its weight files
    families: ClassVar[tuple[str, ...]] = ("ue", "slot")
    events = selection.SELECTION
    is_all_compiled: ClassVar = False  # A subclass may have its own methods.
    feature_names: ClassVar[tuple[str, ...]] = FEATURE_NAMES
    tables_depend_on: ClassVar = ("weights", "stem", "loops")
    search_space: ClassVar[SearchSpace] = {
        "rank_cost": {"ue": "0.0:0.2", "slot": "0.0:1.0"},
        "caution": "0.1:300.0:log",
        # A UE has few periods in an episode. With a smaller step it would be slow to come down to its target.
        "drop_step_db": {"ue": "0.1:1.0:log", "slot": "0.003:1.0:log"},
        "probe_bler": "0.0001:0.5:log",
        "margin_db": {"ue": "-8.0:4.0", "slot": "-10.0:4.0", "reliability": "-3.0:20.0"},
    }

    def target(self, link: LinkInfo) -> float:
        """Return the BLER that it keeps below; 0 for none."""
        return aimed_bler(link, self.bler_target, 0.0) * self.loops

    def stored(self, link: LinkInfo) -> tuple[Arrays, dict[str, Any]]:
        """Return its weight file, which must be for this family, and for its features or an earlier release's."""
        path = self.weights_for(link.family)
        arrays, about = load_weights(path, self.kind, link.family)
        first_names = FIRST_NAMES[link.family]
        is_first = self.feature_names == FEATURE_NAMES and tuple(about.get("features", first_names)) == first_names
        names = first_names if is_first else self.feature_names
        is_earlier = not is_first and not EARLIER_NAMES.keys() & set(about.get("features", names))
        check_features(path, about, [EARLIER_NAMES.get(name, name) for name in names] if is_earlier else names)
        return arrays, about | {"has_first_features": is_first, "has_earlier_features": is_earlier}

    def model_with(self, about: dict[str, Any], **values: Any) -> np.ndarray:
        """Return a model that has those values, and the room in which candidates are judged.

        Args:
            about: As `stored` gives it.
        """
        candidates = np.zeros((), selection.candidates_type(len(self.feature_names)))
        return packed(**values, has_earlier_features=about.get("has_earlier_features", False), candidates=candidates)

    def state_type_with(self, link: LinkInfo, is_exported: bool, **fields: Any) -> np.dtype:
        """Return the state's type, given an algorithm's own fields."""
        period_slots = min(link.csi_period_slots, selection.LONGEST_PERIOD_SLOTS)
        n_needed = (link.csi_delay_slots + 3 * link.round_trip_slots) // period_slots + 6
        n_periods = max(_EXPORTED_PERIODS, n_needed) if is_exported else max(_USUAL_PERIODS, 1 << n_needed.bit_length())
        return record(**selection.selector_fields(len(self.feature_names), n_periods), **fields)

    def in_rows(self) -> RuleRows:
        return SelectorRows([self])

    def features(self, actions: np.ndarray, lift_db: float) -> np.ndarray:
        """Return [action, feature of `feature_names`] for `self.observation`, were the SINR higher by `lift_db`."""
        if self.first_features:
            return self.first_features.of(self.observation, self.state.observer.latest_bler, actions, lift_db)
        candidates = np.zeros(len(actions), selection.candidates_type(N_FEATURES)["one"].base)
        candidates["rank"] = self.link.action_rank[actions]
        candidates["level"] = actions % len(self.link.levels)
        from_python(selection.describe)(self.state, self.link_record, candidates.view(np.recarray), float(lift_db))
        return candidates["features"]

    def is_overridden(self, name: str, owner: type) -> bool:
        """Return whether a subclass or a patch has replaced one of a class's methods."""
        return name in vars(self) or getattr(type(self), name) is not getattr(owner, name)

    def python_hooks(self, link: LinkInfo) -> dict[Function, Function]:
        """Return the helpers of its events that Python must stand in for, each with what does."""
        has_first_features = bool(self.weights) and self.stored(link)[1]["has_first_features"]
        self.first_features = FirstFeatures(link) if has_first_features else None
        hooks: dict[Function, Function] = (
            {selection.near_the_table: self._near_first_table} if has_first_features else {}
        )
        if has_first_features or self.is_overridden("features", Selector):
            hooks[selection.describe] = self._describe
        return hooks

    def _describe(self, state: Record, link: Link, candidates: np.ndarray, lift_db: float) -> None:
        actions = np.searchsorted(self.link.ranks, candidates["rank"]) * len(self.link.levels) + candidates["level"]
        features = np.asarray(self.features(actions, float(lift_db)))
        if features.shape != candidates["features"].shape or not np.isfinite(features).all():
            raise ValueError(
                f"features must return {len(self.feature_names)} finite numbers for each of {len(actions)} actions, got"
                f" shape {features.shape} of {features.ravel()[:4].tolist()}"
            )
        candidates["features"] = features

    def _near_first_table(self, state: Record, link: Link, rank_span: int, lift_db: float, out: np.ndarray) -> int:
        assert self.first_features
        actions = self.first_features.near_table(self.observation, rank_span, lift_db)
        out["rank"][: len(actions)] = self.link.action_rank[actions]
        out["level"][: len(actions)] = actions % len(self.link.levels)
        return len(actions)


@helper
def _note_if_due(state: Record, link: Link, grant: Grant) -> None:
    state.rank = state.rank if state.rank else link.ranks[0]
    note_width(state.observer, min(grant.free_prbs, grant.max_prbs))
    state.is_due = is_due(state, link, grant.slot)


@cache
def _listening(events: Events, module: str, name: str) -> Kernels:
    """Return kernels that do all but decide."""
    listening = events._replace(on_slot=_note_if_due, on_transmit=None, bler_of=None)
    return kernels_of(listening, module, f"{name}_listening", takes_every_report=False, has_shared=False)


class SelectorRows(RuleRows):
    """Where an agent has Python of its own, its handlers run as Python for the rows whose period has ended.

    Attributes:
        by_row: The agents that do so, each with its events. Empty if all is compiled.
    """

    def kernels(self) -> Kernels:
        first = self.agents[0]
        return _listening(first.events, *first.origin_of_events()) if self.by_row else first.kernels()

    def begin(self, link: LinkInfo, seeds: np.ndarray) -> None:
        self.by_row: list[tuple[Any, Events]] = []
        if self.agents[0].python_hooks(link):
            agents = np.repeat(np.array(self.agents, object), len(seeds) // len(self.agents))
            for agent in map(copy.copy, agents) if len(seeds) > 1 else agents:
                self.by_row.append((agent, agent.events.with_python(agent.python_hooks(link))))
        super().begin(link, seeds)
        self._rows = self.context.rows.view(np.recarray)
        for (agent, _), state in zip(self.by_row, self.states.view(np.recarray), strict=False):
            agent.link = link
            agent.link_record = self.context.links.view(np.recarray)[0]
            agent.state = state

    def attached(self, observations: np.ndarray, infos: Any) -> Any:
        return (lambda: self.act(observations, infos)) if self.by_row else super().attached(observations, infos)

    def decided(self, step: Step) -> np.ndarray:
        actions = super().decided(step)
        if not self.by_row:
            return actions
        is_followed = self.given_actions[step.rows] != OWN_CHOICE
        for row in step.rows[self.states["is_due"][step.rows] | is_followed].tolist():
            agent, events = self.by_row[row]
            assert events.on_slot and events.on_transmit and events.bler_of
            known = agent.state, agent.link_record, self._rows[row].grant
            if step.new_report[row] or "observation" not in vars(agent):
                agent.observation = step.observations[row].copy()
            events.on_slot(*known)
            actions[row] = self.link.action(agent.state.rank, self.link.levels[events.choose(*known)[1]])
            self.predicted_blers[row] = agent.state.predicted_bler
            if (given := self.given_actions.item(row)) != OWN_CHOICE:
                sent = self.link.action_rank.item(given), given % len(self.link.levels)
                self.predicted_blers[row] = events.bler_of(*known, *sent)
                events.on_transmit(*known, *sent)
        return actions

    def bler_of(self, row: int, rank: int, level: int) -> float:
        if not self.by_row:
            return super().bler_of(row, rank, level)
        agent, events = self.by_row[row]
        assert events.bler_of
        return float(events.bler_of(agent.state, agent.link_record, self._rows[row].grant, rank, level))
