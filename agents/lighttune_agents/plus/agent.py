"""lighttune-plus: it predicts every format's chances, and takes the one that serves the link or the queue best."""

import math
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.plus.calibration import CALIBRATION, begin_calibration, is_checked, note_chooser
from lighttune_agents.plus.choice import (
    OUTLOOK,
    QUEUE,
    assess,
    best_for_block,
    best_for_period,
    best_for_queue,
    best_rate_of,
)
from lighttune_agents.plus.forecast import KIND, N_HIDDEN, WIDTH, network_of
from lighttune_agents.plus.outer_loop import GNB_LOOP, begin_loop, follow_loop, hear_mcs
from lighttune_agents.plus.predictor import (
    begin_predictor,
    first_bler,
    hear,
    keep_block,
    predict,
    predictor_type,
    take_report,
)
from lighttune_agents.plus.price import PRICE, begin_price, price_of, take_outcomes
from lighttune_agents.plus.reports import FEATURE_COUNTS, FEATURE_NAMES, N_FEATURES
from lighttune_agents.rules import (
    BlerTarget,
    Events,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    Rule,
    SearchSpace,
    Share,
    helper,
    local,
    parameters,
    record,
    within,
)
from lighttune_agents.stored.weights import Shipped, check_features, load_weights
from lighttune_gym import LinkInfo

_BURST_GAP_SLOTS = 12  # a longer wait for a grant is one for data, not for the scheduler
_FIRST_GRANT_SLOTS = 1.3
_ANY_CELL = ("cell-ftp", "cell-xr")
_FIRST_LOAD, _MOST_LOAD = 0.5, 0.8
_FIRST_GRANTS, _LOAD_GRANTS = 20, 200  # what that first guess counts for, and the horizon of the running mean
_FIRST_NACKS = 2.0  # that a user would have had at the target
_OF_THE_CELL = record(calibration=CALIBRATION, price=PRICE, n_grants=int, taken_share=float)
_Price = Annotated[float, within(0, 100, "a price")]
_Slots = Annotated[float, within(0.1, 1e9, "a number of slots")]
_Db = Annotated[float, within(0, 30, "dB")]


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    begin_predictor(state.predictor, link, settings)
    begin_price(state.price, link)
    begin_loop(state.gnb_loop, link)
    state.grant_slots = _FIRST_GRANT_SLOTS


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    take_report(state.predictor, link, report)
    state.reported_rank = report.rank
    if not state.shared.calibration.is_begun:
        begin_calibration(state.shared.calibration)
        state.shared.price = state.price
        state.shared.taken_share = _FIRST_LOAD / 2


@helper
def _is_new(state: Record, link: Link) -> bool:
    """Return whether a user has had too few blocks for a price of its own. Until then it has that of all new users."""
    has_its_target = state.shared.price.bler_target == state.price.bler_target  # A real cell's users may differ in it.
    n_blocks = state.n_heard + 0.5  # The half keeps a round target off the limit, where its last digit would decide.
    return has_its_target and not link.is_ue and n_blocks * state.price.bler_target < _FIRST_NACKS


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    hear(state.predictor, state.shared.calibration, link, outcome)
    if outcome.attempt > 1:
        return
    if link.gnb_outer_loop:
        hear_mcs(state.gnb_loop, link, outcome)
    if link.is_ue:
        state.period_blocks += 1
        state.period_nacks += not outcome.is_ack
    elif state.price.bler_target:
        is_new = _is_new(state, link)
        if is_new:
            state.price = state.shared.price
        take_outcomes(state.price, 1, int(not outcome.is_ack), state.latest_bler, 0)
        if is_new:
            state.shared.price = state.price
        state.n_heard += 1


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    predict(state.predictor, state.shared.calibration, link, grant)
    assess(state.predictor, state.shared.calibration, link, state.outlook)
    if link.is_ue and state.price.bler_target:
        take_outcomes(state.price, state.period_blocks, state.period_nacks, state.latest_bler, link.csi_period_slots)
    state.period_blocks = state.period_nacks = 0
    state.outlook.price = price_of(state.shared.price) if _is_new(state, link) else price_of(state.price)
    if link.gnb_outer_loop:
        loop_price = follow_loop(state.gnb_loop, link)
        state.outlook.price += loop_price


@helper
def _grant_slots(state: Record, grant: Grant) -> float:
    """Return the usual wait for a grant, with this one's."""
    if 0 < grant.slots_since_grant < _BURST_GAP_SLOTS:
        return state.grant_slots + (grant.slots_since_grant - state.grant_slots) / 32
    return state.grant_slots


