"""A quantile of the prediction's error, adapted online: adaptive conformal inference (Gibbs and Candès, 2021).

A running mean predicts each report. The margin is a quantile of the recent errors, whose level rises after each report
that falls below the margin. Cohen et al. (2023) use the same idea to schedule URLLC. A window cannot show a quantile
beyond its own length, so `backoff_db` stands for the rest of the tail.
"""

import math
from typing import Annotated, ClassVar

import numpy as np

from lighttune_agents.classical.margins.rule import MARGIN, MarginRule, begin_margin, choose, go_by, one_layer_db
from lighttune_agents.rules import Events, Link, Record, Report, SearchSpace, Share, helper, parameters, record, within

_MAX_WINDOW = 1024
_STATE = record(
    margin=MARGIN,
    miss_share=float,
    gain=float,
    mean_weight=float,
    window=int,
    mean_db=float,
    level=float,  # of the quantile
    quantile_db=float,
    n_errors=int,
    errors_db=(float, _MAX_WINDOW),  # a ring
    ranked=(np.int16, _MAX_WINDOW),  # its places, by ascending error
)


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    deviations = begin_margin(state.margin, link, settings)
    state.miss_share = settings.bler_target if math.isnan(settings.miss_share) else settings.miss_share
    state.level = state.miss_share
    if math.isnan(settings.backoff_db):
        state.margin.backoff_db = 1.5 * max(deviations - 1.5, 0.0)


@helper
def _enter(state: Record, error_db: float) -> None:
    """Put an error among the sorted ones, in place of the oldest."""
    errors_db = state.errors_db
    ranked = state.ranked
    place = state.n_errors % state.window
    count = min(state.n_errors + 1, state.window)
    at = state.n_errors
    if state.n_errors >= state.window:
        at = 0
        while ranked[at] != place:
            at += 1
    errors_db[place] = error_db
    state.n_errors += 1
    while at > 0 and errors_db[ranked[at - 1]] > error_db:
        ranked[at] = ranked[at - 1]
        at -= 1
    while at < count - 1 and errors_db[ranked[at + 1]] < error_db:
        ranked[at] = ranked[at + 1]
        at += 1
    ranked[at] = place


@helper
def on_report(state: Record, link: Link, report: Report) -> None:
    state.margin.n_reports += 1
    error_db = one_layer_db(report) - state.mean_db
    state.mean_db += max(state.mean_weight, 1 / state.margin.n_reports) * error_db
    if state.margin.n_reports > 1:
        state.level += state.gain * (state.miss_share - (error_db < state.quantile_db))
        _enter(state, error_db)
        count = min(state.n_errors, state.window)
        state.quantile_db = state.errors_db[state.ranked[min(max(int(state.level * count), 0), count - 1)]]
    go_by(state.margin, report.rank, state.mean_db + state.quantile_db)


@parameters
class Conformal(MarginRule):
    """Holds the share of reports that fall below its prediction at `miss_share`, by default the BLER target.

    Args:
        gain: The step of the quantile's level.
    """

    miss_share: Annotated[float | None, within(1e-6, 0.5, "a share")] = None
    gain: Share = 0.002
    window: Annotated[int, within(1, _MAX_WINDOW, "a number of reports")] = 512
    mean_weight: Share = 0.05
    backoff_db: Annotated[float | None, within(-10, 40, "dB")] = None

    search_space: ClassVar[SearchSpace] = {
        "miss_share": "0.000001:0.5:log",
        "gain": "0.00001:0.1:log",
        "window": f"16:{_MAX_WINDOW}:log",
        "mean_weight": "0.0005:1.0:log",
        "backoff_db": "-6.0:16.0",
    }

    state_type = _STATE
    events = Events(choose, start, on_report)
