"""A running mean of the reports. An adapting one keeps several, and goes by the best predictor of late."""

from typing import Any

import numpy as np

from lighttune_agents.protocol.step import MAX_RANK, record
from lighttune_gym.jit import helper

_FASTER_WEIGHTS = (0.1, 0.25, 0.5, 1.0)
_MOST_MEANS = 1 + len(_FASTER_WEIGHTS)
_JUDGED_REPORTS = 24
CSI_FILTER = record(
    n_reports=int,
    n_means=int,
    weights=(float, _MOST_MEANS),  # of a new report
    errors=(float, _MOST_MEANS),
    means=(float, (_MOST_MEANS, MAX_RANK)),
)


def begin_filter(own: Any, weight: float, adapts: bool) -> None:
    """Set a CSI_FILTER up."""
    weights = [weight, *(faster for faster in _FASTER_WEIGHTS if adapts and faster > weight)]
    own["n_means"], own["weights"][: len(weights)] = len(weights), weights


@helper
def smooth(own: Any, report: np.ndarray, out: np.ndarray) -> None:
    """Take a report's values, one or one for each rank, and write what to go by."""
    own["n_reports"] += 1
    chosen = 0
    for mean in range(own["n_means"]):
        squares, weight = 0.0, max(own["weights"][mean], 1 / own["n_reports"])
        for column in range(len(report)):
            surprise = report[column] - own["means"][mean, column]
            squares += surprise * surprise
            own["means"][mean, column] += weight * surprise
        if own["n_reports"] > 1:
            own["errors"][mean] += squares - own["errors"][mean] / _JUDGED_REPORTS
        chosen = mean if own["errors"][mean] < own["errors"][chosen] else chosen
    for column in range(len(report)):
        out[column] = own["means"][chosen, column]
