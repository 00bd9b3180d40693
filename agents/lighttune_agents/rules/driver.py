"""Turns the env's steps into a rule's events. Each rule gets its own copy of these kernels, with its own handlers."""

import hashlib
import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import NumbaExperimentalFeatureWarning

from lighttune_agents.protocol.step import Step, count_outcomes, read, read_whole
from lighttune_agents.rules.events import Events, as_helper, fingerprint, with_globals
from lighttune_agents.rules.records import (
    GRANT,
    MAX_RANK,
    MAX_SUBBANDS,
    OUTCOME,
    REPORT,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    record,
)
from lighttune_agents.rules.stack import local
from lighttune_gym.jit import helper, kernel, kernel_for
from lighttune_gym.phy import capacity_bits, sinr_db_at

# Numba warns whenever one record begins with all the fields of another, though it then takes the exact match.
warnings.filterwarnings("ignore", ".*considered a subtype", NumbaExperimentalFeatureWarning)

OWN_CHOICE = -1
_NO_SIGNAL_DB = -30.0
_PAST_REPORTS = 3  # that a gNB's observation holds
# What the driver keeps of a row.
ROW = record(
    has_report=bool,
    first_offset_db=float,
    measured_slot=int,  # of the latest report
    given_action=int,  # that another has taken, as in a log; or OWN_CHOICE
    predicted_bler=float,
    grant=GRANT,  # the latest
    is_wrong=bool,
    wrong_rank=int,
    wrong_level=int,
)


class WrongChoice(ValueError):
    """A rule has chosen a format that the link lacks. Its row holds that format."""


class Context(NamedTuple):
    """What the kernels need beside the states."""

    links: np.ndarray  # of one LINK
    rows: np.ndarray  # ROWs
    cells: np.ndarray  # what the users of each cell share
    data_re_per_prb: np.ndarray  # [slot of the TDD pattern, rank - 1]


