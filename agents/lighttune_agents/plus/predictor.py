"""The half of lighttune-plus that predicts: from reports and ACK/NACKs to the SINR that each format will meet."""

from itertools import product
from typing import Annotated, Any

import numpy as np

from lighttune_agents.plus import belief, verdict
from lighttune_agents.plus.forecast import SHAPE, WIDTH, Network, PastForecasts, network_of, sent_table, write_forecast
from lighttune_agents.plus.reports import statistics_for
from lighttune_agents.protocol import Info, Share, parameters, within
from lighttune_agents.weights import Arrays
from lighttune_gym import LinkInfo, Reader
from lighttune_gym.jit import kernel

_GROUPS_PER_PERIOD = 12
_STEADY_DB = 0.2  # what the forecast's mean is off by when reports are true
_DRIFTS = ((8.0, 400.0), (5.0, 4000.0))  # dB and slots, of the filters that ignore the reports
_MOST_FADING_DB = 2.0  # The rest of an old report's deviation is the drift that those filters follow themselves.
_Slots = Annotated[float, within(0.1, 1e9, "a number of slots")]
_USUAL_REFINING = {"ue": 0.0, "slot": 0.0}
_Db = Annotated[float, within(0, 30, "dB")]


@kernel
def _predict(
    first: Network,
    features: np.ndarray,
    base_db: np.ndarray,
    sharpness: float,
    forecast: np.ndarray,
    filters: np.ndarray,
    histories: np.ndarray,
    slot: float,
    rank: int,
    trust: float,
    summaries: np.ndarray,
    inputs: np.ndarray,
    out: np.ndarray,
) -> None:
    write_forecast(first, features, base_db, sharpness, forecast)
    verdict.join(filters, histories[0], forecast, slot, trust, summaries[0], out)
    verdict.summarise(filters, histories[0], forecast, rank, summaries[0])
    verdict.gather(first, summaries.view(np.float32), inputs)


@parameters
class Predictor:
    """The second network was trained with these defaults.

    Args:
        rank_db, slow_slots, fast_share, fast_slots: The filters' priors; see `belief.FILTER`.
        bias_db, burst_db: The size of a bias in the reports, and of bursts that they miss, should there be any.
        doubt: The prior odds of each of those two, and of a drift that the reports are too rare to show.
        sharpness: Divides the forecast's deviation, which also holds what ACK/NACKs later explain.
        trust: The share of the fading seen in ACK/NACKs that is counted; the reports tell some of it too.
        refining: The share of the second network's correction that counts. By default all at a UE and none at a gNB:
            it was trained on an OLLA's outcomes, and on a gNB's own it helps against a neighbour but spoils the
            calibration under biased reports.
        learns, counts_harq, weighs_reports: Switch an idea off, for the ablation.

    Attributes:
        verdict: The SINR that the coming step will meet, laid out as a forecast.
    """

    rank_db: _Db = 0.4
    slow_slots: _Slots = 10_000.0
    fast_share: Share = 0.9
    fast_slots: _Slots = 15.0
    bias_db: _Db = 3.0
    burst_db: _Db = 3.0
    doubt: Annotated[float, within(1e-6, 100, "odds")] = 0.05
    sharpness: Annotated[float, within(0.1, 10, "a factor")] = 1.2
    trust: Share = 0.6
    learns: bool = True
    refining: Share | None = None
    counts_harq: bool = True
    weighs_reports: bool = True

    def begin(self, link: LinkInfo, arrays: Arrays, n_features: int) -> None:
        """Start an episode with a weights file's networks, of which the first takes so many features."""
        self._link, self._reader, self._n_features = link, Reader(link), n_features
        self._reports = statistics_for(link, latest_only=not self.weighs_reports)
        self._first = network_of(arrays["weights"])
        self._refining = _USUAL_REFINING[link.family] if self.refining is None else self.refining
        self._second = network_of(arrays["refining"]) if self._refining and "refining" in arrays else None
        self._table = sent_table(link, link.max_transmissions if self.counts_harq else 1)
        self._filters, self._history = self._fresh_filters(), np.zeros(1, belief.HISTORY)
        # A modem's control channels lose about one grant or ACK in a hundred.
        self._history["false_nacks"] = 0.002 if link.dmrs_symbols is None else 0.015
        self._forecasts, self._summary = PastForecasts(), np.zeros(1, verdict.SUMMARY)
        self.inputs = np.zeros(WIDTH + len(verdict.SUMMARY_NAMES), np.float32)
        self.verdict = np.zeros(SHAPE, np.float32)
        is_ue = link.family == "ue"
        self._to_the_middle_slots = link.csi_period_slots / 2 if is_ue else 0.0
        self._group = -(-link.csi_period_slots // _GROUPS_PER_PERIOD) if is_ue else 1
        self._has_queue, self._reported_rank, self._reported_bits = "queue_bits" in link.fields, 1, 1.0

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

    @property
    def updates(self) -> int:
        """How many groups of outcomes the filters have taken."""
        return int(self._history["count"][0])

    def predict(self, observation: np.ndarray, info: Info) -> None:
        """Take a step's report and outcomes, and write `verdict`."""
        link, reader, reports, past = self._link, self._reader, self._reports, self._forecasts
        reader.take(observation, info)
        info, slot = reader.info, reader.slot
        if self.learns:
            heard = info["harq_feedback"], self._sent_rows(info), info["harq_attempt"], info["harq_slot"]
            belief.learn(self._filters, self._history, *heard, past.values, past.first_slots, self._table, self._group)
        reports.enter_step(observation, slot, reader.has_new_report)
        if reader.has_new_report:
            reports.enter_report(observation, report := reader.report())
            self._reported_rank = report.rank
            if self._has_queue:
                self._reported_bits = link.block_bits.item(link.action(report.rank, link.level_of_cqi[report.cqi]))
        if self._has_queue:
            shares = (
                link.read(observation, "queue_bits") / self._reported_bits,
                link.read(observation, "free_prbs") / link.n_prb,
            )
            self._summary["band_share"] = np.log(max(min(*shares, 1.0), 0.01))
        _predict(
            self._first,
            reports.features[: self._n_features],
            reports.base_db,
            self.sharpness,
            past.add(slot, reader.answered_slot),
            self._filters,
            self._history,
            slot + self._to_the_middle_slots,
            self._reported_rank - 1,
            self.trust,
            self._summary,
            self.inputs,
            self.verdict,
        )
        if self._second:
            verdict.refine(self._second, self.inputs, self._refining, self.verdict)

    def _sent_rows(self, info: Info) -> Any:
        if not self._link.gnb_outer_loop:
            return info["harq_action"]
        n_mcs = len(self._table) // len(self._link.ranks)
        return info["harq_action"] // len(self._link.levels) * n_mcs + info["harq_mcs"]
