"""The mean SNR over time: a log, path loss, shadowing, blockages and a neighbour's bursts."""

from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.pieces import Place, place_at
from lighttune_gym.channel.power import drawn_path_loss_db, power_at, without_limit
from lighttune_gym.channel.streams import Stream, pick, subkey, uniforms
from lighttune_gym.config.fields import Drawn
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.nr.tables import read_table

_UMA_PERCENTILES = (10.0, 100.0)  # Users below these would be out of coverage.
_MEDIAN_SAMPLES = 4095
_SHADOWING_WAVES = 48
_SHADOWING_STEP_MS = 10.0


class SnrLog(NamedTuple):
    """A measured SNR; each value holds until the next one's time."""

    times_ms: np.ndarray  # ascending from 0
    snr_db: np.ndarray
    edges_ms: np.ndarray  # of its stretches, which lie end to end: the pauses are taken out
    median_db: float
    highest_db: float
    name: str
    summary: str  # of what was read


def _level_db(snr_db: Drawn | str, share: float, mean_inr_lin: float) -> float:
    if not isinstance(snr_db, str):
        return pick(snr_db, share)
    curve = np.array([(row["percentile"], row["sinr_db"]) for row in read_table("uma_geometry")], float)
    sinr_db = np.interp(pick(_UMA_PERCENTILES, share), *curve.T)
    # The curve already holds the neighbours' mean power, which must not be counted twice.
    return float(sinr_db + 10 * np.log10(1 + mean_inr_lin))


