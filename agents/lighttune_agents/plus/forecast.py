"""The network's forecast of the SINR that a block will meet.

That SINR depends on the block: a high code rate suffers more from fades, and each modulation saturates elsewhere. So
for each rank, and for the first attempt and later ones, a forecast has a mean for each of four modulations, a slope
over the code rate, and a standard deviation, all in dB.
"""

import math

import numpy as np
from numba.extending import register_jitable
from scipy.special import ndtr

from lighttune_agents.forward_forward.dense import dense
from lighttune_agents.rules import MAX_RANK, Record, clipped, helper, local, record
from lighttune_agents.rules.records import packed

KIND = "lighttune-plus"
WIDTH, N_HIDDEN = 64, 2
SLOPE, DEVIATION, N_COLUMNS = range(4, 7)
N_ATTEMPTS = 2  # the first, and any later one
SHAPE = (MAX_RANK, N_ATTEMPTS, N_COLUMNS)  # [rank - 1, attempt, column]
N_OUTPUTS = math.prod(SHAPE)
_CDF_REACH, _CDF_STEPS_PER_UNIT = 6, 32
_CDF = ndtr(np.arange(-_CDF_REACH * _CDF_STEPS_PER_UNIT, _CDF_REACH * _CDF_STEPS_PER_UNIT + 2) / _CDF_STEPS_PER_UNIT)
MEAN_SCALE_DB = 3.0
_BLIND_DEVIATION_DB = 3.0
_MODULATIONS_FROM_DB = np.array([5.0, 12.0, 20.0])  # about where 16QAM, 64QAM and 256QAM take over
_MOST_STEP_DB = 4.0  # between the means of two modulations
LEAST_LOG_DEVIATION, MOST_LOG_DEVIATION = -4.0, 2.5
_ACTIVATIONS = record(first=(np.float32, WIDTH), second=(np.float32, WIDTH), outputs=(np.float32, N_OUTPUTS))


def network_of(weights: np.ndarray, n_features: int) -> np.ndarray:
    """Return a network as a rule's model. Its weights are whole numbers, which a device could keep in 16 bits."""
    unit = np.float32(np.abs(weights).max() / np.iinfo(np.int16).max)
    whole_weights = np.rint(weights / unit).astype(np.float32).ravel()
    return packed(weights=whole_weights, unit=unit, n_features=n_features)


@helper
def _layer(network: Record, first: int, inputs: np.ndarray, out: np.ndarray, is_relu: bool) -> int:
    """Run the layer whose weights begin at `first`, and return where the next one's do."""
    first += dense(network.weights[first:], WIDTH, inputs, out, is_relu)
    for neuron in range(len(out)):
        out[neuron] *= network.unit
    return first


@helper
def normal_cdf(z: float) -> float:
    """Return the chance that a standard normal is below z."""
    if not abs(z) < _CDF_REACH:
        return 1.0 if z > 0 else 0.0
    position = (z + _CDF_REACH) * _CDF_STEPS_PER_UNIT
    below = int(position)
    return _CDF[below] + (position - below) * (_CDF[below + 1] - _CDF[below])


@helper
def write_forecast(
    network: Record, features: np.ndarray, base_db: np.ndarray, sharpness: float, out: np.ndarray
) -> None:
    """Forecast from the reports alone."""
    values = local(_ACTIVATIONS)
    first = _layer(network, 0, features[: network.n_features], values.first, True)
    first = _layer(network, first, values.first, values.second, True)
    _layer(network, first, values.second, values.outputs, False)
    for rank in range(MAX_RANK):
        for attempt in range(N_ATTEMPTS):
            outputs = values.outputs[(rank * N_ATTEMPTS + attempt) * N_COLUMNS :]
            columns = out[rank, attempt]
            for column in range(DEVIATION):
                columns[column] = MEAN_SCALE_DB * outputs[column] + base_db[rank] * (column < SLOPE)
            log_deviation = clipped(outputs[DEVIATION], LEAST_LOG_DEVIATION, MOST_LOG_DEVIATION)
            columns[DEVIATION] = math.exp(log_deviation) / sharpness


@helper
def keep_plausible(forecast: np.ndarray, base_db: np.ndarray, top_modulation: int) -> None:
    """Keep the other modulations' means near that of the one that the reports support.

    Training says only that a far lower modulation passes and a far higher one fails, and not by how much. But once the
    SINR has moved unseen, the filters must be able to reach them.
    """
    for rank in range(MAX_RANK):
        anchor = 0
        while anchor < top_modulation and base_db[rank] > _MODULATIONS_FROM_DB[anchor]:
            anchor += 1
        for attempt in range(N_ATTEMPTS):
            means_db = forecast[rank, attempt]
            for modulation in range(anchor - 1, -1, -1):
                means_db[modulation] = min(means_db[modulation], means_db[modulation + 1] + _MOST_STEP_DB)
            for modulation in range(anchor + 1, SLOPE):
                means_db[modulation] = max(means_db[modulation], means_db[modulation - 1] - _MOST_STEP_DB)


@helper
def write_guess(base_db: np.ndarray, out: np.ndarray) -> None:
    """Forecast without a report: what stands in for one, with the fading of a usual link."""
    for rank in range(MAX_RANK):
        for attempt in range(N_ATTEMPTS):
            columns = out[rank, attempt]
            columns[:] = 0.0
            columns[:SLOPE] = base_db[rank]
            columns[DEVIATION] = _BLIND_DEVIATION_DB


@helper
def level_db(forecast: np.ndarray, rank: int) -> float:
    """Return one figure for how good a forecast is at a rank, which counts from 0."""
    return forecast[rank, 0, 1]


@register_jitable
def modulation_of(bits_per_symbol: int) -> int:
    """Return the column of a modulation's mean. 1024QAM takes that of 256QAM."""
    return min((bits_per_symbol >> 1) - 1, SLOPE - 1)


@register_jitable
def centred_rate(code_rate: float) -> float:
    """Return what the slope multiplies, which is of about unit size."""
    return 2 * (code_rate - 0.6)


@helper
def expected_margin_db(columns: np.ndarray, sent: Record, attempt: int) -> float:
    """Return how far above its half point a format is expected to be, by its rank's and attempt's forecast."""
    mean_db = columns[modulation_of(sent.bits_per_symbol)] + columns[SLOPE] * centred_rate(sent.code_rate)
    return mean_db - sent.half_db[attempt]


@helper
def chance_of_passing(forecast: np.ndarray, rank: int, sent: Record, attempt: int, margin_db: float) -> float:
    """Return the chance to be decoded by an attempt, were the SINR lower by a margin. Both count from 0."""
    columns = forecast[rank, min(attempt, 1)]
    over_db = expected_margin_db(columns, sent, attempt) - margin_db
    variance = columns[DEVIATION] ** 2 + sent.width_db[attempt] ** 2
    return normal_cdf(over_db / math.sqrt(variance))
