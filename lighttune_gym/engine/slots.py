"""The slot loop: a slot opens, retransmissions go out, and then one new block after another.

`traffic` is None for a user who has the whole band and a full buffer. numba then compiles none of the queues' code.
Likewise, `network` is None for a single cell.
"""

import numpy as np

from lighttune_gym.engine.hear import hear
from lighttune_gym.engine.network.receiving import receive_grant
from lighttune_gym.engine.network.state import Network
from lighttune_gym.engine.network.turns import announce, passes_turn, row_of
from lighttune_gym.engine.outer_loop import corrected_format, steer
from lighttune_gym.engine.schedulers import charge, fade_average, has_priorities, next_retransmission, next_user
from lighttune_gym.engine.state import NO_ACTION, NO_USER
from lighttune_gym.engine.timing import phase_of
from lighttune_gym.engine.traffic.queues import deliver, give_back, load, refresh
from lighttune_gym.engine.traffic.state import SLOTS_REMEMBERED, Traffic
from lighttune_gym.engine.transmit import free_process, latest_sent, transmit
from lighttune_gym.engine.world import World, channel_of, link_of, max_prbs_of
from lighttune_gym.kernels.jit import helper

# Why the loop hands back.
STALLED, NEEDS_ACTION, STOPPED = range(3)


@helper
def has_windows(world: World, cell: int) -> bool:
    """Return whether every user's window holds the cell's present slot."""
    first = channel_of(world, cell, 0)
    for channel in range(first, first + world.n_ues):
        if world.cells[cell]["slot"] >= world.windows.headers[channel]["end"]:
            world.cells[cell]["lacking_rank"] = 0
            return False
    return True


@helper
def _has_rank(world: World, cell: int, ue: int, rank: int) -> bool:
    """Return whether a user's window has a rank, and otherwise note that it lacks."""
    if world.windows.headers[channel_of(world, cell, ue)]["has_rank"][rank]:
        return True
    world.cells[cell]["lacking_ue"] = ue
    world.cells[cell]["lacking_rank"] = rank
    return False


@helper
def _open_slot(world: World, traffic: Traffic | None, cell: int) -> None:
    """Free the band, if the slot carries data, and bring the gNB up to date."""
    state, n_prb = world.cells[cell], world.windows.n_prb
    slot, phase = state["slot"], phase_of(state["slot"], world.timing)
    state["next_prb"] = 0 if phase["feedback_wait_slots"] else n_prb
    state["n_opened_slots"] = slot + 1
    if traffic is None:
        choice = world.links.states[cell]["choice"]
        if not (world.timing.acts_by_report and phase["report_wait_slots"] and choice["step"]):
            choice["step_in_force"] = choice["step"]
            choice["action_in_force"] = choice["action"]
        if world.links.layout.n_mcs:
            steer(world.links, cell, slot, world.timing)
    else:
        for ue in range(world.n_ues):
            refresh(traffic, link_of(world, cell, ue), slot)
            fade_average(traffic.users[link_of(world, cell, ue)]["turn"], traffic.settings)
        for prb in range(n_prb):
            traffic.owners[cell, slot % SLOTS_REMEMBERED, prb] = 0
        traffic.states[cell]["offered_prbs"] += n_prb - state["next_prb"]


@helper
def _prbs_for(block_bits: np.ndarray, queue_bits: int, free_prbs: int) -> int:
    """Return the fewest PRBs whose block holds a queue, or else all that are free; `block_bits` runs over PRBs."""
    if block_bits[free_prbs] < queue_bits:
        return free_prbs
    n_prb = 1
    while block_bits[n_prb] < queue_bits:
        n_prb += 1
    return n_prb


