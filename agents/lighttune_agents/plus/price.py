"""The Lagrange multiplier that holds a BLER target: what a NACK costs, in slots of the best throughput.

ACKs steer it. Where a NACK comes once in thousands of blocks they cannot, and the predicted BLERs take their place,
scaled by how many NACKs have come for each one that was predicted.
"""

import math

from lighttune_agents.rules import Link, Record, clipped, helper, record

# So many steps at twice the target add 1 to the debt. A gNB starts with fewer, to find its price early.
UE_DEBT_STEPS = 12
GNB_DEBT_BLOCKS = 600
FIRST_DEBT_BLOCKS = 100
DEBT_BLOCKS_GROWTH = 0.2
MOST_DEBT_OF_A_NACK = 0.25
PRIOR_NACKS = 2.0
REMEMBERED_NACKS = 30.0
MOST_OVERSHOOT = 30.0
_UE_CAUTION, _GNB_CAUTION = 4.0, 1.5
WELL_KNOWN_BLER = 0.005
PRICE = record(
    bler_target=float,  # 0 for none
    caution=float,
    debt=float,
    most_debt=float,
    n_heard=float,
    nacks=float,  # These two fade.
    predicted_nacks=float,
)


@helper
def begin_price(price: Record, link: Link) -> None:
    """Complete a PRICE that has its settings."""
    if math.isnan(price.caution):
        price.caution = _UE_CAUTION if link.is_ue else _GNB_CAUTION
        if price.bler_target:  # The rarer an event, the less the network has seen of it.
            price.caution *= math.sqrt(max(WELL_KNOWN_BLER / price.bler_target, 1.0))
    if price.bler_target:
        price.debt = max(math.log(0.08 / price.bler_target), 0.0)
        price.most_debt = math.log(300 / price.bler_target)


@helper
def take_outcomes(price: Record, n_blocks: int, n_nacks: int, predicted: float, period_slots: int) -> None:
    """Raise the debt while there are too many NACKs. `period_slots` is 0 at a gNB, which takes one block at a time."""
    target = price.bler_target
    price.n_heard += n_blocks
    debt_blocks = min(FIRST_DEBT_BLOCKS + DEBT_BLOCKS_GROWTH * price.n_heard, GNB_DEBT_BLOCKS)
    debt_blocks = UE_DEBT_STEPS * period_slots if period_slots else debt_blocks
    kept = math.exp(-n_blocks * target / REMEMBERED_NACKS)
    price.nacks = kept * price.nacks + n_nacks
    price.predicted_nacks = kept * price.predicted_nacks + n_blocks * predicted
    scale = (price.nacks + PRIOR_NACKS * price.caution) / (price.predicted_nacks + PRIOR_NACKS)
    trust = min(MOST_DEBT_OF_A_NACK * target * debt_blocks, 1.0)
    failures = trust * n_nacks + (1 - trust) * n_blocks * min(scale * predicted, MOST_OVERSHOOT * target)
    # Some credit is kept, so that a burst on a calm link costs nothing; debt is limited, so that an outage ends.
    price.debt = clipped(price.debt + (failures / target - n_blocks) / debt_blocks, -1.0, price.most_debt)


@helper
def price_of(price: Record) -> float:
    """Return the price."""
    return math.expm1(max(price.debt, 0.0)) / 4
