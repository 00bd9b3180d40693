"""The network's forecast of the SINR that a block will meet.

That SINR depends on the block: a high code rate suffers more from fades, and each modulation saturates elsewhere. So
for each rank, and for the first attempt and later ones, a forecast has a mean for each of four modulations, a slope
over the code rate, and a standard deviation, all in dB. With some chance the block meets the *tail* instead, as when a
neighbour has just started to send: the SINR is then lower by some depth, and has another deviation.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr

from lighttune_agents.forward_forward.dense import dense
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper
from lighttune_gym.nr import mcs_schemes

KIND = "lighttune-plus"
WIDTH, N_HIDDEN = 64, 2
SLOPE, DEVIATION, TAIL_CHANCE, TAIL_DEPTH, TAIL_DEVIATION = range(4, 9)
SHAPE = (4, 2, 9)  # [rank - 1, attempt, column]
# The network's outputs: the first 6 columns of all, and then for each rank the tail's 3, which the attempts share.
N_MAIN, N_OUTPUTS = 4 * 2 * 6, 4 * 2 * 6 + 4 * 3
TAIL_LOGIT, TAIL_SCALE_DB = -3.0, 2.5  # where the outputs are 0
CDF_REACH, CDF_STEPS_PER_UNIT = 6, 32
CDF = ndtr(np.arange(-CDF_REACH * CDF_STEPS_PER_UNIT, CDF_REACH * CDF_STEPS_PER_UNIT + 2) / CDF_STEPS_PER_UNIT)
MEAN_SCALE_DB = 3.0
LOG_DEVIATIONS = (-4.0, 2.5)


def _table(link: LinkInfo, ranks: np.ndarray, mcs: np.ndarray, attempts: int) -> np.ndarray:
    by_attempt = (np.float32, (attempts,))
    columns = [("bits", np.float32), ("rate", np.float32), ("rank", np.int16), ("modulation", np.int16)]
    table = np.zeros(len(mcs), np.dtype([*columns, ("half_db", *by_attempt), ("width_db", *by_attempt)], align=True))
    schemes = [mcs_schemes(link.mcs_table, link.transform_precoding)[index] for index in mcs.tolist()]
    table["rank"] = ranks - 1
    table["modulation"] = [min(scheme.bits_per_symbol // 2 - 1, 3) for scheme in schemes]
    table["rate"] = [2 * (scheme.rate_x1024 / 1024 - 0.6) for scheme in schemes]  # centred, and of about unit size
    return table


def action_table(link: LinkInfo, attempts: int) -> np.ndarray:
    """Return what the kernels need of each action."""
    table = _table(link, link.action_rank, link.action_mcs, attempts)
    table["bits"] = link.block_bits
    table["half_db"], table["width_db"] = link.half_point_db[:, :attempts], link.width_db[:, :attempts]
    return table


def sent_table(link: LinkInfo, attempts: int) -> np.ndarray:
    """Return the same of all that may be sent. The gNB's own loop also takes an MCS between two CQIs'."""
    actions = action_table(link, attempts)
    if not link.gnb_outer_loop:
        return actions
    every_mcs, n_ranks = np.array(list(mcs_schemes(link.mcs_table, link.transform_precoding))), len(link.ranks)
    table = _table(link, np.repeat(link.ranks, len(every_mcs)), np.tile(every_mcs, n_ranks), attempts)
    known_mcs, known = np.unique(link.action_mcs[: len(link.levels)], return_index=True)
    for name in "bits", "half_db", "width_db":
        line = make_interp_spline(known_mcs, actions.reshape(n_ranks, -1)[name][:, known], k=1, axis=1)
        table[name] = line(every_mcs).reshape(table[name].shape)
    return table


class Network(NamedTuple):
    """Weights laid out as in `dense`, as whole numbers that a device can keep in 16 bits. All users share them."""

    weights: np.ndarray
    unit: np.float32
    hidden: np.ndarray  # [layer, neuron], as the last run left them
    outputs: np.ndarray
    has_tail: bool  # Weights of earlier releases have none.


def network_of(weights: np.ndarray, has_tail: bool) -> Network:
    """Round a network's weights, and give it room to work."""
    unit = np.float32(np.abs(weights).max() / np.iinfo(np.int16).max)
    hidden, outputs = np.zeros((N_HIDDEN, weights.shape[1]), np.float32), np.zeros(N_OUTPUTS, np.float32)
    return Network(np.rint(weights / unit).astype(np.float32), unit, hidden, outputs, has_tail)


