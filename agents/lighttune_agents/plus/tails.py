"""What the rare bad slots are like: long statistics of the reports and, on the uplink, of received blocks' SINR."""

import math
from typing import Any

from lighttune_agents.protocol.step import record
from lighttune_gym.jit import helper

OF_REPORTS = ("age", "long_mean", "long_scatter", "long_skew", "deepest", "at_top", "dips")
OF_BLOCKS = ("heard", "heard_level", "heard_short", "heard_latest", "heard_scatter", "heard_skew", "heard_likeness")
_LONG, _BLOCKS, _FEW_BLOCKS = 1024, 64, 6  # horizons of running means
_DIP_DB = 3.0
HISTORY = record(
    **dict.fromkeys(("count", "mean_db", "power", "cube"), float),
    **dict.fromkeys(("lowest_db", "at_top", "dips"), float),  # of reports
    **dict.fromkeys(("short_db", "latest_db", "product"), float),  # of blocks
)


@helper
def _limited(value: float) -> float:
    return min(max(value, -6.0), 6.0)


@helper
def _enter(own: Any, sinr_db: float, horizon: int) -> float:
    """Update the moments, and return the weight that the value got."""
    own["count"] += 1
    weight, surprise_db = 1 / min(own["count"], horizon), sinr_db - own["mean_db"]
    own["mean_db"] += weight * surprise_db
    if own["count"] > 1:
        own["power"] += weight * (surprise_db**2 - own["power"])
        own["cube"] += weight * (surprise_db**3 - own["cube"])
    return weight


@helper
def _skew(own: Any) -> float:
    return _limited(own["cube"] / (own["power"] + 0.1) ** 1.5)


@helper
def enter_report(own: Any, sinr_db: float, base_db: float, is_at_top: bool, features: Any) -> None:
    """Enter a report, and write the features OF_REPORTS. The top CQI hides how good the link is, but not its dips."""
    weight = _enter(own, sinr_db, _LONG)
    forgotten_db = own["lowest_db"] + (own["mean_db"] - own["lowest_db"]) / _LONG
    own["lowest_db"] = min(sinr_db, forgotten_db) if own["count"] > 1 else sinr_db
    own["at_top"] += weight * (is_at_top - own["at_top"])
    own["dips"] += weight * ((sinr_db < own["mean_db"] - _DIP_DB) - own["dips"])
    features["age"], features["long_mean"] = math.log(weight) / 2 + 2, _limited((own["mean_db"] - base_db) / 2)
    features["long_scatter"], features["long_skew"] = math.log(own["power"] + 0.05) / 2, _skew(own) / 2
    features["deepest"] = _limited((own["lowest_db"] - base_db) / 4)
    features["at_top"], features["dips"] = -math.log(1.002 - own["at_top"]) / 2, math.log(own["dips"] + 0.002) / 2 + 2


@helper
def enter_block(own: Any, sinr_db: float) -> None:
    """Enter a received block's SINR."""
    before_db = own["latest_db"] - own["mean_db"]
    now_db = sinr_db - own["mean_db"] if own["count"] else 0.0
    own["product"] += _enter(own, sinr_db, _BLOCKS) * (now_db * before_db - own["product"])
    own["short_db"] += (sinr_db - own["short_db"]) / min(own["count"], _FEW_BLOCKS)
    own["latest_db"] = sinr_db


@helper
def describe_blocks(own: Any, base_db: float, features: Any) -> None:
    """Write the features OF_BLOCKS, once there has been one."""
    if own["count"]:
        features["heard"], features["heard_level"] = (
            1 - 1 / own["count"] ** 0.5,
            _limited((own["mean_db"] - base_db) / 2),
        )
        features["heard_short"] = _limited((own["short_db"] - own["mean_db"]) / 2)
        features["heard_latest"] = _limited((own["latest_db"] - own["mean_db"]) / 2)
        features["heard_scatter"], features["heard_skew"] = math.log(own["power"] + 0.2) / 2, _skew(own)
        features["heard_likeness"] = _limited(2 * own["product"] / (own["power"] + 0.05))
