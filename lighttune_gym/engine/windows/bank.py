"""The channel as links meet it, computed one window of slots at a time and one rank at a time.

The receiver is evaluated at *knots*; a slot between two knots interpolates their information profiles.
"""

from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.channel.episode import ChannelEpisode, Stretch
from lighttune_gym.channel.fading import Fading
from lighttune_gym.channel.streams import Stream, subkey
from lighttune_gym.channel.tiles import count_tiles
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.engine.population import next_user
from lighttune_gym.engine.timing import Timing, report_waits
from lighttune_gym.engine.windows.knots import PLACE, on_every_data_slot, place_knots
from lighttune_gym.engine.windows.precoders import Precoders
from lighttune_gym.engine.windows.reception import Reception, precodes_rays
from lighttune_gym.kernels._lanes import LANES
from lighttune_gym.kernels.jit import helper
from lighttune_gym.nr.propagation import CDL_PROFILES
from lighttune_gym.nr.slot import SYMBOLS_PER_SLOT
from lighttune_gym.phy.by_symbol import add_information_by_symbol, information_slopes
from lighttune_gym.phy.csi import REPORT
from lighttune_gym.phy.decoding import (
    Profile,
    Span,
    Tables,
    add_block_information,
    decoding_tables,
    information_at,
    information_backed_off,
    mean_over,
    profile_at,
    span_of,
)
from lighttune_gym.phy.details import details_of
from lighttune_gym.phy.estimation import Estimator
from lighttune_gym.phy.meter import CsiMeter
from lighttune_gym.phy.spreading import add_spread_information, sinr_db_of

MAX_WINDOW_SLOTS = 1024
_RESPONSE_BYTES = 1_100_000  # of a window's frequency responses
_PROFILE_ROWS = 18_000  # of one rank's profiles in a window
_WIDEST_MODULATION = 3  # 256QAM, whose information tells an SINR up to 30 dB
_CDL_GROWTH = 3  # of both, on a CDL: there a window takes far more Python to open

WINDOW = np.dtype(
    [
        ("start", np.int64),
        ("end", np.int64),
        ("first_report", np.int64),
        ("decoding_key", np.int64),
        ("control_key", np.int64),
        ("received_key", np.int64),  # 0 where the SINR of a received block is measured without an error
        ("subband_key", np.int64),
        ("bias_db", np.float64),
        ("headroom_db", np.float64),
        ("back_offs_db", np.float64, (4,)),  # by modulation: how much weaker than QPSK a UE at its limit sends it
        ("max_prbs", np.int64),
        ("n_samples", np.int64),
        ("session_key", np.int64),  # of the user's packets; 0 if the user is there throughout
        ("session_slot", np.int64),  # in which its session has begun
        ("has_rank", np.int8, (8,)),
    ]
)


class BySymbol(NamedTuple):
    """What the Wiener estimator adds to a window."""

    advantages_db: np.ndarray  # [channel, rank - 1, knot, kind of slot, symbol], over the symbol of the profiles
    slopes: np.ndarray


class Windows(NamedTuple):
    """The present window of each channel, for kernels."""

    headers: np.ndarray  # [channel] WINDOW
    places: np.ndarray  # [channel, slot - start] PLACE
    mean_sinr_lin: np.ndarray  # [channel, slot - start]: before fading, over the neighbours' mean power
    reports: np.ndarray  # [channel, report - first_report]; includes the one that is due at `end`
    details: np.ndarray  # [channel, report - first_report, word]
    profiles: np.ndarray  # [channel, rank - 1, row, 4]
    by_symbol: BySymbol | None
    n_prb: int


@helper
def _add(
    by_symbol: BySymbol | None,
    channel: int,
    knot: int,
    block_format: np.void,
    profile: Profile,
    span: Span,
    blocks: tuple[int, int],
    tables: Tables,
    out: np.ndarray,
) -> None:
    if by_symbol is None:  # As an argument, so that numba compiles only one of the two.
        if tables.is_spread:
            sinr_db = sinr_db_of(mean_over(profile, span), 0, tables)
            for block in range(blocks[0], blocks[1]):
                out[block] += information_at(sinr_db, block_format["modulation"], tables)
        else:
            add_block_information(block_format, profile, span, blocks, out)
    else:
        advantages_db = by_symbol.advantages_db[channel, block_format["rank"] - 1, knot, block_format["slot_kind"]]
        if tables.is_spread:
            sinr_db = sinr_db_of(mean_over(profile, span), 0, tables)
            add_spread_information(block_format, sinr_db, blocks, advantages_db, tables, out)
        else:
            add_information_by_symbol(block_format, profile, span, blocks, advantages_db, by_symbol.slopes, tables, out)


