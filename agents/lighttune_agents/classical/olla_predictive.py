"""OLLA behind a linear predictor of the next report. The predictor is textbook; its use here is our choice."""

from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import LOOP, Olla, choose, steer, take_report
from lighttune_agents.protocol.agent import Share, parameters, within
from lighttune_agents.protocol.step import MAX_RANK, Step, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import helper, kernel
from lighttune_gym.phy import sinr_db_at

_RIDGE = 3.0  # in reports: keeps the first fits near the mean


_MAX_ORDER = 32
_STATE = record(
    order=int,
    memory=float,
    recent=(float, (_MAX_ORDER + 1, MAX_RANK)),  # the latest report first; the ranks share one predictor
    moments=(float, (_MAX_ORDER + 1, _MAX_ORDER + 1)),  # of their deviations
    **LOOP,
)


@helper
def _solve(system: np.ndarray, order: int) -> None:
    """Solve positive definite equations in place; column `order` holds the right side, and then the solution."""
    for pivot in range(order):
        for row in range(order):
            factor = system[row, pivot] / system[pivot, pivot]
            for column in range(pivot, order + 1 if row != pivot else 0):
                system[row, column] -= factor * system[pivot, column]
    for row in range(order):
        system[row, order] /= system[row, row]


@helper
def _remember(own: Any, n_values: int) -> None:
    recent, means = own["recent"], own["filtered"]
    for lag in range(own["order"], -1, -1):
        for column in range(n_values):
            recent[lag, column] = (
                recent[lag - 1, column] if lag and own["csi"]["n_reports"] > 1 else own["reported"][column]
            )
    for lag in range(own["order"] + 1):
        for other in range(own["order"] + 1):
            product = 0.0
            for column in range(n_values):
                product += (recent[lag, column] - means[column]) * (recent[other, column] - means[column])
            own["moments"][lag, other] += product - own["moments"][lag, other] / own["memory"]


@helper
def _predict(own: Any, n_values: int, system: np.ndarray) -> None:
    order, moments = own["order"], own["moments"]
    ridge = _RIDGE * moments[0, 0] / min(own["csi"]["n_reports"], own["memory"]) + 1e-9
    for lag in range(order):
        for other in range(order):
            system[lag, other] = moments[lag + 1, other + 1] + ridge * (lag == other)
        system[lag, order] = moments[0, lag + 1]
    _solve(system, order)
    for column in range(n_values):
        deviation = 0.0
        for lag in range(order):
            deviation += system[lag, order] * (own["recent"][lag, column] - own["filtered"][column])
        own["filtered"][column] += deviation
    own["sinr_db"] = sinr_db_at(own["rank"], own["filtered"][0])


@kernel
def _decide(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray, system: np.ndarray) -> None:
    for row in step.rows:
        own, link = states[row], links[0]
        steer(own, link, step, row)
        if step.new_report[row]:
            n_values = take_report(own, link, step, row)
            _remember(own, n_values)
            _predict(own, n_values, system)
        actions[row] = choose(own, link)


@parameters
class PredictiveOlla(Olla):
    """Predicts a report's deviation from the running mean from the last `order`, by least squares with forgetting."""

    csi_weight: Share = 0.03
    order: Annotated[int, within(1, _MAX_ORDER, "a number of reports")] = 4
    memory: Annotated[float, within(10, 1e6, "a number of reports")] = 300.0

    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {
        "order": tuple(range(1, _MAX_ORDER + 1)),
        "memory": "10.0:10000.0:log",
    }

    state_type, decide = _STATE, _decide

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        return (np.zeros((_MAX_ORDER, _MAX_ORDER + 1)),)
