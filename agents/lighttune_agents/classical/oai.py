"""The MCS rule of OpenAirInterface's gNB, as of its `develop` branch of March 2024, written from its description.

A window's BLER steps the MCS by one, and the CQI is only a ceiling. It counts first retransmissions; we count the NACKs
that cause them.
"""

from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.protocol import Info, Share, parameters, within
from lighttune_gym import LinkInfo, Reader

_START_MCS, _FLOOR_MCS = 9, 6
_FEW_BLOCKS = 3


@parameters
class Oai:
    """Climbs one MCS a window at most, so an episode's first seconds are its warm-up."""

    lower_bler: Share = 0.05
    upper_bler: Share = 0.15
    window_ms: Annotated[float, within(1, 10_000, "milliseconds")] = 100.0

    families: ClassVar = ("slot",)

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._mcs = link, _START_MCS
        self._bler = (self.lower_bler + self.upper_bler) / 2
        self._reader = Reader(link)
        self._sent = self._failed = self._window_start_slot = 0

    def act(self, observation: np.ndarray, info: Info) -> int:
        link, reader = self._link, self._reader
        reader.take(observation, info)
        if not reader.step:
            self._window_start_slot = reader.slot
        rank, cqi = link.read(observation, "ri"), link.read(observation, "cqi")
        ceiling = link.level_of_cqi[cqi] if cqi else _START_MCS
        if link.max_transmissions == 1:
            return link.action(rank, ceiling)
        for outcome in reader.outcomes(attempt=1):
            self._sent += 1
            self._failed += not outcome.ack
        mcs = min(self._mcs, ceiling)
        if (reader.slot - self._window_start_slot) * link.slot_ms >= self.window_ms:
            if self._sent:
                self._bler = 0.9 * self._bler + 0.1 * self._failed / self._sent
            busy = self._sent > _FEW_BLOCKS
            if self._bler < self.lower_bler and busy and mcs < ceiling:
                mcs += 1
            elif (self._bler > self.upper_bler and mcs > _FLOOR_MCS) or (not busy and mcs > _START_MCS):
                mcs -= 1
            self._mcs = mcs
            self._sent, self._failed, self._window_start_slot = 0, 0, reader.slot
        return link.action(rank, mcs)
