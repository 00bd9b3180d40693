"""What a family of envs consists of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lighttune_gym.config.scenario import Scenario
from lighttune_gym.decisions.info import LinkInfo, ObservationField
from lighttune_gym.engine.timing import Timing


class Report(NamedTuple):
    """The latest CSI report, as the agent has it."""

    rank: int  # that the measurement favours
    cqi: int  # at that rank
    sinr_db: float  # at that rank
    # Of ranks 1 to 4. The UE has measured each. The gNB knows one, and takes the others to have the same capacity.
    sinr_db_by_rank: list[float]


@dataclass(frozen=True, kw_only=True)
class Family:
    """A role for the agent, over the one simulator."""

    name: str
    side: str  # what `LinkInfo.family` says. Each user of a cell has a link of the slot family, with more fields.
    title: str
    level_name: str
    timing: Callable[[Scenario], Timing]
    mcs_of_level: Callable[[Scenario], Mapping[int, int]]  # its keys are the levels
    level_of_cqi: Callable[[Scenario], list[int]]  # for CQI 1 to 15
    fields: Callable[[Timing], dict[str, ObservationField]]
    read_report: Callable[[LinkInfo, np.ndarray], Report]
    step: Any  # the kernel; see `stepping`
    has_traffic: bool = False  # Users with queues share the band, and `info["ue"]` names whose decision it is.
