"""Turns a scenario's trace into SNR over time."""

from functools import lru_cache

import numpy as np

from lighttune_gym.channel.snr import SnrLog
from lighttune_gym.phy.csi import CQI_STEP_DB, N_CQI, cqi_formats
from lighttune_gym.phy.receiver import receiver_of
from lighttune_gym.scenario import Scenario


def snr_log_of(scenario: Scenario) -> SnrLog | None:
    """Read the scenario's trace, if it has one."""
    if scenario.trace is None:
        return None
    if not scenario.trace.is_file():
        raise ValueError(f"trace must be the path of a log file, got {str(scenario.trace)!r}, which is none")
    return _read(scenario, scenario.trace.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read(scenario: Scenario, modified_ns: int) -> SnrLog:
    from lighttune_gym.channel.trace import read_trace  # pandas is slow to import

    trace = read_trace(scenario)
    snr_db = trace.values if trace.kind == "snr" else _snr_db_of_cqi(trace.values, scenario)
    return SnrLog(trace.times_ms, snr_db, trace.duration_ms, float(np.median(snr_db)), float(snr_db.max()))


def _snr_db_of_cqi(cqi: np.ndarray, scenario: Scenario) -> np.ndarray:
    """Return the SNR in the middle of the range in which our UE, on a flat one-antenna link, reports that CQI."""
    single = scenario.model_copy(update={"mcs_table": scenario.trace_cqi_table, "n_tx": 1, "codebook_subset": None})
    lowest_db = cqi_formats(single)["threshold_db"][0]
    edges_db = np.r_[lowest_db[0] - CQI_STEP_DB, lowest_db, 2 * lowest_db[-1] - lowest_db[-2]]
    sinr_lin = 10 ** (np.interp(cqi, np.arange(N_CQI + 1), (edges_db[:-1] + edges_db[1:]) / 2) / 10)
    receiver = receiver_of(scenario)
    return 10 * np.log10(receiver.noise_rise_lin / np.maximum(1 / sinr_lin - receiver.distortion_lin, 1e-6))
