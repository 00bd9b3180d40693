"""Which slots carry data, when their ACK/NACK arrives, and how long a step is."""

from typing import Literal, NamedTuple

import numpy as np

from lighttune_gym.scenario import Scenario

Family = Literal["ue", "slot"]


class Timing(NamedTuple):
    """Arrays run over the slots of the TDD pattern."""

    feedback_wait_slots: np.ndarray  # until the gNB can act on the ACK/NACK; 0 where no data is sent
    step_slots: np.ndarray  # the length of a step that starts there
    agent_lag_slots: int  # how long before a step's first slot its action is chosen
    csi_period_slots: int
    first_slot: int
    end_slot: int
    max_feedback: int  # ACK/NACKs in one step
    data_slots_per_step: float


def timing_of(scenario: Scenario, family: Family) -> Timing:
    """Work the timing out for a family."""
    pattern, period = scenario.tdd_pattern, scenario.csi_period_slots
    data_slots = [slot for slot, kind in enumerate(pattern) if kind == "D"]

    def slots_until(kind: str, slot: int) -> int:
        return (2 * pattern)[slot % len(pattern) :].index(kind)

    # In TDD the answer waits for an uplink slot, and is of use from the slot after that.
    waits = np.zeros(len(pattern), np.int64)
    delay = scenario.harq_delay_slots
    waits[data_slots] = [delay + (slots_until("U", slot + delay - 1) if "U" in pattern else 0) for slot in data_slots]
    batch = len(data_slots) if "U" in pattern else 1
    if family == "ue":
        steps = np.full(len(pattern), period)
        share = len(data_slots) / len(pattern)
        end = scenario.episode_steps * period
        return Timing(waits, steps, scenario.csi_delay_slots, period, 0, end, period + batch - 1, period * share)
    steps = np.array([1 + slots_until("D", slot + 1) for slot in range(len(pattern))])
    laps, rest = divmod(scenario.episode_steps, len(data_slots))
    return Timing(waits, steps, 0, period, data_slots[0], laps * len(pattern) + data_slots[rest], batch, 1.0)
