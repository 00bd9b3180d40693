"""Running statistics of the CSI reports: the inputs of the network. They do not depend on the agent's actions."""

import math

import numpy as np

from lighttune_agents.table import capacity_bits
from lighttune_gym import LinkInfo
from lighttune_gym._jit import kernel

N_FEATURES = 44
# Rows of the memory, each over the ranks.
_LATEST, _PREVIOUS, _SHORT, _MEDIUM, _LONG, _EXTRA, _OTHER = range(7)
_HORIZONS = (1, 4, 16, 96)  # in reports: of the row before _SHORT, and of _SHORT to _LONG
_COUNT, _POWER, _PRODUCT, _CHANGE = range(4)  # the entries of _OTHER


@kernel
def _digest(
    memory: np.ndarray, sinr_db: np.ndarray, extra: np.ndarray, rank: int, features: np.ndarray, base_db: np.ndarray
) -> None:
    """Enter a report, and write the first 36 features and the SINR to which the network's output is added."""
    other = memory[_OTHER]
    other[_COUNT] += 1
    count = other[_COUNT]
    if count > 1:
        # How much the reports scatter, and how alike two in a row are: the Doppler, as far as it matters.
        now, before = (
            sinr_db[rank - 1] - memory[_MEDIUM, rank - 1],
            memory[_LATEST, rank - 1] - memory[_MEDIUM, rank - 1],
        )
        weight = 1 / min(count - 1, 32)
        other[_POWER] += weight * (now * now - other[_POWER])
        other[_PRODUCT] += weight * (now * before - other[_PRODUCT])
        other[_CHANGE] += weight * (abs(now - before) - other[_CHANGE])
    for column in range(4):
        memory[_PREVIOUS, column] = memory[_LATEST, column] if count > 1 else sinr_db[column]
        memory[_LATEST, column] = sinr_db[column]
        for row in range(_SHORT, _LONG + 1):
            memory[row, column] += (sinr_db[column] - memory[row, column]) / min(count, _HORIZONS[row - 1])
        memory[_EXTRA, column] += (extra[column] - memory[_EXTRA, column]) / min(count, 32)
        base_db[column] = base = memory[_MEDIUM, column]
        features[column] = (base - 10) / 10
        for row in range(_LONG + 1):
            own = base - memory[_MEDIUM, rank - 1] if row == _MEDIUM else memory[row, column] - base
            features[4 + 4 * row + column] = min(max(own / (6 if row == _MEDIUM else 2), -5), 5)
        features[24 + column], features[28 + column] = memory[_EXTRA, column], column + 1 == rank
    features[32] = 2 / math.sqrt(min(count, _HORIZONS[-1]))
    features[33] = math.log(other[_POWER] + 0.2) / 2
    features[34] = 2 * other[_PRODUCT] / (other[_POWER] + 0.05)
    features[35] = math.log(other[_CHANGE] + 0.2)


class ReportStatistics:
    """`features` and `base_db` [rank - 1] follow the reports."""

    def __init__(self, link: LinkInfo, latest_only: bool = False) -> None:
        self._link, self._latest_only = link, latest_only
        self._memory = np.zeros((_OTHER + 1, 4))
        self.features, self.base_db = np.zeros(N_FEATURES, np.float32), np.zeros(4)
        self.features[36:39] = np.log([link.csi_period_slots * link.slot_ms / 20, link.ranks[-1] / 4, link.n_prb / 200])
        self._usual = np.zeros(3)
        self._ranks = np.arange(1, 5)

    def enter_report(self, observation: np.ndarray) -> None:
        """Take a new report."""
        read = self._link.read
        ri, sinr_db = read(observation, "ri"), read(observation, "sinr_db")
        if self._latest_only:
            self._memory[:] = 0
        if self._link.family == "ue":
            extra = (read(observation, "capacity_sinr_db") - sinr_db) / 3
            snr_db, spread_ns, doppler_hz = (
                read(observation, name) for name in ("snr_db", "delay_spread_ns", "doppler_hz")
            )
            staleness = doppler_hz * self._link.csi_period_slots * self._link.slot_ms * 1e-3
            context = (snr_db - sinr_db[0]) / 5, math.log(spread_ns / 60), math.log(doppler_hz / 40)
            self._usual += (context - self._usual) / min(self._memory[_OTHER, _COUNT] + 1, 4)
            self.features[39:] = *self._usual, min(staleness, 2.0), (snr_db - 20) / 10
        else:
            # The gNB knows one rank's SINR, and takes the others to have the same capacity.
            self.features[39] = (read(observation, "cqi") == 15) - (read(observation, "cqi") == 0)
            sinr_db = 10 * np.log10(2 ** np.minimum(capacity_bits(ri, sinr_db) / self._ranks, 13) - 1 + 1e-3)
            extra = 2.0 * (self._ranks == ri)
        _digest(self._memory, sinr_db, extra, ri, self.features, self.base_db)

    def enter_age(self, age_slots: int) -> None:
        """Take the report's age (slot family)."""
        self.features[40] = math.log(1 + age_slots * self._link.slot_ms) - 2