@helper
def run(network: Network, inputs: np.ndarray) -> None:
    """Write the network's hidden layers and outputs."""
    row = 0
    for layer in range(N_HIDDEN + 1):
        out = network.hidden[layer] if layer < N_HIDDEN else network.outputs
        row = dense(network.weights, row, inputs, out, 0.0 if layer < N_HIDDEN else -np.inf)
        for neuron in range(len(out)):
            out[neuron] *= network.unit
        inputs = out


@helper
def _positive(output: float) -> float:
    return math.exp(min(max(output, LOG_DEVIATIONS[0]), LOG_DEVIATIONS[1]))


@helper
def normal_cdf(z: float) -> float:
    """Return the chance that a standard normal is below z."""
    if not abs(z) < CDF_REACH:
        return 1.0 if z > 0 else 0.0
    position = (z + CDF_REACH) * CDF_STEPS_PER_UNIT
    below = int(position)
    return CDF[below] + (position - below) * (CDF[below + 1] - CDF[below])


@helper
def write_forecast(
    network: Network, features: np.ndarray, base_db: np.ndarray, sharpness: float, tail_share: float, out: np.ndarray
) -> None:
    """Forecast from the reports alone."""
    run(network, features)
    for rank in range(SHAPE[0]):
        tail = network.outputs[N_MAIN + 3 * rank :]
        tail_chance = network.has_tail * tail_share * 0.5 / (1 + math.exp(-min(max(tail[0] + TAIL_LOGIT, -30), 30)))
        depth_db, tail_db = TAIL_SCALE_DB * _positive(tail[1]), TAIL_SCALE_DB * _positive(tail[2])
        for attempt in range(SHAPE[1]):
            own, at = network.outputs[(rank * SHAPE[1] + attempt) * TAIL_CHANCE :], out[rank, attempt]
            at[TAIL_CHANCE], at[TAIL_DEPTH], at[TAIL_DEVIATION] = tail_chance, depth_db, tail_db
            for column in range(DEVIATION):
                out[rank, attempt, column] = MEAN_SCALE_DB * own[column] + base_db[rank] * (column < SLOPE)
            out[rank, attempt, DEVIATION] = _positive(own[DEVIATION]) / sharpness


@helper
def level_db(forecast: np.ndarray, rank: int) -> float:
    """Return one figure for how good a forecast is at a rank."""
    return forecast[rank, 0, 1]


@helper
def expected_margin_db(forecast: np.ndarray, action: Any, attempt: int) -> tuple[float, float]:
    """Return how far above its half point an action is expected to be, and the standard deviation of that."""
    own = forecast[action["rank"], min(attempt, 1)]
    return own[action["modulation"]] + own[SLOPE] * action["rate"] - action["half_db"][attempt], own[DEVIATION]


@helper
def chance_of_passing(forecast: np.ndarray, action: Any, attempt: int, margin_db: float) -> float:
    """Return the chance to be decoded by an attempt, were the SINR lower by a margin."""
    (over_db, deviation_db), own = (
        expected_margin_db(forecast, action, attempt),
        forecast[action["rank"], min(attempt, 1)],
    )
    variance = deviation_db**2 + action["width_db"][attempt] ** 2
    if over_db < margin_db and (over_db - margin_db) ** 2 >= CDF_REACH**2 * variance:
        return 0.0
    usual = normal_cdf((over_db - margin_db) / math.sqrt(variance))
    if not own[TAIL_CHANCE]:
        return usual
    # Several attempts seldom all meet the tail, which so counts for less.
    depth_db, tail_db = own[TAIL_DEPTH] / (attempt + 1), own[TAIL_DEVIATION] / (attempt + 1)
    in_tail = normal_cdf((over_db - margin_db - depth_db) / math.sqrt(variance + tail_db**2))
    return usual + own[TAIL_CHANCE] * (in_tail - usual)


class PastForecasts(NamedTuple):
    """A ring for each row, which keeps each new block's forecast until its transmissions have been answered."""

    values: np.ndarray  # [row, place, *SHAPE]
    first_slots: np.ndarray  # [row, place] from which each was in force


def past_forecasts(link: LinkInfo, n_rows: int, step_slots: int) -> PastForecasts:
    """Make room for the steps of a round trip."""
    size = -(-link.round_trip_slots // step_slots) + 2
    return PastForecasts(np.zeros((n_rows, size, *SHAPE), np.float32), np.full((n_rows, size), -1))


@helper
def place_for(slot: int, first_slots: np.ndarray) -> int:
    """Return the place among `PastForecasts` of the one that was in force in a slot."""
    found, found_slot = 0, -1
    for place in range(len(first_slots)):
        if found_slot < first_slots[place] <= slot:
            found, found_slot = place, first_slots[place]
    return found
