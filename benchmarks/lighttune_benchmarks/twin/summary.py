"""The statistics by which a stretch of a log is compared with a simulated one of the same length."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from lighttune_benchmarks.twin.evidence import Known
from lighttune_gym import Scenario
from lighttune_gym.nr import mcs_of_cqi, mcs_schemes

_LONGEST_LAG_SLOTS = 48  # after which a rule reacts to a NACK
_RATE_LAGS = (1, 4, 16, 64, 256)
_BURST_LAGS = ((1, 1), (2, 3), (4, 7), (8, 15), (16, 31), (32, 63), (64, 255))


@cache
def _efficiency_table(name: str, transform_precoding: bool) -> np.ndarray:
    """Return the bits of a symbol [MCS table, MCS or CQI]."""
    table = np.full((5, 32), 0.1)
    for number in range(1, 5):
        schemes = mcs_schemes(number, transform_precoding)
        mcs_by_index = mcs_of_cqi(number, transform_precoding) if name == "cqi" else {mcs: mcs for mcs in schemes}
        for index, mcs in mcs_by_index.items():
            table[number, index] = schemes[mcs].efficiency
    return table


def efficiencies(blocks: np.ndarray, name: str, scenario: Scenario) -> np.ndarray:
    """Return the bits of each layer's symbol that the blocks' "mcs" or "cqi" stands for."""
    return _efficiency_table(name, scenario.transform_precoding)[blocks["mcs_table"], blocks[name]]


def _sinr_db(bits: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.exp2(bits) - 1)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else 0.0


def _log(value: float, floor: float) -> float:
    return float(np.log(value + floor))


def _filled(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Let each known value hold until the next."""
    places = np.maximum.accumulate(np.where(is_known, np.arange(len(values)), is_known.argmax()))
    return values[places]