@helper
def add_slot_information(
    windows: Windows,
    channel: int,
    slot: int,
    block_format: np.void,
    first_prb: int,
    n_prb: int,
    blocks: tuple[int, int],
    tables: Tables,
    out: np.ndarray,
) -> None:
    """Add to `out` the information per bit that a range of code blocks gets on some PRBs, in a slot of the window."""
    header = windows.headers[channel]
    place = windows.places[channel, slot - header["start"]]
    n_samples = header["n_samples"]
    rows = windows.profiles[channel, block_format["rank"] - 1]
    profile = profile_at(rows, place["knot"], place["past"], n_samples, block_format["modulation"], tables)
    span = span_of(first_prb, n_prb, windows.n_prb, n_samples)
    _add(windows.by_symbol, channel, place["knot"], block_format, profile, span, blocks, tables, out)


@helper
def _mean_advantage_db(by_symbol: BySymbol | None, channel: int, knot: int, block_format: np.void) -> float:
    if by_symbol is None:
        return 0.0
    advantages_db = by_symbol.advantages_db[channel, block_format["rank"] - 1, knot, block_format["slot_kind"]]
    summed_db = 0.0
    for symbol in range(SYMBOLS_PER_SLOT):
        summed_db += advantages_db[symbol] * block_format["data_res_by_symbol"][symbol]
    return summed_db / block_format["data_re_per_prb"]


@helper
def received_sinr_db(
    windows: Windows, channel: int, slot: int, block_format: np.void, first_prb: int, tables: Tables
) -> float:
    """Return the effective SINR of a whole transmission, behind the equaliser."""
    header = windows.headers[channel]
    place = windows.places[channel, slot - header["start"]]
    n_samples = header["n_samples"]
    rows = windows.profiles[channel, block_format["rank"] - 1]
    profile = profile_at(rows, place["knot"], place["past"], n_samples, _WIDEST_MODULATION, tables)
    mean = mean_over(profile, span_of(first_prb, block_format["n_prb"], windows.n_prb, n_samples))
    advantage_db = _mean_advantage_db(windows.by_symbol, channel, place["knot"], block_format)
    stronger_db = header["back_offs_db"][_WIDEST_MODULATION] - header["back_offs_db"][block_format["modulation"]]
    return sinr_db_of(min(mean, 0.9995), _WIDEST_MODULATION, tables) + advantage_db + stronger_db


def _growth(scenario: Scenario) -> int:
    return _CDL_GROWTH if scenario.profile in CDL_PROFILES else 1