@helper
def _fill_queue(state: Record, link: Link, grant: Grant, queue: Record) -> None:
    grant_slots = _grant_slots(state, grant)
    queue.bits = grant.queue_bits
    queue.round_trip = (link.harq_delay_slots + 1.5) / grant_slots
    queue.time_left = -1.0
    if not math.isnan(grant.time_left_ms):
        queue.time_left = 1 + max(grant.time_left_ms / link.slot_ms - 1, 0.0) / grant_slots
    queue.load = min(2 * state.shared.taken_share, _MOST_LOAD)  # A grant finds half its slot's load before it.
    queue.airtime_price = state.airtime_price
    queue.delay_price = state.delay_price


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    only_rank = grant.rank if grant.rank or state.all_ranks else state.reported_rank
    first, end = 0, link.n_ranks
    for place in range(link.n_ranks):
        if link.ranks[place] == only_rank:
            first, end = place, place + 1
    ranks = link.ranks[first:end]
    if not best_rate_of(state.outlook, ranks) > 1:  # Nothing will get through.
        return grant.rank if grant.rank else link.ranks[0], 0
    if link.is_ue:
        return best_for_period(state.outlook, link, ranks, state.gnb_loop.carried_levels, state.persistence)
    if not (state.minds_queue and grant.queue_bits):
        return best_for_block(state.outlook, link, ranks)
    queue = local(QUEUE)
    _fill_queue(state, link, grant, queue)
    return best_for_queue(state.outlook, link, grant, ranks, queue)


@helper
def _carried_level(state: Record, link: Link, rank: int, level: int) -> int:
    return state.gnb_loop.carried_levels[rank - 1, level] if link.gnb_outer_loop else level