@helper
def _fill_outcome(outcome: Outcome, link: Link, step: Step, row: int, entry: int) -> None:
    action = step.action[row, entry]
    outcome.slot = step.sent_slot[row, entry]
    outcome.chosen_slot = step.chosen_step[row, entry] * link.csi_period_slots if link.is_ue else outcome.slot
    outcome.is_ack = step.feedback[row, entry] > 0
    outcome.attempt = step.attempt[row, entry]
    outcome.rank = link.ranks[action // link.n_levels]
    outcome.level = action % link.n_levels
    outcome.mcs = step.mcs[row, entry]
    is_measured = len(step.sinr_db) > 0 and _NO_SIGNAL_DB < step.sinr_db[row, entry] < 100
    outcome.sinr_db = step.sinr_db[row, entry] if is_measured else math.nan


@helper
def fill_other_ranks(report: Report) -> None:
    """Complete a gNB's report: the other ranks are taken to have the reported one's capacity."""
    bits = capacity_bits(report.rank, report.sinr_db)
    for column in range(MAX_RANK):
        report.sinr_db_by_rank[column] = sinr_db_at(column + 1, bits)


@helper
def _fill_report_at_ue(report: Report, layout: Record, step: Step, row: int) -> None:
    for column in range(MAX_RANK):
        report.sinr_db_by_rank[column] = read(step, row, layout.sinr_db, column)
        report.mean_sinr_db_by_rank[column] = read(step, row, layout.average_sinr_db, column)
        report.capacity_sinr_db[column] = read(step, row, layout.capacity_sinr_db, column)
    report.cqi = read_whole(step, row, layout.cqi, report.rank - 1)
    report.sinr_db = report.sinr_db_by_rank[report.rank - 1]
    report.snr_db = read(step, row, layout.snr_db, 0)
    report.delay_spread_ns = 10 ** read(step, row, layout.delay_spread_ns, 0)
    report.doppler_hz = 10 ** read(step, row, layout.doppler_hz, 0)


@helper
def _fill_report(
    report: Report, tracking: Record, link: Link, layout: Record, step: Step, row: int, n_later: int
) -> None:
    """Write the report that so many later ones have overtaken."""
    report.slot, report.is_overtaken = step.slot[row], n_later > 0
    report.rank = read_whole(step, row, layout.past_ri if n_later else layout.ri, max(n_later - 1, 0))
    if not 1 <= report.rank <= MAX_RANK:
        raise ValueError("observation must be the env's own, with a report")
    report.subband_prbs = layout.subband_prbs if len(step.subband_cqi) and not n_later else 0
    for subband in range(min(step.subband_cqi.shape[1], MAX_SUBBANDS)):
        report.subband_cqi[subband] = step.subband_cqi[row, subband]
    if link.is_ue:
        _fill_report_at_ue(report, layout, step, row)
        return
    report.sinr_db = read(step, row, layout.past_sinr_db if n_later else layout.sinr_db, max(n_later - 1, 0))
    report.is_stand_in = layout.has_sessions and not step.new_report[row]
    if report.is_stand_in:
        report.sinr_db += tracking.first_offset_db
    if len(step.is_stand_in):
        report.is_stand_in = step.is_stand_in[row]
    report.cqi = -1 if n_later else read_whole(step, row, layout.cqi, 0)
    report.mean_rank = read(step, row, layout.average_ri, 0)
    age_slots = read_whole(step, row, layout.csi_age_slots, 0) + n_later * link.csi_period_slots
    report.measured_slot = report.slot - age_slots
    fill_other_ranks(report)


@helper
def _count_overtaken(tracking: Record, link: Link, layout: Record, step: Step, row: int) -> int:
    """Return how many reports came while a cell's user was not served, and are still shown."""
    if not (TAKES_EVERY_REPORT and layout.is_in_cell) or (layout.has_sessions and not tracking.has_report):
        return 0
    measured_slot = step.slot[row] - read_whole(step, row, layout.csi_age_slots, 0)
    n_missed = (
        (measured_slot - tracking.measured_slot) // link.csi_period_slots - 1 if tracking.has_report else _PAST_REPORTS
    )
    return max(min(n_missed, step.slot[row] // link.csi_period_slots, _PAST_REPORTS), 0)


@helper
def _fill_grant(grant: Grant, context: Context, layout: Record, step: Step, row: int) -> None:
    link = context.links[0]
    grant.slot = step.slot[row]
    grant.is_new_block = link.is_ue or read_whole(step, row, layout.new_block, 0) > 0
    grant.max_prbs = grant.free_prbs = step.max_prbs[row] if len(step.max_prbs) else link.n_prb
    if len(step.prbs) and step.prbs[row]:
        grant.free_prbs = step.prbs[row]
    grant.power_headroom_db = step.headroom_db[row] if len(step.headroom_db) else 0.0
    grant.first_prb = step.first_prb[row] if len(step.first_prb) else 0
    grant.time_left_ms = math.nan
    grant.n_neighbours = min(step.neighbour_db.shape[1], layout.n_cells - 1)
    for place in range(grant.n_neighbours):
        grant.neighbour_db[place] = step.neighbour_db[row, place]
        grant.neighbour_load[place] = step.neighbour_load[row, place]
    if layout.has_packets:
        grant.queue_bits = np.rint(10 ** read(step, row, layout.queue_bits, 0))
        grant.free_prbs = read_whole(step, row, layout.free_prbs, 0)
        grant.slots_since_grant = read_whole(step, row, layout.slots_since_grant, 0)
        if layout.every_budget_ms:
            has_own_budget = math.isnan(layout.every_budget_ms)
            budget_ms = 10 ** read(step, row, layout.budget_ms, 0) if has_own_budget else layout.every_budget_ms
            grant.time_left_ms = budget_ms - 10 ** read(step, row, layout.head_delay_ms, 0)
        for column in range(MAX_RANK):
            grant.data_re_per_prb[column] = context.data_re_per_prb[grant.slot % len(context.data_re_per_prb), column]


@helper
def _action_of(tracking: Record, link: Link, rank: int, level: int) -> int:
    for place in range(link.n_ranks):
        if link.ranks[place] == rank and 0 <= level < link.n_levels:
            return place * link.n_levels + level
    tracking.is_wrong = True
    tracking.wrong_rank = rank
    tracking.wrong_level = level
    raise WrongChoice


@helper
def _ignore(state: Record, link: Link | np.ndarray, event: object) -> None:
    pass


@helper
def _ignore_format(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return math.nan


@helper
def _take_shared(state: Record, cells: np.ndarray, cell: int) -> None:
    state.shared = cells[cell]


@helper
def _give_shared(state: Record, cells: np.ndarray, cell: int) -> None:
    cells[cell] = state.shared


# In a rule's copy of the kernels, these names are the rule's own.
start = on_report = on_outcome = on_slot = take_shared = give_shared = _ignore
on_transmit = bler_of = predicted_bler = _ignore_format
choose: Any = None
TAKES_EVERY_REPORT = False


def _begin(states: np.ndarray, links: np.ndarray, settings: np.ndarray) -> None:
    start(states[0], links[0], settings[0])


def _play(states: np.ndarray, layouts: np.ndarray, step: Step, actions: np.ndarray, context: Context) -> None:
    link, layout = context.links[0], layouts[0]
    outcome, report = local(OUTCOME), local(REPORT)
    for row in step.rows:
        state = states[row]
        tracking = context.rows[row]
        cell = row // layout.n_ues * layout.n_cells + (step.cell[row] if len(step.cell) else 0)
        if not 0 <= cell < len(context.cells):
            raise ValueError("info's cell must be one of the network's")
        take_shared(state, context.cells, cell)
        for entry in range(count_outcomes(step, row)):
            _fill_outcome(outcome, link, step, row, entry)
            on_outcome(state, link, outcome)
        if step.new_report[row] or not tracking.has_report:
            for n_later in range(_count_overtaken(tracking, link, layout, step, row), -1, -1):
                _fill_report(report, tracking, link, layout, step, row, n_later)
                on_report(state, link, report)
            tracking.has_report = True
            tracking.measured_slot = report.measured_slot
        _fill_grant(tracking.grant, context, layout, step, row)
        on_slot(state, link, tracking.grant)
        if tracking.given_action == OWN_CHOICE:
            rank, level = choose(state, link, tracking.grant)
            actions[row] = _action_of(tracking, link, rank, level)
            tracking.predicted_bler = predicted_bler(state, link, tracking.grant, rank, level)
        else:
            rank = link.ranks[tracking.given_action // link.n_levels]
            level = tracking.given_action % link.n_levels
            tracking.predicted_bler = bler_of(state, link, tracking.grant, rank, level)
        if tracking.grant.is_new_block:
            on_transmit(state, link, tracking.grant, rank, level)
        give_shared(state, context.cells, cell)


def _bler(states: np.ndarray, context: Context, row: int, rank: int, level: int) -> float:
    return bler_of(states[row], context.links[0], context.rows[row].grant, rank, level)


class Kernels(NamedTuple):
    """A rule's. Each is compiled when it is first called."""

    begin: Callable[..., None]
    play: Callable[..., None]
    bler: Callable[..., float]


@cache
def kernels_of(events: Events, module: str, name: str, takes_every_report: bool, has_shared: bool) -> Kernels:
    """Join a rule's handlers to the kernels.

    Args:
        module, name: The module and the name of the class that has put the events together.
    """
    handlers = {event: as_helper(handler) for event, handler in events._asdict().items() if handler}
    values = handlers | ({"take_shared": _take_shared, "give_shared": _give_shared} if has_shared else {})
    overtaken = with_globals(_count_overtaken, __name__, "_count_every_report", TAKES_EVERY_REPORT=True)
    values |= {"_count_overtaken": helper(overtaken)} if takes_every_report else {}
    is_ours = module.startswith("lighttune_agents.")
    prints = [] if is_ours else [f"{event}{fingerprint(handler)}" for event, handler in handlers.items()]
    label = name if is_ours else _hashed(prints)
    label += f"_{takes_every_report:d}{has_shared:d}"

    def compiled(function: Callable[..., Any]) -> Any:
        if any(hashed.endswith("None") for hashed in prints):  # It is compiled anew in each process.
            return kernel(with_globals(function, module, function.__name__, **values))
        twin = with_globals(function, __name__, f"{function.__name__}_{label}", **values)
        return kernel_for(module if is_ours else __name__, twin)

    return Kernels(compiled(_begin), compiled(_play), compiled(_bler))


def _hashed(texts: list[str]) -> str:
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()[:16]
