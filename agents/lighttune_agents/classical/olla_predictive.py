"""OLLA behind a linear predictor of the next report. The predictor is textbook; its use here is our choice."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.classical.olla import Olla
from lighttune_agents.protocol import Share, parameters, within
from lighttune_gym import LinkInfo

_RIDGE = 3.0  # in reports: keeps the first fits near the mean


@parameters
class PredictiveOlla(Olla):
    """Predicts a report's deviation from the running mean from the last `order`, by least squares with forgetting."""

    csi_weight: Share = 0.03
    order: Annotated[int, within(1, 32, "a number of reports")] = 4
    memory: Annotated[float, within(10, 1e6, "a number of reports")] = 300.0

    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {
        "csi_weight": (0.01, 0.03, 0.1),
        "adapts_filter": (False, True),
        "order": (1, 2, 4),
    }

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        # The ranks share one predictor.
        self._recent = np.zeros((self.order + 1, math.prod(link.fields["sinr_db"].shape)))
        self._moments = np.zeros((self.order + 1, self.order + 1))
        self._identity = np.eye(self.order)

    def filtered(self, report: Any) -> Any:
        mean = super().filtered(report)
        self._recent[1:] = self._recent[:-1] if self._n_reports > 1 else report
        self._recent[0] = report
        deviations = self._recent - mean
        self._moments += deviations @ deviations.T - self._moments / self.memory
        ridge = _RIDGE * self._moments[0, 0] / min(self._n_reports, self.memory) + 1e-9
        weights = np.linalg.solve(self._moments[1:, 1:] + ridge * self._identity, self._moments[0, 1:])
        predicted = mean + weights @ deviations[:-1]
        return predicted if np.ndim(report) else predicted.item()
