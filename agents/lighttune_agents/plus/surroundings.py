"""What a cell's scheduler knows beside the reports: how wide the block will be, and what the neighbours send."""

import math

from lighttune_agents.rules import MAX_NEIGHBOURS, Grant, Link, Record, clipped, helper, record

OF_THE_CELL = (
    *("packet_share", "packet_width", "has_neighbours", "full_interference", "interference", "usual_interference"),
    *("first_neighbour", "first_overlap", "first_load", "first_usual_load", "second_overlap", "second_usual_load"),
)
_USUAL_GRANTS = 48  # the horizon of the neighbours' mean loads
_USUAL_LOSS_DB = 3.0  # of a real block against capacity
SURROUNDINGS = record(n_grants=int, usual_loads=(float, MAX_NEIGHBOURS), width_prbs=float)


@helper
def _width_prbs(link: Link, grant: Grant, sinr_db: float) -> float:
    """Return about how many PRBs the queue takes, given the SINR of one layer."""
    free_prbs = float(max(min(grant.free_prbs, grant.max_prbs), 1))
    if not grant.queue_bits:
        return free_prbs
    bits_per_prb = link.data_re_per_prb * math.log2(1 + 10 ** ((sinr_db - _USUAL_LOSS_DB) / 10))
    return clipped(grant.queue_bits / bits_per_prb, 1.0, free_prbs)


@helper
def _level(interference: float) -> float:
    """Return the feature for a power that is relative to the reported interference and noise."""
    return min(math.log1p(4 * interference), 10.0) / 2


@helper
def describe_surroundings(known: Record, link: Link, grant: Grant, sinr_db: float, features: Record) -> None:
    """Write the features OF_THE_CELL. All are 0 for a lone link with a full buffer."""
    known.width_prbs = _width_prbs(link, grant, sinr_db)
    is_narrowed = known.width_prbs < grant.max_prbs
    features.packet_share = math.log(known.width_prbs / grant.max_prbs) / 2 if is_narrowed else 0.0
    features.packet_width = 2 / math.sqrt(known.width_prbs / link.slot_ms / 2) if is_narrowed else 0.0
    features.has_neighbours = grant.n_neighbours > 0
    if not (grant.n_neighbours or known.n_grants):
        return
    known.n_grants += 1
    # Cells fill their bands from the lowest PRB.
    first_prb = grant.first_prb if grant.first_prb else link.n_prb - grant.free_prbs
    full, now, usual = 0.0, 0.0, 0.0
    for place in range(MAX_NEIGHBOURS):
        is_known = place < grant.n_neighbours
        load = grant.neighbour_load[place] if is_known else 0.0
        known.usual_loads[place] += (load - known.usual_loads[place]) / min(known.n_grants + 1, _USUAL_GRANTS)
        overlap = clipped((load * link.n_prb - first_prb) / known.width_prbs, 0.0, 1.0)
        power = 10 ** ((grant.neighbour_db[place] + sinr_db) / 10) if is_known else 0.0
        full += power
        now += power * overlap
        usual += power * known.usual_loads[place]
        if place == 0:
            features.first_neighbour = _level(power)
            features.first_overlap = 2 * overlap
            features.first_load = 2 * load
            features.first_usual_load = 2 * known.usual_loads[place]
        elif place == 1:
            features.second_overlap = 2 * overlap
            features.second_usual_load = 2 * known.usual_loads[place]
    features.full_interference = _level(full)
    features.interference = _level(now)
    features.usual_interference = _level(usual)