@helper
def _start_block(world: World, traffic: Traffic | None, cell: int) -> int:
    """Put a new block of the named user, by the action in force, into a free process, and return that."""
    state, links = world.cells[cell], world.links
    link, slot, slot_kind = (
        link_of(world, cell, state["ue"]),
        state["slot"],
        phase_of(state["slot"], world.timing)["slot_kind"],
    )
    index = free_process(links.processes[link], slot)
    choice = links.states[link]["choice"]
    process = links.processes[link, index]
    action = choice["action_in_force"]
    process["action"] = action
    process["step"] = choice["step_in_force"]
    process["first_slot"] = slot
    process["slot_kind"] = slot_kind
    process["n_received"] = 0
    process["is_decoded"] = False

    grant = process["grant"]
    free_prbs = min(world.windows.n_prb - state["next_prb"], max_prbs_of(world, cell, state["ue"]))
    first_format = slot_kind * links.layout.n_per_kind
    if traffic is None:
        sent_action = corrected_format(links, link, action, world.formats) if links.layout.n_mcs else action
        grant["format"] = first_format + (free_prbs - 1) * links.layout.per_prb + sent_action
        grant["n_prb"] = free_prbs
        grant["payload_bits"] = world.formats[grant["format"]]["size_bits"]
    else:
        user = traffic.users[link]
        queue_bits = user["queue"]["ready_bits"]
        n_prb = _prbs_for(traffic.block_bits[slot_kind, action], queue_bits, free_prbs)
        if n_prb <= traffic.settings.least_grant_prbs:
            n_prb = min(traffic.settings.least_grant_prbs, free_prbs)
            while action % links.layout.n_levels and traffic.block_bits[slot_kind, action - 1, n_prb] >= queue_bits:
                action -= 1
        block_bits = traffic.block_bits[slot_kind, action]
        grant["format"] = first_format + (n_prb - 1) * links.layout.per_prb + action
        grant["n_prb"] = world.formats[grant["format"]]["n_prb"]  # fewer, where that many are not allowed
        grant["payload_bits"] = load(traffic, link, index, slot, block_bits[n_prb])
        traffic.states[cell]["n_grants"] += 1
        user["turn"]["last_grant"][slot_kind] = traffic.states[cell]["n_grants"]
        user["turn"]["last_grant_slot"] = slot
        choice["action_in_force"] = NO_ACTION  # Each grant has its own.
    return index


@helper
def _book(world: World, traffic: Traffic, cell: int, ue: int, index: int, sent: np.void) -> None:
    """Tell the scheduler of a transmission, and the queue what became of it."""
    link, slot = link_of(world, cell, ue), sent["slot"]
    process = world.links.processes[link, index]
    first_prb = process["grant"]["first_prb"]
    n_prb = process["grant"]["n_prb"]
    traffic.states[cell]["used_prbs"] += n_prb
    for prb in range(first_prb, first_prb + n_prb if traffic.settings.keeps_owners else 0):
        traffic.owners[cell, slot % SLOTS_REMEMBERED, prb] = ue + 1 if sent["attempt"] == 1 else -ue - 1
    charge(traffic.users[link]["turn"], n_prb / world.windows.n_prb, process["slot_kind"], traffic.settings)
    if sent["delivers"]:
        process["earned_bits"] = deliver(traffic, link, index, slot, sent["heard_slot"])
    elif sent["is_lost"]:
        give_back(traffic, link, index, slot, sent["heard_slot"])
    if sent["rewarded_bits"]:
        sent["rewarded_bits"] = process["earned_bits"]


@helper
def _send(world: World, traffic: Traffic | None, cell: int, ue: int, index: int, channel: int) -> None:
    """Send a process's block on its PRBs, through that window of the world's."""
    state, link = world.cells[cell], link_of(world, cell, ue)
    process = world.links.processes[link, index]
    transmit(world, link, index, channel, state["slot"])
    sent = latest_sent(world.links, link)
    if traffic is None:
        process["earned_bits"] = process["grant"]["payload_bits"]
    else:
        _book(world, traffic, cell, ue, index, sent)
    state["delivered_bits"] += process["earned_bits"] * sent["delivers"]
    state["first_failed"] += sent["attempt"] == 1 and not sent["delivers"]


