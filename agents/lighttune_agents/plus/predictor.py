"""The half of lighttune-plus that predicts: from reports and ACK/NACKs to the SINR that each format will meet."""

from itertools import product
from typing import Annotated, Any, NamedTuple

import numpy as np

from lighttune_agents.plus import belief
from lighttune_agents.plus.forecast import (
    SHAPE,
    Network,
    PastForecasts,
    network_of,
    past_forecasts,
    sent_table,
    write_forecast,
)
from lighttune_agents.plus.reports import FEATURE_COUNTS, STATISTICS, begin_statistics, enter_step
from lighttune_agents.plus.verdict import join
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import Step, read_whole
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper

_GROUPS_PER_PERIOD = 12
_STEADY_DB = 0.2  # what the forecast's mean is off by when reports are true
_DRIFTS = ((8.0, 400.0), (5.0, 4000.0))  # dB and slots, of the filters that ignore the reports
_MOST_FADING_DB = 2.0  # The rest of an old report's deviation is the drift that those filters follow themselves.
_Slots = Annotated[float, within(0.1, 1e9, "a number of slots")]
_Db = Annotated[float, within(0, 30, "dB")]


_N_FILTERS = 10
PREDICTOR: dict[str, Any] = {
    **dict.fromkeys(("sharpness", "tail_share", "trust"), float),
    **dict.fromkeys(("n_blocks", "updates"), int),  # An update is a group of outcomes that the filters have taken.
    "learns": bool,
    "statistics": STATISTICS,
    "history": belief.HISTORY,
    "forecast": (np.float32, SHAPE),  # from the reports alone
    "verdict": (np.float32, SHAPE),  # the SINR that the coming step will meet, laid out as a forecast
}


class Models(NamedTuple):
    """What the prediction works with, beside each row's record."""

    network: Network
    n_features: int
    table: np.ndarray  # of all that may be sent
    filters: np.ndarray  # [row, filter]
    past: PastForecasts
    group: int  # outcomes that are taken as one
    to_the_middle_slots: float  # of a step


@helper
def predict(own: Any, link: Any, step: Step, row: int, models: Models) -> None:
    """Take a step's outcomes and report, and write the verdict."""
    filters, history, statistics = models.filters[row], own["history"], own["statistics"]
    if own["learns"]:
        belief.learn(filters, history, link, step, row, models.past, models.table, models.group)
    enter_step(statistics, link, step, row)
    forecast = own["forecast"]
    inputs = statistics["features"]["inputs"][: models.n_features]
    write_forecast(models.network, inputs, statistics["base_db"], own["sharpness"], own["tail_share"], forecast)
    highest_rank, slot = link["ranks"][link["n_ranks"] - 1], step.slot[row] + models.to_the_middle_slots
    join(filters, history, forecast, highest_rank, slot, own["trust"], own["verdict"])
    own["updates"] = history["count"]
    if link["is_ue"] or read_whole(step, row, link["new_block"], 0):
        place, own["n_blocks"] = own["n_blocks"] % models.past.first_slots.shape[1], own["n_blocks"] + 1
        models.past.first_slots[row, place] = step.slot[row]
        for rank, attempt, column in np.ndindex(*SHAPE):
            models.past.values[row, place, rank, attempt, column] = forecast[rank, attempt, column]


@parameters
class Predictor(Compiled):
    """Forecasts from the reports, and corrects that by the outcomes.

    Args:
        rank_db, slow_slots, fast_share, fast_slots: The filters' priors; see `belief.FILTER`.
        bias_db, burst_db: The size of a bias in the reports, and of bursts that they miss, should there be any.
        doubt: The prior odds of each of those two, and of a drift that the reports are too rare to show.
        sharpness: Divides the forecast's deviation, which also holds what ACK/NACKs later explain.
        tail_share: Multiplies the tail's chance. The network has it for all links that look alike, and the filters
            find out whether this one is among those with bursts or blockages.
        trust: The share of the fading seen in ACK/NACKs that is counted; the reports tell some of it too.
        false_nacks: The least chance of a NACK, as from a missed grant.
        learns, counts_harq, weighs_reports: Switch an idea off, for the ablation.

    """

    rank_db: _Db = 0.4
    slow_slots: _Slots = 10_000.0
    fast_share: Share = 0.9
    fast_slots: _Slots = 15.0
    bias_db: _Db = 3.0
    burst_db: _Db = 3.0
    doubt: Annotated[float, within(1e-6, 100, "odds")] = 0.05
    sharpness: Annotated[float, within(0.1, 10, "a factor")] = 1.0
    tail_share: Share = 0.2
    trust: Share = 0.6
    false_nacks: Annotated[float, within(1e-6, 0.2, "a share")] = 0.005
    learns: bool = True
    counts_harq: bool = True
    weighs_reports: bool = True

    def begin(self, state: Any, link: LinkInfo) -> None:
        begin_statistics(state["statistics"], link, latest_only=not self.weighs_reports)
        state["history"]["false_nacks"] = self.false_nacks

    def models(self, link: LinkInfo, n_rows: int, weights: np.ndarray, n_features: int) -> Models:
        """Return them for a network that takes so many of the features."""
        step_slots = link.csi_period_slots if link.family == "ue" else 1
        return Models(
            network=network_of(weights, n_features == FEATURE_COUNTS[-1]),
            n_features=n_features,
            table=sent_table(link, link.max_transmissions if self.counts_harq else 1),
            filters=np.zeros((n_rows, _N_FILTERS), belief.FILTER),
            past=past_forecasts(link, n_rows, step_slots),
            group=-(-step_slots // _GROUPS_PER_PERIOD),
            to_the_middle_slots=step_slots / 2 if link.family == "ue" else 0.0,
        )

    def fill(self, link: LinkInfo, states: np.ndarray, tables: Any, rows: slice) -> None:
        tables[0].filters[rows] = self._fresh_filters()

    def _fresh_filters(self) -> np.ndarray:
        fast = [(self.fast_slots / 5, 0.0), (self.fast_slots, 0.0), (4 * self.fast_slots, 0.0), (50.0, self.burst_db)]
        slow = [(_STEADY_DB, self.slow_slots), (max(self.bias_db, 2 * _STEADY_DB), self.slow_slots)]
        kinds = [*product(slow, fast), *product(_DRIFTS, fast[1:2])]
        filters = np.zeros(len(kinds), belief.FILTER)
        filters["ignores_reports"][-len(_DRIFTS) :] = 1
        filters["most_deviation_db"] = np.where(filters["ignores_reports"], _MOST_FADING_DB, np.inf)
        for one, ((slow_db, slow_slots), (fast_slots, fast_db)) in zip(filters, kinds, strict=True):
            is_steady = slow_db == _STEADY_DB
            one["slow_db"], one["slow_slots"] = slow_db, slow_slots
            one["rank_db"], one["rank_slots"] = self.rank_db * (1 if is_steady else 2.5), self.slow_slots
            one["fast_share"], one["fast_db"], one["fast_slots"] = self.fast_share, fast_db, fast_slots
            one["covariance"] = np.diag([one["rank_db"]] * 4 + [slow_db, 1.0]) ** 2
            one["prior_weight"] = (1.0 if is_steady else self.doubt) * (self.doubt if fast_db else 1.0)
        filters["weight"] = filters["prior_weight"] = filters["prior_weight"] / filters["prior_weight"].sum()
        return filters