class SnrProcess:
    """The SNR that data and CSI measurements meet, before fading."""

    def __init__(
        self,
        scenario: Scenario,
        key: int,
        n_slots: int,
        log: SnrLog | None,
        log_place: Place | None,
        mean_inr_lin: float,
        given_db: float | None = None,
    ) -> None:
        self._scenario, self._key, self._log = scenario, key, log
        level, bias, start, self._path_phase, self._burst_phase = uniforms(subkey(key, Stream.EPISODE), 5).tolist()
        self.csi_bias_db = pick(scenario.csi_bias_db, bias)
        if log and scenario.trace_start_s is not None:
            start_ms = 1e3 * pick(scenario.trace_start_s, start)
            log_place = place_at(
                log.edges_ms, start_ms % log.edges_ms[-1] if scenario.trace_end == "repeat" else start_ms
            )
        self._log_place = log_place
        self._log_median_db = log.median_db if log else 0.0
        snr_db = scenario.snr_db if given_db is None else given_db
        if scenario.p0_dbm is None:
            level_db = self._log_median_db if snr_db is None else _level_db(snr_db, level, mean_inr_lin)
            self.power = without_limit(scenario, level_db)
        else:
            self.power = power_at(scenario, drawn_path_loss_db(scenario, level))
        self.level_db = self.power.snr_db
        # An SNR that is seldom passed.
        self.high_db = self.level_db + scenario.path_loss_swing_db / 2 + scenario.shadowing_db
        self.high_db += log.highest_db - log.median_db if log else 0.0

        # One blockage in each equal part of the episode: (first slot, end slot, depth in dB).
        self.blockages: list[tuple[int, int, float]] = []
        if scenario.blockages:
            part_slots = n_slots / scenario.blockages
            length_slots = min(scenario.blockage_ms / scenario.slot_ms, part_slots / 3)
            draws = uniforms(subkey(key, Stream.BLOCKAGE), 2 * scenario.blockages).reshape(-1, 2)
            for part, (when, depth) in enumerate(draws):
                first = (part + 0.2 + 0.25 * when) * part_slots
                self.blockages.append((int(first), int(first + length_slots), pick(scenario.blockage_db, depth)))
        self._varies = bool(log or self.blockages or scenario.path_loss_swing_db or scenario.shadowing_db)

    def at(self, slots: np.ndarray, *, for_csi: bool = False) -> np.ndarray:
        """Return the linear SNR at the given slots, which ascend."""
        scenario = self._scenario
        if self._varies:
            snr_lin = 10 ** (np.clip(self.level_db + self._slow_change_db(slots), -60, 90) / 10)
        else:
            snr_lin = np.full(len(slots), 10 ** (self.level_db / 10))
        if scenario.interference_db:
            bursts = np.floor(slots * scenario.slot_ms / scenario.interference_burst_ms + self._burst_phase)
            bursts = bursts.astype(int)
            first = int(bursts[0])
            draws = uniforms(subkey(self._key, Stream.INTERFERENCE), int(bursts[-1]) - first + 1, first)
            share = scenario.interference_duty * (scenario.interference_seen if for_csi else 1.0)
            snr_lin[draws[bursts - first] < share] *= 10 ** (-scenario.interference_db / 10)
        if scenario.slot_noise_rise_db and not for_csi:
            snr_lin *= 10 ** (-np.take(scenario.slot_noise_rise_db, slots % len(scenario.slot_noise_rise_db)) / 10)
        return snr_lin

    def played_db(self, n_slots: int) -> float:
        """Return the SNR that was drawn or, with a log, the median over the part that is played."""
        if self._log is None:
            return self.level_db
        times_ms = (np.arange(_MEDIAN_SAMPLES) + 0.5) / _MEDIAN_SAMPLES * n_slots * self._scenario.slot_ms
        return self.level_db + float(np.median(self._log_change_db(self._log, times_ms)))

    def _log_change_db(self, log: SnrLog, times_ms: np.ndarray) -> np.ndarray:
        repeats = self._scenario.trace_end == "repeat"
        assert self._log_place
        start_ms, first_ms, end_ms = self._log_place
        # Measurements from before the span see its start.
        within_ms = np.maximum(times_ms + start_ms - first_ms, 0)
        log_ms = first_ms + (within_ms % (end_ms - first_ms) if repeats else within_ms)
        log_ms = np.minimum(log_ms, end_ms - 2e-6)
        return log.snr_db[np.searchsorted(log.times_ms, log_ms + 1e-6, "right") - 1] - self._log_median_db

    def _slow_change_db(self, slots: np.ndarray) -> np.ndarray:
        scenario = self._scenario
        times_ms = slots * self._scenario.slot_ms
        change_db = np.zeros(len(slots))
        if self._log:
            change_db += self._log_change_db(self._log, times_ms)
        if scenario.path_loss_swing_db:
            # Driving past evenly spaced sites: log-distance loss to the nearest, five times farther at the cell edge.
            along = 2 * np.abs((times_ms / scenario.path_loss_period_ms + self._path_phase) % 1 - 0.5)
            change_db += scenario.path_loss_swing_db * (0.5 - np.log1p(24 * along**2) / np.log(25))
        if scenario.shadowing_db:
            change_db += scenario.shadowing_db * self._shadowing(times_ms)
        for first, end, depth_db in self.blockages:
            if first <= slots[-1] and end > slots[0]:
                change_db[(slots >= first) & (slots < end)] -= depth_db
        return change_db

    def _shadowing(self, times_ms: np.ndarray) -> np.ndarray:
        # Waves with Cauchy-distributed frequencies sum to Gudmundson's exponential autocorrelation.
        within, phases = uniforms(subkey(self._key, Stream.SHADOWING), 2 * _SHADOWING_WAVES).reshape(2, -1)
        quantiles = (np.arange(_SHADOWING_WAVES) + within) / _SHADOWING_WAVES
        rad_per_ms = np.tan(np.pi / 2 * quantiles) / self._scenario.shadowing_ms
        steps = np.arange(times_ms[0] // _SHADOWING_STEP_MS, times_ms[-1] // _SHADOWING_STEP_MS + 2)
        coarse_ms = steps * _SHADOWING_STEP_MS
        waves = np.cos(np.outer(coarse_ms, rad_per_ms) + 2 * np.pi * phases)
        return np.interp(times_ms, coarse_ms, waves.sum(axis=1) * np.sqrt(2 / _SHADOWING_WAVES))