@helper
def _grant(world: World, traffic: Traffic | None, network: Network | None, cell: int, ue: int, index: int) -> None:
    """Give a process's block the first free PRBs. In a network it is sent once all cells have made their grants."""
    state, link = world.cells[cell], link_of(world, cell, ue)
    grant = world.links.processes[link, index]["grant"]
    grant["first_prb"] = state["next_prb"]
    state["next_prb"] += world.windows.n_prb if traffic is None else grant["n_prb"]
    world.links.states[link]["free_from_slot"] = state["slot"] + 1
    if network is None:
        _send(world, traffic, cell, ue, index, channel_of(world, cell, ue))
    else:
        network.activity.waiting[link] = index + 1


@helper
def _send_together(world: World, traffic: Traffic | None, network: Network, cell: int) -> None:
    """Decode each block of a network's slot against what the other cells really send."""
    used_prbs = network.activity.used_prbs[cell, row_of(network.activity, world.cells[cell]["slot"])]
    for ue in range(world.n_ues):
        link = link_of(world, cell, ue)
        index = network.activity.waiting[link] - 1
        if index >= 0:
            network.activity.waiting[link] = 0
            grant = world.links.processes[link, index]["grant"]
            prbs = np.int64(grant["first_prb"]), np.int64(grant["first_prb"] + grant["n_prb"])
            receive_grant(world, network, cell, ue, world.formats[grant["format"]]["rank"], prbs, used_prbs)
            _send(network.received, traffic, cell, ue, index, 0)


@helper
def _fill_slot(world: World, traffic: Traffic | None, network: Network | None, cell: int) -> int:
    """Send until the band is full or no one has more."""
    state = world.cells[cell]
    while state["next_prb"] < world.windows.n_prb:
        ue, index = NO_USER, 0
        if not state["is_named"]:
            ue, index = next_retransmission(world, cell, world.windows.n_prb - state["next_prb"])
        is_new = ue == NO_USER
        if is_new:
            if traffic is not None:  # noqa: SIM102
                if not has_priorities(world, traffic, cell):
                    return STALLED
            ue = state["ue"] if state["is_named"] else next_user(world, traffic, cell)
            if ue == NO_USER:
                break
            state["ue"], state["is_named"] = ue, True
            sent_format = world.links.states[link_of(world, cell, ue)]["choice"]["action_in_force"]
            if sent_format == NO_ACTION:
                return NEEDS_ACTION
        else:
            sent_format = world.links.processes[link_of(world, cell, ue), index]["grant"]["format"]
        if not _has_rank(world, cell, ue, world.formats[sent_format]["rank"]):
            return STALLED
        if is_new:
            index = _start_block(world, traffic, cell)
            state["is_named"] = False
        _grant(world, traffic, network, cell, ue, index)
    return STOPPED


@helper
def run_slots(world: World, traffic: Traffic | None, network: Network | None, cell: int) -> int:
    """Play a cell up to its `stop_slot`, or as far as it can go, and return why it has halted."""
    state = world.cells[cell]
    while state["slot"] < state["stop_slot"]:
        if state["n_opened_slots"] <= state["slot"]:
            if not has_windows(world, cell):
                return STALLED
            _open_slot(world, traffic, cell)
            if network is not None:
                announce(world, traffic, network, cell)  # type: ignore[arg-type]
        halt = _fill_slot(world, traffic, network, cell)
        if halt != STOPPED:
            return halt
        if network is not None:
            if passes_turn(world, traffic, network, cell):  # type: ignore[arg-type]
                continue
            _send_together(world, traffic, network, cell)
        state["slot"] += 1
        for ue in range(world.n_ues):
            hear(world.links, link_of(world, cell, ue), state)
    return STOPPED
