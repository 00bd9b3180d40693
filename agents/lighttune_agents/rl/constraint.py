"""A BLER constraint for RL: a failed first attempt costs a Lagrange multiplier, which dual ascent finds."""

import math

import numpy as np

from lighttune_gym.config.ceiling import AIM

_ROOM = 0.6  # The constraint is on the mean over links, and the ceiling is on the worst kind of link.
_RATE, _PRICES = 0.004, (0.05, 3000.0)


class Constraint:
    """Prices are in shares of a step's usual reward, for a step whose blocks all fail.

    Attributes:
        log_price: What a checkpoint keeps.
    """

    def __init__(self, bler_ceiling: float, step_slots: float) -> None:
        self.target = _ROOM * AIM * bler_ceiling
        self._step_slots = step_slots
        self.log_price = math.log(0.05 / self.target)

    @property
    def price(self) -> float:
        """The Lagrange multiplier."""
        return math.exp(self.log_price)

    def take(self, sent: float, failed: float) -> None:
        """Move the price by the first attempts of a step."""
        excess = np.clip(failed / max(sent, 1) / self.target - 1, -1, 3)
        rate = _RATE * (1 if self._step_slots == 1 else 5)  # A UE has few steps.
        self.log_price = float(np.clip(self.log_price + rate * excess, *np.log(_PRICES)))
