"""The network's forecast of the SINR that a block will meet.

That SINR depends on the block: a high code rate suffers more from fades, and each modulation saturates elsewhere. So
for each rank, and for the first attempt and later ones, a forecast has a mean for each of four modulations, a slope
over the code rate, and a standard deviation, all in dB.
"""

import math
from typing import Any

import numpy as np

from lighttune_agents.lighttune.dense import mlp
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel
from lighttune_gym.nr import mcs_schemes

KIND = "lighttune-plus"
WIDTH, N_HIDDEN = 64, 2
SLOPE, DEVIATION = 4, 5
SHAPE = (4, 2, 6)
MEAN_SCALE_DB = 3.0
LOG_DEVIATIONS = (-4.0, 2.5)


def action_table(link: LinkInfo, attempts: int) -> np.ndarray:
    """Return what the kernels need of each action."""
    by_attempt = (np.float32, (attempts,))
    columns = [("bits", np.float32), ("rate", np.float32), ("rank", np.int16), ("modulation", np.int16)]
    table = np.zeros(
        link.n_actions, np.dtype([*columns, ("half_db", *by_attempt), ("width_db", *by_attempt)], align=True)
    )
    schemes = [mcs_schemes(link.mcs_table)[mcs] for mcs in link.action_mcs.tolist()]
    table["bits"], table["rank"] = link.block_bits, link.action_rank - 1
    table["modulation"] = [min(scheme.bits_per_symbol // 2 - 1, 3) for scheme in schemes]
    table["rate"] = [2 * (scheme.rate_x1024 / 1024 - 0.6) for scheme in schemes]  # centred, and of about unit size
    table["half_db"], table["width_db"] = link.half_point_db[:, :attempts], link.width_db[:, :attempts]
    return table


@kernel
def run_network(
    weights: np.ndarray, features: np.ndarray, base_db: np.ndarray, sharpness: float, work: np.ndarray, out: np.ndarray
) -> None:
    """Write a forecast; `work` is [N_HIDDEN + 1, WIDTH]."""
    outputs = work[N_HIDDEN][: out.size]
    mlp(weights, features, work[:N_HIDDEN], outputs)
    for rank in range(SHAPE[0]):
        for attempt in range(SHAPE[1]):
            own = outputs[(rank * SHAPE[1] + attempt) * SHAPE[2] :]
            for column in range(DEVIATION):
                out[rank, attempt, column] = MEAN_SCALE_DB * own[column] + base_db[rank] * (column < SLOPE)
            out[rank, attempt, DEVIATION] = (
                math.exp(min(max(own[DEVIATION], LOG_DEVIATIONS[0]), LOG_DEVIATIONS[1])) / sharpness
            )


@helper
def expected_margin_db(forecast: np.ndarray, action: Any, attempt: int) -> tuple[float, float]:
    """Return how far above its half point an action is expected to be, and the standard deviation of that."""
    own = forecast[action["rank"], min(attempt, 1)]
    return own[action["modulation"]] + own[SLOPE] * action["rate"] - action["half_db"][attempt], own[DEVIATION]


class PastForecasts:
    """Keeps each step's forecast until the transmissions of that step have been answered.

    Attributes:
        values: [place, *SHAPE], oldest first from some place on, and then around the end.
        first_slots: [place] from which each was in force.
    """

    def __init__(self) -> None:
        self.values, self.first_slots = np.zeros((2, *SHAPE), np.float32), np.full(2, -1)
        self._oldest, self._answered_slot = 0, -1

    def add(self, slot: int, answered_slot: int) -> np.ndarray:
        """Return the place for the forecast that is in force from a slot on."""
        self._answered_slot = max(self._answered_slot, answered_slot)
        place = self._oldest
        if self.first_slots[(place + 1) % len(self.values)] > self._answered_slot + 1:  # The oldest is still needed.
            self.values = np.insert(self.values, place, 0, axis=0)
            self.first_slots = np.insert(self.first_slots, place, -1)
        self.first_slots[place] = slot
        self._oldest = (place + 1) % len(self.values)
        return self.values[place]


@helper
def place_for(slot: int, first_slots: np.ndarray) -> int:
    """Return the place among `PastForecasts` of the one that was in force in a slot."""
    found, found_slot = 0, -1
    for place in range(len(first_slots)):
        if found_slot < first_slots[place] <= slot:
            found, found_slot = place, first_slots[place]
    return found
