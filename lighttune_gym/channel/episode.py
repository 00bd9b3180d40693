"""One episode's channel: what was drawn for it, and the stretches between its switches."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.array import ArrayFading, array_of
from lighttune_gym.channel.cdl import CdlFading
from lighttune_gym.channel.fading import Fading, Propagation
from lighttune_gym.channel.layout import Location
from lighttune_gym.channel.neighbours import Neighbour, Neighbourhood
from lighttune_gym.channel.pieces import LEAST_PART, Pieces, Place, entry_of
from lighttune_gym.channel.reverse import ReversedCdl
from lighttune_gym.channel.snr import SnrLog, SnrProcess
from lighttune_gym.channel.streams import Stream, pick, subkey, uniforms
from lighttune_gym.channel.tdl import TdlFading
from lighttune_gym.config.fields import Choice, Drawn
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.nr.propagation import CDL_PROFILES
from lighttune_gym.nr.urban_macro import INDOOR_SHARE

_FOREVER = 2**60


def _choose(field: Choice, share: float, before: str | None) -> str:
    names = [field] if isinstance(field, str) else [name for name in field if name != before] or field
    return names[int(share * len(names))]


def _pick_by_ratio(field: Drawn, share: float) -> float:
    # Spreads and Dopplers span decades, so their ranges are drawn on a log scale where they can be.
    if isinstance(field, tuple) and field[0] > 0:
        return field[0] * (field[1] / field[0]) ** share
    return pick(field, share)


def log_pieces(scenario: Scenario, log: SnrLog, n_slots: int, seed: int | None) -> Pieces:
    """Cut a seed's part of a log into episodes of so many slots."""
    return Pieces(log.edges_ms, len(log.snr_db), n_slots * scenario.slot_ms, scenario.trace_end == "repeat", seed)


def array_pieces(scenario: Scenario, n_slots: int, seed: int | None) -> Pieces:
    """Cut a seed's part of the scenario's channel array into episodes of so many slots."""
    n_held = array_of(scenario).shape[1]
    return Pieces(np.array([0, n_held]) * scenario.slot_ms, n_held, n_slots * scenario.slot_ms, True, seed)


class Stretch(NamedTuple):
    """The channel between two switches."""

    fading: Fading
    neighbourhood: Neighbourhood | None
    first_slot: int
    end_slot: int


class Stay(NamedTuple):
    """The slots of one session."""

    key: int
    first_key: int  # which it shares with the sessions that it follows
    number: int  # among those
    first_slot: int
    end_slot: int


class CellSeed(NamedTuple):
    """Chooses what a cell's users play together, of a channel array or a trace of packets."""

    seed: int  # the episode's, or else a training seed that it has drawn
    n_users: int


_ALONE = CellSeed(0, 1)


class WindowCache:
    """Windows that were computed of an episode, for all its copies."""

    def __init__(self) -> None:
        self.room_bytes = 0
        self.windows: dict[tuple[int, int], list[np.ndarray]] = {}  # by their size and first slot


