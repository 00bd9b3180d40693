"""What `observe` adds to `info`: each against a plain calculation, and no earlier or cleaner than what carries it."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import FLAT, SLOT, UE, make, rollout

from lighttune_gym import AppendObserved, Simulation, scenario_of

EVERYTHING = ["channel", "subbands", "block_sinr"]
EXACT = {"csi_noise": False, "ideal_receiver": True, "channel_array_start_slot": 0}


def random_channel(*shape):
    rng = np.random.default_rng(0)
    array = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return array / np.sqrt(np.mean(np.abs(array) ** 2))


def in_steps(gains_db, n_slots=1):
    """A SISO channel whose subbands of 4 PRBs have those gains, and its mean gain in dB."""
    gains = np.repeat(10 ** (np.array(gains_db) / 20), 4).astype(complex)
    array = {"channel_array": np.tile(gains, (n_slots, 1)), "channel_array_axes": "slot,prb"}
    return array, 10 * np.log10(np.mean(np.abs(gains) ** 2))


@pytest.mark.parametrize("env_id", [UE, "LinkAdaptSlot-UplinkWalk-v0", "LinkAdaptCell-Ftp-v0"])
def test_observing_changes_nothing_else(env_id):
    observe = {UE: EVERYTHING, "LinkAdaptCell-Ftp-v0": EVERYTHING[1:]}.get(env_id, ["channel"])
    fields = {"n_prb": 24, "episode_steps": 10 if env_id == UE else 300}
    plain, observed = (rollout(make(env_id, **fields, **more), 9) for more in ({}, {"observe": observe}))
    assert len(observed) > len(plain)
    np.testing.assert_equal({key: observed[key] for key in plain}, plain)


@pytest.mark.parametrize(("env_id", "fields"), [(UE, {}), (SLOT, {"direction": "uplink", "srs_period_ms": 5})])
def test_the_channel_is_that_of_the_slot_in_which_the_report_in_force_was_measured(env_id, fields):
    array = random_channel(64, 24, 2, 4)
    fields = fields or {"csi_period_ms": 5}
    env = make(
        env_id,
        channel_array=array,
        channel_array_axes="slot,prb,rx,tx",
        snr_db=20,
        observe="channel",
        episode_steps=40,
        **EXACT,
        **fields,
    )
    run = rollout(env, 0)
    measured = run["slot"] // 10 * 10 - env.link.csi_delay_slots
    np.testing.assert_allclose(run["channel"], 10 * array[measured % 64][:, 2::4], rtol=1e-4)


def test_the_channel_has_the_noise_of_four_pilots_and_its_reports_error_and_bias():
    env = make(UE, profile="AWGN", n_tx=1, n_rx=1, snr_db=20, csi_bias_db=6, observe=["channel"], csi_period_ms=1)
    run = rollout(env, 0)
    error_db = env.link.read(run["observation"], "snr_db") - 20
    assert error_db.mean() == pytest.approx(6, abs=0.1)
    unbiased = run["channel"] / 10 ** (error_db / 20).reshape(-1, 1, 1, 1)
    assert unbiased.var() == pytest.approx(1 / 4, rel=0.05) and abs(unbiased.mean()) == pytest.approx(10, abs=0.02)


def test_a_gnb_cannot_observe_the_downlinks_channel():
    with pytest.raises(ValueError, match="only the UE knows"):
        make(SLOT, observe=["channel"])


def test_a_subbands_cqi_is_that_of_its_own_snr_within_the_standards_offset_levels():
    gains_db = np.array([-9, -3, -1.5, 0, 1.7, 3.5, 9, 0.4])
    array, mean_db = in_steps(gains_db)
    env = make(**array, **EXACT, snr_db=10 + mean_db, observe=["subbands"])
    observation, info = env.reset(seed=0)
    wideband = env.link.read(observation, "cqi")
    own = (10 + gains_db[:, None] >= env.link.cqi_sinr_db()[0, 1:]).sum(axis=1)
    assert own.min() < wideband - 1 and own.max() > wideband + 2
    assert info["subband_cqi"].tolist() == own.clip(wideband - 1, wideband + 2).tolist()


@pytest.mark.parametrize(
    ("n_prb", "size", "count"), [(23, 23, 1), (24, 4, 6), (73, 8, 10), (145, 16, 10), (273, 16, 18)]
)
def test_subbands_have_the_sizes_of_ts_38_214(n_prb, size, count):
    env = make(**FLAT | {"n_prb": n_prb}, observe=["subbands"])
    assert env.link.subband_prbs == size and env.reset(seed=0)[1]["subband_cqi"].shape == (count,)


def test_subband_cqis_come_with_the_report_and_are_noisier_than_it():
    array, _ = in_steps([0] * 6, n_slots=200)
    array["channel_array"][53:150, :4] *= 0.1
    env = make(**array, **EXACT, snr_db=15, observe=["subbands"], episode_steps=120)
    run = rollout(env, 0)
    is_lower = run["subband_cqi"][:, 0] < run["subband_cqi"][:, 1]
    assert run["slot"][is_lower.argmax()] == 80  # The report of slot 60 was measured in slot 52.

    env = make(**FLAT | {"csi_noise": True}, snr_db=10, observe=["subbands"], episode_steps=8000)
    run = rollout(env, 0)
    assert run["subband_cqi"].std(axis=0).min() > 1.3 * env.link.read(run["observation"], "cqi").std()


def test_a_networks_subbands_show_the_prbs_on_which_the_neighbours_send():
    fields = {"n_sites": 1, "n_ues": 4, "n_prb": 96, "n_tx": 1, "n_rx": 1, "profile": "AWGN", "speed_kmh": 0}
    traffic = {"traffic": "periodic", "period_ms": 0.5, "packet_bytes": 40, "episode_ms": 200, "csi_noise": False}
    run = rollout(make("LinkAdaptCell-NetworkFtp-v0", observe=["subbands"], full_sampling=True, **fields, **traffic), 5)
    late = run["subband_cqi"][len(run["slot"]) // 2 :]
    assert (late[:, 0] <= late[:, -1]).all() and (late[:, 0] < late[:, -1]).mean() > 0.3


def test_first_prb_is_where_the_grant_lies():
    env = make("LinkAdaptCell-Xr-v0", observe=["subbands"], episode_ms=60, xr_mbps=3, xr_fps=500)
    _, info = env.reset(seed=0)
    firsts, truncated = set(), False
    while not truncated:
        slot, ue, first_prb = info["slot"], info["ue"], info["first_prb"]
        *_, truncated, info = env.step(20)
        counts = env.simulation.census()
        assert (counts.owners[slot - counts.first_slot] == ue + 1).argmax() == first_prb
        firsts.add(first_prb)
    assert len(firsts) > 3


@pytest.mark.parametrize("bits", [1, 3, 6, 12])
def test_a_blocks_sinr_is_that_of_its_slot_in_the_middle_of_its_step_and_comes_with_its_answer(bits):
    gains_db = np.random.default_rng(0).uniform(-12, 8, 50)
    array = {"channel_array": np.tile(10 ** (gains_db[:, None] / 20) + 0j, 24), "channel_array_axes": "slot,prb"}
    snr_db = 10 + 10 * np.log10(np.mean(10 ** (gains_db / 10)))
    run = rollout(
        make(**array, **EXACT, snr_db=snr_db, observe=["block_sinr"], feedback_bits=bits, episode_steps=200), 3
    )
    is_heard = run["harq_attempt"][:, 0] > 0
    sent, told_db = run["harq_slot"][is_heard, 0], run["harq_sinr_db"][is_heard, 0]
    step_db = 48 / 2**bits
    assert np.abs(told_db - 10 - gains_db[sent % 50]).max() <= step_db / 2 + 0.05
    np.testing.assert_allclose((told_db + 10) / step_db % 1, 0.5)
    assert (run["slot"][is_heard] - sent == 8).all() and not run["harq_sinr_db"][~is_heard].any()


def test_a_blocks_sinr_has_the_reports_bias_and_is_lost_with_its_answer():
    fields = {"snr_db": 15, "csi_bias_db": 4, "ack_miss_rate": 0.3, "episode_steps": 2000, "feedback_bits": 10}
    run = rollout(make(**FLAT | {"csi_noise": True}, observe=["block_sinr"], **fields), 0)
    told_db, feedback = run["harq_sinr_db"].ravel(), run["harq_feedback"].ravel()
    assert (told_db[feedback < 0] == -30).all() and (feedback < 0).mean() > 0.2
    assert told_db[feedback > 0].mean() == pytest.approx(19, abs=0.1) and told_db[feedback > 0].std() > 0.5


@pytest.mark.parametrize(("env_id", "observe"), [(UE, EVERYTHING), ("LinkAdaptCell-Xr-v0", EVERYTHING[1:])])
def test_the_vector_env_and_its_wrapper_give_what_single_envs_give(env_id, observe):
    fields = {"observe": observe, "n_prb": 30, "episode_steps": 6}
    native = AppendObserved(gym.make_vec(env_id, 3, **fields))
    single = gym.make_vec(env_id, 3, "sync", wrappers=[AppendObserved], **fields)
    assert native.observation_space == single.observation_space
    np.testing.assert_equal(native.reset(seed=1), single.reset(seed=1))
    for _ in range(10):
        np.testing.assert_equal(stepped := native.step([3, 5, 20]), single.step([3, 5, 20]))
        assert native.observation_space.contains(stepped[0])
    mask = np.array([False, True, False])
    np.testing.assert_equal(*(env.reset(options={"reset_mask": mask})[0] for env in (native, single)))


def test_the_window_changes_no_detail():
    runs = []
    for window_slots in 17, 1024:
        fields = {"observe": EVERYTHING, "n_prb": 24, "csi_period_ms": 2.5, "tdd_pattern": "DDDSU"}
        simulation = Simulation(*scenario_of(UE, **fields), window_slots=window_slots)
        simulation.reset(0)
        runs.append([simulation.step_one(20)[2] for _ in range(30)])
    np.testing.assert_equal(*runs)
