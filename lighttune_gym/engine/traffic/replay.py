"""Which of a trace's packets each user of an episode gets."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lighttune_gym.channel.pieces import Pieces
from lighttune_gym.config.scenario import Scenario

if TYPE_CHECKING:
    from lighttune_gym.logs.packets import Packets


class Trace(NamedTuple):
    """The packets, as kernels take them; empty where there is no trace."""

    times_ms: np.ndarray
    sizes_bits: np.ndarray
    budgets_ms: np.ndarray  # NaN for the scenario's own


def packet_pieces(scenario: Scenario, packets: "Packets", seed: int) -> Pieces:
    """Cut a seed's part of a trace into episodes."""
    edges_ms = np.array([0, packets.duration_ms])
    return Pieces(edges_ms, len(packets.times_ms), scenario.episode_ms, False, seed, needs_whole_episodes=True)


def read_packets(scenario: Scenario) -> "Packets | None":
    """Return a cell's trace, if it has one."""
    if not scenario.traffic_trace:
        return None
    from lighttune_gym.logs.packets import packets_of  # pandas is slow to import

    packets = packets_of(scenario)
    n_served = np.count_nonzero(np.resize(scenario.traffics, scenario.n_users) == "trace")
    if n_served < packets.n_users:
        raise ValueError(
            f"traffic_trace {packets.name} has {packets.n_users} users, and only {n_served} of n_ues={scenario.n_ues}"
            " would play it; give more, or leave some out of the trace"
        )
    return packets


def trace_of(packets: "Packets | None") -> Trace:
    """Return the kernels' form."""
    return Trace(*packets[:3]) if packets else Trace(np.zeros(0), np.zeros(0, np.int64), np.zeros(0))


def place_users(sources: np.ndarray, scenario: Scenario, packets: "Packets", seed: int) -> None:
    """Give the SOURCEs [cell, ue] that play the trace their rows. Users beyond the trace's own get none."""
    given_s = scenario.traffic_trace_start_s
    start_ms = packet_pieces(scenario, packets, seed).place_of(seed).start_ms if given_s is None else 1e3 * given_s
    ues = np.flatnonzero(np.resize(scenario.traffics, scenario.n_users) == "trace")
    for ue, first_row, end_row in zip(ues, packets.first_rows, packets.first_rows[1:], strict=False):
        sources["next_row"][:, ue] = first_row + packets.times_ms[first_row:end_row].searchsorted(start_ms)
        sources["end_row"][:, ue] = end_row
    sources["start_ms"] = start_ms
