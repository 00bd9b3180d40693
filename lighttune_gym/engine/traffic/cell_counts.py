"""What has truly happened in a cell, counted from its state. It is for scores, and no agent may see it."""

from typing import NamedTuple

import numpy as np

from lighttune_gym.engine.state import Links, counts
from lighttune_gym.engine.traffic.state import BINS_PER_DECADE, FATE, LOWEST_DECADE, SLOTS_REMEMBERED, Traffic

USER_COUNTS = np.dtype([*FATE.descr, *counts("delivered_bits", "queued_bits", "in_flight_bits").descr])

__all__ = ["CellCounts"]


class Histogram(NamedTuple):
    """Counts in bins of equal ratio."""

    counts: np.ndarray

    def quantile(self, share: float) -> float | None:
        """Return the value below which that share lies, within 0.6 %; the lowest bin stands for 0."""
        running = self.counts.cumsum()
        place = int(running.searchsorted(share * running[-1]))
        if not running[-1]:
            return None
        return 10 ** (LOWEST_DECADE + (place + 0.5) / BINS_PER_DECADE) if place else 0.0


class CellCounts(NamedTuple):
    """A cell so far. Unfinished packets enter the histograms and the sums when the episode ends."""

    users: np.ndarray  # [ue] USER_COUNTS
    delays_ms: Histogram  # of the packets
    throughputs_mbps: Histogram
    used_prbs: int
    offered_prbs: int
    first_slot: int  # of `owners`
    owners: np.ndarray  # [slot, prb] up to the present: 1 + the user, negative in a retransmission, else 0


def count_cell(traffic: Traffic, links: Links, cell: int, n_opened_slots: int) -> CellCounts:
    """Count one cell."""
    state = traffic.states[cell]
    links_of_cell = slice(cell * traffic.settings.n_ues, (cell + 1) * traffic.settings.n_ues)
    queues = traffic.users["queue"][links_of_cell]
    processes = links.processes[links_of_cell]
    users = np.zeros(len(queues), USER_COUNTS)
    users[list(FATE.names or ())] = traffic.users["fate"][links_of_cell]
    users["delivered_bits"] = links.states["truth"]["delivered_bits"][links_of_cell]
    returned = [
        pieces[:count] for pieces, count in zip(traffic.returned[links_of_cell], queues["n_returned"], strict=True)
    ]
    returned_bits = [np.sum(pieces["end_bit"] - pieces["first_bit"]) for pieces in returned]
    users["queued_bits"] = queues["end_bit"] - queues["next_bit"] + returned_bits
    is_in_flight = (processes["failed_attempts"] > 0) & ~processes["is_decoded"]
    users["in_flight_bits"] = np.sum(processes["grant"]["payload_bits"], axis=1, where=is_in_flight)
    first_slot = max(n_opened_slots - SLOTS_REMEMBERED, 0)
    return CellCounts(
        users=users,
        delays_ms=Histogram(state["delays_ms"].copy()),
        throughputs_mbps=Histogram(state["throughputs_mbps"].copy()),
        used_prbs=int(state["used_prbs"]),
        offered_prbs=int(state["offered_prbs"]),
        first_slot=first_slot,
        owners=traffic.owners[cell, np.arange(first_slot, n_opened_slots) % SLOTS_REMEMBERED],
    )
