"""From a verdict to each format's chances, and from those to the best one for a link, a file or a deadline."""

import math
from typing import Any

import numpy as np

from lighttune_agents.plus.belief import FALSE_ACKS
from lighttune_agents.plus.calibration import calibrated
from lighttune_agents.plus.forecast import normal_cdf
from lighttune_agents.plus.predictor import WORK, chance_of_failing, with_control_errors
from lighttune_agents.rules import (
    MAX_LEVELS,
    MAX_RANK,
    Grant,
    Link,
    Record,
    block_bits,
    helper,
    local,
    prbs_for,
    record,
)

_HOPELESS = 0.9  # After a level that fails twice with such a chance, a rank's higher ones are not looked at.
_LOAD_SCATTER, _LEAST_LOAD = 0.35, 0.05  # The first is the deviation of a slot's load over its mean.
_SAFE_SHARE = 0.1  # of the chance of a NACK that no choice can avoid
_NEGLIGIBLE = 1e-3  # A chance to fail that later attempts need not lower.
_CHANCES = record(
    bler=np.float32,  # of first attempts
    twice_failed=np.float32,
    delivered=np.float32,  # the share of blocks, by their last attempt
    slots=np.float32,  # that a block takes
    lasting_rate=np.float32,  # blocks delivered in a slot, over time, if the SINR outlasts many blocks
)
OUTLOOK = record(
    price=float,  # of a unit of BLER, as a share of the best throughput
    n_open=(int, MAX_RANK),  # by rank - 1: the levels that may be chosen
    safe_levels=(int, MAX_RANK),  # Lower ones gain nothing, and are not assessed.
    best_rates=(float, MAX_RANK),  # the most bits for each slot that any of those promises
    chances=(_CHANCES, (MAX_RANK, MAX_LEVELS)),
)
# A cell's grant. Times are counted in the user's own grants, which in a shared cell are rarer than slots.
QUEUE = record(
    bits=float,
    round_trip=float,  # until a retransmission
    time_left=float,  # until the deadline; negative without one
    load=float,  # the share of the band that the other users' small grants take in a slot
    airtime_price=float,  # of the whole band for a slot
    delay_price=float,  # of the time that a retransmission adds
)


@helper
def _fill_chances(
    predictor: Record, calibration: Record, rank: int, level: int, sent: Record, block: Record, out: Record
) -> float:
    """Write a format's, and return its bits for each slot."""
    too_low = chance_of_failing(predictor, rank, sent, 0)
    uncorrected = with_control_errors(predictor, too_low)
    failed = calibrated(calibration, predictor.context, level, sent.half_db[0], uncorrected, block)
    out.bler = out.twice_failed = failed
    factor = failed / uncorrected  # Later attempts are taken to be off by as much as the first.
    slots, lasting_rate = 1.0, 1 - failed
    for attempt in range(1, predictor.n_attempts):
        slots += failed
        if too_low > _NEGLIGIBLE:
            too_low = min(too_low, chance_of_failing(predictor, rank, sent, attempt))
        still_failed = min(factor * too_low, failed)
        lasting_rate += (failed - still_failed) / (attempt + 1)
        failed = still_failed
        if attempt == 1:
            out.twice_failed = failed
    out.delivered = 1 - failed
    out.slots = slots
    out.lasting_rate = lasting_rate
    return sent.bits * max(1 - failed - FALSE_ACKS, 0.0) / slots


@helper
def _safe_level(predictor: Record, link: Link, rank: int) -> int:
    """Return a level so low that lower ones are no safer to speak of. It is found by bisection."""
    safe, unsafe = 0, link.n_carried
    while unsafe - safe > 2:
        level = (safe + unsafe) // 2
        if chance_of_failing(predictor, rank, link.carried[rank - 1, level], 0) < _SAFE_SHARE * predictor.least_bler:
            safe = level
        else:
            unsafe = level
    return safe


@helper
def assess(predictor: Record, calibration: Record, link: Link, outlook: Record) -> None:
    """Write the OUTLOOK of all that the gNB may send."""
    work = local(WORK)
    work.block = predictor.context.block
    for rank in link.ranks[: link.n_ranks]:
        n_open = safe_level = _safe_level(predictor, link, rank)
        best_rate = 0.0
        while n_open < link.n_carried:
            chances, sent = outlook.chances[rank - 1, n_open], link.carried[rank - 1, n_open]
            rate = _fill_chances(predictor, calibration, rank, n_open, sent, work.block, chances)
            best_rate = max(best_rate, rate)
            n_open += 1
            if chances.twice_failed > _HOPELESS:
                break
        outlook.safe_levels[rank - 1] = safe_level
        outlook.n_open[rank - 1] = n_open
        outlook.best_rates[rank - 1] = best_rate


@helper
def best_rate_of(outlook: Record, ranks: np.ndarray) -> float:
    """Return the most bits for each slot that any format of some ranks promises."""
    best_rate = 0.0
    for rank in ranks:
        best_rate = max(best_rate, outlook.best_rates[rank - 1])
    return best_rate


@helper
def best_for_block(outlook: Record, link: Link, ranks: np.ndarray) -> tuple[int, int]:
    """Return a gNB's format of most throughput, less the price times the best throughput for each unit of BLER."""
    best_rank, best_level, best_value = ranks[0], 0, -math.inf
    best_rate = best_rate_of(outlook, ranks)
    for rank in ranks:
        for level in range(outlook.safe_levels[rank - 1], outlook.n_open[rank - 1]):
            chances = outlook.chances[rank - 1, level]
            delivered_bits = link.formats[rank - 1, level].bits * chances.delivered
            # A retransmission displaces a later block.
            value = delivered_bits - best_rate * chances.slots - outlook.price * best_rate * chances.bler
            if value > best_value:
                best_rank, best_level, best_value = rank, level, value
    return best_rank, best_level


