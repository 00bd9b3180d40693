"""A CSI report, or a gNB's sounding: for each rank the best precoder, an SINR and a CQI, and from those a rank."""

import math
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.channel.streams import (
    NORMAL_BITS,
    NORMAL_MASK,
    random_bits,
)
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.kernels._lanes import load, load_complex, power, rough_log2, spread, total
from lighttune_gym.kernels.jit import brief_kernel, helper, kernel
from lighttune_gym.phy.decoding import Tables, add_band_information, fill_profiles
from lighttune_gym.phy.formats import kept_formats
from lighttune_gym.phy.receiver import Receiver, layer_sinr
from lighttune_gym.phy.spreading import sinr_db_of

N_CQI = 15
NO_SIGNAL_DB = -30.0
_ESTIMATE_ERROR = 0.15  # relative standard deviation of the UE's delay spread and Doppler estimates
CQI_STEP_DB = 2.0  # about; CQI 0 is read as this far below CQI 1

_BY_RANK = (4,)
REPORT = np.dtype(
    [
        ("sinr_db", np.float32, _BY_RANK),  # effective SINR of the worst code block at the rank's CQI
        ("capacity_sinr_db", np.float32, _BY_RANK),  # flat SINR of the same Shannon capacity
        ("cqi", np.int8, _BY_RANK),
        ("precoder", np.int16, _BY_RANK),
        ("rank", np.int32),
        ("reported_sinr_db", np.float32),  # all that the gNB learns of the SINR
        ("error_db", np.float32),
        ("snr_db", np.float32),
        ("delay_spread_ns", np.float32),
        ("doppler_hz", np.float32),
        ("is_stand_in", np.bool_),  # for the report of a user who has not measured yet
    ],
    align=True,
)


class Band(NamedTuple):
    """Work space for one frequency sampling."""

    n_samples: int
    shares: np.ndarray  # [tile, LANES]: each sample's share of the band, 0 for padding
    sinr_lin: np.ndarray
    profiles: np.ndarray
    held: np.ndarray


class Method(NamedTuple):
    """How a scenario's reports are made."""

    receiver: Receiver
    formats: np.ndarray  # [rank - 1, CQI - 1]
    ranks: np.ndarray
    is_wideband_mean: bool
    is_quantized: bool
    n_prb: int
    n_pilots: int  # of a measurement; 0 if it has no noise
    subband_prbs: int  # 0 where subbands are not reported


def cqi_formats(scenario: Scenario) -> np.ndarray:
    """Return the formats [rank, CQI - 1] with which each CQI is sent.

    TS 38.214 5.2.2.1 judges a CQI by a format that can be signalled. No MCS has CQI 1's nominal rate of 78/1024, and
    TS 38.101-4 Table A.4-1 sends it as MCS 0.
    """
    schemes = scenario.schemes
    levels = tuple((cqi, schemes[mcs]) for cqi, mcs in scenario.mcs_of_cqi.items())
    ranks = tuple(range(1, scenario.ranks[-1] + 1))
    target = 1e-5 if scenario.mcs_table == 3 else 0.1
    data_res = tuple(map(scenario.data_res, ranks))
    return kept_formats(levels, ranks, (scenario.n_prb,), data_res, 1, target).reshape(-1, N_CQI)


@helper
def _normal(normals: np.ndarray, bits: int, part: int) -> float:
    return normals[(bits >> (NORMAL_BITS * part)) & NORMAL_MASK]


@helper
def measuring_error_db(snr_lin: float, n_pilots: float) -> float:
    """Return its deviation. N pilots give the noise with a relative variance of 1 / N, and the signal 2 / (N snr)."""
    return min(4.343 * math.sqrt((1 + 2 / snr_lin) / n_pilots), 6.0)


@brief_kernel
def start_reports(
    responses: np.ndarray,
    slots: np.ndarray,
    snr_lin: np.ndarray,
    shares: np.ndarray,
    truth: tuple[float, float, float],
    n_pilots: int,
    key: int,
    normals: np.ndarray,
    reports: np.ndarray,
) -> None:
    """Start each report with the wideband estimates and its measurement error; no pilots means no noise."""
    bias_db, delay_spread_ns, doppler_hz = truth
    n_pairs = responses.shape[2]
    for time in range(len(slots)):
        gain = spread(0.0)
        for tile in range(len(shares)):
            for pair in range(n_pairs):
                gain += power(load_complex(responses, (time, tile, pair))) * load(shares, (tile,))
        received_lin = max(snr_lin[time] * total(gain) / n_pairs, 1e-9)
        report = reports[time]
        report["error_db"], report["delay_spread_ns"], report["doppler_hz"] = truth
        if n_pilots:
            bits = random_bits(key, slots[time])
            deviation_db = measuring_error_db(received_lin, n_pilots)
            report["error_db"] = bias_db + deviation_db * _normal(normals, bits, 0)
            report["delay_spread_ns"] = delay_spread_ns * (1 + _ESTIMATE_ERROR * _normal(normals, bits, 1))
            report["doppler_hz"] = doppler_hz * (1 + _ESTIMATE_ERROR * _normal(normals, bits, 2))
        report["snr_db"] = _to_db(received_lin) + report["error_db"]
        report["rank"] = 0
        report["is_stand_in"] = False
        for layer in range(4):
            report["sinr_db"][layer] = report["capacity_sinr_db"][layer] = NO_SIGNAL_DB
            report["cqi"][layer] = report["precoder"][layer] = 0


@helper
def _to_db(value_lin: float) -> Any:
    return np.float32(4.342945) * math.log(np.float32(max(value_lin, 1e-9)))


