"""One episode's channel: what was drawn for it, and the stretches between its switches."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from lighttune_gym.channel.array import ArrayFading
from lighttune_gym.channel.fading import Fading, Propagation
from lighttune_gym.channel.snr import SnrLog, SnrProcess
from lighttune_gym.channel.streams import Stream, pick, subkey, uniforms
from lighttune_gym.channel.tdl import TdlFading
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


class ChannelEpisode:
    """The channel of one (scenario, key), at any slot. Agents have no way to change it."""

    def __init__(self, scenario: Scenario, key: int, n_slots: int, log: SnrLog | None = None) -> None:
        self.scenario, self.key, self.n_slots, self._log = scenario, key, n_slots, log
        self.snr = SnrProcess(scenario, key, n_slots, log)
        self.propagations: list[Propagation] = []
        self._starts: list[int] = []
        self._fadings: dict[int, Fading] = {}
        n_stretches = scenario.switches + 1
        draws = uniforms(subkey(key, Stream.SEGMENT), 5 * n_stretches).reshape(-1, 5).tolist()
        for stretch, (when, profile, spread, doppler, correlation) in enumerate(draws):
            before = self.propagations[-1] if stretch else None
            self._starts.append(int((stretch + (when - 0.5) / 2) * n_slots / n_stretches) if stretch else -_FOREVER)
            self.propagations.append(
                Propagation(
                    _choose(scenario.profile, profile, before.profile if before else None),
                    _pick_by_ratio(scenario.delay_spread_ns, spread),
                    _pick_by_ratio(scenario.doppler_hz, doppler),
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

    def stretch_at(self, slot: int) -> tuple[Fading, int, int]:
        """Return the fading in force at a slot, with its first slot and its end."""
        stretch = bisect_right(self._starts, slot) - 1
        end = self._starts[stretch + 1] if stretch + 1 < len(self._starts) else _FOREVER
        if stretch not in self._fadings:
            # A delayed report may still need the stretch before; older ones are let go.
            self._fadings = {index: fading for index, fading in self._fadings.items() if index == stretch - 1}
            propagation, path = self.propagations[stretch], self.scenario.channel_array
            key = subkey(subkey(self.key, Stream.FADING), stretch)
            self._fadings[stretch] = (
                ArrayFading(path, propagation, self.scenario.channel_array_start_slot)
                if path
                else TdlFading(self.scenario, propagation, key, min(end, self.n_slots), self.snr.high_db)
            )
        return self._fadings[stretch], self._starts[stretch], end

    def split(self, slots: np.ndarray) -> Iterator[tuple[Fading, slice]]:
        """Group ascending slots by the fading in force."""
        first = 0
        while first < len(slots):
            fading, _, end = self.stretch_at(int(slots[first]))
            last = len(slots) if slots[-1] < end else int(np.searchsorted(slots, end))
            yield fading, slice(first, last)
            first = last
