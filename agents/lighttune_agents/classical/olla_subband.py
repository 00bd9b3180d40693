"""OLLA that goes by the CQIs of the subbands on which its grant lies. It needs `observe=["subbands"]`.

The loop's offset already holds what is usual over the band. So a grant's SINR moves by how far its own subbands' CQIs
lie from the mean of all. Its width follows from its format, so that is first found without the subbands.
"""

from typing import Annotated, ClassVar

from lighttune_agents.classical.olla import LOOP, OF_THE_LOOP, Olla, report_to_loop, slot_to_loop
from lighttune_agents.rules import (
    MAX_SUBBANDS,
    Grant,
    Link,
    Record,
    Report,
    SearchSpace,
    Share,
    helper,
    parameters,
    record,
    within,
)
from lighttune_agents.rules.sizes import prbs_for
from lighttune_gym.phy import sinr_db_at

SUBBAND_LOOP = record(
    loop=LOOP,
    cqi_step_db=float,
    subband_weight=float,
    subband_prbs=int,
    n_reports=int,
    offsets=(float, MAX_SUBBANDS),  # each subband's CQI less the wideband one, as a running mean
)


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    report_to_loop(state, link, report)
    if report.subband_prbs and not report.is_stand_in:
        state.subband_prbs = report.subband_prbs
        state.n_reports += 1
        weight = max(state.subband_weight, 1 / state.n_reports)
        for subband in range((link.n_prb + report.subband_prbs - 1) // report.subband_prbs):
            state.offsets[subband] += weight * (report.subband_cqi[subband] - report.cqi - state.offsets[subband])


@helper
def _mean_offset(state: Record, first_prb: int, end_prb: int) -> float:
    summed = 0.0
    for subband in range(first_prb // state.subband_prbs, (end_prb - 1) // state.subband_prbs + 1):
        n_shared = min(end_prb, (subband + 1) * state.subband_prbs) - max(first_prb, subband * state.subband_prbs)
        summed += n_shared * state.offsets[subband]
    return summed / (end_prb - first_prb)


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    loop = state.loop
    loop.sinr_db = sinr_db_at(loop.rank, loop.filtered[0])
    slot_to_loop(state, link, grant)
    if state.subband_prbs:
        n_prb = prbs_for(link, grant, loop.chosen_rank, loop.chosen_level) if grant.queue_bits else grant.free_prbs
        end_prb = min(grant.first_prb + max(n_prb, 1), link.n_prb)
        steps = _mean_offset(state, min(grant.first_prb, end_prb - 1), end_prb) - _mean_offset(state, 0, link.n_prb)
        loop.sinr_db += state.cqi_step_db * steps
        slot_to_loop(state, link, grant)


@parameters
class SubbandOlla(Olla):
    """Without subband CQIs, or where each grant has the whole band, it is OLLA.

    Args:
        cqi_step_db: What a step of a subband's CQI is worth. It is less than the table's 2 dB where reports are stale.
        subband_weight: Of a new report in each subband's running mean.
    """

    cqi_step_db: Annotated[float, within(0, 10, "dB")] = 1.5
    subband_weight: Share = 1.0

    families: ClassVar = ("slot", "cell")
    search_space: ClassVar[SearchSpace] = Olla.search_space | {
        "cqi_step_db": "0.0:4.0",
        "subband_weight": "0.05:1.0:log",
    }

    state_type = SUBBAND_LOOP
    events = OF_THE_LOOP._replace(on_report=on_report, on_slot=on_slot)
