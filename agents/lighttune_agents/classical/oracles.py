"""Two agents that see the channel. They bound what is possible, and are shown but never ranked."""

from typing import ClassVar

import numpy as np
from scipy.ndimage import uniform_filter1d

from lighttune_agents.protocol import Info, parameters
from lighttune_gym import Hindsight, LinkInfo

_RATE_WEIGHT = 1 / 32
_CANDIDATES, _CLOSE = 8, 0.93  # at most so many actions, within this share of the best estimate, are played in full
_LOOP_SLOTS = 1.1  # that a block takes under the gNB's loop, which holds a BLER of 10 %
_SMOOTHING_STEPS = (1, 3, 9)


def _as_the_loop_would(link: LinkInfo, delivered: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return each action's throughput, but none where the gNB's loop would not let it stand."""
    rates = link.block_bits * delivered / slots
    return np.where(slots <= _LOOP_SLOTS, rates, 1e-9 * rates)


def _steady_candidates(link: LinkInfo, outlook: np.ndarray) -> list[int]:
    """Return an action for each rank: under the gNB's loop, a constant level decides only where the loop starts."""
    rates = _as_the_loop_would(link, *outlook.mean(axis=1))
    return [int(np.where(link.action_rank == rank, rates, -1).argmax()) for rank in link.ranks]


def _plan_beside_the_loop(link: LinkInfo, hindsight: Hindsight) -> np.ndarray:
    """Return the best of some sequences of reports, each played in full, since the loop answers to them."""
    outlook = hindsight.outlook
    plans = [np.full(outlook.shape[1], action) for action in _steady_candidates(link, outlook)]
    for width in _SMOOTHING_STEPS:
        rates = _as_the_loop_would(link, *uniform_filter1d(outlook, width, axis=1))
        plans += [np.where(link.action_rank <= rank, rates, -1).argmax(axis=1) for rank in link.ranks]
    return plans[hindsight.delivered_bits(np.array(plans)).argmax()]


class _Oracle:
    oracle: ClassVar = True
    _hindsight: Hindsight | None = None

    def foresee(self, hindsight: Hindsight) -> None:
        """Take the coming episode; the harness calls this before `reset`."""
        self._hindsight = hindsight

    @property
    def _episode(self) -> Hindsight:
        if self._hindsight is None:
            raise ValueError("an oracle needs the coming channel; run it with lighttune_benchmarks.evaluate")
        return self._hindsight


@parameters
class Genie(_Oracle):
    """Knows each coming step's channel, though not its decoding draws, and picks the action of most throughput."""

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._steps = link, zip(*self._episode.outlook, strict=True)
        self._bits_per_slot = 0.0
        self._plan = iter(_plan_beside_the_loop(link, self._episode).tolist()) if link.gnb_outer_loop else None

    def act(self, observation: np.ndarray, info: Info) -> int:
        if self._plan:
            return next(self._plan)
        delivered, slots = next(self._steps)
        bits = self._link.block_bits * delivered
        if self._link.family == "ue" or not self._bits_per_slot:
            action = int((bits / slots).argmax())
        else:
            # A retransmission displaces a later block, which is worth the recent mean.
            action = int((bits - self._bits_per_slot * slots).argmax())
        rate = float(bits[action] / slots[action])
        self._bits_per_slot += (_RATE_WEIGHT if self._bits_per_slot else 1) * (rate - self._bits_per_slot)
        return action


@parameters
class BestFixed(_Oracle):
    """The constant action that delivers most in this very episode."""

    def reset(self, link: LinkInfo, seed: int) -> None:
        delivered, slots = self._episode.outlook
        estimates = link.block_bits * np.mean(delivered / slots, axis=0)
        ranked = np.argsort(-estimates, kind="stable")[:_CANDIDATES]
        candidates = ranked[estimates[ranked] >= _CLOSE * estimates.max()].tolist()
        if link.gnb_outer_loop:
            candidates = _steady_candidates(link, self._episode.outlook)
        self._action = candidates[self._episode.delivered_bits(candidates).argmax() if candidates[1:] else 0]

    def act(self, observation: np.ndarray, info: Info) -> int:
        return self._action
