"""One episode's channel: what was drawn for it, and the stretches between its switches."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.array import ArrayFading
from lighttune_gym.channel.cdl import CdlFading
from lighttune_gym.channel.fading import Fading, Propagation
from lighttune_gym.channel.neighbours import Neighbour, Neighbourhood
from lighttune_gym.channel.snr import SnrLog, SnrProcess
from lighttune_gym.channel.streams import Stream, pick, subkey, uniforms
from lighttune_gym.channel.tdl import TdlFading
from lighttune_gym.nr.propagation import CDL_PROFILES
from lighttune_gym.scenario import Choice, Drawn, Scenario

_FOREVER = 2**60


def _choose(field: Choice, share: float, before: str | None) -> str:
    names = [field] if isinstance(field, str) else [name for name in field if name != before] or field
    return names[int(share * len(names))]


def _pick_by_ratio(field: Drawn, share: float) -> float:
    # Spreads and Dopplers span decades, so their ranges are drawn on a log scale where they can be.
    if isinstance(field, tuple) and field[0] > 0:
        return field[0] * (field[1] / field[0]) ** share
    return pick(field, share)


class Stretch(NamedTuple):
    """The channel between two switches."""

    fading: Fading
    neighbourhood: Neighbourhood | None
    first_slot: int
    end_slot: int


class ChannelEpisode:
    """The channel of one (scenario, key), at any slot. Agents have no way to change it."""

    def __init__(self, scenario: Scenario, key: int, n_slots: int, log: SnrLog | None = None) -> None:
        self.scenario, self.key, self.n_slots, self._log = scenario, key, n_slots, log
        self.propagations: list[Propagation] = []
        self._starts: list[int] = []
        self._stretches: dict[int, Stretch] = {}
        self._neighbours = [
            Neighbour(scenario, subkey(subkey(key, Stream.NEIGHBOURS), number))
            for number in range(scenario.interferers)
        ]
        mean_inr_lin = scenario.interferer_load * sum(10 ** (one.inr_db / 10) for one in self._neighbours)
        self.snr = SnrProcess(scenario, key, n_slots, log, mean_inr_lin)
        pedestrian_share = scenario.pedestrian_share
        is_walking = pedestrian_share and uniforms(subkey(key, Stream.PEDESTRIAN), 1).item() < pedestrian_share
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

    def copy(self) -> "ChannelEpisode":
        """Return the same channel, with nothing computed yet."""
        return ChannelEpisode(self.scenario, self.key, self.n_slots, self._log)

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
            last_slot = min(end, self.n_slots)
            fading, neighbourhood = self._fading(number, last_slot), None
            if self._neighbours:
                neighbourhood = Neighbourhood(self.scenario, self._neighbours, fading, number, last_slot)
            self._stretches[number] = Stretch(fading, neighbourhood, self._starts[number], end)
        return self._stretches[number]

    def _fading(self, number: int, last_slot: int) -> Fading:
        scenario, propagation = self.scenario, self.propagations[number]
        key = subkey(subkey(self.key, Stream.FADING), number)
        if scenario.channel_array:
            return ArrayFading(scenario.channel_array, propagation, scenario.channel_array_start_slot)
        if propagation.profile in CDL_PROFILES:
            return CdlFading(scenario, propagation, key, self.snr.high_db)
        return TdlFading(scenario, propagation, key, last_slot, self.snr.high_db)

    def split(self, slots: np.ndarray) -> Iterator[tuple[Stretch, slice]]:
        """Group ascending slots by their stretch."""
        first = 0
        while first < len(slots):
            stretch = self.stretch_at(int(slots[first]))
            last = len(slots) if slots[-1] < stretch.end_slot else int(np.searchsorted(slots, stretch.end_slot))
            yield stretch, slice(first, last)
            first = last
