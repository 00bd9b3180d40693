"""OLLA with an offset for each rank, and its own choice of rank. Vendors keep such loops; the details are ours."""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import Olla
from lighttune_agents.protocol import Info, Share, parameters, within
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.phy import capacity_bits, sinr_db_at

_USUAL_STEP_DB = {"ue": 1.0, "slot": 0.25}


@parameters
class PerRankOlla(Olla):
    """With each report it takes the rank that promises the largest block, each rank at its own offset.

    Args:
        shared_step: The share of a step that the other ranks take too.
        forgetting: The share, for each report, by which an idle rank's offset nears the used one's.
        rank_cost_db: Held against each rank of distance from the usual report. A gNB can only guess their SINR.
        rank_weight: Of the latest report in that usual rank.
    """

    shared_step: Share = 0.5
    forgetting: Share = 0.02
    rank_cost_db: Annotated[float, within(0, 20, "dB")] = 3.0
    rank_weight: Share = 0.5

    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {
        "shared_step": (0.25, 0.5, 0.9),
        "forgetting": (0.005, 0.02, 0.08),
        "rank_cost_db": {"ue": (0.0,), "slot": "0.7:8:log"},
        "rank_weight": {"ue": (0.5,), "slot": (0.15, 0.5, 1.0)},
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        self._link, self._reader = link, Reader(link)
        self._step_db = _USUAL_STEP_DB[link.family] if self.step_db is None else self.step_db
        self.offsets_db = dict.fromkeys(link.ranks, 0.0)
        self._ranks = link.action_rank.tolist()
        self._rank, self._usual_rank = link.ranks[0], 0.0

    def act(self, observation: np.ndarray, info: Info) -> int:
        reader, is_ue = self._reader, self._link.family == "ue"
        reader.take(observation, info)
        outcomes = reader.outcomes(attempt=1)
        # A UE's step is for a whole period, as in `olla`.
        weight = 1 / max(len(outcomes), 1) if is_ue else 1 / (1 - self.bler_target)
        for outcome in outcomes:
            self._move_rank(outcome.action, weight * (self.bler_target - (not outcome.ack)))
        if reader.has_new_report:
            self._take_report(is_ue)
        choice = self._table.at_rank(self._rank, self.sinr_db[self._rank - 1] + self.offsets_db[self._rank])
        return self._table.lowered(choice, self.backoff) if self.backoff else choice

    def _move_rank(self, action: int, steps: float) -> None:
        if action % self._table.n_levels == (self._table.n_levels - 1 if steps > 0 else 0):
            return  # At either end of the table the offset would only wind up.
        for rank, offset_db in self.offsets_db.items():
            moved_db = offset_db + steps * self._step_db * (1 if rank == self._ranks[action] else self.shared_step)
            self.offsets_db[rank] = min(max(moved_db, -self.max_offset_db), self.max_offset_db)

    def _take_report(self, is_ue: bool) -> None:
        report = self._reader.report()
        if is_ue:
            self.sinr_db = self.filtered(np.array(report.sinr_db_by_rank)).tolist()
        else:
            bits = self.filtered(capacity_bits(report.rank, report.sinr_db))
            self.sinr_db = [sinr_db_at(rank, bits) for rank in (1, 2, 3, 4)]
        self._usual_rank += max(self.rank_weight, 1 / self._n_reports) * (report.rank - self._usual_rank)
        used_db = self.offsets_db[self._rank]
        for rank in self.offsets_db:
            self.offsets_db[rank] += self.forgetting * (used_db - self.offsets_db[rank])
        self._rank = max(self.offsets_db, key=self._promised_bits)

    def _promised_bits(self, rank: int) -> float:
        cost_db = self.rank_cost_db * abs(rank - self._usual_rank) * (self._link.family != "ue")
        return self._table.smooth_bits(rank, self.sinr_db[rank - 1] + self.offsets_db[rank] - cost_db)
