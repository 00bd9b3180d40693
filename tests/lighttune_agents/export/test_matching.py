"""Outcomes that have only an MCS are matched to their blocks by their order."""

from types import SimpleNamespace

import numpy as np
import pytest

from lighttune_agents.export.in_c import matching

MCS, N_SLOTS = 10, 1500


def empty_blocks():
    sent = [SimpleNamespace(slot=0, rank=0, level=0, attempt=0, is_awaited=False, has_failed=False) for _ in range(32)]
    return SimpleNamespace(n_sent=0, n_heard=0, wait_slots=0, tells_retransmissions=False, sent=sent)


@pytest.mark.parametrize("tells_retransmissions", [True, False])
@pytest.mark.parametrize("delay_slots", [4, 8, 16])
def test_on_a_link_whose_mcs_never_changes_each_outcome_finds_its_own_block(delay_slots, tells_retransmissions):
    link = SimpleNamespace(max_transmissions=4, harq_delay_slots=delay_slots)
    blocks, attempts, wrong_slots = empty_blocks(), [], []
    fails = np.random.default_rng(0).random(N_SLOTS) < 0.15
    for now in range(N_SLOTS):
        attempt, answered = 1, now - delay_slots
        if answered >= 0:
            outcome = SimpleNamespace(attempt=0, level=MCS, rank=1, slot=-1, is_ack=not fails[answered])
            if tells_retransmissions or attempts[answered] == 1:
                counts = matching.match_by_order(blocks, link, outcome, now)
                if (counts, outcome.slot, outcome.attempt) != (True, answered, attempts[answered]):
                    wrong_slots.append(now)
            if fails[answered] and attempts[answered] < link.max_transmissions:
                attempt = attempts[answered] + 1
        attempts.append(attempt)
        if attempt == 1:
            matching.enter(blocks, now, 1, MCS, 1)
    # It takes some retransmissions to find out that they are told.
    assert [slot for slot in wrong_slots if slot > 300] == []
