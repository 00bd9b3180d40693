"""Turns the calls of `link_agent.h` into a rule's events. The rule sees only what could really happen."""

import math
from typing import Any, cast

import numpy as np

from lighttune_agents.export.abi import LA_REGIMES, TRAFFICS
from lighttune_agents.export.in_c import stand_in
from lighttune_agents.export.in_c.clock import CLOCK, LONGEST_CYCLE_SLOTS, REORDERED_SLOTS, move_on, unwrapped
from lighttune_agents.export.in_c.matching import BLOCKS, enter, match_by_order, match_by_slot
from lighttune_agents.export.in_c.mcs_tables import N_TABLES, TABLES, level_of, mcs_in
from lighttune_agents.rules import (
    MAX_LEVELS,
    MAX_NEIGHBOURS,
    MAX_RANK,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    clipped,
    local,
    record,
)
from lighttune_agents.rules.driver import fill_other_ranks
from lighttune_agents.rules.records import GRANT, MAX_ATTEMPTS, MAX_PRBS, MAX_SUBBANDS, N_CQI, OUTCOME, REPORT
from lighttune_gym.config.ceiling import HIGHEST, LOWEST

_N_TRAFFICS = len(TRAFFICS)
_MOST_DATA_RE, _USUAL_PROCESSES = 168, 16
_MOST_SLOTS = 100_000  # of an age or a wait
_RANK_REPORTS = 16  # over which the mean rank is taken, as in the envs
# Each export has its own of these.
start = on_report = on_outcome = on_slot = on_transmit = choose = bler_of = predicted_bler = give_model = cast(
    Any, None
)
TAKES_EVERY_REPORT = False


def user_type(state_type: np.dtype, link_type: np.dtype) -> np.dtype:
    """Return the record of all that is kept of a user."""
    return record(
        rule=state_type,
        link=link_type,
        clock=CLOCK,
        blocks=BLOCKS,
        stand_in=stand_in.STAND_IN,
        n_reports=int,  # that the rule has had
        mean_rank=float,
        first_offset_db=float,
        power_headroom_db=float,  # These two are those of the latest grant.
        max_prbs=int,
        ready_slot=int,  # for which the rule was last brought up to date
        is_ready=bool,  # It has been, and so can be asked.
        is_paced=bool,  # The caller calls la_on_slot.
        is_out_of_reach=bool,
    )


def has_rank(link: Link, rank: int) -> bool:
    for allowed_rank in link.ranks[: link.n_ranks]:  # noqa: SIM110
        if allowed_rank == rank:
            return True
    return False


def is_usable(given: Record) -> bool:
    """Return whether an la_link can be played."""
    cycle = given.slots_in_cycle
    if cycle and not 4 * REORDERED_SLOTS <= cycle <= LONGEST_CYCLE_SLOTS:
        return False
    if given.bler_ceiling and not LOWEST <= given.bler_ceiling <= HIGHEST:
        return False
    if not (0 <= given.regime < LA_REGIMES and 0 <= given.traffic < _N_TRAFFICS and 0.001 <= given.slot_ms <= 10):
        return False
    if not (1 <= given.mcs_table <= N_TABLES and 2 <= given.n_mcs <= MAX_LEVELS and given.n_ports > 0):
        return False
    if not (1 <= given.n_prb <= MAX_PRBS and 1 <= given.data_re_per_prb <= _MOST_DATA_RE):
        return False
    if not (1 <= given.max_transmissions <= MAX_ATTEMPTS and given.csi_period_slots > 0):
        return False
    return given.csi_delay_slots >= 0 and given.round_trip_slots > 0 and max(given.has_rank) > 0


def begin(user: Record, given: Record, settings: Record) -> None:
    """Start a user whose rule has its settings."""
    link = user.link
    link.slot_ms = given.slot_ms
    link.bler_ceiling = given.bler_ceiling
    link.is_uplink = given.is_uplink
    link.n_prb, link.n_ports = given.n_prb, given.n_ports
    link.data_re_per_prb = given.data_re_per_prb
    link.dmrs_symbols = given.dmrs_symbols
    link.mcs_table = given.mcs_table
    link.transform_precoding = given.transform_precoding
    link.csi_period_slots = given.csi_period_slots
    link.csi_delay_slots = given.csi_delay_slots
    link.max_transmissions = given.max_transmissions
    link.harq_processes = given.harq_processes if given.harq_processes > 0 else _USUAL_PROCESSES
    link.harq_delay_slots = given.harq_delay_slots if given.harq_delay_slots > 0 else given.round_trip_slots - 1
    link.n_levels = link.n_carried = given.n_mcs
    link.formats = given.formats
    link.carried = given.formats
    link.cqi_sinr_db = given.cqi_sinr_db
    for column in range(MAX_RANK):
        if given.has_rank[column] > 0:
            link.ranks[link.n_ranks] = column + 1
            link.n_ranks += 1
    table = TABLES[int(link.transform_precoding), link.mcs_table - 1]
    for cqi in range(N_CQI):
        link.level_of_cqi[cqi] = min(table.mcs_of_cqi[cqi], link.n_levels - 1)
    give_model(link)
    user.clock.slots_in_cycle = given.slots_in_cycle if given.slots_in_cycle else LONGEST_CYCLE_SLOTS
    user.max_prbs = link.n_prb
    user.first_offset_db = settings.first_offset_db
    stand_in.begin(user.stand_in, link)
    start(user.rule, link, settings)


