"""The channel as links meet it, computed one window of slots at a time and one rank at a time.

The receiver is evaluated at *knots*; a slot between two knots interpolates their information profiles. Knots depend
on the slot number alone, never on where a window starts, so the window size changes no result.
"""

from typing import Any, NamedTuple

import numpy as np

from lighttune_gym._lanes import LANES, empty_lanes
from lighttune_gym.channel.episode import ChannelEpisode
from lighttune_gym.channel.streams import Stream, subkey
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy.csi import REPORT, CsiMeter
from lighttune_gym.phy.decoding import Tables, add_block_information, decoding_tables, profile_at, span_of
from lighttune_gym.phy.receiver import precoding, receive, receiver_of
from lighttune_gym.scenario import Scenario

MAX_WINDOW_SLOTS = 1024
_RESPONSE_BYTES = 1_100_000  # of a window's frequency responses
_PROFILE_ROWS = 18_000  # of one rank's profiles in a window
_JUMP_LIN = 1.06  # an SNR step of this ratio (0.25 dB) between two slots is never interpolated over

WINDOW = np.dtype(
    [
        ("start", np.int64),
        ("end", np.int64),
        ("first_report", np.int64),
        ("decoding_key", np.int64),
        ("n_samples", np.int64),
        ("has_rank", np.int8, (8,)),
    ]
)
_PLACE = np.dtype([("knot", np.int32), ("past", np.float32)])  # the knot at or before a slot; the way on to the next


class Windows(NamedTuple):
    """The present window of each channel, for kernels."""

    headers: np.ndarray  # [channel] WINDOW
    places: np.ndarray  # [channel, slot - start]
    reports: np.ndarray  # [channel, report - first_report]; includes the one in force at `end`
    profiles: np.ndarray  # [channel, rank - 1, row, 4]
    n_prb: int


class _Knots(NamedTuple):
    slots: np.ndarray
    responses: np.ndarray
    snr_lin: np.ndarray


@kernel
def _place_knots(
    start: int,
    stretch: tuple[int, ...],
    grid: tuple[int, int],
    snr_lin: np.ndarray,
    knots: np.ndarray,
    places: np.ndarray,
) -> tuple[int, int]:
    """Fill `knots` and `places`; return the knot count and the end slot. `snr_lin` starts at slot `start - 1`."""
    period, spacing = grid
    count, previous = 0, start - 1
    phase = start % period
    for slot in range(start, min(start + len(snr_lin) - 2, stretch[1])):
        at = slot - start + 1
        is_knot = spacing == 1 or phase % spacing == 0 or phase == period - 1
        if not is_knot:
            highest = max(snr_lin[at - 1], snr_lin[at], snr_lin[at + 1])
            jumps = highest > _JUMP_LIN * min(snr_lin[at - 1], snr_lin[at], snr_lin[at + 1])
            is_knot = jumps or slot == stretch[0] or slot == stretch[1] - 1
        phase = phase + 1 if phase + 1 < period else 0
        if not is_knot:
            if count == 0:  # Windows end on a knot, so the slot before this one is a knot.
                knots[0], count = previous, 1
            continue
        for between in range(previous + 1, slot):
            places[between - start]["knot"] = count - 1
            places[between - start]["past"] = (between - previous) / (slot - previous)
        places[slot - start]["knot"], places[slot - start]["past"] = count, 0.0
        knots[count], previous = slot, slot
        count += 1
        if count == len(knots):
            break
    return count, previous + 1


@helper
def add_slot_information(
    windows: Windows,
    channel: int,
    slot: int,
    block_format: Any,
    first_prb: int,
    n_prb: int,
    tables: Tables,
    out: np.ndarray,
) -> None:
    """Add to `out` the information per bit that each code block gets on some PRBs, in a slot of the window."""
    header = windows.headers[channel]
    place, n_samples = windows.places[channel, slot - header["start"]], header["n_samples"]
    rows = windows.profiles[channel, block_format["rank"] - 1]
    profile = profile_at(rows, place["knot"], place["past"], n_samples, block_format["modulation"], tables)
    add_block_information(block_format, profile, span_of(first_prb, n_prb, windows.n_prb, n_samples), out)


