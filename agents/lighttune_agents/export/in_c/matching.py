"""Finds the block that an outcome answers: by its slot, or else by its MCS and its place in the order."""

import numpy as np

from lighttune_agents.rules import Link, Outcome, Record, record

_KEPT_BLOCKS = 32
_MOST_WAIT_SLOTS = 256  # that is learned; a longer round trip must be configured
_SLOT_TAGS = 2**15 - 1
_BLOCK = record(slot=int, rank=np.int8, level=np.int8, attempt=np.int8, is_awaited=bool, has_failed=bool)
BLOCKS = record(
    n_sent=int,
    n_answered=int,  # by their slots
    n_heard=int,  # outcomes without a slot
    wait_slots=int,  # the longest that an outcome is known to take; 0 before the first
    tells_retransmissions=bool,  # The caller has given outcomes of retransmissions, and not said that they are.
    answered=(np.int16, _KEPT_BLOCKS),  # a ring, of tags of the latest outcomes' slots
    sent=(_BLOCK, _KEPT_BLOCKS),  # a ring
)


def enter(blocks: Record, slot: int, rank: int, level: int, attempt: int) -> None:
    """Keep a transmission until it is answered."""
    block = blocks.sent[blocks.n_sent % _KEPT_BLOCKS]
    blocks.n_sent += 1
    block.slot = slot
    block.rank = rank
    block.level = level
    block.attempt = attempt
    block.is_awaited, block.has_failed = True, False


def _answer(block: Record, outcome: Outcome) -> None:
    outcome.slot = block.slot
    outcome.rank = block.rank
    outcome.level = block.level
    outcome.attempt = block.attempt
    block.is_awaited, block.has_failed = False, not outcome.is_ack


def _is_repeated(blocks: Record, slot: int) -> bool:
    tag = slot % _SLOT_TAGS + 1
    for earlier in blocks.answered:
        if earlier == tag:
            return True
    blocks.answered[blocks.n_answered % _KEPT_BLOCKS] = tag
    blocks.n_answered += 1
    return False


def match_by_slot(blocks: Record, outcome: Outcome) -> bool:
    """Complete an outcome, and return whether it counts. One whose attempt is not known must be of a new block."""
    is_repeated = _is_repeated(blocks, outcome.slot)
    if is_repeated:
        return False
    for block in blocks.sent[: min(blocks.n_sent, _KEPT_BLOCKS)]:
        if block.slot == outcome.slot and block.attempt == 1 and outcome.attempt <= 1:
            was_awaited = block.is_awaited
            _answer(block, outcome)
            return was_awaited
    return outcome.attempt > 0


def _awaiting(blocks: Record, outcome: Outcome, now: int, wait_slots: int) -> int:
    """Return the place of the oldest block that fits within the wait, else of the latest before it, else -1."""
    overdue = -1
    for number in range(max(blocks.n_sent - _KEPT_BLOCKS, 0), blocks.n_sent):
        block = blocks.sent[number % _KEPT_BLOCKS]
        if block.is_awaited and block.level == outcome.level and (not outcome.attempt or block.attempt == 1):
            if now - block.slot <= wait_slots:
                return number % _KEPT_BLOCKS
            if now - block.slot <= _MOST_WAIT_SLOTS:
                overdue = number % _KEPT_BLOCKS
    return overdue


def _expect_retransmission(blocks: Record, link: Link, outcome: Outcome, now: int) -> None:
    """A scheduler sends a failed block again before any new one, so its answer comes before theirs, if it is told."""
    if outcome.attempt < link.max_transmissions:
        enter(blocks, now, outcome.rank, outcome.level, outcome.attempt + 1)
        blocks.sent[(blocks.n_sent - 1) % _KEPT_BLOCKS].is_awaited = blocks.tells_retransmissions


def _begin_with_retransmissions(blocks: Record) -> None:
    """Their outcomes have so far been taken for those of later blocks. So all that is in flight is awaited again."""
    blocks.tells_retransmissions = True
    for number in range(max(blocks.n_sent - _KEPT_BLOCKS, 0), blocks.n_sent):
        blocks.sent[number % _KEPT_BLOCKS].is_awaited = number >= blocks.n_heard


def _may_be_repeated(blocks: Record, level: int) -> bool:
    n_failed = 0
    for earlier in blocks.sent:
        n_failed += earlier.has_failed and earlier.level == level
    return n_failed > 0


def match_by_order(blocks: Record, link: Link, outcome: Outcome, now: int) -> bool:
    """Complete an outcome that has no slot, and return whether it counts. This also learns the round trip."""
    if outcome.attempt > 1:
        return True
    is_told = outcome.attempt > 0
    blocks.n_heard += 1
    known_slots = blocks.wait_slots if blocks.wait_slots else _MOST_WAIT_SLOTS
    place = _awaiting(blocks, outcome, now, max(known_slots, link.harq_delay_slots + 1))
    if place < 0:
        if not (is_told or blocks.tells_retransmissions) and _may_be_repeated(blocks, outcome.level):
            _begin_with_retransmissions(blocks)
        return False
    _answer(blocks.sent[place], outcome)
    if outcome.attempt == 1:
        blocks.wait_slots = max(blocks.wait_slots, now - outcome.slot, 1)
    if not (is_told or outcome.is_ack):
        _expect_retransmission(blocks, link, outcome, now)
    return True
