"""Tempers a rule's predicted BLERs by how well they have done. It changes no choice.

A rule's model assumes that the rule itself chooses the formats. On a log another has chosen, and the model may then be
sure and wrong for good. So its chance is mixed with the running share of NACKs, by a weight that the outcomes set.
"""

from lighttune_agents.rules import Record, clipped, helper, record

_FIRST_BLER, _FIRST_BLOCKS, _BLER_BLOCKS = 0.1, 4, 200  # The first guess counts as so many blocks.
_FIRST_WEIGHT, _WEIGHT_BLOCKS = 0.5, 50
_LEAST_BLER, _LEAST_WEIGHT = 0.002, 0.02
# It starts as zeros, so it holds the distances from the first values.
TRACK_RECORD = record(n_heard=int, excess_bler=float, excess_weight=float)


@helper
def _weight(track: Record) -> float:
    return clipped(_FIRST_WEIGHT + track.excess_weight, _LEAST_WEIGHT, 1 - _LEAST_WEIGHT)


@helper
def tempered(track: Record, predicted: float) -> float:
    """Return the chance to fail, given the model's."""
    running = clipped(_FIRST_BLER + track.excess_bler, _LEAST_BLER, 1 - _LEAST_BLER)
    return running + _weight(track) * (predicted - running)


@helper
def enter(track: Record, predicted: float, nack_share: float) -> None:
    """Take an outcome with the model's chance for it. The weight is fitted by online expectation maximisation."""
    mixed = tempered(track, predicted)
    explained = _weight(track) * (nack_share * predicted / mixed + (1 - nack_share) * (1 - predicted) / (1 - mixed))
    track.n_heard += 1
    n_counted = _FIRST_BLOCKS + track.n_heard
    track.excess_weight += (explained - _FIRST_WEIGHT - track.excess_weight) / min(n_counted, _WEIGHT_BLOCKS)
    track.excess_bler += (nack_share - _FIRST_BLER - track.excess_bler) / min(n_counted, _BLER_BLOCKS)
