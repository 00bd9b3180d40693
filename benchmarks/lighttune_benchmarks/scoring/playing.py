"""Takes agents through a log: each is asked about a block before it can have heard of it."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lighttune_agents import Alone
from lighttune_agents.protocol.batching import has_batched_form
from lighttune_agents.rules import Rule
from lighttune_benchmarks.scoring.links import LoggedLinks, actions_of
from lighttune_gym import LinkInfo
from lighttune_gym.decisions.replay import Replay
from lighttune_gym.hints import Info

Builders = Mapping[str, Callable[[], Any]]
MOST_OPEN_LINKS = 5000  # Past so many that will send again, the longest silent one is forgotten and starts afresh.


class _Predictor:
    """One instance of an agent."""

    def __init__(self, name: str, agent: Any, link: LinkInfo, seed: int) -> None:
        self._name = name
        self._is_batched = getattr(agent, "batched", False)
        is_rule = isinstance(getattr(agent, "agent", agent), Rule)  # It cannot write to the link.
        player = Alone(agent) if self._is_batched else agent
        player.reset(link if is_rule else copy.deepcopy(link), seed)
        agent = agent.agent if hasattr(type(agent), "for_link") else agent  # with its tuned settings
        self._act = (player if self._is_batched else agent).act
        self._bler_of = agent.bler_of
        self._sent = getattr(agent, "sent", None)
        self.rule = agent if isinstance(agent, Rule) and has_batched_form(agent) else None

    def __call__(self, observation: np.ndarray, info: Info, action: int) -> float:
        chance = self.rule.follow(observation, info, action) if self.rule else self._asked(observation, info, action)
        if not 0 <= chance <= 1:
            raise ValueError(f"bler_of of {self._name} must return a share from 0 to 1, got {chance!r}")
        return chance

    def _asked(self, observation: np.ndarray, info: Info, action: int) -> float:
        info = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in info.items()}
        self._act(observation.copy(), info)
        chance = self._bler_of(np.array([action]))[0] if self._is_batched else self._bler_of(action)
        if self._sent:
            self._sent(action)
        return chance


def _serves_a_cell(agent: Any) -> bool:
    """A rule has an instance for each link all the same, and those of a cell share one record."""
    return getattr(agent, "whole_cell", False) and not isinstance(getattr(agent, "agent", agent), Rule)


class _OpenLink(NamedTuple):
    replay: Replay
    predictors: list[_Predictor]


class Players:
    """Each link has its own instance of an agent. One that says `whole_cell` has an instance for each cell.

    Args:
        n_blocks: By link. A link is let go after its last block, which changes no prediction.
    """

    def __init__(self, builders: Builders, links: LoggedLinks, n_blocks: np.ndarray) -> None:
        self._builders = builders
        self._links = links
        self._n_blocks_left = n_blocks.copy()
        self._shared_names = {name for name, build in builders.items() if _serves_a_cell(build())}
        self._open: OrderedDict[int, dict[LinkInfo, _OpenLink]] = OrderedDict()  # by link, and by its MCS table
        self._shared: dict[tuple[str, int, LinkInfo | str], _Predictor] = {}  # by agent and cell

    def _predictor(self, name: str, number: int, cell: int, link: LinkInfo) -> _Predictor:
        if name not in self._shared_names:
            predictor = _Predictor(name, self._builders[name](), link, number)
            if predictor.rule and predictor.rule.whole_cell:
                first = self._shared.setdefault((name, cell, link.direction), predictor)
                predictor.rule.rows.share_with(first.rule and first.rule.rows)
            return predictor
        if (name, cell, link) not in self._shared:
            self._shared[name, cell, link] = _Predictor(name, self._builders[name](), link, cell)
        return self._shared[name, cell, link]

    def _opened(self, number: int, cell: int, link: LinkInfo) -> _OpenLink:
        by_table = self._open.setdefault(number, {})
        self._open.move_to_end(number)
        if link not in by_table:
            predictors = [self._predictor(name, number, cell, link) for name in self._builders]
            by_table[link] = _OpenLink(Replay(link, self._links.delay_slots), predictors)
            if len(self._open) > MOST_OPEN_LINKS:
                self._open.popitem(last=False)
        return by_table[link]

    def predict(self, blocks: np.ndarray) -> np.ndarray:
        """Return [block, agent] for the log's next blocks."""
        if not self._builders:
            return np.zeros((len(blocks), 0))
        links = np.empty(len(blocks), object)
        actions = np.empty(len(blocks), int)
        for link, is_own in self._links.kinds(blocks):
            links[is_own] = link
            actions[is_own] = actions_of(link, blocks[is_own])
        columns = [blocks[name].tolist() for name in ("link", "cell", "slot", "prbs", "ri", "cqi", "ack", "sinr_db")]
        chances = []
        for link, action, number, cell, slot, prbs, ri, cqi, ack, sinr_db in zip(
            links, actions.tolist(), *columns, strict=True
        ):
            replay, predictors = self._opened(number, cell, link)
            observation, info = replay.observe(slot, action, prbs, ri, cqi)
            if self._shared_names:
                info["ue"] = number
            chances.append([predictor(observation, info, action) for predictor in predictors])
            replay.sent(slot, action, ack, sinr_db)
            self._n_blocks_left[number] -= 1
            if not self._n_blocks_left[number]:
                del self._open[number]
        return np.array(chances, float)
