"""The Lagrange multiplier that holds a BLER target: what a NACK costs, in slots of the best throughput.

ACKs steer it. Where a NACK comes once in thousands of blocks they cannot, and the predicted BLERs take their place,
scaled by how many NACKs have come for each one that was predicted.
"""

import math
from typing import Any

from lighttune_agents.protocol.step import clipped, record
from lighttune_gym.jit import helper

# So many steps at twice the target add 1 to the debt. A gNB starts with fewer, to find its price early.
UE_DEBT_STEPS, GNB_DEBT_BLOCKS, FIRST_DEBT_BLOCKS, DEBT_BLOCKS_GROWTH = 12, 600, 100, 0.2
MOST_DEBT_OF_A_NACK, PRIOR_NACKS, REMEMBERED_NACKS, MOST_OVERSHOOT = 0.25, 2.0, 30.0, 30.0
PRICE = record(
    **dict.fromkeys(("target", "caution", "debt", "most_debt", "n_heard", "nacks", "predicted_nacks"), float),
    latest_bler=float,  # predicted for the latest new block
)


def begin_price(own: Any, target: float, caution: float) -> None:
    """Set a PRICE up; a target of 0 is none."""
    own["target"], own["caution"] = target, caution
    if target:
        own["debt"], own["most_debt"] = max(math.log(0.08 / target), 0), math.log(300 / target)


@helper
def take_outcomes(own: Any, n_blocks: int, n_nacks: int, period_slots: int) -> None:
    """Raise the debt while there are too many NACKs. `period_slots` is 0 at a gNB, which takes one block at a time."""
    target, predicted = own["target"], own["latest_bler"]
    own["n_heard"] += n_blocks
    debt_blocks = min(FIRST_DEBT_BLOCKS + DEBT_BLOCKS_GROWTH * own["n_heard"], GNB_DEBT_BLOCKS)
    debt_blocks = UE_DEBT_STEPS * period_slots if period_slots else debt_blocks
    kept = math.exp(-n_blocks * target / REMEMBERED_NACKS)
    own["nacks"], own["predicted_nacks"] = (
        kept * own["nacks"] + n_nacks,
        kept * own["predicted_nacks"] + n_blocks * predicted,
    )
    scale = (own["nacks"] + PRIOR_NACKS * own["caution"]) / (own["predicted_nacks"] + PRIOR_NACKS)
    trust = min(MOST_DEBT_OF_A_NACK * target * debt_blocks, 1.0)
    failures = trust * n_nacks + (1 - trust) * n_blocks * min(scale * predicted, MOST_OVERSHOOT * target)
    # Some credit is kept, so that a burst on a calm link costs nothing; debt is limited, so that an outage ends.
    own["debt"] = clipped(own["debt"] + (failures / target - n_blocks) / debt_blocks, -1.0, own["most_debt"])


@helper
def price_of(own: Any) -> float:
    """Return the price."""
    return math.expm1(max(own["debt"], 0.0)) / 4
