"""Takes predictors through a log: each is asked about a block before it can have heard of it."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lighttune_agents import Alone
from lighttune_gym import LinkInfo
from lighttune_gym.decisions.replay import Replay

Builders = Mapping[str, Callable[[], Any]]


class _Asked:
    """One agent on one link."""

    def __init__(self, name: str, agent: Any, link: LinkInfo, seed: int) -> None:
        self._name, self._is_batched = name, getattr(agent, "batched", False)
        self._is_ours = type(agent).__module__.startswith("lighttune_")  # Ours do not write to what they are shown.
        player = Alone(agent) if self._is_batched else agent
        player.reset(link if self._is_ours else copy.deepcopy(link), seed)
        agent = agent.agent if hasattr(type(agent), "for_link") else agent  # with its tuned settings
        self._act, self._bler_of, self._sent = (
            (player if self._is_batched else agent).act,
            agent.bler_of,
            getattr(agent, "sent", None),
        )

    def __call__(self, observation: np.ndarray, info: dict[str, Any], action: int) -> float:
        self._act(*((observation, info) if self._is_ours else copy.deepcopy((observation, info))))
        chance = self._bler_of(np.array([action]))[0] if self._is_batched else self._bler_of(action)
        if not 0 <= chance <= 1:
            raise ValueError(f"bler_of of {self._name} must return a share from 0 to 1, got {chance!r}")
        if self._sent:
            self._sent(action)
        return chance


class Players:
    """Each link of the log has its own agents."""

    def __init__(self, builders: Builders, link: LinkInfo) -> None:
        self._builders, self._link = builders, link
        self._links: dict[int, tuple[Replay, list[_Asked]]] = {}
        self._latest_slots = pd.Series(dtype=float)

    def _in_order(self, rows: pd.DataFrame) -> pd.Series:
        """Return slots that never fall. A row that comes too late would be predicted in hindsight."""
        latest = np.fmax(rows.slot.groupby(rows.link).cummax(), rows.link.map(self._latest_slots))
        if (is_late := latest - rows.slot >= self._link.harq_delay_slots).any():
            raise ValueError(
                f"{rows.index.name} {is_late.idxmax()} goes back in time; sort the log, the oldest row first. If a slot"
                " number wraps, name its frame's column too, or give a time"
            )
        self._latest_slots = latest.groupby(rows.link).max().combine_first(self._latest_slots)
        return latest

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        """Return [row, agent] for the next first transmissions."""
        link, predicted = self._link, []
        if (is_beyond := rows.mcs > link.levels[-1]).any():
            raise ValueError(
                f"{rows.index.name} {is_beyond.idxmax()} sends a new block with MCS {rows.mcs[is_beyond].iloc[0]:g},"
                f" which table {link.mcs_table} lacks; give --mcs-table"
            )
        ranks, mcs = rows["rank"].fillna(rows.ri).fillna(1).astype(int), rows.mcs.astype(int)
        actions, reported = (ranks - 1) * len(link.levels) + mcs, rows.ri.fillna(ranks).astype(int)
        columns = (
            rows.link,
            self._in_order(rows).astype(int).clip(lower=0),
            actions,
            mcs,
            reported,
            rows.cqi,
            rows.ack > 0,
            rows.sinr_db,
        )
        for number, slot, action, own_mcs, rank, cqi, ack, sinr_db in zip(
            *(one.tolist() for one in columns), strict=True
        ):
            if number not in self._links:
                asked = [_Asked(name, build(), link, number) for name, build in self._builders.items()]
                self._links[number] = Replay(link), asked
            replay, asked = self._links[number]
            observation, info = replay.observe(slot, action, rank, cqi)
            predicted.append([ask(observation, info, action) for ask in asked])
            replay.sent(slot, action, own_mcs, ack, sinr_db)
        return np.array(predicted, float).reshape(len(rows), len(self._builders))
