"""OLLA that steers by a soft sign of failure, after the soft ACK of Peralta et al. (2022).

Theirs is the decoder's own error estimate. Here it is a measurement that came within `guard_db` of the block's need:
of the block itself on the uplink, and on the downlink the next report. Near misses are far commoner than NACKs, so the
loop can hold their share. A NACK counts as one too.
"""

import math
from typing import Annotated, ClassVar

from lighttune_agents.classical.olla import LOOP, OF_THE_LOOP, Olla, enter_outcome, move, report_to_loop
from lighttune_agents.rules import Link, Outcome, Record, Report, SearchSpace, Share, helper, parameters, record, within

_STATE = record(loop=LOOP, guard_db=float, near_share=float)


@helper
def _steer(state: Record, link: Link, rank: int, level: int, sinr_db: float) -> None:
    is_near = sinr_db < state.loop.thresholds_db[rank - 1, level] + state.guard_db
    steps = -1.0 if is_near else state.near_share / (1 - state.near_share)
    move(state.loop, steps, level == 0, level == link.n_levels - 1)


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    if outcome.attempt == 1:
        enter_outcome(state.loop, link, outcome)
    if outcome.attempt == 1 and not outcome.is_ack:
        _steer(state, link, outcome.rank, outcome.level, -math.inf)
    elif not math.isnan(outcome.sinr_db):
        _steer(state, link, outcome.rank, outcome.level, outcome.sinr_db)


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    loop = state.loop
    is_comparable = loop.chosen_rank > 0 and report.rank == loop.rank
    if is_comparable and not link.is_uplink:
        _steer(state, link, loop.chosen_rank, loop.chosen_level, report.sinr_db)
    report_to_loop(state, link, report)


@parameters
class SoftOlla(Olla):
    """Holds the share of near misses at `near_share`. The BLER target sets only the table's thresholds."""

    guard_db: Annotated[float, within(-10, 30, "dB")] = 2.0
    near_share: Annotated[float, within(1e-5, 0.9, "a share")] = 0.01
    step_db: Annotated[float | None, within(0, 20, "dB")] = 0.5
    csi_weight: Share = 0.05

    families: ClassVar = ("slot",)
    search_space: ClassVar[SearchSpace] = {
        "guard_db": "-10.0:16.0",
        "near_share": "0.00003:0.5:log",
        "step_db": "0.02:8:log",
        "csi_weight": "0.002:1.0:log",
        "start_db": "-20.0:10.0",
    }

    state_type = _STATE
    events = OF_THE_LOOP._replace(on_outcome=on_outcome, on_report=on_report)
