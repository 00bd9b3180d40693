"""The uplink rule of real stacks: the filtered SINR of received blocks, with an outer loop on top."""

from typing import Any, ClassVar

import numpy as np

from lighttune_agents.classical.csi_filter import smooth
from lighttune_agents.classical.olla import LOOP, Olla, choose, steer
from lighttune_agents.protocol.agent import Share, parameters
from lighttune_agents.protocol.step import (
    Step,
    count_outcomes,
    rank_of,
    read,
    read_whole,
    record,
    usual_rank,
    was_measured,
)
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy import capacity_bits, sinr_db_at

SINR_LOOP: dict[str, Any] = {"averages_rank": bool, "has_measured": bool, **LOOP}


@helper
def _enter(own: Any, rank: int, sinr_db: float) -> None:
    own["reported"][0] = capacity_bits(rank, sinr_db)  # on which ranks compare
    smooth(own["csi"], own["reported"][:1], own["filtered"])


@helper
def follow_sinr(own: Any, link: Any, step: Step, row: int) -> None:
    """Bring a SINR_LOOP's rank and filtered SINR up to a step. Reports stand in until a block has been measured."""
    reported_rank = read_whole(step, row, link["ri"], 0)
    for entry in range(count_outcomes(step, row)):
        if was_measured(step, row, entry):
            _enter(own, rank_of(link, step.action[row, entry]), step.sinr_db[row, entry])
            own["has_measured"] = True
    if step.new_report[row] and not own["has_measured"]:
        _enter(own, reported_rank, read(step, row, link["sinr_db"], 0))
    own["rank"] = usual_rank(step, row, link) if own["averages_rank"] else reported_rank
    own["sinr_db"] = sinr_db_at(own["rank"], own["filtered"][0])


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        steer(states[row], links[0], step, row)
        follow_sinr(states[row], links[0], step, row)
        actions[row] = choose(states[row], links[0])


@parameters
class SinrOlla(Olla):
    """The rank comes from the sounding. On the downlink, where a gNB measures no block, it goes by the reports.

    Args:
        csi_weight: Of a new block's SINR in the running mean.
        averages_rank: Send at the usual rank of the recent soundings, and not at the latest one's.
    """

    csi_weight: Share = 0.1
    averages_rank: bool = False

    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {"averages_rank": (False, True)}

    state_type = record(**SINR_LOOP)
    decide: ClassVar[Any] = _decide