class ChannelEpisode:
    """The channel of one (scenario, key), at any slot. Agents have no way to change it.

    Args:
        seed: Chooses the piece of a log or a channel array; without it, the key does.
        ue: The user's number in a cell.
        location: The user's in a network.
        stay: The time for which the user is there, if that is not the whole episode.
        cell_seed: What all users of its cell share.
    """

    def __init__(
        self,
        scenario: Scenario,
        key: int,
        n_slots: int,
        log: SnrLog | None,
        seed: int | None,
        ue: int = 0,
        location: Location | None = None,
        stay: Stay | None = None,
        cell_seed: CellSeed = _ALONE,
    ) -> None:
        self.cell_seed = cell_seed
        self.scenario = scenario
        self.key = key
        self.n_slots = n_slots
        self.ue = ue
        self.location = location
        self.stay = stay
        self.last_slot = min(stay.end_slot, n_slots) if stay else n_slots
        self._log = log
        self._seed = seed
        self.window_cache = WindowCache()
        self.propagations: list[Propagation] = []
        self._starts: list[int] = []
        self._stretches: dict[int, Stretch] = {}
        self._neighbours = [
            Neighbour(scenario, subkey(subkey(key, Stream.NEIGHBOURS), number))
            for number in range(scenario.interferers)
        ]
        occupied_share = scenario.interferer_load * scenario.interferer_band_share
        self.mean_inr_lin = occupied_share * sum(10 ** (one.inr_db / 10) for one in self._neighbours)
        log_place = self._place(log_pieces(scenario, log, n_slots, seed)) if log else None
        self.snr = SnrProcess(scenario, key, n_slots, log, log_place, self.mean_inr_lin, location and location.snr_db)
        pedestrian_share = scenario.pedestrian_share
        is_walking = pedestrian_share and uniforms(subkey(key, Stream.PEDESTRIAN), 1).item() < pedestrian_share
        if location and pedestrian_share == INDOOR_SHARE:  # Table 7.2-1 of TR 38.901: those indoors are the slow ones.
            is_walking = location.is_indoors
        n_stretches = scenario.switches + 1
        draws = uniforms(subkey(key, Stream.SEGMENT), 5 * n_stretches).reshape(-1, 5).tolist()
        for stretch, (when, profile, spread, doppler, correlation) in enumerate(draws):
            before = self.propagations[-1] if stretch else None
            self._starts.append(int((stretch + (when - 0.5) / 2) * n_slots / n_stretches) if stretch else -_FOREVER)
            self.propagations.append(
                Propagation(
                    _choose(scenario.profile, profile, before.profile if before else None),
                    _pick_by_ratio(scenario.delay_spread_ns, spread),
                    scenario.pedestrian_doppler_hz if is_walking else _pick_by_ratio(scenario.doppler_hz, doppler),
                    _choose(scenario.correlation, correlation, before.correlation if before else None),
                )
            )

    def _place(self, pieces: Pieces) -> Place:
        if self._seed is not None and not self.ue:
            return pieces.place_of(self._seed)
        return pieces.drawn(uniforms(subkey(self.key, Stream.PIECE), 1).item(), shifts_short=self.ue > 0)

    def copy(self, scenario: Scenario | None = None) -> "ChannelEpisode":
        """Return the same channel, to be followed from its start; for a scenario, if given, that has the same."""
        user = self.ue, self.location, self.stay, self.cell_seed
        twin = ChannelEpisode(scenario or self.scenario, self.key, self.n_slots, self._log, self._seed, *user)
        twin.window_cache = self.window_cache
        return twin

    @property
    def changes(self) -> list[tuple[int, str]]:
        """When the channel changes abruptly, and how."""
        changes = [(slot, "switch") for slot in self._starts[1:]]
        for first, end, _ in self.snr.blockages:
            changes += [(first, "blockage starts"), (end, "blockage ends")]
        return sorted(changes)

    def stretch_at(self, slot: int) -> Stretch:
        """Return the stretch that holds a slot."""
        number = bisect_right(self._starts, slot) - 1
        if number not in self._stretches:
            # A delayed report may still need the stretch before; older ones are let go.
            self._stretches = {other: stretch for other, stretch in self._stretches.items() if other == number - 1}
            end = self._starts[number + 1] if number + 1 < len(self._starts) else _FOREVER
            last_slot = min(end, self.last_slot)
            fading, neighbourhood = self._fading(number, last_slot), None
            if self._neighbours:
                neighbourhood = Neighbourhood(self.scenario, self._neighbours, fading, number, last_slot)
            self._stretches[number] = Stretch(fading, neighbourhood, self._starts[number], end)
        return self._stretches[number]

    def _fading(self, number: int, last_slot: int) -> Fading:
        scenario = self.scenario
        propagation = self.propagations[number]
        key = subkey(subkey(self.key, Stream.FADING), number)
        if scenario.channel_array:
            return self._array_fading(propagation)
        if propagation.profile in CDL_PROFILES:
            return (ReversedCdl if scenario.is_uplink else CdlFading)(scenario, propagation, key, self.snr.high_db)
        return TdlFading(scenario, propagation, key, last_slot, self.snr.high_db)

    def _array_fading(self, propagation: Propagation) -> ArrayFading:
        scenario = self.scenario
        pieces = array_pieces(scenario, self.n_slots, self._seed)
        n_entries = len(array_of(scenario))
        entry = 0
        if n_entries > 1:  # A cell's users play the same time.
            seed, n_users = self.cell_seed
            place = pieces.place_of(seed)
            divides_users = not pieces.is_divided and LEAST_PART * n_entries >= n_users + 1
            entry = entry_of(seed, self.ue, n_users, n_entries, divides_users)
        else:
            place = self._place(pieces)
        if scenario.channel_array_start_slot is not None:
            return ArrayFading(scenario, propagation, entry, scenario.channel_array_start_slot)
        start_slot, first_slot, end_slot = (round(time_ms / scenario.slot_ms) for time_ms in place)
        return ArrayFading(scenario, propagation, entry, start_slot, range(first_slot, max(end_slot, first_slot + 1)))

    def split(self, slots: np.ndarray) -> Iterator[tuple[Stretch, slice]]:
        """Group ascending slots by their stretch."""
        first = 0
        while first < len(slots):
            stretch = self.stretch_at(int(slots[first]))
            last = len(slots) if slots[-1] < stretch.end_slot else int(np.searchsorted(slots, stretch.end_slot))
            yield stretch, slice(first, last)
            first = last