class ChannelBank:
    """Keeps a window on each of several channels of one scenario."""

    def __init__(self, scenario: Scenario, n_channels: int, window_slots: int = MAX_WINDOW_SLOTS) -> None:
        self._scenario, self._window_slots = scenario, window_slots
        self._ranks = scenario.ranks
        self.tables = decoding_tables(2 if scenario.mcs_table == 4 else 1)
        self._meter, self._receiver = CsiMeter(scenario, self.tables), receiver_of(scenario)
        self.windows = Windows(
            np.zeros(n_channels, WINDOW),
            np.zeros((n_channels, window_slots), _PLACE),
            np.zeros((n_channels, window_slots // scenario.csi_period_slots + 3), REPORT),
            np.zeros((n_channels, self._ranks[-1], _PROFILE_ROWS, 4), np.float32),
            scenario.n_prb,
        )
        self.episodes: dict[int, ChannelEpisode] = {}
        self._knots: dict[int, _Knots] = {}

    def begin(self, channel: int, episode: ChannelEpisode, first_slot: int) -> None:
        """Open the window of a new episode that holds its first slot."""
        self.episodes[channel] = episode
        self.windows.headers["decoding_key"][channel] = subkey(episode.key, Stream.DECODING)
        self._open(channel, 0, None)
        while self.windows.headers["end"][channel] < first_slot:
            self.advance(channel)

    def advance(self, channel: int) -> None:
        """Move on to the next window."""
        _, end, first_report, *_ = self.windows.headers[channel].item()
        self._open(channel, end, end // self._scenario.csi_period_slots - first_report)

    def _open(self, channel: int, start: int, known_report: int | None) -> None:
        episode, period, windows = self.episodes[channel], self._scenario.csi_period_slots, self.windows
        fading, *stretch = episode.stretch_at(start)
        n_samples, spacing = fading.n_samples, fading.knot_spacing_slots
        response_bytes = 8 * LANES * -(-n_samples // LANES) * self._scenario.n_tx * self._scenario.n_rx
        max_knots = min(
            _RESPONSE_BYTES // response_bytes, _PROFILE_ROWS // (len(self.tables.information) * (n_samples + 1))
        )
        n_slots = min(self._window_slots, max_knots * spacing, max(episode.n_slots - start, 0) + spacing)
        snr_lin = episode.snr.at(np.arange(start - 1, start + n_slots + 1))
        slots = np.empty(max_knots, np.int64)
        n_knots, end = _place_knots(start, tuple(stretch), (period, spacing), snr_lin, slots, windows.places[channel])
        slots = slots[:n_knots]

        first_report = start // period
        reports = windows.reports[channel, : end // period - first_report + 1]
        n_known = known_report is not None
        if n_known:
            reports[0] = windows.reports[channel, known_report]
        self._meter.measure(episode, first_report + n_known, reports[n_known:])
        windows.headers[channel] = (
            start,
            end,
            first_report,
            windows.headers["decoding_key"][channel],
            n_samples,
            False,
        )
        self._knots[channel] = _Knots(slots, fading.response(slots), snr_lin[slots - (start - 1)])
        if len(self._ranks) == 1:
            self.add_rank(channel, self._ranks[0])
            del self._knots[channel]

    def add_rank(self, channel: int, rank: int) -> None:
        """Compute a rank's profiles over the window, unless they are there."""
        header = self.windows.headers[channel]
        if header["has_rank"][rank]:
            return
        slots, responses, snr_lin = self._knots[channel]
        key = subkey(self.episodes[channel].key, Stream.PRECODER)
        responses, candidates = precoding(self._scenario, rank, responses, slots, key)
        reports = slots // self._scenario.csi_period_slots - header["first_report"]
        receive(
            responses,
            header["n_samples"],
            candidates,
            self.windows.reports["precoder"][channel, :, rank - 1][reports],
            snr_lin,
            self._receiver,
            self.tables.information,
            empty_lanes(4, responses.shape[1]),
            self.windows.profiles[channel, rank - 1],
        )
        header["has_rank"][rank] = True
