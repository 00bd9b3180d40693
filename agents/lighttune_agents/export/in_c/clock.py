"""Turns a caller's slot counter, which wraps and may start anywhere, into one that only rises."""

from lighttune_agents.rules import Record, record

REORDERED_SLOTS = 128  # A scheduler works ahead, so calls come out of order by a few slots.
LONGEST_CYCLE_SLOTS = 2**32
_FRAME_SLOTS = 80  # at 120 kHz. A slot keeps its place in the frame, so that all users of a cell agree on it.
CLOCK = record(
    slots_in_cycle=int,
    now=int,  # the latest slot that was named
    counter=int,  # the same, as the caller counts
    has_started=bool,
)


def unwrapped(clock: Record, slot: int, is_past: bool) -> int:
    """Return a caller's slot as we count it. One of the past, or one of the future, may be off by a few."""
    if slot < 0:
        return clock.now
    if not clock.has_started:
        return slot % _FRAME_SLOTS
    ahead = (slot % clock.slots_in_cycle - clock.counter) % clock.slots_in_cycle
    most_ahead = REORDERED_SLOTS if is_past else clock.slots_in_cycle - REORDERED_SLOTS
    return clock.now + (ahead - clock.slots_in_cycle if ahead > most_ahead else ahead)


def move_on(clock: Record, slot: int) -> int:
    """Bring the clock up to a caller's slot, and return that as we count it."""
    counted_slot = unwrapped(clock, slot, False)
    if slot >= 0 and (counted_slot > clock.now or not clock.has_started):
        clock.now = counted_slot
        clock.counter = slot % clock.slots_in_cycle
        clock.has_started = True
    return counted_slot
