"""What a report brings on request: a CQI for each subband, and the estimate of the channel.

A report's details are a row of 64-bit words, so that kernels pass them on without knowing what they hold.
"""

import math
from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.streams import normal, random_bits
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.kernels._lanes import LANES
from lighttune_gym.kernels.jit import brief_kernel, helper
from lighttune_gym.phy.csi import N_CQI, Band, Method, measuring_error_db
from lighttune_gym.phy.decoding import Tables, fill_profiles, mean_over, profile_at, span_of
from lighttune_gym.phy.receiver import layer_sinr
from lighttune_gym.phy.spreading import sinr_db_of

AVERAGED_PRBS = 4  # over which a receiver averages the pilots of a channel's estimate, at the most
# TS 38.214 Table 5.2.1.4-2: the smaller of the two sizes, by the least PRBs of the band. A narrower one has none.
_SUBBAND_PRBS = {145: 16, 73: 8, 24: 4}
_LOWEST_OFFSET, _HIGHEST_OFFSET = -1, 2  # from the wideband CQI; Table 5.2.2.1-1


class Details(NamedTuple):
    """Where they lie in a row."""

    subband_prbs: int  # of each but the last, which has what is left
    n_cqis: int  # 0 where none are reported
    channel_shape: tuple[int, ...]  # [subband, rx, tx], or nothing

    @property
    def n_words(self) -> int:
        """The row's length."""
        return self.n_cqis + (math.prod(self.channel_shape) if self.channel_shape else 0)

    def named(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return views of rows [..., word] under their keys of `info`."""
        views = {"subband_cqi": rows[..., : self.n_cqis]} if self.n_cqis else {}
        if self.channel_shape:
            views["channel"] = rows[..., self.n_cqis :].view(np.complex64).reshape(rows.shape[:-1] + self.channel_shape)
        return views


def details_of(scenario: Scenario) -> Details:
    """Return those that a scenario observes."""
    subband_prbs = next((size for least, size in _SUBBAND_PRBS.items() if scenario.n_prb >= least), scenario.n_prb)
    n_subbands = -(-scenario.n_prb // subband_prbs)
    channel_shape = (n_subbands, scenario.n_rx, scenario.n_tx) if "channel" in scenario.observe else ()
    return Details(subband_prbs, n_subbands if "subbands" in scenario.observe else 0, channel_shape)


@helper
def measure_subbands(
    report: np.void, method: Method, band: Band, tables: Tables, key: int, number: int, out: np.ndarray
) -> None:
    """Write each subband's CQI, as the gNB can tell it, given the band's SINR at the rank of that numbered report."""
    rank = report["rank"]
    wideband_cqi = int(report["cqi"][rank - 1])
    fill_profiles(band.sinr_lin, rank, band.n_samples, tables.information, band.profiles, 0)
    for subband in range(-(-method.n_prb // method.subband_prbs)):
        first_prb = subband * method.subband_prbs
        n_prb = min(method.subband_prbs, method.n_prb - first_prb)
        span = span_of(first_prb, n_prb, method.n_prb, band.n_samples)
        error_db = report["error_db"]
        if method.n_pilots and n_prb < method.n_prb:  # It has the whole band's error, and more for its fewer pilots.
            n_pilots = method.n_pilots * n_prb / (method.n_prb - n_prb)
            error_db += measuring_error_db(10 ** (report["snr_db"] / 10), n_pilots) * normal(
                random_bits(key, number), subband
            )
        cqi = min(wideband_cqi + _HIGHEST_OFFSET, N_CQI)
        while cqi > max(wideband_cqi + _LOWEST_OFFSET, 0):
            sent = method.formats[rank - 1, cqi - 1]
            profile = profile_at(band.profiles, 0, 0.0, band.n_samples, sent["modulation"], tables)
            if sinr_db_of(mean_over(profile, span), sent["modulation"], tables) + error_db >= sent["threshold_db"]:
                break
            cqi -= 1
        out[subband] = cqi if method.subband_prbs < method.n_prb else wideband_cqi


@brief_kernel
def measure_subbands_of_rank(
    responses: np.ndarray,
    candidates: np.ndarray,
    snr_lin: np.ndarray,
    method: Method,
    band: Band,
    tables: Tables,
    key: int,
    numbers: np.ndarray,
    reports: np.ndarray,
    details: np.ndarray,
) -> None:
    """Do so for the reports that favour the rank of those precoders."""
    rank = candidates.shape[2]
    for time in range(len(reports)):
        if reports[time]["rank"] == rank:
            precoder = candidates[reports[time]["precoder"][rank - 1]]
            layer_sinr(responses[time], precoder, snr_lin[time], method.receiver, band.sinr_lin)
            measure_subbands(reports[time], method, band, tables, key, numbers[time], details[time])


@brief_kernel
def estimate_channels(
    responses: np.ndarray,
    snr_lin: np.ndarray,
    reports: np.ndarray,
    n_samples: int,
    sizes: tuple[int, int],
    key: int,
    numbers: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write [report, subband, rx, tx]: the response in each subband's middle, against noise of power 1.

    It has its report's error and bias, so that it tells the SINR no better than the report does.

    Args:
        sizes: The PRBs of the band, and of a subband.
        key: Of the estimate's noise; 0 for none.
    """
    n_prb, subband_prbs = sizes
    n_subbands, n_rx, n_tx = out.shape[1:]
    deviation = math.sqrt(0.5 / min(subband_prbs, AVERAGED_PRBS)) if key else 0.0
    for time in range(len(out)):
        report_key = random_bits(key, numbers[time])
        error = 10 ** (reports[time]["error_db"] / 20)
        for subband in range(n_subbands):
            middle_prb = (subband * subband_prbs + min((subband + 1) * subband_prbs, n_prb)) // 2
            sample = (2 * middle_prb + 1) * n_samples // (2 * n_prb)
            for pair in range(n_tx * n_rx):
                path = responses[time, sample // LANES, pair]
                value = math.sqrt(snr_lin[time]) * complex(path[0, sample % LANES], path[1, sample % LANES])
                if key:
                    index = 2 * (subband * n_tx * n_rx + pair)
                    value += deviation * complex(normal(report_key, index), normal(report_key, index + 1))
                out[time, subband, pair % n_rx, pair // n_rx] = error * value