class Stretch:
    """Some BLOCKs, by link and then by time, with what several statistics need of them.

    Attributes:
        rate_db: The SINR that would carry each block's bits on the stretch's usual number of layers.
        report_db: The same for its report.
        pause_slots: Since its link's block before.
    """

    def __init__(self, blocks: np.ndarray, known: Known, scenario: Scenario) -> None:
        self.blocks, self.known, self.scenario = blocks, known, scenario
        self.nack = (~blocks["ack"]).astype(float)
        self.bler = float(self.nack.mean())
        self._links = blocks["link"]
        self.follows = np.r_[False, self._links[1:] == self._links[:-1]]
        self.pause_slots = np.where(self.follows, np.diff(blocks["slot"], prepend=0), 10**6).clip(1)
        self.rank = blocks["rank"].astype(float)
        self.bits = efficiencies(blocks, "mcs", scenario)
        self.rate_db = _sinr_db(self.bits * self.rank / self.rank.mean())
        self.cqi = _filled(blocks["cqi"], blocks["cqi"] >= 0).clip(0)
        reported_bits = _filled(efficiencies(blocks, "cqi", scenario) * blocks["ri"], blocks["cqi"] >= 0)
        self.report_db = _sinr_db(reported_bits / self.rank.mean())
        self.age_slots = self._report_ages()

    def _changes(self, values: np.ndarray) -> np.ndarray:
        return self.follows & (np.diff(values, prepend=values[0]) != 0)

    def _report_ages(self) -> np.ndarray:
        """A log does not tell when reports come. It is at that point of their period at which most changes."""
        period = self.scenario.csi_period_slots
        moves = self.report_db if self.known.cqi else self.rate_db
        sizes = np.square(np.diff(moves, prepend=moves[0])).clip(0, 9) * self.follows
        phases = self.blocks["slot"] % period
        return (phases - np.bincount(phases, sizes, period).argmax()) % period

    def change(self, values: np.ndarray, lag: int) -> np.ndarray:
        """Return the differences over so many blocks of a link."""
        lag = min(max(lag, 1), len(values) - 1)
        return (values[lag:] - values[:-lag])[self._links[lag:] == self._links[:-lag]]

    def with_nacks(self, values: np.ndarray) -> float:
        """Return the correlation of something with failing."""
        covariance = _mean((self.nack - self.bler) * (values - values.mean()))
        return covariance / np.sqrt((self.bler * (1 - self.bler) + 2e-3) * (values.var() + 0.02))

    def _nacks_between(self, nearest: int, farthest: int) -> np.ndarray:
        """Return the share of NACKs among the blocks that lie so far before each. Before the first, it is the mean."""
        sums = np.r_[np.zeros(farthest + 1), (self.nack - self.bler).cumsum()]
        n_blocks = len(self.nack)
        return (sums[farthest + 1 - nearest :][:n_blocks] - sums[:n_blocks]) / (farthest + 1 - nearest)

    def burstiness(self, nearest: int, farthest: int) -> float:
        """Return the mean autocorrelation of failing over those lags."""
        return _mean((self.nack - self.bler) * self._nacks_between(nearest, farthest)) / (
            self.bler * (1 - self.bler) + 2e-3
        )

    def reaction(self) -> tuple[float, int]:
        """Return by how much more often a fall of the MCS than another block follows a NACK, and how many fall.

        Falls that a new report may explain are left out. The NACK's lag is the one that explains most.
        """
        blocks = self.blocks
        is_quiet = self.follows & ~self._changes(self.rank) & (self.pause_slots < _LONGEST_LAG_SLOTS)
        if self.known.cqi:
            is_quiet &= ~self._changes(self.report_db)
        if self.scenario.csi_period_slots >= 4:
            is_quiet &= self.age_slots >= self.pause_slots
        is_fall = is_quiet & (np.diff(blocks["mcs"], prepend=0) < 0)
        longest = _LONGEST_LAG_SLOTS + len(self.scenario.tdd_pattern)
        places = longest + 4 + np.minimum(self.pause_slots, 2 * longest).cumsum()
        counts = np.bincount(places, self.nack).cumsum()
        width = max(len(self.scenario.tdd_pattern), 3)

        def share_after_nack(chosen: np.ndarray, lags: np.ndarray) -> np.ndarray:
            ends = places[chosen][:, None] - lags
            return (counts[ends] > counts[ends - width]).sum(axis=0) / max(len(ends), 1)

        lags = np.arange(1, _LONGEST_LAG_SLOTS)
        of_falls = share_after_nack(is_fall, lags)
        best = lags[[of_falls.argmax()]]
        return float(of_falls.max() - share_after_nack(is_quiet, best).item()) * is_fall.any(), int(is_fall.sum())

    def spread_over_slots(self) -> float:
        """Return the deviation of the BLER among the slots of a frame, less what chance alone would give."""
        phases = self.blocks["slot"] % round(10 / self.scenario.slot_ms)
        counts = np.bincount(phases)
        blers = np.bincount(phases, self.nack)[counts > 0] / counts[counts > 0]
        variance = np.average((blers - self.bler) ** 2, weights=counts[counts > 0])
        return float(np.sqrt(max(variance - len(blers) * self.bler * (1 - self.bler) / len(phases), 0)))


def _of_a_series(stretch: Stretch, values_db: np.ndarray, lags: tuple[int, ...]) -> Iterator[float]:
    """Yield its level, its spread on either side, and how quickly it moves."""
    deviations_db = values_db - values_db.mean()
    yield float(values_db.mean())
    yield _log(deviations_db.std(), 0.2)
    yield _mean(deviations_db**3) / (deviations_db.var() + 0.3) ** 1.5
    for lag in lags:
        yield _log(_mean(np.square(stretch.change(values_db, lag))), 0.01) / 2