def _fill_grant(user: Record, given: Record, grant: Grant) -> None:
    link = user.link
    grant.slot = unwrapped(user.clock, given.slot, False)
    grant.is_new_block = not given.is_retransmission
    grant.rank = given.rank if has_rank(link, given.rank) else 0
    grant.max_prbs = given.max_prbs if 1 <= given.max_prbs <= link.n_prb else link.n_prb
    grant.free_prbs = given.free_prbs if 1 <= given.free_prbs <= link.n_prb else grant.max_prbs
    grant.first_prb = given.first_prb if 0 <= given.first_prb <= link.n_prb - grant.free_prbs else 0
    grant.power_headroom_db = given.power_headroom_db if -100 <= given.power_headroom_db <= 100 else 0.0
    grant.queue_bits = given.queue_bits if 1 <= given.queue_bits <= 1e12 else 0.0
    grant.time_left_ms = given.time_left_ms if given.has_deadline and abs(given.time_left_ms) <= 1e6 else math.nan
    grant.slots_since_grant = max(given.slots_since_grant, 0)
    grant.n_neighbours = min(max(given.n_neighbours, 0), MAX_NEIGHBOURS)
    for place in range(grant.n_neighbours):
        grant.neighbour_db[place] = given.neighbour_db[place] if abs(given.neighbour_db[place]) <= 100 else 0.0
        grant.neighbour_load[place] = given.neighbour_load[place] if 0 <= given.neighbour_load[place] <= 1 else 0.0
    for column in range(MAX_RANK):
        told = given.data_re_per_prb[column]
        grant.data_re_per_prb[column] = told if 1 <= told <= _MOST_DATA_RE else link.data_re_per_prb


def _tell_report(user: Record, report: Report) -> None:
    """Complete a report that has its slots, its rank and its SINR, and give it to the rule."""
    report.sinr_db = clipped(report.sinr_db, -30.0, 50.0)
    if report.cqi < 0 and not report.is_overtaken:
        report.cqi = 0
        of_cqi_db = user.link.cqi_sinr_db[report.rank - 1]
        while report.cqi < N_CQI - 1 and of_cqi_db[report.cqi + 1] <= report.sinr_db:
            report.cqi += 1
    user.n_reports += 1
    user.mean_rank += (report.rank - user.mean_rank) / min(user.n_reports, _RANK_REPORTS)
    if not 1 <= report.mean_rank <= MAX_RANK:
        report.mean_rank = user.mean_rank
    fill_other_ranks(report)
    on_report(user.rule, user.link, report)


def _stand_in_if_due(user: Record, slot: int) -> None:
    if stand_in.is_due(user.stand_in, user.link, slot, user.n_reports > 0):
        report = local(REPORT)
        report.cqi = -1
        stand_in.write_report(user.stand_in, slot, report)
        _tell_report(user, report)


def _make_ready(user: Record, grant: Grant) -> None:
    _stand_in_if_due(user, grant.slot)
    if user.n_reports:
        grant.is_repeat = user.is_ready and grant.slot <= user.ready_slot
        grant.slot = max(grant.slot, user.ready_slot)
        user.is_ready, user.ready_slot = True, grant.slot
        on_slot(user.rule, user.link, grant)


def _after_event(user: Record, slot: int) -> None:
    """For a caller that does not tell the slots, get ready for the likely next one."""
    if not user.is_paced:
        grant = local(GRANT)
        grant.slot = slot
        grant.is_new_block = True
        grant.time_left_ms = math.nan
        grant.max_prbs = grant.free_prbs = user.max_prbs
        grant.power_headroom_db = user.power_headroom_db
        grant.data_re_per_prb[:] = user.link.data_re_per_prb
        _make_ready(user, grant)


def take_slot(user: Record, given: Record) -> None:
    grant = local(GRANT)
    user.is_paced = True
    move_on(user.clock, given.slot)
    _fill_grant(user, given, grant)
    _make_ready(user, grant)


