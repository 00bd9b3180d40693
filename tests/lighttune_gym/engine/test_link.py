"""HARQ, delays and the three fairness rules."""

import numpy as np
import pytest
from helpers import FLAT, SISO, SLOT, UE, first_bler, make, mbps, rollout
from hypothesis import given
from hypothesis import strategies as st

from lighttune_benchmarks.validation.fading import responses
from lighttune_gym import Simulation
from lighttune_gym.nr import delay_profile
from lighttune_gym.phy import block_error_rate


@given(st.integers(1, 20), st.integers(1, 16), st.integers(1, 4), st.integers(0, 1000), st.sampled_from(["D", "DDDSU"]))
def test_each_block_keeps_its_size_is_credited_once_and_ends_at_the_limit(delay, processes, limit, seed, pattern):
    fields = {
        "harq_delay_slots": delay,
        "harq_processes": processes,
        "max_transmissions": limit,
        "tdd_pattern": pattern,
    }
    env = make(n_prb=10, snr_db=8, episode_steps=300, **fields)
    rng = np.random.default_rng(seed)
    run = rollout(env, lambda step: int(rng.integers(env.link.n_actions)), seed)
    heard = run["harq_attempt"] > 0
    waiting = []
    for feedback, action, attempt in zip(
        *(run[f"harq_{key}"][heard] for key in ("feedback", "action", "attempt")), strict=True
    ):
        if attempt > 1:
            waiting.remove((action, attempt))
        if feedback < 0 and attempt < limit:
            waiting.append((action, attempt + 1))
        assert len(waiting) <= processes and attempt <= limit
    assert run["acked_bits"].sum() == env.link.block_bits[run["harq_action"][run["harq_feedback"] > 0]].sum()


@pytest.mark.parametrize(("delay", "processes"), [(8, 16), (12, 4)])
def test_a_dropped_block_leaves_nothing_in_its_soft_buffer(delay, processes):
    # Three transmissions would be enough, and two are not.
    assert (
        block_error_rate(np.full((2, 1, 24), 0.3), 13) > 0.999 and block_error_rate(np.full((3, 1, 24), 0.3), 13) < 0.01
    )
    env = make(
        **FLAT,
        snr_db=0.3,
        mcs_table=1,
        max_transmissions=2,
        harq_delay_slots=delay,
        harq_processes=processes,
        episode_steps=203,
    )
    for seed in 0, 1:
        feedback = rollout(env, env.link.action(1, 13), seed)["harq_feedback"]
        assert (feedback < 0).sum() > 50 and not (feedback > 0).any()


def test_errors_after_combining_follow_the_public_model():
    env = make(**FLAT, snr_db=1.45, mcs_table=1, episode_steps=20_000)
    run = rollout(env, env.link.action(1, 13))
    expected = block_error_rate(np.full((2, 1, 24), 1.45), 13)
    assert 0.1 < expected < 0.9
    assert np.mean(run["harq_feedback"][run["harq_attempt"] == 2] < 0) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("delay", [1, 3, 8])
def test_nothing_tells_a_blocks_outcome_before_the_delay(tmp_path, delay):
    # Two channels that differ in slot 50 alone, which no report measures.
    runs = []
    for sign in 0, 1:
        (path := tmp_path / f"{sign}.csv").write_text("snr\n" + "20\n" * 50 + f"{20 - 40 * sign}\n" + "20\n" * 49)
        env = make(**FLAT, trace=path, trace_step_ms=0.5, harq_delay_slots=delay, episode_steps=80)
        runs.append(rollout(env, 10))
    for key in "observation", "reward", "harq_feedback", "acked_bits":
        differs = (runs[0][key] != runs[1][key]).reshape(80, -1).any(axis=1)
        assert differs.argmax() + 1 == 50 + delay  # the step whose action is the first to know


def test_a_report_shows_the_channel_of_its_delay_ago(tmp_path):
    (path := tmp_path / "step.csv").write_text("snr\n" + "0\n" * 35 + "20\n" * 65)
    env = make(**FLAT, trace=path, trace_step_ms=0.5, csi_period_ms=0.5, csi_delay_slots=6, episode_steps=80)
    assert (env.link.read(rollout(env, 0)["observation"], "sinr_db") > 10).argmax() + 1 == 35 + 6


@pytest.mark.parametrize("env_id", [UE, "LinkAdapt-Switch-v0", "LinkAdaptSlot-Interference-v0"])
def test_actions_never_change_the_channel(env_id):
    env = make(env_id, episode_steps=12 if "Slot" not in env_id else 500)
    one, other = rollout(env, 0), rollout(env, lambda step: (7 * step) % env.link.n_actions)
    assert np.array_equal(*(env.link.read(run["observation"], "sinr_db") for run in (one, other)))


