"""A UE's view of the gNB's own outer loop, which it infers from the MCS that it is sent."""

from typing import Any

import numpy as np

from lighttune_agents.protocol.step import Step, clipped, count_outcomes, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper

_TENTH_WIDTHS = 1.2816  # from a waterfall's half point to a BLER of 10 %
_LATEST_BLOCKS = 4
_FIRST_PRICE, _SETTLING_PERIODS = 0.3, 40
LOOP = record(offset_db=float, settled_price=float)


def loop_tables(link: LinkInfo, table: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the gNB's thresholds [rank, MCS], those that the actions report, and half a step between two MCS."""
    by_rank = table.reshape(len(link.ranks), -1)
    thresholds_db = by_rank["half_db"][..., 0] + _TENTH_WIDTHS * by_rank["width_db"][..., 0]
    rising_db = np.minimum.accumulate(thresholds_db[:, ::-1], axis=1)[:, ::-1].copy()
    rank_rows = np.arange(link.n_actions) // len(link.levels)
    reported_db = thresholds_db[rank_rows, link.action_mcs] if link.gnb_outer_loop else np.zeros(0, np.float32)
    return rising_db, reported_db, float(np.diff(thresholds_db).mean()) / 2


def begin_loop(loop: Any) -> None:
    """Set a LOOP up."""
    loop["settled_price"] = _FIRST_PRICE


@helper
def follow_loop(
    loop: Any, link: Any, step: Step, row: int, tables: tuple[Any, ...], price_per_db: float, sent_rows: np.ndarray
) -> float:
    """Write for each action the format that the gNB would now send, and return the price of a NACK.

    The loop holds a BLER of its own, and a UE that works against it only winds it up. So its offset sets the price,
    as a share of a slot's best throughput: the UE then spends the loop's share of NACKs where they earn most.
    """
    thresholds_db, reported_db, half_step_db = tables
    n_latest, sum_db = 0, 0.0
    for entry in range(count_outcomes(step, row) - 1, -1, -1):
        if step.attempt[row, entry] == 1 and n_latest < _LATEST_BLOCKS:
            action = step.action[row, entry]
            sum_db += thresholds_db[action // link["n_levels"], step.mcs[row, entry]] - reported_db[action]
            n_latest += 1
    if n_latest:
        loop["offset_db"] = sum_db / n_latest + half_step_db
    moved = loop["settled_price"] - price_per_db * loop["offset_db"] / _SETTLING_PERIODS
    loop["settled_price"] = clipped(moved, -0.3, 4.0)

    for action in range(len(reported_db)):
        rank_row, wanted_db = action // link["n_levels"], reported_db[action] + loop["offset_db"] + 1e-3
        n_met = np.searchsorted(thresholds_db[rank_row], wanted_db, side="right")
        sent_rows[action] = rank_row * thresholds_db.shape[1] + max(n_met - 1, 0)
    return max(loop["settled_price"] - price_per_db * loop["offset_db"], -0.3)
