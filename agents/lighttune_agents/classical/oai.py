"""The MCS rule of OpenAirInterface's gNB, as of its `develop` branch of March 2024, written from its description.

A window's BLER steps the MCS by one, and the CQI is only a ceiling. It counts first retransmissions; we count the NACKs
that cause them.
"""

from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.protocol import Info, Share, parameters, within
from lighttune_agents.table import first_attempts
from lighttune_gym import LinkInfo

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
        self._sent = self._failed = self._slots = 0
        self._age_slots: int | None = None

    def act(self, observation: np.ndarray, info: Info) -> int:
        link = self._link
        rank, cqi, age_slots = (link.read(observation, name) for name in ("ri", "cqi", "csi_age_slots"))
        if self._age_slots is not None:  # In TDD a step may span several slots; the report's age tells how many.
            self._slots += (age_slots - self._age_slots - 1) % link.csi_period_slots + 1
        self._age_slots = age_slots
        ceiling = link.level_of_cqi[cqi] if cqi else _START_MCS
        if link.max_transmissions == 1:
            return link.action(rank, ceiling)
        for _, nack in first_attempts(info):
            self._sent += 1
            self._failed += nack
        mcs = min(self._mcs, ceiling)
        if self._slots * link.slot_ms >= self.window_ms:
            if self._sent:
                self._bler = 0.9 * self._bler + 0.1 * self._failed / self._sent
            busy = self._sent > _FEW_BLOCKS
            if self._bler < self.lower_bler and busy and mcs < ceiling:
                mcs += 1
            elif (self._bler > self.upper_bler and mcs > _FLOOR_MCS) or (not busy and mcs > _START_MCS):
                mcs -= 1
            self._mcs = mcs
            self._sent = self._failed = self._slots = 0
        return link.action(rank, mcs)
