"""The parts of a step kernel that the families share.

A family's kernel is bound to (world, traffic, network, exchange, records), where `records` names the fields of
`exchange.physical`. It plays each cell to its next decision, updates the record and calls `publish`. It returns how
many wants stalled cells have, and is called again once those are served.
"""

from typing import NamedTuple

import numpy as np

from lighttune_gym.channel.layout import N_NEIGHBOURS
from lighttune_gym.engine.hear import forget_step
from lighttune_gym.engine.slots import STOPPED, run_slots
from lighttune_gym.engine.state import AWAITING_ACTION, ENDED, NO_ACTION, PLAYING
from lighttune_gym.engine.timing import phase_of
from lighttune_gym.engine.world import World, channel_of, link_of
from lighttune_gym.kernels.jit import helper

NEW_EPISODE = -2  # in place of an action. The kernel leaves NO_ACTION behind, so that another call only resumes.

UPLINK_RESULTS = ("max_prbs", "power_headroom_db")
RESULT = np.dtype(
    [
        ("reward", np.float64),
        *[(name, np.int64) for name in ("acked_bits", "slot", "ue", "max_prbs")],
        ("power_headroom_db", np.float64),
        ("new_report", np.bool_),
    ],
    align=True,
)


class Reward(NamedTuple):
    """How a step is paid."""

    peak_bits: float  # in one step
    bler_penalty: float
    is_undelayed: bool


class OfUser(NamedTuple):
    """What `info` tells of the named user in some scenarios. The first axis is that of the results."""

    cell: np.ndarray
    neighbour_db: np.ndarray
    neighbour_load: np.ndarray
    new_user: np.ndarray
    first_prb: np.ndarray


def new_of_user(*shape: int) -> OfUser:
    """Allocate it."""
    neighbour_db, neighbour_load = np.zeros((2, *shape, N_NEIGHBOURS))
    return OfUser(
        np.zeros(shape, np.int64), neighbour_db, neighbour_load, np.zeros(shape, bool), np.zeros(shape, np.int64)
    )


class Exchange(NamedTuple):
    """What Python and the kernel hand each other. A cell's results are of the user who has the next decision."""

    actions: np.ndarray  # [cell]
    physical: np.ndarray  # [link, element]: the observation before scaling
    scaling: np.ndarray  # [element] SCALING
    observations: np.ndarray  # [cell, element]
    feedback: np.ndarray  # [cell, feedback row, entry]
    results: np.ndarray  # [cell] RESULT
    of_user: OfUser
    reward: Reward


@helper
def begin_episode(world: World, cell: int) -> None:
    """Set a cleared cell to its first slot, with nothing to play yet."""
    state, links = world.cells[cell], world.links
    state["status"] = PLAYING
    state["end_ue"] = world.n_ues
    state["slot"] = state["stop_slot"] = state["n_opened_slots"] = world.timing.first_slot
    for link in range(link_of(world, cell, 0), link_of(world, cell + 1, 0)):
        choice = links.states[link]["choice"]
        heard = links.states[link]["heard"]
        choice["step"] = -1
        choice["action_in_force"] = NO_ACTION
        heard["report_number"] = -1
        forget_step(heard, links.feedback[link])


@helper
def begin_step(world: World, cell: int, action: int) -> None:
    """Take an action, whose agent has now seen its outcomes and its report."""
    link = link_of(world, cell, world.cells[cell]["ue"])
    choice = world.links.states[link]["choice"]
    choice["step"] = choice["step"] + 1
    choice["action"] = action
    world.cells[cell]["status"] = PLAYING
    forget_step(world.links.states[link]["heard"], world.links.feedback[link])


@helper
def ends_timed_step(world: World, exchange: Exchange, cell: int) -> bool:
    """For one user whose steps last set numbers of slots: play on, and return whether a step has just ended."""
    state, action = world.cells[cell], exchange.actions[cell]
    exchange.actions[cell] = NO_ACTION
    if action == NEW_EPISODE:
        begin_episode(world, cell)
    elif action != NO_ACTION and state["status"] != PLAYING:
        begin_step(world, cell, action)
        state["stop_slot"] = state["slot"] + phase_of(state["slot"], world.timing)["step_slots"]
    return state["status"] == PLAYING and run_slots(world, None, None, cell) == STOPPED


@helper
def takes_report(world: World, cell: int, ue: int, number: int) -> bool:
    """Let the report of that number reach a user's agent, and return whether it is new."""
    heard = world.links.states[link_of(world, cell, ue)]["heard"]
    if number == heard["report_number"]:
        return False
    heard["report_number"], heard["has_new_report"] = number, True
    channel = channel_of(world, cell, ue)
    details = world.links.details[link_of(world, cell, ue)]
    for word in range(len(details)):
        details[word] = world.windows.details[channel, number - world.windows.headers[channel]["first_report"], word]
    return True


@helper
def report_of(world: World, cell: int, ue: int, number: int) -> np.void:
    """Return a user's REPORT."""
    channel = channel_of(world, cell, ue)
    return world.windows.reports[channel, number - world.windows.headers[channel]["first_report"]]


@helper
def publish(world: World, exchange: Exchange, cell: int) -> None:
    """End a step: write the scaled observation, the outcomes and the RESULT."""
    state = world.cells[cell]
    result = exchange.results[cell]
    reward = exchange.reward
    link = link_of(world, cell, state["ue"])
    for element in range(len(exchange.scaling)):
        scaling = exchange.scaling[element]
        scaled = exchange.physical[link, element] * scaling["slope"] + scaling["offset"]
        exchange.observations[cell, element] = min(max(scaled, np.float32(-1)), np.float32(1))
    for row in range(exchange.feedback.shape[1] if world.n_ues > 1 else 0):  # Else they are one array.
        for entry in range(exchange.feedback.shape[2]):
            exchange.feedback[cell, row, entry] = world.links.feedback[link, row, entry]

    heard = world.links.states[link]["heard"]
    result["acked_bits"] = heard["acked_bits"]
    result["new_report"] = heard["has_new_report"]
    result["slot"], result["ue"] = state["slot"], state["ue"]
    header = world.windows.headers[channel_of(world, cell, state["ue"])]
    result["max_prbs"] = header["max_prbs"]
    result["power_headroom_db"] = header["headroom_db"]
    bits, failures = state["acked_bits"], state["first_nacks"]
    if reward.is_undelayed:  # For training only: this is the one place where truth reaches an agent.
        bits, failures = state["delivered_bits"], state["first_failed"]
    result["reward"] = bits / reward.peak_bits - reward.bler_penalty * failures / world.timing.data_slots_per_step
    state["acked_bits"] = state["first_nacks"] = state["delivered_bits"] = state["first_failed"] = 0
    state["status"] = ENDED if state["slot"] >= world.timing.end_slot else AWAITING_ACTION
