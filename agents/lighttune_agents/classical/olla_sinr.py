"""The uplink rule of real stacks: the filtered SINR of received blocks, with an outer loop on top."""

import math
from typing import ClassVar

from lighttune_agents.classical.csi_filter import smooth
from lighttune_agents.classical.olla import LOOP, OF_THE_LOOP, Olla, outcome_to_loop, slot_to_loop
from lighttune_agents.rules import Grant, Link, Outcome, Record, Report, SearchSpace, Share, helper, parameters, record
from lighttune_agents.rules.table import nearest_rank
from lighttune_gym.phy import capacity_bits, sinr_db_at

SINR_LOOP = record(
    loop=LOOP,
    averages_rank=bool,
    has_measured=bool,  # a block. Until then, the reports stand in.
    wanted_rank=int,
)


@helper
def _enter(loop: Record, rank: int, sinr_db: float) -> None:
    loop.reported[0] = capacity_bits(rank, sinr_db)  # on which ranks compare
    smooth(loop.csi, loop.reported[:1], loop.filtered)


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    outcome_to_loop(state, link, outcome)
    if not math.isnan(outcome.sinr_db):
        _enter(state.loop, outcome.rank, outcome.sinr_db)
        state.has_measured = True


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    if not state.has_measured:
        _enter(state.loop, report.rank, report.sinr_db)
    state.wanted_rank = nearest_rank(link, report.mean_rank) if state.averages_rank else report.rank


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    state.loop.rank = state.wanted_rank
    state.loop.sinr_db = sinr_db_at(state.wanted_rank, state.loop.filtered[0])
    slot_to_loop(state, link, grant)


@parameters
class SinrOlla(Olla):
    """The rank is the reported one. On the downlink it needs `observe=["block_sinr"]`, and else goes by the reports.

    Args:
        csi_weight: Of a new block's SINR in the running mean.
        averages_rank: Send at the usual rank of the recent soundings, and not at the latest one's.
    """

    csi_weight: Share = 0.1
    averages_rank: bool = False

    families: ClassVar = ("slot",)
    search_space: ClassVar[SearchSpace] = Olla.search_space | {"averages_rank": (False, True)}

    state_type = SINR_LOOP
    events = OF_THE_LOOP._replace(on_outcome=on_outcome, on_report=on_report, on_slot=on_slot)
