"""A session ends, and a new user takes over its link."""

from lighttune_gym.engine.hear import forget_step
from lighttune_gym.engine.state import NO_ACTION, Links
from lighttune_gym.engine.traffic.queues import abandon
from lighttune_gym.engine.traffic.sources import begin_source
from lighttune_gym.engine.traffic.state import Traffic
from lighttune_gym.engine.world import World, channel_of, link_of
from lighttune_gym.kernels.jit import helper


@helper
def _forget_user(links: Links, link: int) -> int:
    """Clear all of a link but its truth, and return the payload that was still being sent."""
    state = links.states[link]
    unsent_bits = 0
    for index in range(links.processes.shape[1]):
        process = links.processes[link, index]
        if process["failed_attempts"] and not process["is_decoded"]:
            unsent_bits += process["grant"]["payload_bits"]
        process["failed_attempts"] = process["ready_slot"] = 0
    state["n_failed"] = state["n_blocks"] = 0
    state["n_users"] += 1
    state["has_reported"] = False
    state["last_failure"] = state["last_two_failures"] = 0.0
    state["choice"]["step"] = -1
    state["choice"]["action_in_force"] = NO_ACTION
    heard = state["heard"]
    heard["n_sent"] = heard["n_answered"] = heard["n_first_answered"] = 0
    heard["unreported_bits"] = 0
    heard["report_number"] = -1
    forget_step(heard, links.feedback[link])
    return unsent_bits


@helper
def takes_new_user(world: World, traffic: Traffic, cell: int, ue: int) -> bool:
    """Start the user whom a link's window is of, unless that one has started. Return whether it is new."""
    link = link_of(world, cell, ue)
    user = traffic.users[link]
    header = world.windows.headers[channel_of(world, cell, ue)]
    if header["session_key"] in (0, user["source"]["key"]) and user["source"]["n_drawn"]:
        return False
    slot = world.cells[cell]["slot"]
    user["fate"]["dropped_bits"] += _forget_user(world.links, link)
    abandon(traffic, link, slot)
    user["turn"]["average_bits"] = 0.0
    user["turn"]["last_grant_slot"] = slot
    begin_source(user["source"], header["session_key"], header["session_slot"], traffic.settings)
    return True
