"""Every built-in agent keeps its golden traces, and the seal can tell when one does not."""

import json

import numba
import pytest

from lighttune_agents.classical.olla import Olla
from lighttune_benchmarks.run.digests import code_digest
from lighttune_benchmarks.run.published import SEALS
from lighttune_gym.channel.snr import SnrProcess
from tools import golden, publishing

GOLDEN, IS_SAME_MACHINE = golden.stored()


@pytest.mark.parametrize("case", golden.CASES)
def test_every_agent_keeps_its_trace(case):
    found = golden.record([case])
    assert found.keys() == {key for key in GOLDEN if key.startswith(case)}
    assert golden.changed(found, GOLDEN, IS_SAME_MACHINE) == []


def test_the_seal_refuses_an_agent_that_was_made_one_percent_worse(monkeypatch):
    decide, record = Olla.decide, golden.record

    @numba.njit
    def worse(states, links, step, actions):  # One slot in a hundred is wasted.
        decide(states, links, step, actions)
        for row in step.rows:
            actions[row] *= step.slot[row] % 100 != 50

    monkeypatch.setattr(Olla, "decide", worse)
    found = record(["slot steady"], ["olla", "illa"])
    ratio = sum(found[key][0] / GOLDEN[key][0] for key in found if "/olla/" in key and "scores" in key) / 2
    assert 0.98 < ratio < 1 and golden.changed(found, GOLDEN, False) == ["slot steady/olla"]
    monkeypatch.setattr(golden, "record", lambda: found)
    with pytest.raises(ValueError, match="golden traces have changed"):
        publishing.reseal()


@pytest.mark.parametrize("case", ["ue steady", "slot field", "cell full"])
def test_the_traces_catch_a_receiver_that_is_a_twentieth_of_a_db_worse(case, monkeypatch):
    at = SnrProcess.at

    def for_data_alone(self, slots, for_csi=False):
        return at(self, slots, for_csi=for_csi) * (1 if for_csi else 10**-0.005)

    monkeypatch.setattr(SnrProcess, "at", for_data_alone)
    assert golden.changed(golden.record([case], ["olla", "olla-tuned", "illa"]), GOLDEN, False)


def test_whatever_is_published_is_sealed_for_this_code():
    seals, shipped = json.loads(SEALS.read_text()), {path.name.partition(".")[0] for path in SEALS.parent.glob("*.xz")}
    assert {suite: seal["code"] for suite, seal in seals.items()} == dict.fromkeys(shipped, code_digest())