def _of_outcomes(stretch: Stretch) -> Iterator[float]:
    yield _log(stretch.bler, 2e-3) - _log(1 - stretch.bler, 2e-3)
    yield from (stretch.burstiness(*lags) for lags in _BURST_LAGS)
    yield stretch.with_nacks(stretch.rate_db)
    for lag in 8, 48:
        yield stretch.with_nacks(stretch.rate_db - np.roll(stretch.rate_db, lag))
    yield stretch.with_nacks(np.roll(stretch.rate_db, -32) - stretch.rate_db)
    yield stretch.with_nacks(4 * stretch.age_slots / stretch.scenario.csi_period_slots)
    yield stretch.spread_over_slots() / (stretch.bler + 0.02)


def _of_formats(stretch: Stretch) -> Iterator[float]:
    mcs = stretch.blocks["mcs"]
    yield from _of_a_series(stretch, stretch.rate_db, _RATE_LAGS)
    yield _log(_mean(stretch.bits * stretch.rank), 0.05)
    yield float(
        np.sqrt(np.mean(stretch.bits >= max(scheme.efficiency for scheme in stretch.scenario.schemes.values())))
    )
    yield float(np.sqrt(np.mean(mcs == 0)))
    yield float(stretch.rank.mean())
    yield float(stretch.rank.std())
    yield float(np.sqrt(_mean(stretch.change(stretch.rank, 1) != 0)))
    # An outer loop moves between two reports, and the channel shows at each.
    moves_db = np.diff(stretch.rate_db, prepend=stretch.rate_db[0])
    is_reported = stretch.age_slots < stretch.pause_slots
    for chosen in is_reported, ~is_reported:
        yield _log(_mean(np.square(moves_db[stretch.follows & chosen])), 0.003) / 2
    reaction, n_falls = stretch.reaction()
    yield reaction * n_falls / (n_falls + 10)


def _of_reports(stretch: Stretch) -> Iterator[float]:
    blocks_per_report = max(round(stretch.scenario.csi_period_slots / np.median(stretch.pause_slots)), 1)
    yield from _of_a_series(stretch, stretch.report_db, tuple(blocks_per_report * count for count in (1, 2, 4, 16)))
    margin_db = stretch.rate_db - stretch.report_db
    yield from (float(margin_db.mean()), _log(margin_db.std(), 0.2), stretch.with_nacks(margin_db))
    yield stretch.with_nacks(stretch.report_db)
    yield stretch.with_nacks(np.roll(stretch.report_db, -blocks_per_report) - stretch.report_db)
    yield float(stretch.blocks["ri"].mean())


def _of_sinrs(stretch: Stretch) -> Iterator[float]:
    measured_db = stretch.blocks["sinr_db"].astype(float)
    measured_db = np.nan_to_num(_filled(measured_db, ~np.isnan(measured_db))).clip(-20, 40)
    sinr_db = _sinr_db(np.log2(1 + 10 ** (measured_db / 10)) * stretch.rank / stretch.rank.mean())
    yield from _of_a_series(stretch, sinr_db, (1, 2, 8, 32, 128))
    yield _log(_mean(np.abs(stretch.change(sinr_db, 1))), 0.05)
    yield from (_mean(stretch.rate_db - sinr_db), stretch.with_nacks(sinr_db))
    # Where blocks begin to fail tells the measurement's bias.
    excess_db = stretch.rate_db - sinr_db
    yield float(np.quantile(excess_db, 1 - stretch.bler))


def _of_grants(stretch: Stretch) -> Iterator[float]:
    prbs = stretch.blocks["prbs"]
    widths = np.log2(_filled(prbs, prbs > 0).clip(1).astype(float))
    yield from (float(widths.mean()), stretch.with_nacks(widths))
    yield stretch.with_nacks(np.log2(stretch.pause_slots.clip(0, 1000)))


def summary_of(stretch: Stretch) -> np.ndarray:
    """Return those statistics that the log's columns allow. The first is the mean of `rate_db`."""
    parts = [_of_formats, _of_outcomes]
    parts += [
        part for part, is_known in zip((_of_reports, _of_sinrs, _of_grants), stretch.known, strict=False) if is_known
    ]
    return np.array([value for part in parts for value in part(stretch)])