@helper
def _capacity_bits(band: Band, rank: int) -> float:
    bits = spread(0.0)
    for layer in range(rank):
        for tile in range(len(band.shares)):
            bits += rough_log2(1 + load(band.sinr_lin, (layer, tile))) * load(band.shares, (tile,))
    return total(bits) / rank


@helper
def _mean_sinr_lin(band: Band, rank: int) -> float:
    mean = spread(0.0)
    for layer in range(rank):
        for tile in range(len(band.shares)):
            mean += load(band.sinr_lin, (layer, tile)) * load(band.shares, (tile,))
    return total(mean) / rank


@helper
def _worst_block_db(block_format: np.void, band: Band, tables: Tables) -> float:
    for block in range(block_format["n_code_blocks"]):
        band.held[block] = 0.0
    if tables.is_spread:
        return sinr_db_of(band.profiles[band.n_samples, 0], 0, tables)
    add_band_information(block_format, band.profiles, band.n_samples, tables, band.held)
    worst = 1.0
    for block in range(block_format["n_code_blocks"]):
        worst = min(worst, band.held[block])
    return sinr_db_of(worst, block_format["modulation"], tables)


@helper
def _effective_sinr_db(formats: np.ndarray, error_db: float, band: Band, tables: Tables) -> float:
    """Search for the highest CQI whose worst code block meets its threshold, and return that block's SINR."""
    passing, failing, sinr_db = -1, N_CQI, 0.0
    while failing - passing > 1:
        middle = (passing + failing) // 2
        measured_db = _worst_block_db(formats[middle], band, tables) + error_db
        if measured_db >= formats[middle]["threshold_db"]:
            passing, sinr_db = middle, measured_db
        else:
            failing = middle
            if passing < 0:
                sinr_db = measured_db
    # Another modulation sees another effective SINR; the report must not promise the CQI that failed.
    return min(sinr_db, formats[failing]["threshold_db"] - 0.01) if failing < N_CQI else sinr_db


@kernel
def choose_precoders(
    responses: np.ndarray,
    candidates: np.ndarray,
    shortlists: np.ndarray,
    tries_next: bool,
    snr_lin: np.ndarray,
    receiver: Receiver,
    band: Band,
    reports: np.ndarray,
) -> None:
    """Enter in each report the precoder of most capacity on its shortlist [time or 1, place].

    Args:
        tries_next: Finally try the precoder after the best, which is its other co-phasing.
    """
    rank = candidates.shape[2]
    for time in range(len(reports)):
        shortlist = shortlists[min(time, len(shortlists) - 1)]
        best = 0
        best_bits = -1.0
        for place in range(len(shortlist) + tries_next):
            candidate = shortlist[place] if place < len(shortlist) else best + 1
            layer_sinr(responses[time], candidates[candidate], snr_lin[time], receiver, band.sinr_lin)
            bits = _capacity_bits(band, rank)
            # The margin keeps rounding from choosing between precoders that are equally good.
            if bits > best_bits + 1e-4:
                best, best_bits = candidate, bits
        reports[time]["precoder"][rank - 1] = best


@helper
def measure_rank(
    response: np.ndarray,
    precoder: np.ndarray,
    snr_lin: float,
    method: Method,
    band: Band,
    tables: Tables,
    report: np.void,
) -> None:
    """Add one rank to a report, and make it the reported rank if it carries more than those before it."""
    rank = precoder.shape[1]
    formats = method.formats[rank - 1]
    layer_sinr(response, precoder, snr_lin, method.receiver, band.sinr_lin)
    if method.is_wideband_mean:
        sinr_db = capacity_db = _to_db(_mean_sinr_lin(band, rank)) + report["error_db"]
    else:
        capacity_db = _to_db(2 ** _capacity_bits(band, rank) - 1) + report["error_db"]
        fill_profiles(band.sinr_lin, rank, band.n_samples, tables.information, band.profiles, 0)
        sinr_db = _effective_sinr_db(formats, report["error_db"], band, tables)
        if sinr_db > formats[N_CQI - 1]["threshold_db"]:
            # Information saturates above the top CQI and no longer tells the SINR.
            sinr_db = max(min(sinr_db, capacity_db), formats[N_CQI - 1]["threshold_db"])
    cqi = 0
    for level in range(N_CQI):
        if sinr_db >= formats[level]["threshold_db"]:
            cqi = level + 1
    report["sinr_db"][rank - 1] = sinr_db
    report["capacity_sinr_db"][rank - 1] = capacity_db
    report["cqi"][rank - 1] = cqi

    rival = report["rank"] - 1
    rival_cqi = report["cqi"][rival] if rival >= 0 else 0
    rival_bits = method.formats[rival, rival_cqi - 1]["size_bits"] if rival_cqi else 0
    if rival < 0 or (cqi and formats[cqi - 1]["size_bits"] > rival_bits):
        report["rank"] = rank
        quantized_db = formats[cqi - 1]["threshold_db"] if cqi else formats[0]["threshold_db"] - CQI_STEP_DB
        report["reported_sinr_db"] = quantized_db if method.is_quantized else sinr_db


@brief_kernel
def measure_ranks(
    responses: np.ndarray,
    candidates: np.ndarray,
    snr_lin: np.ndarray,
    method: Method,
    band: Band,
    tables: Tables,
    reports: np.ndarray,
) -> None:
    for time in range(len(reports)):
        precoder = candidates[reports[time]["precoder"][candidates.shape[2] - 1]]
        measure_rank(responses[time], precoder, snr_lin[time], method, band, tables, reports[time])