@pytest.mark.parametrize("preset", ["TDLA30", "Switch", "Drive", "Interference", "TDD"])
def test_neither_window_size_nor_company_changes_a_link(preset):
    scenario = make(f"LinkAdaptSlot-{preset}-v0", snr_db=14, n_prb=52, episode_steps=1200).scenario
    traces = []
    for n_links, window_slots in (1, 1024), (3, 37):
        simulation = Simulation(scenario, "slot", 1, n_links, window_slots)
        simulation.reset(5)
        traces.append([])
        for step in range(1200):
            simulation.step([65 + step % 5, 100, 3][:n_links])
            traces[-1].append(simulation.observations[0].copy())
    assert np.array_equal(*traces)


@pytest.mark.slow
def test_the_mean_gain_is_one_though_the_wideband_power_fades():
    powers = [
        np.mean(np.abs(responses(seed, np.arange(1), profile="TDL-A", delay_spread_ns=30)) ** 2, axis=-1)
        for seed in range(1500)
    ]
    assert np.mean(powers) == pytest.approx(1, abs=0.02)
    assert np.std(powers) > 0.5


def test_siso_reports_have_the_statistics_that_linkgym_has():
    env = make(SISO, snr_db=10, episode_steps=40_000)
    sinr_db = env.link.read(rollout(env, 5)["observation"], "sinr_db")
    assert sinr_db.std() == pytest.approx(2.85, abs=0.15)
    assert [np.corrcoef(sinr_db[lag:], sinr_db[:-lag])[0, 1] for lag in (1, 2, 4)] == pytest.approx(
        [0.82, 0.44, -0.03], abs=0.07
    )


def test_the_top_level_reaches_the_peak_rate():
    env = make(profile="AWGN", snr_db=50, episode_steps=200)
    run = rollout(env, env.link.n_actions - 1)
    assert np.all(run["reward"][7:] == 1) and first_bler(run) == 0


def test_the_precoder_goes_stale():
    rates = [
        first_bler(
            rollout(
                env := make(SLOT, snr_db=8, n_rx=1, n_prb=4, csi_period_ms=ms, csi_delay_slots=1, episode_steps=8000),
                env.link.action(1, 8),
            )
        )
        for ms in (0.5, 80)
    ]
    assert rates[0] < rates[1] / 3


def test_tdd_sends_in_downlink_slots_and_answers_in_batches():
    tdd, fdd = (make(**FLAT, snr_db=30, tdd_pattern=pattern, episode_steps=3000) for pattern in ("DDDSU", "D"))
    run = rollout(tdd, 5)
    assert mbps(tdd, run) / mbps(fdd, rollout(fdd, 5)) == pytest.approx(3 / 5, abs=0.005)
    assert set(np.count_nonzero(run["harq_feedback"][20:], axis=1)) == {0, 3}


def test_the_training_rewards():
    fields = FLAT | {"snr_db": -10, "episode_steps": 20, "max_transmissions": 1}
    assert rollout(make(**fields, bler_penalty=2), 27)["reward"].tolist() == [0] * 7 + [-2] * 13
    assert rollout(make(**fields | {"snr_db": 40}, undelayed_reward=True), 27)["reward"].tolist() == [1] * 20


@pytest.mark.parametrize("table", [1, 2, 3, 4])
def test_every_reported_cqi_meets_the_bler_target_as_it_is_sent(table):
    reported = set()
    for snr_db in np.arange(-12, 32, 0.7):
        env = make(UE, **FLAT, mcs_table=table, snr_db=snr_db, episode_steps=1)
        if cqi := env.link.read(env.reset(seed=0)[0], "cqi")[0]:
            reported.add(cqi)
            mcs = env.link.action_mcs[env.link.action(1, cqi)]
            assert block_error_rate(np.full((1, 24), snr_db + 0.03), mcs, table) <= 0.1
    assert reported >= {*range(2 if table == 1 else 1, 16)}


@pytest.mark.parametrize(
    "matrix",
    [
        [[1], [1]],
        [[1, 1j], [1, -1j]],
        [[1, 1j], [1, -1j], [1, 1j], [1, -1j]],
        [[1, 1, 1j, 1j], [1, 1, -1j, -1j]],
        [[1, 1, 1j, 1j], [1, 1, -1j, -1j], [1, -1, 1j, -1j], [1, -1, -1j, 1j]],
    ],
)
def test_the_line_of_sight_of_a_fixed_profile_starts_from_the_standards_static_matrix(matrix):
    n_rx, n_tx = np.shape(matrix)
    starts = [responses(seed, np.arange(1), profile="TDLD30", n_tx=n_tx, n_rx=n_rx)[0, :, 0] for seed in range(100)]
    specular = np.sqrt(delay_profile("TDLD30", 30).specular_power_lin)
    assert pytest.approx(specular * np.array(matrix), abs=0.1) == np.mean(starts, axis=0).reshape(n_tx, n_rx).T


def test_processes_wait_for_feedback_even_without_retransmissions():
    env = make(**FLAT, snr_db=30, max_transmissions=1, harq_delay_slots=500, undelayed_reward=True, episode_steps=2000)
    assert np.count_nonzero(rollout(env, 0)["reward"]) == 16 * 2000 // 500
