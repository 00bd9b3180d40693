"""The uplink, and periodic traffic. `lighttune validate` has their physics."""

import numpy as np
import pytest
from helpers import FLAT, SLOT, first_bler, make, mbps, rollout
from hypothesis import given
from hypothesis import strategies as st

import lighttune_agents as agents
from lighttune_benchmarks import evaluate
from lighttune_gym import Reader, nr, scenario_of
from lighttune_gym.channel.power import power_at

CITY, EDGE = "LinkAdaptSlot-UplinkCity-v0", "LinkAdaptSlot-UplinkEdge-v0"
UP = FLAT | {"direction": "uplink"}


@pytest.mark.parametrize(("n_ports", "counts"), [(2, [6, 3]), (4, [28, 22, 7, 5])])
def test_the_codebooks_have_the_standards_sizes_and_orthogonal_layers(n_ports, counts):
    for rank, count in enumerate(counts, 1):  # TS 38.211 Tables 6.3.1.5-1 to -7
        matrices = nr.uplink_codebook(n_ports, rank).matrices
        products = matrices.conj().swapaxes(1, 2) @ matrices
        assert len(matrices) == count and np.allclose(products * (1 - np.eye(rank)), 0, atol=1e-6)
        assert (np.trace(products, axis1=1, axis2=2).real <= 1 + 1e-6).all()


@given(st.floats(60, 150), st.floats(-110, -60), st.sampled_from([0.6, 0.8, 1.0]), st.booleans())
def test_the_power_never_passes_its_limit_and_the_headroom_tells_when_it_is_reached(loss_db, p0_dbm, alpha, spread):
    scenario, _ = scenario_of(EDGE, p0_dbm=p0_dbm, alpha=alpha, transform_precoding=spread)
    power = power_at(scenario, loss_db)
    wanted_dbm = p0_dbm + alpha * loss_db + 10 * np.log10(power.max_prbs)  # TS 38.213 7.1.1, at 15 kHz
    assert power.power_dbm == pytest.approx(min(wanted_dbm, 23)) and (power.headroom_db < 0) == (wanted_dbm > 23 + 1e-9)
    assert not spread or 30**7 % power.max_prbs == 0  # TS 38.211 6.3.1.4


def test_data_goes_in_u_slots_and_each_received_block_is_measured():
    env = make(**UP, tdd_pattern="DDDSU", snr_db=9, episode_steps=200)
    run = rollout(env, 3)
    heard = run["harq_attempt"] > 0
    assert set(run["harq_slot"][heard] % 5) == {4} and run["harq_sinr_db"][heard] == pytest.approx(9, abs=0.05)
    reader = Reader(env.link)
    reader.take(run["observation"][-1], {key: own[-1] for key, own in run.items()})
    assert reader.harq_sinr_db == pytest.approx([9], abs=0.05) and reader.power_headroom_db > 0


def test_an_outcome_is_used_no_sooner_than_k2_allows():
    for k2_slots in 1, 7:
        run = rollout(make(**UP, k2_slots=k2_slots, snr_db=9, episode_steps=40), 3)
        assert set((run["slot"][:, None] - run["harq_slot"])[run["harq_attempt"] > 0]) == {2 + k2_slots}


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"snr_db": 9, "p0_dbm": -80, "path_loss_db": 100}, "snr_db.*p0_dbm"),
        ({"tdd_pattern": "DDDS"}, "tdd_pattern.*direction"),
        ({"n_tx": 8}, "n_tx.*direction"),
        ({"p0_dbm": -80}, "path_loss_db.*p0_dbm"),
    ],
)
def test_fields_that_contradict_each_other_are_both_named(fields, names):
    with pytest.raises(ValueError, match=names):
        make(SLOT, direction="uplink", **fields)


def test_every_gnb_agent_plays_the_uplink_and_the_genie_leads():
    names = [name for name in agents.presets() if "slot" in agents.spec_of(name).families]
    fields = {"n_prb": 24, "episode_steps": 600, "path_loss_db": 105}
    means = evaluate(names, envs=CITY, fields=fields, seeds=1, jobs=1).set_index("agent").throughput_mbps
    assert set(means.index) == set(names) and means.min() > 0 and means.idxmax() == "genie"
    assert means["olla"] < means["late-genie"] < 0.99 * means["genie"]


def test_the_sinr_rule_follows_received_blocks_between_rare_soundings(tmp_path):
    (tmp_path / "up.csv").write_text("time_ms,ul_snr\n" + "".join(f"{10 * n},{4 + 14 * (n > 10)}\n" for n in range(60)))
    fields = {"trace": tmp_path / "up.csv", "direction": "uplink", "n_prb": 24, "srs_period_ms": 1280}
    env = make("LinkAdaptSlot-Trace-v0", **fields, episode_steps=1100)
    by_sinr, plain = (
        rollout(env, agents.make(name, **own)) for name, own in (("olla-sinr", {"tuned_for": "none"}), ("olla", {}))
    )
    assert mbps(env, by_sinr) > 1.15 * mbps(env, plain) and first_bler(by_sinr) < 0.15


def test_periodic_packets_come_at_their_rate():
    fields = {"traffic": "periodic", "packet_bytes": 32, "period_ms": 2, "n_ues": 3, "n_prb": 24, "n_tx": 2}
    rows = evaluate("olla", envs="LinkAdaptCell-FullBuffer-v0", snr_db=20, fields=fields | {"episode_ms": 400}, seeds=1)
    assert rows.throughput_mbps.item() == pytest.approx(3 * 32 * 8 / 2e3, rel=0.02)


@pytest.mark.parametrize(
    ("name", "parameters", "sinr_db"),
    [
        ("backoff", {"backoff_db": 3}, 14 - 3),
        ("worst-of-n", {"window": 3, "backoff_db": 0}, 6),
        ("mean-deviation", {"k": 0, "backoff_db": 0, "mean_weight": 0}, (2 + 6 + 10 + 14) / 4),
    ],
)
def test_a_margin_rule_takes_the_mcs_worked_out_by_hand(name, parameters, sinr_db):
    env, agent = make(**FLAT, csi_period_ms=0.5), agents.make(name, tuned_for="none", bler_target=0.001, **parameters)
    (observation, info), field = env.reset(seed=0), env.link.fields["sinr_db"]
    agent.reset(env.link, 0)
    for reported_db in 2, 6, 10, 14:
        observation[field.start] = 2 * (reported_db - field.low) / (field.high - field.low) - 1
        action = agent.act(observation, info)
    assert action == np.flatnonzero(env.link.thresholds_db(0.001) <= sinr_db)[-1]