class ChannelBank:
    """Keeps a window on each of several channels of one scenario."""

    keeps_profiles = True

    def __init__(
        self, scenario: Scenario, timing: Timing, n_channels: int, window_slots: int = MAX_WINDOW_SLOTS
    ) -> None:
        self.scenario, self._window_slots = scenario, window_slots
        self._ranks = scenario.ranks
        self._period_slots = scenario.csi_period_slots
        self._report_waits = np.array(report_waits(scenario))
        self._reports_wait = bool(self._report_waits.any())
        self.tables = decoding_tables(2 if scenario.mcs_table == 4 else 1, scenario.transform_precoding)
        self._has_data = timing.phases["feedback_wait_slots"] > 0
        knows_every_rank = timing.acts_by_report or scenario.is_uplink or scenario.precoder == "random"
        self._precoders = Precoders(scenario, knows_every_rank)
        self.meter = CsiMeter(scenario, self.tables, timing.phases["sounding_lead_slots"])
        self._receiver = self.meter.method.receiver
        self._growth = _growth(scenario)
        n_with_profiles = n_channels if self.keeps_profiles else 0
        by_symbol = None
        if scenario.channel_estimation == "wiener":
            shape = n_with_profiles, self._ranks[-1], window_slots + 1, scenario.n_slot_kinds, SYMBOLS_PER_SLOT
            by_symbol = BySymbol(np.zeros(shape, np.float32), information_slopes())
        n_reports = (window_slots + self._report_waits.max()) // self._period_slots + 3
        self.windows = Windows(
            headers=np.zeros(n_channels, WINDOW),
            places=np.zeros((n_channels, window_slots), PLACE),
            mean_sinr_lin=np.zeros((n_channels, window_slots), np.float32),
            reports=np.zeros((n_channels, n_reports), REPORT),
            details=np.zeros((n_channels, n_reports, self.meter.details.n_words), np.int64),
            profiles=np.zeros((n_with_profiles, self._ranks[-1], self._growth * _PROFILE_ROWS, 4), np.float32),
            by_symbol=by_symbol,
            n_prb=scenario.n_prb,
        )
        self.episodes: dict[int, ChannelEpisode] = {}
        self._receptions: dict[int, Reception] = {}
        self._estimators: dict[int, Estimator] = {}

    @staticmethod
    def bytes_of_a_channel(scenario: Scenario) -> int:
        """Return about how much memory a window takes. With several ranks it keeps its responses."""
        profiles = scenario.ranks[-1] * _PROFILE_ROWS * 16
        responses = _RESPONSE_BYTES * (1 + scenario.interferers / 4) if len(scenario.ranks) > 1 else 0
        by_symbol = scenario.ranks[-1] * scenario.n_slot_kinds * MAX_WINDOW_SLOTS * SYMBOLS_PER_SLOT * 4
        by_symbol *= scenario.channel_estimation == "wiener"
        details = 8 * details_of(scenario).n_words * (MAX_WINDOW_SLOTS // scenario.csi_period_slots + 3)
        return int(_growth(scenario) * (profiles + responses) + by_symbol + details)

    def begin(self, channel: int, episode: ChannelEpisode, first_slot: int) -> None:
        """Open the window of a new episode that holds its first slot."""
        self._take_user(channel, episode)
        self._open(channel, 0, slice(0))
        while self.windows.headers[channel]["end"] < first_slot:
            self.advance(channel)

    def _take_user(self, channel: int, episode: ChannelEpisode) -> None:
        self.episodes[channel] = episode
        header = self.windows.headers[channel]
        header["decoding_key"] = subkey(episode.key, Stream.DECODING)
        header["control_key"] = subkey(episode.key, Stream.CONTROL)
        header["received_key"] = subkey(episode.key, Stream.RECEIVED_SINR) * self.scenario.csi_noise
        header["subband_key"] = self.meter.subband_key(episode)
        header["bias_db"] = episode.snr.csi_bias_db
        power = episode.snr.power
        header["headroom_db"] = power.headroom_db
        header["max_prbs"] = power.max_prbs
        header["back_offs_db"] = power.back_offs_db
        if self.scenario.traffic == "sessions":
            header["session_key"] = subkey(episode.key, Stream.TRAFFIC) if episode.stay else 0
            header["session_slot"] = episode.stay.first_slot if episode.stay else 0

    def advance(self, channel: int) -> None:
        """Move on to the next window."""
        header = self.windows.headers[channel]
        end = int(header["end"])
        first_report = int(header["first_report"])
        still_needed = slice(self._in_force(end) - first_report, end // self._period_slots + 1 - first_report)
        if (stay := self.episodes[channel].stay) and end == stay.end_slot:
            self._take_user(channel, next_user(self.episodes[channel]))
            still_needed = slice(0)
        self._open(channel, end, still_needed)

    def _in_force(self, slots: Any) -> Any:
        """Return the number of the gNB's report, for a slot or an array of them."""
        if self._reports_wait:
            slots = np.maximum(slots - self._report_waits[slots % len(self._report_waits)], 0)
        return slots // self._period_slots

    def _max_knots(self, stretch: Stretch) -> int:
        scenario, n_samples = self.scenario, stretch.fading.n_samples
        n_pairs = scenario.n_rx * (1 if precodes_rays(scenario, stretch) else scenario.n_tx)  # that are kept
        by_responses = _RESPONSE_BYTES // (8 * LANES * count_tiles(n_samples) * n_pairs)
        return self._growth * min(by_responses, _PROFILE_ROWS // (len(self.tables.information) * (n_samples + 1)))

    def _estimator(self, channel: int, fading: Fading) -> Estimator:
        if channel not in self._estimators or self._estimators[channel].fading is not fading:
            self._estimators[channel] = Estimator(self.scenario, fading)
        return self._estimators[channel]

    def _arrays_of(self, channel: int) -> list[np.ndarray]:
        windows = self.windows
        arrays = [windows.headers[:, None], windows.places, windows.mean_sinr_lin, windows.reports, windows.details]
        return [array[channel] for array in (*arrays, windows.profiles, *(windows.by_symbol or ())[:1])]

    def keep(self, channel: int) -> None:
        """Put a window that has all its ranks in its episode's cache, if there is room."""
        header = self.windows.headers[channel]
        window_cache = self.episodes[channel].window_cache
        key = self._window_slots, int(header["start"])
        if window_cache.room_bytes > 0 and key not in window_cache.windows:
            n_knots = self.windows.places["knot"][channel, header["end"] - header["start"] - 1] + 1
            n_rows = n_knots * len(self.tables.information) * (header["n_samples"] + 1)
            *small, profiles = self._arrays_of(channel)[:6]
            advantages_db = [array[:, :n_knots] for array in self._arrays_of(channel)[6:]]
            window_cache.windows[key] = [array.copy() for array in (*small, profiles[:, :n_rows], *advantages_db)]
            window_cache.room_bytes -= sum(array.nbytes for array in window_cache.windows[key])

    def _place_knots(self, channel: int, stretch: Stretch, start: int) -> tuple[np.ndarray, int, np.ndarray]:
        """Return a window's knots, its end, and the SNR from the slot before it on."""
        episode = self.episodes[channel]
        places = self.windows.places[channel]
        spacing = stretch.fading.knot_spacing_slots
        max_knots = self._max_knots(stretch)
        gap_slots = len(self._has_data) // self._has_data.sum()
        is_sparse = self.scenario.is_uplink and gap_slots > 1 and (spacing <= gap_slots or stretch.neighbourhood)
        spacing = gap_slots if is_sparse else spacing
        n_slots = min(self._window_slots, max_knots * spacing, max(episode.n_slots - start, 0) + spacing)
        around = np.arange(start - 1, start + n_slots + 1)
        snr_lin = episode.snr.at(around)
        if is_sparse:
            slots = np.arange(start, min(start + n_slots, stretch.end_slot))
            return *on_every_data_slot(slots, self._has_data, max_knots, places), snr_lin
        breaks = stretch.neighbourhood.changes(around) if stretch.neighbourhood else np.zeros(n_slots + 1, bool)
        if self._reports_wait:  # The precoder then changes between the edges of periods.
            breaks |= np.diff(self._in_force(around)) > 0
        knots = np.empty(max_knots, np.int64)
        limits = (stretch.first_slot, stretch.end_slot)
        n_knots, end = place_knots(start, limits, (self._period_slots, spacing), snr_lin, breaks, knots, places)
        return knots[:n_knots], end, snr_lin

    def _open(self, channel: int, start: int, known: slice) -> None:
        """Compute the window from a slot on. It keeps the `known` reports of the one before."""
        episode, windows = self.episodes[channel], self.windows
        if kept := episode.window_cache.windows.get((self._window_slots, start)):
            for array, values in zip(self._arrays_of(channel), kept, strict=True):
                array[tuple(map(slice, values.shape))] = values
            return
        stretch = episode.stretch_at(start)
        if episode.stay:
            stretch = stretch._replace(first_slot=episode.stay.first_slot, end_slot=episode.stay.end_slot)
        knots, end, snr_lin = self._place_knots(channel, stretch, start)
        windows.mean_sinr_lin[channel, : len(snr_lin) - 2] = snr_lin[1:-1] / (1 + episode.mean_inr_lin)

        first_report = int(self._in_force(start))
        n_known = len(windows.reports[channel, known])
        header = windows.headers[channel]
        header["start"] = start
        header["end"] = end
        header["first_report"] = first_report
        header["n_samples"] = stretch.fading.n_samples
        header["has_rank"] = 0
        reports = windows.reports[channel, : end // self._period_slots - first_report + 1]
        details = windows.details[channel, : len(reports)]
        reports[:n_known] = windows.reports[channel, known]
        details[:n_known] = windows.details[channel, known]
        self.meter.measure(episode, first_report + n_known, reports[n_known:], details[n_known:])
        self._prepare(channel, stretch, knots, snr_lin[knots - (start - 1)])

    def _prepare(self, channel: int, stretch: Stretch, knots: np.ndarray, snr_lin: np.ndarray) -> None:
        """Go on with a new window that has its reports: compute what its ranks share."""
        key = subkey(self.episodes[channel].key, Stream.PRECODER)
        estimator = self._estimator(channel, stretch.fading) if self.windows.by_symbol else None
        self._receptions[channel] = Reception(self.scenario, stretch, knots, snr_lin, key, estimator)
        if len(self._ranks) == 1:
            self.add_rank(channel, self._ranks[0])
            del self._receptions[channel]

    def add_rank(self, channel: int, rank: int, from_slot: int = 0) -> None:
        """Compute a rank's profiles over the rest of the window, unless they are there."""
        windows, header = self.windows, self.windows.headers[channel]
        if header["has_rank"][rank]:
            return
        reception = self._receptions[channel]
        first_knot = int(windows.places["knot"][channel, max(from_slot - header["start"], 0)])
        reports = self._in_force(reception.slots[first_knot:]) - header["first_report"]
        precoders = self._precoders.of_reports(windows.reports[channel, reports[0] : reports[-1] + 1], rank)
        information = self.tables.information
        if any(back_offs_db := self.episodes[channel].snr.power.back_offs_db):
            information = information_backed_off(back_offs_db, self.tables.is_spread)
        advantages_db = windows.by_symbol.advantages_db[channel, rank - 1] if windows.by_symbol else None
        chosen = reports - reports[0]
        profiles = windows.profiles[channel, rank - 1]
        reception.write(rank, first_knot, precoders, chosen, self._receiver, information, profiles, advantages_db)
        header["has_rank"][rank] = True
