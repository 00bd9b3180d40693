"""An env's step as kernels read it."""

from typing import Any, NamedTuple

import numpy as np
from numba import config

from lighttune_gym import LinkInfo
from lighttune_gym.hints import Infos
from lighttune_gym.jit import helper

_MAX_LEVELS = 29
_FIELD = np.dtype([("start", np.int64), ("slope", np.float64), ("middle", np.float64)])
_FIELDS = (
    *("ri", "cqi", "sinr_db", "average_ri", "average_sinr_db", "past_ri", "past_sinr_db", "csi_age_slots", "new_block"),
    *("capacity_sinr_db", "snr_db", "delay_spread_ns", "doppler_hz"),
    *("queue_bits", "head_delay_ms", "budget_ms", "free_prbs", "slots_since_grant"),
)
# Where an observation has each field, and which of them are in use.
LAYOUT = np.dtype(
    [
        *((name, _FIELD) for name in _FIELDS),
        ("every_budget_ms", np.float64),  # of all packets; 0 without one, and NaN where each has its own
        ("subband_prbs", np.int64),
        ("n_ues", np.int64),
        ("n_cells", np.int64),
        ("has_sessions", np.bool_),
        ("is_ue", np.bool_),
        ("is_in_cell", np.bool_),
        ("has_packets", np.bool_),  # and shows their queue
    ],
    align=True,
)


class Step(NamedTuple):
    """The first axis is the row; the outcomes' second is the entry."""

    n_actions: int
    rows: np.ndarray  # the active ones
    observations: np.ndarray
    feedback: np.ndarray
    action: np.ndarray
    attempt: np.ndarray
    chosen_step: np.ndarray
    sent_slot: np.ndarray
    mcs: np.ndarray
    slot: np.ndarray
    new_report: np.ndarray
    # Those of the uplink, which are empty on the downlink, but for SINRs that are observed there.
    sinr_db: np.ndarray
    max_prbs: np.ndarray
    headroom_db: np.ndarray
    # Those of a network, which are empty elsewhere.
    cell: np.ndarray
    neighbour_db: np.ndarray
    neighbour_load: np.ndarray
    # Those of subbands, likewise.
    subband_cqi: np.ndarray
    first_prb: np.ndarray
    # Those of a log.
    prbs: np.ndarray
    is_stand_in: np.ndarray


OUTCOME_KEYS = ("harq_feedback", "harq_action", "harq_attempt", "harq_step", "harq_slot", "harq_mcs")
STEP_KEYS = (*OUTCOME_KEYS, "slot", "new_report")
OPTIONAL_KEYS = {
    "harq_sinr_db": np.zeros((0, 0)),
    "max_prbs": np.zeros(0, np.int64),
    "power_headroom_db": np.zeros(0),
    "cell": np.zeros(0, np.int64),
    "neighbour_db": np.zeros((0, 0)),
    "neighbour_load": np.zeros((0, 0)),
    "subband_cqi": np.zeros((0, 0), np.int64),
    "first_prb": np.zeros(0, np.int64),
    "prbs": np.zeros(0, np.int64),
    "is_stand_in": np.zeros(0, bool),
}


def step_of(n_actions: int, observations: np.ndarray, infos: Infos) -> Step:
    """Gather a batch's arrays."""
    optional = map(infos.get, OPTIONAL_KEYS, OPTIONAL_KEYS.values())
    return Step(n_actions, infos["active"].nonzero()[0], observations, *map(infos.__getitem__, STEP_KEYS), *optional)


def for_kernels(records: np.ndarray) -> np.ndarray:
    """Return records whose fields are attributes also where kernels run as plain Python."""
    return records.view(np.recarray) if config.DISABLE_JIT and records.dtype.names else records


def layout_of(link: LinkInfo) -> np.ndarray:
    """Return an array of one LAYOUT."""
    layouts = np.zeros(1, LAYOUT)
    layout = layouts[0]
    layout["is_ue"] = link.family == "ue"
    layout["subband_prbs"] = link.subband_prbs * ("subbands" in link.observed)
    layout["n_ues"] = link.cell.n_ues if link.cell else 1
    layout["n_cells"] = link.cell.n_cells if link.cell else 1
    if link.cell:
        layout["is_in_cell"] = True
        layout["has_sessions"] = link.cell.traffic == "sessions"
        layout["every_budget_ms"] = link.cell.budget_ms or 0
        if link.cell.budget_ms and link.cell.traffic in ("trace", "mixed"):
            layout["every_budget_ms"] = np.nan
        layout["has_packets"] = link.cell.traffic != "full" and "queue_bits" in link.fields
    for name in link.fields.keys() & _FIELDS:
        field = link.fields[name]
        layout[name] = field.start, (field.high - field.low) / 2, (field.high + field.low) / 2
    return for_kernels(layouts)


@helper
def read(step: Step, row: int, field: Any, index: int) -> float:
    """Return an element of one of a LAYOUT's fields, in its unit; on a logarithmic scale, its log10."""
    scaled = np.float64(step.observations[row, field.start + index])
    if not -1 <= scaled <= 1:
        raise ValueError("observation must be the env's own, scaled from -1 to 1")
    return scaled * field.slope + field.middle


@helper
def read_whole(step: Step, row: int, field: Any, index: int) -> int:
    """Return an element of one of a LAYOUT's fields of integers."""
    return int(np.rint(read(step, row, field, index)))


@helper
def count_outcomes(step: Step, row: int) -> int:
    """Return how many entries are in use."""
    count = 0
    while count < step.attempt.shape[1] and step.attempt[row, count]:
        if not (0 <= step.action[row, count] < step.n_actions and step.mcs[row, count] < _MAX_LEVELS):
            raise ValueError("info's harq_action and harq_mcs must be among the link's actions and MCS")
        count += 1
    return count