def take_report(user: Record, given: Record) -> None:
    link, report = user.link, local(REPORT)
    has_cqi = 0 <= given.cqi < N_CQI
    has_sinr = -100 <= given.sinr_db <= 100
    if not has_rank(link, given.rank) or (given.is_overtaken and not TAKES_EVERY_REPORT):
        return
    report.slot = move_on(user.clock, given.slot)
    user.stand_in.sounded_rank = 0 if has_cqi or has_sinr else given.rank
    if user.stand_in.sounded_rank:
        return
    age_slots = given.age_slots if 0 <= given.age_slots <= _MOST_SLOTS else link.csi_delay_slots
    report.measured_slot = report.slot - age_slots
    report.rank = given.rank
    report.mean_rank = given.mean_rank
    report.is_overtaken = given.is_overtaken
    report.cqi = given.cqi if has_cqi else -1
    report.sinr_db = given.sinr_db if has_sinr else link.cqi_sinr_db[given.rank - 1, given.cqi]
    if 0 < given.subband_prbs <= MAX_PRBS and link.n_prb <= MAX_SUBBANDS * given.subband_prbs:
        report.subband_prbs = given.subband_prbs
        for subband in range(MAX_SUBBANDS):
            report.subband_cqi[subband] = min(max(given.subband_cqi[subband], 0), N_CQI - 1)
    report.is_stand_in = given.is_stand_in
    if report.is_stand_in:
        report.sinr_db += user.first_offset_db
    user.is_out_of_reach = given.cqi == 0 and not link.is_uplink
    _tell_report(user, report)
    stand_in.note_report(user.stand_in, link, report)
    _after_event(user, report.slot)


def _match(user: Record, given: Record, outcome: Outcome) -> bool:
    """Give an outcome its block's slot and format, and return whether it counts."""
    if not user.blocks.n_sent:  # New blocks are not told, so each outcome is taken as it is.
        outcome.slot = move_on(user.clock, given.slot)
        return True
    outcome.slot = unwrapped(user.clock, given.slot, True)
    if given.slot >= 0 and user.clock.has_started:
        return match_by_slot(user.blocks, outcome)
    return match_by_order(user.blocks, user.link, outcome, user.clock.now)


def take_outcome(user: Record, given: Record) -> None:
    link, outcome = user.link, local(OUTCOME)
    if given.attempt > link.max_transmissions:
        return
    outcome.is_ack = given.is_ack
    outcome.attempt = max(given.attempt, 0)
    outcome.rank = given.rank if has_rank(link, given.rank) else user.stand_in.rank
    outcome.level = level_of(link, given.mcs_table, given.mcs)
    outcome.sinr_db = given.sinr_db if -30 < given.sinr_db < 100 else math.nan
    is_matched = _match(user, given, outcome)
    outcome.attempt = max(outcome.attempt, 1) if is_matched and outcome.level >= 0 else 0
    outcome.chosen_slot, outcome.mcs = outcome.slot, outcome.level
    stand_in.note_outcome(user.stand_in, link, outcome)
    if not user.n_reports:
        _stand_in_if_due(user, user.clock.now)
    if user.n_reports and outcome.attempt:
        on_outcome(user.rule, link, outcome)
    if outcome.attempt or not math.isnan(outcome.sinr_db):
        _after_event(user, user.clock.now)


def take_transmission(user: Record, given: Record, sent: Record) -> None:
    level = level_of(user.link, given.mcs_table, sent.mcs)
    grant = local(GRANT)
    if level < 0 or not has_rank(user.link, sent.rank) or given.is_retransmission:
        return
    move_on(user.clock, given.slot)
    _fill_grant(user, given, grant)
    user.max_prbs = grant.max_prbs
    user.power_headroom_db = grant.power_headroom_db
    enter(user.blocks, grant.slot, sent.rank, level, 1)
    if user.is_ready:
        on_transmit(user.rule, user.link, grant, sent.rank, level)
    _after_event(user, grant.slot + 1)


def write_choice(user: Record, given: Record, choice: Record) -> None:
    link, grant = user.link, local(GRANT)
    _fill_grant(user, given, grant)
    choice.rank = grant.rank if grant.rank else link.ranks[0]
    choice.mcs = user.stand_in.first_level
    choice.predicted_bler = math.nan
    if user.is_ready:
        rank, level = choose(user.rule, link, grant)
        level = min(max(level, 0), link.n_levels - 1)
        if not grant.rank and has_rank(link, rank):
            choice.rank = rank
        choice.mcs = level
        choice.predicted_bler = predicted_bler(user.rule, link, grant, choice.rank, level)
    choice.mcs = mcs_in(link, given.mcs_table, choice.mcs)
    choice.do_not_send = user.is_out_of_reach


def chance_to_fail(user: Record, given: Record, rank: int, mcs: int) -> float:
    level = level_of(user.link, given.mcs_table, mcs)
    grant = local(GRANT)
    if not user.is_ready or level < 0 or not has_rank(user.link, rank):
        return math.nan
    _fill_grant(user, given, grant)
    return bler_of(user.rule, user.link, grant, rank, level)


# These stand for what a rule lacks.
def ignore(state: Record, link: Link, event: Any) -> None:
    pass


def not_known(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return math.nan


MODEL: Any = None


def with_model(link: Link) -> None:
    link.model = MODEL


def without_model(link: Link) -> None:
    pass