@helper
def best_for_period(
    outlook: Record, link: Link, ranks: np.ndarray, carried_levels: np.ndarray, persistence: float
) -> tuple[int, int]:
    """Return a UE's best report, which holds for many blocks.

    Where each block meets an SINR of its own, a bad one holds the link for several slots. Where the SINR lasts, as in
    a neighbour's burst, a bad stretch takes its own time and no more, and so a bolder report pays.

    Args:
        carried_levels: What the gNB would send for each report.
        persistence: The weight of the second case.
    """
    best_rank, best_level, best_value = link.ranks[0], 0, -math.inf
    best_rate = best_rate_of(outlook, ranks)
    for rank in ranks:
        for level in range(link.n_levels):
            carried = carried_levels[rank - 1, level]
            if carried < outlook.n_open[rank - 1]:
                chances = outlook.chances[rank - 1, max(carried, outlook.safe_levels[rank - 1])]
                blocks_a_slot = (
                    1 - persistence
                ) * chances.delivered / chances.slots + persistence * chances.lasting_rate
                value = link.carried[rank - 1, carried].bits * blocks_a_slot - outlook.price * best_rate * chances.bler
                if value > best_value:
                    best_rank, best_level, best_value = rank, level, value
    return best_rank, best_level


@helper
def _cost_for_a_file(queue: Record, chances: Record, payload_bits: float, band_share: float, best_rate: float) -> float:
    """Return the time until the queue is through, and the airtime that the others lose."""
    rest = max(queue.bits - payload_bits, 0.0) / best_rate
    again = band_share * (chances.slots - 1) + (1 - chances.delivered) * payload_bits / best_rate
    # A retransmission before the end only displaces a block. Near the end, the file waits for it.
    waiting = chances.bler * max(queue.round_trip - rest, 0.0)
    waiting += chances.twice_failed * max(2 * queue.round_trip - rest, 0.0)
    time = rest + again * min(rest, 1.0) + 0.5 * (payload_bits < queue.bits) + queue.delay_price * waiting
    return time + queue.airtime_price * (band_share + again + rest)


@helper
def _chance_of_crowding(queue: Record, band_share: float) -> float:
    """Return the chance that taking so much of the band leaves too little for other packets that are due as soon."""
    n_slots = max(np.floor(queue.time_left), 1.0)
    spare = n_slots * (1 - queue.load) - min(band_share, 1 - _LEAST_LOAD)
    return normal_cdf(-spare / (_LOAD_SCATTER * math.sqrt(n_slots) * queue.load)) if queue.load > _LEAST_LOAD else 0.0


@helper
def _cost_for_a_deadline(queue: Record, chances: Record, payload_bits: float, band_share: float, price: float) -> float:
    """Return minus the logarithm of the chance to be on time, were the whole queue sent so, and the airtime."""
    n_blocks = queue.bits / payload_bits
    n_repeatable = min(n_blocks, max(np.floor(queue.time_left - queue.round_trip), 0.0))
    n_grants = n_blocks + n_repeatable * chances.bler
    # Failures come together, since the blocks meet much the same channel: further ones add less risk than the first.
    failure = chances.bler * (n_blocks - n_repeatable) ** 0.7 + chances.twice_failed * n_repeatable**0.7
    risk = failure / max(1 - chances.bler, 0.02)
    overrun = (n_grants - queue.time_left) / (0.15 * queue.time_left + 0.1)
    lateness = math.log1p(math.exp(min(overrun, 30.0))) * min(max(n_blocks - 1, 0.0) * 4, 1.0) + max(overrun - 30, 0.0)
    airtime = n_blocks * band_share * chances.slots
    # A packet that is crowded out is lost as surely as one that fails, so shyness must not be cheaper than a NACK.
    crowding = _chance_of_crowding(queue, band_share)
    losses = queue.delay_price * (risk + crowding) + price * (chances.bler + crowding)
    return losses + lateness + 0.02 * queue.airtime_price * airtime


@helper
def _cost_for_queue(
    outlook: Record, link: Link, grant: Grant, queue: Record, rank: int, level: int, best_rate: float
) -> float:
    chances = outlook.chances[rank - 1, level]
    n_prb = prbs_for(link, grant, rank, level)
    payload_bits = min(block_bits(link, grant, rank, level, n_prb), queue.bits)
    band_share = n_prb / link.n_prb
    if not payload_bits:
        return math.inf
    if queue.time_left < 0:
        return _cost_for_a_file(queue, chances, payload_bits, band_share, best_rate) + outlook.price * chances.bler
    if payload_bits < queue.bits:  # What does not fit into this slot's free PRBs gets the whole band later.
        payload_bits = max(min(block_bits(link, grant, rank, level, link.n_prb), 0.8 * queue.bits), payload_bits)
    price = outlook.price * min(queue.bits / best_rate, 1.0)  # It is in units of the block's own airtime.
    return _cost_for_a_deadline(queue, chances, payload_bits, band_share, price)


@helper
def best_for_queue(outlook: Record, link: Link, grant: Grant, ranks: np.ndarray, queue: Any) -> tuple[int, int]:
    """Return the format that serves a QUEUE best."""
    best_rank, best_level, least_cost = ranks[0], 0, math.inf
    best_rate = best_rate_of(outlook, ranks)
    for rank in ranks:
        for level in range(outlook.safe_levels[rank - 1], outlook.n_open[rank - 1]):
            cost = _cost_for_queue(outlook, link, grant, queue, rank, level, best_rate)
            if cost < least_cost:
                best_rank, best_level, least_cost = rank, level, cost
    return best_rank, best_level
