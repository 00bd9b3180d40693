"""Chooses the slots at which the receiver is evaluated.

Knots depend on the slot number alone, never on where a window starts, so the window size changes no result.
"""

import numpy as np

from lighttune_gym.kernels.jit import brief_kernel

PLACE = np.dtype([("knot", np.int32), ("past", np.float32)])  # the knot at or before a slot; the way on to the next
_JUMP_LIN = 1.06  # an SNR step of this ratio (0.25 dB) between two slots is never interpolated over


def on_every_data_slot(
    slots: np.ndarray, has_data: np.ndarray, most_knots: int, places: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the knots and the end slot, where few of the window's slots carry data. Nothing is interpolated."""
    knots = slots[has_data[slots % len(has_data)]]
    slots = slots[slots < knots[most_knots]] if len(knots) > most_knots else slots
    knots = knots[:most_knots] if len(knots) else slots[:1]
    places["knot"][: len(slots)] = np.minimum(knots.searchsorted(slots), len(knots) - 1)
    places["past"] = 0
    return knots, int(slots[-1]) + 1


@brief_kernel
def place_knots(
    start: int,
    stretch: tuple[int, int],
    grid: tuple[int, int],
    snr_lin: np.ndarray,
    breaks: np.ndarray,
    knots: np.ndarray,
    places: np.ndarray,
) -> tuple[int, int]:
    """Fill `knots` and `places`; return the knot count and the end slot.

    Args:
        stretch: The first slot and the end of the fading in force.
        grid: The CSI period and the usual spacing, in slots.
        snr_lin: From slot `start - 1` on.
        breaks: From the same slot on, whether something else changes abruptly between a slot and the next.
    """
    (first_slot, end_slot), (period, spacing) = stretch, grid
    count, previous = 0, start - 1
    phase = start % period
    for slot in range(start, min(start + len(snr_lin) - 2, end_slot)):
        at = slot - start + 1
        is_knot = spacing == 1 or phase % spacing == 0 or phase == period - 1
        if not is_knot:
            highest = max(snr_lin[at - 1], snr_lin[at], snr_lin[at + 1])
            jumps = highest > _JUMP_LIN * min(snr_lin[at - 1], snr_lin[at], snr_lin[at + 1])
            is_knot = jumps or breaks[at - 1] or breaks[at] or slot == first_slot or slot == end_slot - 1
        phase = phase + 1 if phase + 1 < period else 0
        if not is_knot:
            if count == 0:  # Windows end on a knot, so the slot before this one is a knot.
                knots[0], count = previous, 1
            continue
        for between in range(previous + 1, slot):
            places[between - start]["knot"] = count - 1
            places[between - start]["past"] = (between - previous) / (slot - previous)
        places[slot - start]["knot"] = count
        places[slot - start]["past"] = 0.0
        knots[count], previous = slot, slot
        count += 1
        if count == len(knots):
            break
    return count, previous + 1
