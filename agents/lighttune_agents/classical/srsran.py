"""The OLLA of srsRAN Project's gNB, as of February 2026, written from its description: an offset on the CQI scale.

Two things differ, because the environment has no such action: at CQI 0 it sends the lowest MCS instead of nothing,
and it cancels no retransmissions when the report drops.
"""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.protocol import BlerTarget, Info, parameters, within
from lighttune_gym import LinkInfo, Reader


@parameters
class Srsran:
    """Adds `offset_cqi` to the reported CQI. Retransmissions' ACK/NACKs count too."""

    bler_target: BlerTarget = 0.01
    ack_step_cqi: Annotated[float, within(0, 1, "CQI steps")] = 0.001
    max_offset_cqi: Annotated[float, within(0, 15, "CQI steps")] = 4.0

    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": "0.02:0.7:log",
        "ack_step_cqi": "0.0003:0.1:log",
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._reader, self.offset_cqi = link, Reader(link), 0.0

    def act(self, observation: np.ndarray, info: Info) -> int:
        link = self._link
        self._reader.take(observation, info)
        for outcome in self._reader.outcomes():
            mcs = outcome.action % len(link.levels)
            if outcome.ack and mcs != link.levels[-1]:
                self.offset_cqi += self.ack_step_cqi
            elif not outcome.ack and mcs != 0:
                self.offset_cqi -= self.ack_step_cqi * (1 - self.bler_target) / self.bler_target
            self.offset_cqi = min(max(self.offset_cqi, -self.max_offset_cqi), self.max_offset_cqi)
        cqi = link.read(observation, "cqi")
        whole, part = divmod(min(max(cqi + self.offset_cqi, 1), 15), 1)
        low, high = link.level_of_cqi[int(whole)], link.level_of_cqi[min(int(whole) + 1, 15)]
        return link.action(link.read(observation, "ri"), int(low + part * (high - low)) if cqi else 0)
