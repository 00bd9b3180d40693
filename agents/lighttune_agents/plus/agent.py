"""lighttune-plus: it predicts every format's chances, and takes the one that serves the link or the queue best."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.plus.choice import OUTLOOK, Queue, best_for_link, best_for_queue
from lighttune_agents.plus.forecast import KIND
from lighttune_agents.plus.outer_loop import InferredLoop
from lighttune_agents.plus.predictor import Predictor
from lighttune_agents.plus.reports import FEATURE_NAMES, N_FIRST_FEATURES
from lighttune_agents.plus.verdict import SUMMARY_NAMES
from lighttune_agents.protocol import BlerTarget, Info, Share, parameters, within
from lighttune_agents.weights import Shipped, check_features, load_weights
from lighttune_gym import LinkInfo

# So many steps at twice the target add 1 to the debt. A gNB starts with fewer: it has to find its price early, or the
# NACKs of the first second would break the ceiling of a short episode.
_DEBT_STEPS, _FIRST_DEBT_STEPS, _DEBT_STEPS_GROWTH = {"ue": 12, "slot": 600}, 100, 0.2
_BURST_GAP_SLOTS = 12  # a longer wait for a grant is one for data, not for the scheduler
_Price = Annotated[float, within(0, 100, "a price")]
_ANY_CELL = ("cell-ftp", "cell-xr")


@parameters
class Plus(Predictor, Shipped):
    """Chooses among all ranks and levels. `Predictor` has further parameters.

    Args:
        bler_target: A ceiling on the long-run first-transmission BLER; none by default.
        margin_db: Taken off every predicted SINR.
        curiosity: The share of its bits that is added to a rank of which nothing was heard.
        loop_price: At a UE, what a NACK's price rises by for each dB that the gNB's own loop takes off.
        airtime_price, delay_price: In a cell, the weights of the PRBs taken from others, and of a retransmission.
        all_ranks, minds_queue: Switch an idea off, for the ablation.
    """

    bler_target: BlerTarget | None = None
    margin_db: Annotated[float, within(-10, 10, "dB")] = 0.0
    curiosity: Share = 0.01
    loop_price: _Price = 0.04
    airtime_price: _Price = 0.5
    delay_price: _Price = 0.7
    all_ranks: bool = True
    minds_queue: bool = True
    weights: Path | None = None

    stem = KIND
    families: ClassVar = ("ue", "slot", "cell")
    search_space: ClassVar[dict[str, Any]] = {
        "margin_db": "-0.4:0.4",
        "curiosity": (0.0, 0.01, 0.02, 0.04),
        "loop_price": {"ue": "0.005:0.2:log", "slot": (0.04,)},
        "airtime_price": {"ue": (0.5,), "slot": (0.5,), **dict.fromkeys(_ANY_CELL, "0.1:5:log")},
        "delay_price": {"ue": (0.7,), "slot": (0.7,), **dict.fromkeys(_ANY_CELL, "0.15:3:log")},
    }

    @property
    def files(self) -> list[Path]:
        """The files that the agent may read. A cell's gNB has the weights of the slot family."""
        return sorted({self.weights_for(family) for family in ("ue", "slot")})

    def reset(self, link: LinkInfo, seed: int) -> None:
        path, names = self.weights_for(link.family), FEATURE_NAMES[link.family]
        arrays, about = load_weights(path, KIND, link.family)
        is_first_release = "refining" not in arrays
        check_features(path, about, names[:N_FIRST_FEATURES] if is_first_release else [*names, *SUMMARY_NAMES])
        self.begin(link, arrays, N_FIRST_FEATURES if is_first_release else len(names))
        self._outlook, self._rows = np.zeros(len(self._table), OUTLOOK), np.arange(link.n_actions)
        self._loop = InferredLoop(link, self._table, self.loop_price) if link.gnb_outer_loop else None
        self._minds_queue = self.minds_queue and self._has_queue and link.cell and link.cell.traffic != "full"
        self._favours, self._grant_slots = np.ones(4, np.float32), 1.3
        self.predicted_bler = self._price = self._debt = 0.0

    def act(self, observation: np.ndarray, info: Info) -> int:
        self.predict(observation, info)
        if self.bler_target is not None:
            self._reprice(self.bler_target)
        if self._reader.has_new_report and len(self._link.ranks) > 1:
            self._favour_ranks()
        judged = self.verdict, self._table, self.margin_db, self._favours, self._outlook
        price, rows = self._price, self._rows
        if self._loop:
            self._loop.listen(info)
            price, rows = price + self._loop.price, self._loop.rows
        if self._minds_queue and (cell := self._link.cell):
            action = best_for_queue(*judged, cell.block_bits(self._reader.slot), price, self._queue(observation))
        else:
            action = best_for_link(*judged, rows, price, self._link.family == "slot")
        self.predicted_bler = self._outlook["bler"].item(rows.item(action))
        return action

    def _favour_ranks(self) -> None:
        if self.all_ranks:  # The summary's doubt runs from -1, for a known rank, to 1.
            self._favours[:] = 1 + self.curiosity * (self._summary["rank_doubt"][0] + 1) / 2
        else:
            self._favours[:] = np.arange(1, 5) == self._reported_rank

    def _queue(self, observation: np.ndarray) -> Queue:
        link = self._link
        assert link.cell
        if 0 < (waited_slots := link.read(observation, "slots_since_grant")) < _BURST_GAP_SLOTS:
            self._grant_slots += (waited_slots - self._grant_slots) / 32
        time_left = -1.0
        if link.cell.budget_ms is not None:
            slots_left = (link.cell.budget_ms - link.read(observation, "head_delay_ms")) / link.slot_ms
            time_left = 1 + max(slots_left - 1, 0.0) / self._grant_slots
        return Queue(
            bits=float(round(link.read(observation, "queue_bits"))),
            free_prbs=link.read(observation, "free_prbs"),
            round_trip=(link.harq_delay_slots + 1.5) / self._grant_slots,
            time_left=time_left,
            airtime_price=self.airtime_price,
            delay_price=self.delay_price,
        )

    def _reprice(self, target: float) -> None:
        """Raise the price of a NACK while there are too many, and lower it otherwise."""
        link = self._link
        excess = sum(tally.nacks - target * (tally.acks + tally.nacks) for tally in self._reader.tallies())
        excess /= link.csi_period_slots if link.family == "ue" else 1
        debt_steps = min(_FIRST_DEBT_STEPS + _DEBT_STEPS_GROWTH * self._reader.step, _DEBT_STEPS[link.family])
        # Some credit is kept, so that a burst on a calm link costs nothing; debt is limited, so that an outage ends.
        self._debt = min(max(self._debt + excess / (target * debt_steps), -1.0), 8.0)
        self._price = math.expm1(max(self._debt, 0.0)) / 4
