"""lighttune-plus: a small network forecasts each rank's SINR with its uncertainty, and ACK/NACKs correct it."""

import math
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.plus import belief
from lighttune_agents.plus.forecast import KIND, N_HIDDEN, WIDTH, PastForecasts, action_table, run_network
from lighttune_agents.plus.reports import FEATURE_NAMES, statistics_for
from lighttune_agents.protocol import BlerTarget, Info, Share, parameters, within
from lighttune_agents.weights import Shipped, load_weights
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.jit import kernel

_GROUPS_PER_PERIOD = 16
_STEADY_DB = 0.2  # what the forecast's mean is off by when reports are true
_DEBT_STEPS = {"ue": 12, "slot": 600}  # so many steps at twice the target add 1 to the debt
_Slots = Annotated[float, within(0.1, 1e9, "a number of slots")]
_Db = Annotated[float, within(0, 30, "dB")]


@kernel
def _choose(outlook: np.ndarray, bits: np.ndarray, price: float, per_block: bool) -> int:
    """Return the action of most throughput, less `price` times the best throughput for each unit of BLER."""
    best_rate, best, best_value = 0.0, 0, -np.inf
    for action in range(len(bits)):
        best_rate = max(best_rate, bits[action] * outlook[action]["delivered"] / outlook[action]["slots"])
    for action in range(len(bits) if best_rate > 1 else 0):
        delivered_bits, slots = bits[action] * outlook[action]["delivered"], outlook[action]["slots"]
        worth = delivered_bits - best_rate * slots if per_block else delivered_bits / slots
        value = worth - price * best_rate * outlook[action]["bler"]
        if value > best_value:
            best, best_value = action, value
    return best


@parameters
class Plus(Shipped):
    """Chooses among all ranks and levels by expected throughput.

    Args:
        bler_target: A ceiling on the long-run first-transmission BLER; none by default.
        rank_db, slow_slots, fast_share, fast_slots: The filters' priors; see `belief.FILTER`.
        bias_db, burst_db: The size of a bias in the reports, and of bursts that they miss, should there be any.
        doubt: The prior odds of each of those two.
        sharpness: Divides the forecast's deviation, which also holds what ACK/NACKs later explain.
        trust: The share of the fading seen in ACK/NACKs that is counted; the reports tell some of it too.
        learns, all_ranks, counts_harq, weighs_reports: Switch an idea off, for the ablation.
    """

    bler_target: BlerTarget | None = None
    rank_db: _Db = 0.4
    slow_slots: _Slots = 20_000.0
    fast_share: Share = 0.9
    fast_slots: _Slots = 15.0
    bias_db: _Db = 3.0
    burst_db: _Db = 3.0
    doubt: Annotated[float, within(1e-6, 100, "odds")] = 0.02
    sharpness: Annotated[float, within(0.1, 10, "a factor")] = 1.2
    trust: Share = 0.6
    learns: bool = True
    all_ranks: bool = True
    counts_harq: bool = True
    weighs_reports: bool = True
    weights: Path | None = None

    stem = KIND
    search_space: ClassVar[dict[str, Any]] = {
        "bler_target": (None, 0.08, 0.1),
        "rank_db": (0.2, 0.4, 0.7),
        "slow_slots": (2000.0, 10_000.0, 50_000.0),
        "sharpness": (1.0, 1.2, 1.4),
        "trust": (0.3, 0.6, 1.0),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        self._link, self._reader = link, Reader(link)
        self._reports = statistics_for(link, latest_only=not self.weighs_reports)
        arrays, _ = load_weights(self.weights_for(link.family), KIND, link.family, FEATURE_NAMES[link.family])
        self._weights = arrays["weights"]
        self._work = np.zeros((N_HIDDEN + 1, WIDTH), np.float32)
        self._actions = action_table(link, link.max_transmissions if self.counts_harq else 1)
        self._filters, self._gain = self._fresh_filters(), np.zeros(belief.N_PARTS)
        self._outlook = np.zeros(link.n_actions, belief.OUTLOOK)
        is_ue = link.family == "ue"
        self._forecasts = PastForecasts()
        self._step_slots = float(link.csi_period_slots if is_ue else 1)
        self._ahead_slots = link.harq_delay_slots + (link.csi_delay_slots + link.csi_period_slots / 2 if is_ue else 0.0)
        self._group = max(link.csi_period_slots // _GROUPS_PER_PERIOD, 4) if is_ue else 1
        self.updates = 0
        self.predicted_bler = self._price = self._debt = 0.0

    def _fresh_filters(self) -> np.ndarray:
        fast = [(self.fast_slots / 5, 0.0), (self.fast_slots, 0.0), (4 * self.fast_slots, 0.0), (50.0, self.burst_db)]
        kinds = list(product((_STEADY_DB, max(self.bias_db, 2 * _STEADY_DB)), fast))
        filters = np.zeros(len(kinds), belief.FILTER)
        for one, (slow_db, (fast_slots, fast_db)) in zip(filters, kinds, strict=True):
            one["slow_db"], one["rank_db"], one["slow_slots"] = slow_db, self.rank_db, self.slow_slots
            one["fast_share"], one["fast_db"], one["fast_slots"] = self.fast_share, fast_db, fast_slots
            one["covariance"] = np.diag([self.rank_db] * 4 + [slow_db, 1.0]) ** 2
            one["prior_weight"] = (1.0 if slow_db == _STEADY_DB else self.doubt) * (self.doubt if fast_db else 1.0)
        filters["weight"] = filters["prior_weight"] = filters["prior_weight"] / filters["prior_weight"].sum()
        return filters

    def act(self, observation: np.ndarray, info: Info) -> int:
        link, reader, reports = self._link, self._reader, self._reports
        reader.take(observation, info)
        past = self._forecasts
        if self.learns:
            info = reader.info
            heard = info["harq_feedback"], info["harq_action"], info["harq_attempt"], info["harq_slot"]
            self.updates += belief.learn(
                self._filters,
                *heard,
                past.values,
                past.first_slots,
                self._actions,
                self._step_slots,
                self._group,
                self._gain,
            )
        if self.bler_target is not None:
            self._reprice(self.bler_target)
        if reader.has_new_report:
            reports.enter_report(observation, reader.report())
        reports.enter_step(observation)
        forecast = past.add(reader.slot, reader.answered_slot)
        run_network(self._weights, reports.features, reports.base_db, self.sharpness, self._work, forecast)
        belief.assess(self._filters, forecast, self._actions, self._ahead_slots, self.trust, self._outlook)
        bits = (
            link.block_bits if self.all_ranks else link.block_bits * (link.action_rank == link.read(observation, "ri"))
        )
        action = _choose(self._outlook, bits, self._price, link.family == "slot")
        self.predicted_bler = self._outlook["bler"].item(action)
        return action

    def _reprice(self, target: float) -> None:
        """Raise the price of a NACK while there are too many, and lower it otherwise."""
        link = self._link
        tallies = self._reader.tallies()
        excess = sum(tally.nacks - target * (tally.acks + tally.nacks) for tally in tallies) / self._step_slots
        # Some credit is kept, so that a burst on a calm link costs nothing; debt is limited, so that an outage ends.
        self._debt = min(max(self._debt + excess / (target * _DEBT_STEPS[link.family]), -1.0), 8.0)
        self._price = math.expm1(max(self._debt, 0.0)) / 4
