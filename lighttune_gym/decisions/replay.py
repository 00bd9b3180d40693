"""A gNB's observations from a log, in place of a simulation. It tells of a block only once that could be known."""

import math
from collections import deque
from functools import lru_cache
from typing import Any

import numpy as np

from lighttune_gym.decisions.info import LinkInfo
from lighttune_gym.decisions.observation import push, record_of, scaling_of
from lighttune_gym.decisions.slot import show_report
from lighttune_gym.engine.state import FEEDBACK_KEYS, FEEDBACK_ROW, SLOT_ROW, named_feedback
from lighttune_gym.hints import Info
from lighttune_gym.kernels.jit import brief_kernel
from lighttune_gym.phy.csi import NO_SIGNAL_DB, REPORT

__all__ = ["Replay"]

_UNUSED = np.array([[*FEEDBACK_KEYS.values(), 0]]).T
_NOT_MEASURED = int(np.float64(NO_SIGNAL_DB).view(np.int64))
_AVERAGED_BLOCKS = 64


@brief_kernel
def _report(seen: np.ndarray, reports: np.ndarray, rank: int, cqi: int, sinr_db: float, number: int) -> None:
    reports[0]["rank"] = rank
    reports[0]["reported_sinr_db"] = sinr_db
    reports[0]["cqi"][rank - 1] = cqi
    show_report(seen[0], reports[0], number)


@brief_kernel
def _observe(
    physical: np.ndarray,
    seen: np.ndarray,
    scaling: np.ndarray,
    feedback: np.ndarray,
    n_heard: int,
    age_slots: int,
    out: np.ndarray,
) -> None:
    record = seen[0]
    for sign in feedback:
        if sign:
            push(record["recent_feedback"], 1)
            record["recent_feedback"][0] = sign
            record["average_bler"] += ((sign < 0) - record["average_bler"]) / min(n_heard, _AVERAGED_BLOCKS)
    record["csi_age_slots"], record["new_block"] = age_slots, 1
    for element in range(len(out)):
        out[element] = min(max(physical[element] * scaling[element]["slope"] + scaling[element]["offset"], -1), 1)


@lru_cache(maxsize=16)
def _tables(link: LinkInfo) -> tuple[np.ndarray, np.dtype, np.ndarray, np.ndarray]:
    """Return what all the links of one description share."""
    return scaling_of(dict(link.fields)), record_of(dict(link.fields)), link.thresholds_db(), link.cqi_sinr_db()


class Replay:
    """One link's. Call `observe` before a block, and `sent` after it.

    A row's CQI is taken as known before its block, and its SINR only with its outcome. Without CQIs the latest such
    SINR stands in for the report, and before the first of those, the SINR that the first block's MCS needs.

    Args:
        delay_slots: From a block until its outcome can be used.
    """

    def __init__(self, link: LinkInfo, delay_slots: int) -> None:
        self._link, self._delay_slots = link, delay_slots
        self._scaling, layout, self._needed_db, self._cqi_db = _tables(link)
        self._physical = np.zeros(len(self._scaling), np.float32)
        self._reports = np.zeros(1, REPORT)
        self._seen = self._physical.view(layout)
        self._seen["in_flight_level"] = -1
        self._latest_slot = -math.inf
        self._pending: deque[tuple[Any, ...]] = deque()  # each as a column of the feedback
        self._n_steps = self._n_heard = self._n_reports = 0
        self._reported: tuple[int, float] = (0, -1)  # the rank and the CQI
        self._reported_slot, self._measured_db = -(2**60), np.nan
        self._has_measured = self._is_stand_in = False
        self.rank, self.sinr_db = 0, 0.0  # as last reported

    def _take_report(self, slot: int, action: int, rank: int, cqi: float) -> bool:
        cqi = cqi if cqi >= 0 else self._reported[1]
        if (rank, cqi) == self._reported and slot < self._reported_slot + self._link.csi_period_slots:
            return False
        self._reported = (rank, cqi)
        self._reported_slot = slot
        self.rank = rank
        self._is_stand_in = cqi < 0 and not self._has_measured
        if cqi >= 0:
            self.sinr_db = self._cqi_db.item(rank - 1, int(cqi))
        else:
            self._measured_db = self._needed_db.item(action) if np.isnan(self._measured_db) else self._measured_db
            self.sinr_db = self._measured_db
            cqi = int(self._cqi_db[rank - 1, 1:].searchsorted(self._measured_db, "right"))
        _report(self._seen, self._reports, rank, int(cqi), float(self.sinr_db), self._n_reports)
        self._n_reports += 1
        return True

    def observe(self, slot: int, action: int, prbs: int, reported_rank: int, cqi: int) -> tuple[np.ndarray, Info]:
        """Return the observation and the info before the block of a slot."""
        link, pending, heard = self._link, self._pending, []
        while pending and pending[0][SLOT_ROW] + self._delay_slots <= slot:
            *entry, sinr_db = pending.popleft()
            is_measured = not math.isnan(sinr_db)
            self._measured_db = sinr_db if is_measured else self._measured_db
            self._has_measured |= is_measured
            heard.append((*entry, np.float64(sinr_db).view(np.int64) if is_measured else _NOT_MEASURED))
        feedback = np.array(heard).T.copy() if heard else _UNUSED.copy()
        is_new = self._take_report(slot, action, reported_rank, cqi)
        self._n_heard = self._n_heard + len(heard)
        observation = np.empty_like(self._physical)
        age_slots = slot - self._reported_slot + link.csi_delay_slots
        _observe(
            self._physical, self._seen, self._scaling, feedback[FEEDBACK_ROW], self._n_heard, age_slots, observation
        )
        info: Info = named_feedback(feedback if link.direction == "uplink" else feedback[:-1])
        info["slot"] = slot
        info["new_report"] = is_new
        info["acked_bits"] = 0
        info["prbs"] = prbs
        info["is_stand_in"] = self._is_stand_in
        info["pause_ms"] = (slot - self._latest_slot) * link.slot_ms
        if link.direction == "uplink":
            info["max_prbs"], info["power_headroom_db"] = link.n_prb, 0.0
        return observation, info

    def sent(self, slot: int, action: int, ack: bool, sinr_db: float) -> None:
        """Put that block's outcome on its way."""
        mcs = self._link.action_mcs.item(action)
        self._pending.append((1 if ack else -1, action, 1, self._n_steps, slot, mcs, sinr_db))
        self._n_steps, self._latest_slot = self._n_steps + 1, slot