@helper
def bler_of(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    return first_bler(state.predictor, state.shared.calibration, link, rank, _carried_level(state, link, rank, level))


@helper
def on_transmit(state: Record, link: Link, grant: Grant, rank: int, level: int) -> None:
    if state.predictor.calibrates and is_checked(state.shared.calibration):
        own_rank, own_level = choose(state, link, grant)
        note_chooser(state.shared.calibration, own_rank == rank and own_level == level)
    keep_block(state.predictor, state.shared.calibration, link, grant.slot, rank, level)
    state.latest_bler = max(bler_of(state, link, grant, rank, level) - state.predictor.least_bler, 0.0)
    state.grant_slots = _grant_slots(state, grant)
    if grant.queue_bits:
        shared = state.shared
        shared.n_grants += 1
        weight = 1 / min(_FIRST_GRANTS + shared.n_grants, _LOAD_GRANTS)
        shared.taken_share += weight * (1 - grant.free_prbs / link.n_prb - shared.taken_share)


@parameters
class Plus(Rule, Shipped):
    """Forecasts from the reports, corrects that by the outcomes, and chooses among all ranks and levels.

    Args:
        bler_target: The most first-transmission BLER in the long run; by default, below the link's ceiling.
        caution: How many NACKs are taken to come for each predicted one, until the NACKs themselves tell. By default
            1.5, and 4 at a UE, whose NACKs come in runs. Below a target of 0.5 %, that grows with its inverse root.
        margin_db: Taken off every predicted SINR.
        rare_margin_db: Taken off besides, for each factor of ten by which the target lies below 0.5 %. Deep fades are
            more common than a Gaussian says, and NACKs are then too rare to show that.
        persistence: At a UE, how far the SINR is taken to outlast a block; see `best_for_period`.
        loop_price: At a UE, what a NACK's price rises by for each dB that the gNB's own loop takes off.
        airtime_price, delay_price: In a cell, the weights of the PRBs taken from others, and of a retransmission.
        rank_db, slow_slots, fast_share, fast_slots: The filters' priors; see `belief.FILTER`.
        bias_db, burst_db: The size of a bias in the reports, and of bursts that they miss, should there be any.
        doubt: The prior odds of each of those two, and of a drift that the reports are too rare to show.
        sharpness: Divides the forecast's deviation, which also holds what ACK/NACKs later explain.
        trust: The share of the fading seen in ACK/NACKs that is counted; the reports tell some of it too.
        false_nacks: The least chance of a NACK, as from a missed grant; at most a tenth of the target.
        learns, calibrates, counts_harq, weighs_reports, all_ranks, minds_queue: Switch an idea off, for the ablation.
    """

    bler_target: BlerTarget = None
    caution: Annotated[float | None, within(0.01, 1000, "a factor")] = None
    margin_db: Annotated[float, within(-10, 10, "dB")] = 0.0
    rare_margin_db: Annotated[float, within(0, 10, "dB")] = 1.7
    persistence: Share = 0.7
    loop_price: _Price = 0.04
    airtime_price: _Price = 0.5
    delay_price: _Price = 0.7
    rank_db: _Db = 0.4
    slow_slots: _Slots = 10_000.0
    fast_share: Share = 0.9
    fast_slots: _Slots = 15.0
    bias_db: _Db = 3.0
    burst_db: _Db = 3.0
    doubt: Annotated[float, within(1e-6, 100, "odds")] = 0.05
    sharpness: Annotated[float, within(0.1, 10, "a factor")] = 1.0
    trust: Share = 0.6
    false_nacks: Annotated[float, within(1e-6, 0.2, "a share")] = 0.005
    learns: bool = True
    calibrates: bool = True
    counts_harq: bool = True
    weighs_reports: bool = True
    all_ranks: bool = True
    minds_queue: bool = True
    weights: Path | None = None

    usual_target: ClassVar = 0.0
    stem, tables_depend_on = KIND, ("weights",)
    events = Events(choose, start, on_report, on_outcome, on_slot, on_transmit, bler_of, predicted_bler=bler_of)
    takes_every_report: ClassVar = True
    has_shared: ClassVar = True
    families: ClassVar = ("ue", "slot", "cell")
    search_space: ClassVar[SearchSpace] = {
        "margin_db": "-1.0:2.0",
        "rare_margin_db": {"ue": (1.7,), "slot": (1.7,), "reliability": "0.0:3.0"},
        "caution": {"ue": (None,), "slot": (None,), "reliability": "0.05:1000.0:log"},
        "false_nacks": {"ue": (0.005,), "slot": (0.005,), "reliability": "0.00001:0.1:log"},
        "persistence": {"ue": "0.0:1.0", "slot": (0.7,)},
        "sharpness": "0.25:5.0:log",
        "trust": "0.0:1.0",
        "doubt": "0.000001:3.0:log",
        "fast_share": "0.0:1.0",
        "learns": {"ue": (True, False), "slot": (True,)},  # A gNB's own loop already answers to a UE's NACKs.
        "loop_price": {"ue": "0.002:0.5:log", "slot": (0.04,)},
        "airtime_price": {"ue": (0.5,), "slot": (0.5,), **dict.fromkeys(_ANY_CELL, "0.02:100.0:log")},
        "delay_price": {"ue": (0.7,), "slot": (0.7,), **dict.fromkeys(_ANY_CELL, "0.05:20.0:log")},
    }

    @property
    def files(self) -> list[Path]:
        """The files that the agent may read. A cell's gNB has the weights of the slot family."""
        return sorted({self.weights_for(family) for family in ("ue", "slot")})

    def state_type_on(self, link: LinkInfo, model: np.ndarray | None, is_exported: bool) -> np.dtype:
        return record(
            shared=_OF_THE_CELL,
            n_heard=int,  # at a gNB: first transmissions
            latest_bler=float,  # predicted for the latest new block, less what no choice can avoid
            persistence=float,
            airtime_price=float,
            delay_price=float,
            all_ranks=bool,
            minds_queue=bool,
            reported_rank=int,
            period_blocks=int,  # at a UE: the first transmissions heard in this period
            period_nacks=int,
            grant_slots=float,  # the usual wait for a grant
            price=PRICE,
            gnb_loop=GNB_LOOP,
            outlook=OUTLOOK,
            predictor=predictor_type(link),
        )

    def model_on(self, link: LinkInfo) -> np.ndarray:
        path = self.weights_for(link.family)
        arrays, about = load_weights(path, KIND, link.family)
        weights, n_features = arrays["weights"], len(arrays["weights"]) - 1 - N_HIDDEN * (WIDTH + 1)
        if weights.shape[1:] != (WIDTH,) or n_features not in FEATURE_COUNTS:
            raise ValueError(f"weights {str(path)!r} must be of a network of {N_FEATURES} inputs, got {weights.shape}")
        names = FEATURE_NAMES[link.family][:n_features]
        check_features(path, {"features": about.get("features", names)[:n_features]}, names)  # A file may list more.
        return network_of(weights, n_features)
