"""From a verdict to each format's chances, and from those to the best one for a link, a file or a deadline."""

import math
from typing import Any, NamedTuple

import numpy as np

from lighttune_agents.plus.forecast import chance_of_passing
from lighttune_gym.jit import helper

HOPELESS = 0.9  # After a level that fails twice with such a chance, a rank's higher ones are not looked at.
OUTLOOK = np.dtype(
    [
        ("bler", np.float32),  # of first attempts
        ("twice_failed", np.float32),
        ("delivered", np.float32),  # the share of blocks, by their last attempt
        ("slots", np.float32),  # that a block takes
        ("lasting_rate", np.float32),  # blocks delivered in a slot, over time, if the SINR outlasts many blocks
        ("is_open", np.int32),  # whether it may be chosen
    ]
)


class Queue(NamedTuple):
    """A cell's grant. Times are counted in the user's own grants, which in a shared cell are rarer than slots."""

    bits: float
    free_prbs: int
    round_trip: float  # until a retransmission
    time_left: float  # until the deadline; negative without one
    airtime_price: float  # of the whole band for a slot
    delay_price: float  # of the time that a retransmission adds


@helper
def assess(verdict: np.ndarray, table: np.ndarray, margin_db: float, only_rank: int, out: np.ndarray) -> float:
    """Write each format's OUTLOOK, and return the most bits for each slot that any promises.

    Ranks count from 0, and a negative `only_rank` allows all.
    """
    best_rate, ended_rank = 0.0, -1
    for index in range(len(table)):
        sent, own, decoded, slots, lasting_rate = table[index], out[index], 0.0, 0.0, 0.0
        if sent["rank"] == ended_rank:
            own["bler"], own["is_open"] = 1.0, False
            continue
        for attempt in range(len(sent["half_db"])):
            slots += 1 - decoded
            if decoded < 0.999:
                by_now = max(decoded, chance_of_passing(verdict, sent, attempt, margin_db))
                decoded, lasting_rate = by_now, lasting_rate + (by_now - decoded) / (attempt + 1)
            if attempt == 0:
                own["bler"] = 1 - decoded
            if attempt <= 1:
                own["twice_failed"] = 1 - decoded
        own["delivered"], own["slots"], own["lasting_rate"] = decoded, slots, lasting_rate
        own["is_open"] = only_rank < 0 or sent["rank"] == only_rank
        best_rate = max(best_rate, own["is_open"] * sent["bits"] * decoded / slots)
        ended_rank = sent["rank"] if own["twice_failed"] > HOPELESS else -1
    return best_rate


@helper
def best_for_block(table: np.ndarray, outlook: np.ndarray, best_rate: float, price: float) -> int:
    """Return a gNB's action of most throughput, less `price` times the best throughput for each unit of BLER."""
    best, best_value = 0, -np.inf
    for action in range(len(table) if best_rate > 1 else 0):
        own = outlook[action]
        delivered_bits = table[action]["bits"] * own["delivered"]
        # A retransmission displaces a later block.
        value = delivered_bits - best_rate * own["slots"] - price * best_rate * own["bler"]
        if value > best_value and own["is_open"]:
            best, best_value = action, value
    return best


@helper
def best_for_period(
    table: np.ndarray, outlook: np.ndarray, best_rate: float, price: float, rows: np.ndarray, persistence: float
) -> int:
    """Return the same for a UE, whose action holds for many blocks.

    Where each block meets an SINR of its own, a bad one holds the link for several slots. Where the SINR lasts, as in
    a neighbour's burst, a bad stretch takes its own time and no more, and so a bolder action pays.

    Args:
        rows: Each action's row of the table.
        persistence: The weight of the second case.
    """
    best, best_value = 0, -np.inf
    for action in range(len(rows) if best_rate > 1 else 0):
        own = outlook[rows[action]]
        if own["is_open"]:
            blocks_a_slot = (1 - persistence) * own["delivered"] / own["slots"] + persistence * own["lasting_rate"]
            value = table[rows[action]]["bits"] * blocks_a_slot - price * best_rate * own["bler"]
            if value > best_value:
                best, best_value = action, value
    return best


@helper
def _cost_for_a_file(queue: Queue, own: Any, payload_bits: float, band_share: float, best_rate: float) -> float:
    """Return the time until the queue is through, and the airtime that the others lose."""
    rest = max(queue.bits - payload_bits, 0.0) / best_rate
    again = band_share * (own["slots"] - 1) + (1 - own["delivered"]) * payload_bits / best_rate
    # A retransmission before the end only displaces a block. Near the end, the file waits for it.
    waiting = own["bler"] * max(queue.round_trip - rest, 0.0) + own["twice_failed"] * max(
        2 * queue.round_trip - rest, 0.0
    )
    time = rest + again * min(rest, 1.0) + 0.5 * (payload_bits < queue.bits) + queue.delay_price * waiting
    return time + queue.airtime_price * (band_share + again + rest)


@helper
def _cost_for_a_deadline(queue: Queue, own: Any, payload_bits: float, band_share: float) -> float:
    """Return minus the logarithm of the chance to be on time, were the whole queue sent so, and the airtime."""
    n_blocks = queue.bits / payload_bits
    n_repeatable = min(n_blocks, max(math.floor(queue.time_left - queue.round_trip), 0))
    n_grants = n_blocks + n_repeatable * own["bler"]
    # Failures come together, since the blocks meet much the same channel: further ones add less risk than the first.
    failure = own["bler"] * (n_blocks - n_repeatable) ** 0.7 + own["twice_failed"] * n_repeatable**0.7
    overrun = (n_grants - queue.time_left) / (0.15 * queue.time_left + 0.1)
    lateness = math.log1p(math.exp(min(overrun, 30.0))) * min(max(n_blocks - 1, 0.0) * 4, 1.0) + max(overrun - 30, 0.0)
    risk = failure / max(1 - own["bler"], 0.02)
    return queue.delay_price * risk + lateness + 0.02 * queue.airtime_price * n_blocks * band_share * own["slots"]


@helper
def best_for_queue(outlook: np.ndarray, best_rate: float, sizes_bits: np.ndarray, price: float, queue: Queue) -> int:
    """Return the action that serves a queue best; `sizes_bits` is [action, PRBs from 0]."""
    best, least_cost = 0, np.inf
    for action in range(len(outlook) if best_rate > 1 else 0):
        own, sizes = outlook[action], sizes_bits[action]
        n_prb = min(max(int(np.searchsorted(sizes, queue.bits)), 1), queue.free_prbs)
        payload_bits, band_share = min(sizes[n_prb], queue.bits), n_prb / (len(sizes) - 1)
        if not (own["is_open"] and payload_bits):
            continue
        if queue.time_left < 0:
            cost = _cost_for_a_file(queue, own, payload_bits, band_share, best_rate)
        else:
            # What does not fit into this slot's free PRBs gets the whole band later.
            usual_bits = payload_bits if payload_bits >= queue.bits else min(sizes[-1], 0.8 * queue.bits)
            cost = _cost_for_a_deadline(queue, own, max(usual_bits, payload_bits), band_share)
        if cost + price * own["bler"] < least_cost:
            best, least_cost = action, cost + price * own["bler"]
    return best
