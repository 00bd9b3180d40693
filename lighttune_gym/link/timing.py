"""Which slots carry data, when their ACK/NACK arrives, and how long a step is."""

from typing import NamedTuple

import numpy as np

from lighttune_gym.jit import helper
from lighttune_gym.scenario import Scenario

PHASE = np.dtype(
    [
        ("feedback_wait_slots", np.int64),  # until the gNB can act on the ACK/NACK; 0 where no data is sent
        ("step_slots", np.int64),  # the length of a step that starts here
    ]
)


class Timing(NamedTuple):
    """A family's timing on one carrier."""

    phases: np.ndarray  # [slot of the TDD pattern] PHASE
    agent_lag_slots: int  # how long before a step's first slot its action is chosen
    csi_period_slots: int
    csi_delay_slots: int
    first_slot: int
    end_slot: int
    max_feedback: int  # ACK/NACKs in one step
    data_slots_per_step: float


def slots_until(is_wanted: list[bool], slot: int) -> int:
    """Return how far it is from a slot to the next wanted one of a repeating pattern; 0 if it is wanted itself."""
    return (2 * is_wanted)[slot % len(is_wanted) :].index(True)


def carrier_phases(scenario: Scenario) -> np.ndarray:
    """Return the PHASEs of the TDD pattern, but for `step_slots`, which is the family's to set."""
    is_uplink = [kind == "U" for kind in scenario.tdd_pattern]
    phases = np.zeros(len(is_uplink), PHASE)
    for slot, kind in enumerate(scenario.tdd_pattern):
        if kind == "D":
            # In TDD the answer waits for an uplink slot, and is of use from the slot after that.
            ready_slot = slot + scenario.harq_delay_slots - 1
            wait_slots = slots_until(is_uplink, ready_slot) if any(is_uplink) else 0
            phases["feedback_wait_slots"][slot] = scenario.harq_delay_slots + wait_slots
    return phases


def data_slots(phases: np.ndarray) -> list[int]:
    """Return the slots of the pattern that carry data."""
    return np.flatnonzero(phases["feedback_wait_slots"]).tolist()


def answers_at_once(scenario: Scenario, phases: np.ndarray) -> int:
    """Return the most ACK/NACKs that can arrive between two data slots."""
    return len(data_slots(phases)) if "U" in scenario.tdd_pattern else 1


@helper
def phase_of(slot: int, timing: Timing) -> np.void:
    """Return a slot's PHASE."""
    return timing.phases[slot % len(timing.phases) if len(timing.phases) > 1 else 0]
