"""A user's queue: packets arrive, leave in blocks, come back when a block is lost, and are dropped when late."""

import math

import numpy as np

from lighttune_gym.engine.traffic.sources import FULL, draw_packet
from lighttune_gym.engine.traffic.state import BINS_PER_DECADE, LOWEST_DECADE, N_BINS, Traffic
from lighttune_gym.kernels.jit import helper

FULL_QUEUE_BITS = 10**9  # what a full buffer always holds
_TIME_SLACK_MS = 1e-9


@helper
def _count(histogram: np.ndarray, value: float) -> None:
    decades = math.log10(max(value, 10.0**LOWEST_DECADE)) - LOWEST_DECADE
    histogram[min(int(decades * BINS_PER_DECADE), N_BINS - 1)] += 1


@helper
def _packet(traffic: Traffic, link: int, number: int) -> np.void:
    return traffic.packets[link, number % traffic.packets.shape[1]]


@helper
def _is_late(packet: np.void, now_ms: float) -> bool:
    return now_ms - packet["arrival_ms"] > packet["budget_ms"] + _TIME_SLACK_MS


@helper
def _score(traffic: Traffic, link: int, packet: np.void, delay_ms: float, bits: int, is_whole: bool) -> None:
    """Enter a PACKET, or a SOURCE's next one, of which so many bits were delivered, and no more will be."""
    arrival_ms = packet["arrival_ms"]
    fate = traffic.users[link]["fate"]
    state = traffic.states[link // traffic.settings.n_ues]
    settings = traffic.settings
    if arrival_ms < settings.warm_up_ms:
        return
    throughput_mbps = bits / delay_ms / 1e3
    _count(state["delays_ms"], delay_ms)
    _count(state["throughputs_mbps"], throughput_mbps)
    fate["throughput_sum_mbps"] += throughput_mbps
    if is_whole:
        fate["finished_packets"] += 1
        fate["delay_sum_ms"] += delay_ms
    # Later packets are left out even if they made it, so that every agent is judged on the same ones.
    if arrival_ms + packet["budget_ms"] <= settings.episode_ms:
        fate["due_packets"] += 1
        fate["on_time_packets"] += is_whole and delay_ms <= packet["budget_ms"] + _TIME_SLACK_MS


@helper
def _score_packet(traffic: Traffic, link: int, packet: np.void, now_ms: float) -> None:
    is_whole = packet["delivered_bits"] == packet["end_bit"] - packet["first_bit"]
    _score(traffic, link, packet, now_ms - packet["arrival_ms"], packet["delivered_bits"], is_whole)


@helper
def _admit(traffic: Traffic, link: int, slot: int) -> None:
    """Take in the packets of which the gNB knows in time for a slot."""
    user, slot_ms = traffic.users[link], traffic.settings.slot_ms
    source = user["source"]
    queue = user["queue"]
    fate = user["fate"]
    told_slot = slot - traffic.settings.report_delay_slots
    while source["arrival_ms"] <= (told_slot - told_slot % traffic.settings.report_slots) * slot_ms:
        fate["packets"] += 1
        fate["arrived_bits"] += source["size_bits"]
        if queue["end_packet"] - queue["first_packet"] == traffic.packets.shape[1]:
            fate["refused_packets"] += 1
            fate["dropped_bits"] += source["size_bits"]
            # It would have waited at least as long as the oldest one has.
            delay_ms = (slot + 1) * slot_ms - _packet(traffic, link, queue["first_packet"])["arrival_ms"]
            _score(traffic, link, source, delay_ms, 0, False)
        else:
            packet = _packet(traffic, link, queue["end_packet"])
            packet["arrival_ms"] = source["arrival_ms"]
            packet["budget_ms"] = source["budget_ms"]
            packet["first_bit"] = queue["end_bit"]
            packet["delivered_bits"] = 0
            packet["open_bits"] = source["size_bits"]
            queue["end_packet"] += 1
            queue["end_bit"] += source["size_bits"]
            packet["end_bit"] = queue["end_bit"]
        draw_packet(source, traffic.settings)


@helper
def _retire(traffic: Traffic, link: int, slot: int) -> None:
    """Let go of the oldest packets, while they are known to be done or could no longer be on time in this slot."""
    queue = traffic.users[link]["queue"]
    fate = traffic.users[link]["fate"]
    slot_end_ms = (slot + 1) * traffic.settings.slot_ms
    while queue["first_packet"] < queue["end_packet"]:
        packet = _packet(traffic, link, queue["first_packet"])
        if not _is_late(packet, slot_end_ms) and (packet["open_bits"] or packet["known_slot"] > slot):
            break
        if packet["open_bits"]:
            fate["late_packets"] += 1
            _score_packet(traffic, link, packet, slot_end_ms)
        queue["first_packet"] += 1
        queue["first_bit"] = packet["end_bit"]
    if queue["next_bit"] < queue["first_bit"]:
        fate["dropped_bits"] += queue["first_bit"] - queue["next_bit"]
        queue["next_bit"] = queue["first_bit"]


@helper
def _tidy_returned(traffic: Traffic, link: int, slot: int) -> int:
    """Remove from the returned pieces what is late or was taken, and return how many of their bits are ready."""
    queue = traffic.users[link]["queue"]
    fate = traffic.users[link]["fate"]
    returned = traffic.returned[link]
    n_kept = ready_bits = 0
    for place in range(queue["n_returned"]):
        first_bit = returned[place]["first_bit"]
        end_bit = returned[place]["end_bit"]
        first_wanted = min(max(first_bit, queue["first_bit"]), end_bit)
        fate["dropped_bits"] += first_wanted - first_bit
        if first_wanted < end_bit:
            kept = returned[n_kept]
            kept["first_bit"] = first_wanted
            kept["end_bit"] = end_bit
            kept["ready_slot"] = returned[place]["ready_slot"]
            ready_bits += end_bit - first_wanted if kept["ready_slot"] <= slot else 0
            n_kept += 1
    queue["n_returned"] = n_kept
    return ready_bits


@helper
def refresh(traffic: Traffic, link: int, slot: int) -> None:
    """Bring a queue to the start of a slot."""
    queue = traffic.users[link]["queue"]
    fate = traffic.users[link]["fate"]
    if traffic.users[link]["source"]["traffic"] == FULL:
        fate["arrived_bits"] = queue["end_bit"] = queue["next_bit"] + FULL_QUEUE_BITS
    else:
        _retire(traffic, link, slot)  # first, to make room
        _admit(traffic, link, slot)
        _retire(traffic, link, slot)
    queue["ready_bits"] = _tidy_returned(traffic, link, slot) + queue["end_bit"] - queue["next_bit"]


@helper
def head_packet(traffic: Traffic, link: int, slot: int) -> tuple[float, float]:
    """Return when the oldest packet arrived of which a grant could take something, and its budget in milliseconds.

    Without one, they are the present time and the scenario's budget.
    """
    queue = traffic.users[link]["queue"]
    head_bit = queue["next_bit"]
    for place in range(queue["n_returned"]):
        piece = traffic.returned[link, place]
        if piece["ready_slot"] <= slot and piece["first_bit"] < piece["end_bit"]:
            head_bit = min(head_bit, piece["first_bit"])
    for number in range(queue["first_packet"], queue["end_packet"]):
        packet = _packet(traffic, link, number)
        if packet["end_bit"] > head_bit:
            return packet["arrival_ms"], packet["budget_ms"]
    return slot * traffic.settings.slot_ms, traffic.settings.budget_ms


@helper
def load(traffic: Traffic, link: int, process: int, slot: int, size_bits: int) -> int:
    """Fill a new block with returned bits first and then with fresh ones, and return its payload."""
    queue = traffic.users[link]["queue"]
    cargo = traffic.cargo[link, process]
    n_pieces = payload_bits = 0
    for place in range(queue["n_returned"]):
        piece = traffic.returned[link, place]
        if piece["ready_slot"] > slot or payload_bits == size_bits or n_pieces == len(cargo) - 1:
            break
        taken_bits = min(piece["end_bit"] - piece["first_bit"], size_bits - payload_bits)
        cargo[n_pieces]["first_bit"], cargo[n_pieces]["end_bit"] = piece["first_bit"], piece["first_bit"] + taken_bits
        piece["first_bit"] += taken_bits
        n_pieces = n_pieces + 1
        payload_bits = payload_bits + taken_bits
    taken_bits = min(queue["end_bit"] - queue["next_bit"], size_bits - payload_bits)
    for place in range(n_pieces, len(cargo)):
        cargo[place]["first_bit"] = cargo[place]["end_bit"] = queue["next_bit"]
    cargo[n_pieces]["end_bit"] += taken_bits
    queue["next_bit"] += taken_bits
    queue["ready_bits"] -= payload_bits + taken_bits
    return payload_bits + taken_bits


@helper
def _settle(traffic: Traffic, link: int, piece: np.void, is_delivered: bool, slot: int, heard_slot: int) -> int:
    """Tell the packets in a piece that those bits have been delivered, or never will be.

    Return how many are of late packets, which are still queued behind one that has more time.
    """
    queue = traffic.users[link]["queue"]
    slot_end_ms = (slot + 1) * traffic.settings.slot_ms
    late_bits = 0
    for number in range(queue["first_packet"], queue["end_packet"]):
        packet = _packet(traffic, link, number)
        if packet["first_bit"] >= piece["end_bit"]:
            break
        bits = min(packet["end_bit"], piece["end_bit"]) - max(packet["first_bit"], piece["first_bit"])
        if bits > 0:
            packet["open_bits"] -= bits
            packet["delivered_bits"] += bits * is_delivered
            late_bits += bits * _is_late(packet, slot_end_ms)
            if not packet["open_bits"]:
                packet["known_slot"] = heard_slot
                traffic.users[link]["fate"]["late_packets"] += _is_late(packet, slot_end_ms)
                _score_packet(traffic, link, packet, slot_end_ms)
    return late_bits


@helper
def deliver(traffic: Traffic, link: int, process: int, slot: int, heard_slot: int) -> int:
    """Hand a decoded block's bits to their packets, and return how many were on time."""
    first_wanted = traffic.users[link]["queue"]["first_bit"]
    timely_bits = 0
    for place in range(traffic.cargo.shape[2]):
        piece = traffic.cargo[link, process, place]
        if piece["first_bit"] == piece["end_bit"]:
            break
        timely_bits += max(piece["end_bit"] - max(piece["first_bit"], first_wanted), 0)
        timely_bits -= _settle(traffic, link, piece, True, slot, heard_slot)
    return timely_bits


@helper
def give_back(traffic: Traffic, link: int, process: int, slot: int, heard_slot: int) -> None:
    """Return a lost block's bits to the queue, where they are ready `rlc_delay_ms` after its last answer."""
    queue = traffic.users[link]["queue"]
    for place in range(traffic.cargo.shape[2]):
        piece = traffic.cargo[link, process, place]
        if piece["first_bit"] == piece["end_bit"]:
            break
        if queue["n_returned"] == traffic.returned.shape[1]:
            traffic.users[link]["fate"]["dropped_bits"] += piece["end_bit"] - piece["first_bit"]
            _settle(traffic, link, piece, False, slot, heard_slot)
        else:
            returned = traffic.returned[link, queue["n_returned"]]
            returned["first_bit"] = piece["first_bit"]
            returned["end_bit"] = piece["end_bit"]
            returned["ready_slot"] = heard_slot + traffic.settings.rlc_delay_slots
            queue["n_returned"] += 1


@helper
def score_unfinished(traffic: Traffic, link: int, now_ms: float) -> None:
    """Enter each open packet with the bits and the delay that it has so far."""
    queue = traffic.users[link]["queue"]
    for number in range(queue["first_packet"], queue["end_packet"]):
        if _packet(traffic, link, number)["open_bits"]:
            _score_packet(traffic, link, _packet(traffic, link, number), now_ms)


@helper
def abandon(traffic: Traffic, link: int, slot: int) -> None:
    """Drop all that is queued for a user who leaves."""
    queue = traffic.users[link]["queue"]
    score_unfinished(traffic, link, slot * traffic.settings.slot_ms)
    traffic.users[link]["fate"]["dropped_bits"] += queue["end_bit"] - queue["next_bit"]
    queue["first_packet"] = queue["end_packet"]
    queue["first_bit"] = queue["next_bit"] = queue["end_bit"]
    queue["ready_bits"] = _tidy_returned(traffic, link, slot)
