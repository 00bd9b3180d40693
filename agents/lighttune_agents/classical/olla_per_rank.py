"""OLLA with an offset for each rank, and its own choice of rank. Vendors keep such loops; the details are ours."""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import LOOP, Olla, take_report
from lighttune_agents.classical.table import at_rank, lowered, smooth_bits
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_agents.protocol.step import (
    MAX_RANK,
    Step,
    clipped,
    count_first,
    count_outcomes,
    rank_of,
    record,
)
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy import sinr_db_at

_STATE = record(
    **dict.fromkeys(("shared_step", "forgetting", "rank_cost_db", "rank_weight", "usual_rank"), float),
    used_rank=int,
    offsets_db=(float, MAX_RANK + 1),  # by rank
    sinrs_db=(float, MAX_RANK + 1),
    **LOOP,
)


@helper
def _steer_ranks(own: Any, link: Any, step: Step, row: int) -> None:
    # A UE's step is for a whole period, as in `olla`.
    weight = 1 / max(count_first(step, row)[0], 1) if link["is_ue"] else 1 / (1 - own["bler_target"])
    for entry in range(count_outcomes(step, row)):
        action, steps = step.action[row, entry], weight * (own["bler_target"] - (step.feedback[row, entry] < 0))
        would_wind_up = action % link["n_levels"] == (link["n_levels"] - 1 if steps > 0 else 0)
        if step.attempt[row, entry] == 1 and not would_wind_up:
            for rank in link["ranks"][: link["n_ranks"]]:
                share = 1.0 if rank == rank_of(link, action) else own["shared_step"]
                moved_db = own["offsets_db"][rank] + steps * own["step_db"] * share
                own["offsets_db"][rank] = clipped(moved_db, -own["max_offset_db"], own["max_offset_db"])


@helper
def _choose_rank(own: Any, link: Any) -> None:
    own["usual_rank"] += max(own["rank_weight"], 1 / own["csi"]["n_reports"]) * (own["rank"] - own["usual_rank"])
    used_db, most_bits = own["offsets_db"][own["used_rank"]], -1.0
    for rank in link["ranks"][: link["n_ranks"]]:
        own["offsets_db"][rank] += own["forgetting"] * (used_db - own["offsets_db"][rank])
        if link["is_ue"]:
            own["sinrs_db"][rank], cost_db = own["filtered"][rank - 1], 0.0
        else:
            own["sinrs_db"][rank] = sinr_db_at(rank, own["filtered"][0])
            cost_db = own["rank_cost_db"] * abs(rank - own["usual_rank"])
        bits = smooth_bits(own["thresholds_db"], link, rank, own["sinrs_db"][rank] + own["offsets_db"][rank] - cost_db)
        if bits > most_bits:
            own["used_rank"], most_bits = rank, bits


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray) -> None:
    for row in step.rows:
        own, link = states[row], links[0]
        _steer_ranks(own, link, step, row)
        if step.new_report[row]:
            take_report(own, link, step, row)
            _choose_rank(own, link)
        rank = own["used_rank"]
        choice = at_rank(own["thresholds_db"], link, rank, own["sinrs_db"][rank] + own["offsets_db"][rank])
        actions[row] = lowered(link, choice, own["backoff"])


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
        "shared_step": "0.0:1.0",
        "forgetting": "0.0005:1.0:log",
        "rank_cost_db": {"ue": (0.0,), "slot": "0.0:20.0"},
        "rank_weight": {"ue": (0.5,), "slot": "0.01:1.0:log"},
    }

    state_type, decide = _STATE, _decide

    def begin(self, state: Any, link: LinkInfo) -> None:
        super().begin(state, link)
        state["used_rank"] = link.ranks[0]
