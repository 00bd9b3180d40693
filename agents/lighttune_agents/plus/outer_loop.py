"""A UE's view of the gNB's own outer loop, which it infers from the MCS that it is sent."""

import numpy as np

from lighttune_agents.protocol import Info
from lighttune_gym import LinkInfo

_TENTH_WIDTHS = 1.2816  # from a waterfall's half point to a BLER of 10 %
_LATEST_BLOCKS = 4
_FIRST_PRICE, _SETTLING_PERIODS = 0.3, 40


class InferredLoop:
    """The loop holds a BLER of its own, and a UE that works against it only winds it up.

    So its offset sets the price of a NACK: the UE then spends the loop's share of NACKs where they earn most.
    """

    def __init__(self, link: LinkInfo, table: np.ndarray, price_per_db: float) -> None:
        by_rank = table.reshape(len(link.ranks), -1)
        thresholds_db = by_rank["half_db"][..., 0] + _TENTH_WIDTHS * by_rank["width_db"][..., 0]
        self._thresholds_db = np.minimum.accumulate(thresholds_db[:, ::-1], axis=1)[:, ::-1]  # [rank, MCS]
        self._rank_rows = np.arange(link.n_actions) // len(link.levels)
        self._reported_db = thresholds_db[self._rank_rows, link.action_mcs]
        self._half_step_db = float(np.diff(thresholds_db).mean()) / 2
        self._price_per_db, self._settled_price, self.offset_db = price_per_db, _FIRST_PRICE, 0.0

    def listen(self, info: Info) -> None:
        """Take a period's outcomes."""
        latest = np.flatnonzero(info["harq_attempt"] == 1)[-_LATEST_BLOCKS:]
        if len(latest):
            actions = info["harq_action"][latest]
            sent_db = self._thresholds_db[self._rank_rows[actions], info["harq_mcs"][latest]]
            self.offset_db = sum((sent_db - self._reported_db[actions]).tolist()) / len(latest) + self._half_step_db
        moved = self._settled_price - self._price_per_db * self.offset_db / _SETTLING_PERIODS
        self._settled_price = min(max(moved, -0.3), 4.0)

    @property
    def price(self) -> float:
        """Of a NACK, as a share of a slot's best throughput."""
        return max(self._settled_price - self._price_per_db * self.offset_db, -0.3)

    @property
    def rows(self) -> np.ndarray:
        """For each action, the row of the table that the gNB would now send."""
        wanted_db = self._reported_db + self.offset_db + 1e-3
        n_met = (self._thresholds_db[self._rank_rows] <= wanted_db[:, None]).sum(axis=1)
        return self._rank_rows * self._thresholds_db.shape[1] + np.maximum(n_met - 1, 0)
