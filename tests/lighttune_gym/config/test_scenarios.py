"""Scenario fields, changing channels, scenario files and channel arrays."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import DATA, FLAT, SLOT, UE, first_bler, make, rollout

from lighttune_gym import register_scenario
from lighttune_gym.config.scenario import Scenario

BASE = {"n_prb": 24, "snr_db": 12, "episode_steps": 400}
UPLINK = {"direction": "uplink"}
CONTROLLED = UPLINK | {"snr_db": None, "p0_dbm": -90, "path_loss_db": 115}
# field: (value, what else it needs to matter)
CHANGES = {
    **{
        name: (value, {})
        for name, value in {
            **{"profile": "TDL-C", "delay_spread_ns": 300, "doppler_hz": 200, "correlation": "high", "switches": 1},
            "pedestrian_share": 1,
            **{"n_tx": 2, "n_rx": 2, "snr_db": 15, "path_loss_swing_db": 10, "shadowing_db": 4, "blockages": 1},
            **{
                "interference_db": 8,
                "n_prb": 25,
                "scs_khz": 15,
                "mcs_table": 1,
                "n_symbols": 10,
                "dmrs_re_per_prb": 24,
            },
            **{
                "tdd_pattern": "DDU",
                "precoder": "random",
                "codebook_subset": "00010001",
                "allowed_ranks": 1,
                "ideal_receiver": True,
            },
            **{"csi_period_ms": 5, "csi_delay_slots": 2, "csi_quantized": False},
            **{"csi_noise": False, "csi_wideband_mean": True, "csi_bias_db": 3, "harq_processes": 4},
            **{
                "harq_delay_slots": 4,
                "max_transmissions": 1,
                "episode_steps": 401,
                "bler_penalty": 1,
                "undelayed_reward": True,
            },
        }.items()
    },
    "path_loss_period_ms": (100, {"path_loss_swing_db": 10}),
    "shadowing_ms": (20, {"shadowing_db": 4}),
    "blockage_db": (2, {"blockages": 1}),
    "blockage_ms": (10, {"blockages": 1}),
    "interference_duty": (0.9, {"interference_db": 8}),
    "interference_burst_ms": (2, {"interference_db": 8}),
    "interference_seen": (1, {"interference_db": 8}),
    "speed_kmh": (100, {}),
    "carrier_ghz": (28, {"speed_kmh": 3}),
    "panel": ((2, 2), {"n_tx": 8}),
    "full_search": (True, {"n_tx": 8}),
    "channel_estimation": ("fixed", {}),
    "gnb_processing_slots": (2, {"tdd_pattern": "DDDSU", "harq_delay_slots": 5}),
    "dmrs_symbols": (1, {}),
    "interferers": (1, {}),
    "inr_db": (20, {"interferers": 1}),
    "slot_noise_rise_db": ((0, 9), {}),
    "interferer_band_share": (0.3, {"interferers": 1}),
    "interferer_load": (1, {"interferers": 1}),
    "interferer_fading": (False, {"interferers": 1}),
    "receiver": ("irc", {"interferers": 1}),
    "special_slot_symbols": (10, {"tdd_pattern": "DSU"}),
    "grant_miss_rate": (0.1, {}),
    "ack_miss_rate": (0.1, {}),
    "nack_to_ack_rate": (0.5, {"snr_db": 0}),
    "gnb_outer_loop": (True, {"env_id": UE, "episode_steps": 5}),
    "full_sampling": (True, {"n_prb": 273, "csi_quantized": False}),
    "prb_bundle": (4, {"precoder": "random"}),
    "inr_spread_db": (6, {"interferers": 1}),
    "feedback_disabled_processes": (12, {}),
    "direction": ("uplink", {}),
    **{name: (value, UPLINK) for name, value in {"srs_period_ms": 5, "k2_slots": 1}.items()},
    "transform_precoding": (True, UPLINK),
    **{name: (value, CONTROLLED) for name, value in {"p0_dbm": -110, "alpha": 0.8, "path_loss_db": 122}.items()},
    **{name: (value, CONTROLLED) for name, value in {"max_power_dbm": 10, "noise_figure_db": 9}.items()},
    "least_prb_snr_db": (12, CONTROLLED),
}
SESSIONS = {"traffic": "sessions", "episode_ms": 1000}
NETWORK = {"n_sites": 1, "n_ues": 2, "coordination": "none"}
CELL_CHANGES = {
    **{name: (value, {"traffic": "periodic"}) for name, value in {"packet_bytes": 500, "period_ms": 5}.items()},
    "file_spread": (1, {"traffic": "ftp", "files_per_s": 50}),
    "least_grant_prbs": (20, {"traffic": "periodic"}),
    "buffer_report_ms": (1, {"traffic": "periodic", "direction": "uplink"}),
    **{name: (value, {}) for name, value in {"n_ues": 3, "episode_ms": 50, "scheduler": "round-robin"}.items()},
    **{name: (value, {}) for name, value in {"fairness_ms": 2, "traffic": "xr"}.items()},
    **{name: (value, {"traffic": "ftp"}) for name, value in {"file_bytes": 100, "files_per_s": 50}.items()},
    **{
        name: (value, {"traffic": "xr"})
        for name, value in {"xr_mbps": 1, "xr_fps": 90, "budget_ms": 8, "rlc_delay_ms": 1, "queue_packets": 1}.items()
    },
    **{name: (value, SESSIONS) for name, value in {"session_gap_ms": 1, "download_share": 0.5}.items()},
    "first_report_ms": (5000, SESSIONS),
    "n_sites": (1, {"n_ues": 2}),
    **{name: (value, NETWORK) for name, value in {"isd_m": 200, "gnb_power_dbm": 30, "coordination": "all"}.items()},
    "backhaul_ms": (1, NETWORK),
}


def test_every_field_is_tried_here_or_with_the_files():
    fields = {
        name for name in Scenario.model_fields if not name.startswith(("trace", "traffic_trace", "channel_array"))
    }
    assert fields == {*CHANGES, *CELL_CHANGES, "observe", "feedback_bits"}  # Those two change only `info`.


@pytest.mark.parametrize("name", CELL_CHANGES)
def test_every_field_of_the_cell_changes_the_episode(name):
    value, needs = CELL_CHANGES[name]
    base = {"n_prb": 24, "n_tx": 2, "n_rx": 2, "episode_ms": 100} | needs
    runs = [rollout(make("LinkAdaptCell-FullBuffer-v0", **fields), 55) for fields in (base, base | {name: value})]
    key = "neighbour_load" if name in ("coordination", "backhaul_ms") else "observation"
    assert not np.array_equal(runs[0][key], runs[1][key])


@pytest.mark.parametrize("name", CHANGES)
def test_every_field_changes_the_episode(name):
    value, needs = CHANGES[name]
    runs = []
    for fields in BASE | needs, BASE | needs | {name: value}:
        env = make(**fields)
        runs.append(rollout(env, env.link.action(min(2, env.link.ranks[-1]), 14)))
    assert any(not np.array_equal(runs[0][key], runs[1][key]) for key in ("reward", "observation"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"snr_db": np.nan}, "snr_db must be dB .* nan"),
        ({"snr_db": (20, 10)}, "snr_db must be dB"),
        ({"n_prb": 0}, "n_prb must be a number of PRBs .* 0"),
        ({"n_prb": True}, "n_prb"),
        ({"n_symbols": 40}, "n_symbols must be a number of OFDM symbols .* 40"),
        ({"delay_spread_ns": 100e-9}, "delay_spread_ns must be nanoseconds .* 1e-07"),
        ({"scs_khz": 30e3}, "scs_khz must be .* kHz, got 30000"),
        ({"csi_period_ms": 0.7}, "csi_period_ms"),
        ({"doppler": 5}, "did you mean 'doppler_hz'"),
        ({"tdd_pattern": "UU"}, "tdd_pattern"),
        ({"profile": "TDLA30", "delay_spread_ns": 100}, "fixed at 30"),
    ],
)
def test_a_bad_field_is_named_with_its_unit_and_value(fields, message):
    with pytest.raises(ValueError, match=message):
        gym.make(UE, **fields)


def read(env, name, seed=0):
    return env.link.read(rollout(env, 0, seed)["observation"], name)


def test_a_switch_changes_the_channel_at_times_that_the_seed_draws():
    env, times = make("LinkAdapt-Switch-v0", episode_steps=80, csi_noise=False, n_prb=10), []
    for seed in 0, 1:
        times.append(np.flatnonzero(np.diff(read(env, "doppler_hz", seed))).tolist())
    assert [len(slots) for slots in times] == [3, 3] and times[0] != times[1]


def test_a_blockage_is_10_to_20_db_deep():
    env = make(UE, **FLAT, snr_db=25, blockages=1, episode_steps=100)
    depths_db = [np.ptp(read(env, "snr_db", seed)) for seed in range(20)]
    assert 10 <= min(depths_db) < 13 and 17 < max(depths_db) <= 20


def test_shadowing_has_its_deviation_and_gudmundsons_correlation():
    env = make(UE, **FLAT, snr_db=10, shadowing_db=4, shadowing_ms=50, csi_period_ms=10, episode_steps=300)
    change_db = np.array([read(env, "snr_db", seed) for seed in range(40)]) - 10
    assert change_db.std() == pytest.approx(4, rel=0.07)
    assert np.mean(change_db[:, 5:] * change_db[:, :-5]) / change_db.var() == pytest.approx(np.exp(-1), abs=0.07)


def test_interference_hits_the_data_and_is_mostly_missed_by_reports():
    env = make("LinkAdapt-Interference-v0", **FLAT, snr_db=15, max_transmissions=1, episode_steps=600)
    run = rollout(env, env.link.action(1, 7))
    assert first_bler(run) == pytest.approx(0.3, abs=0.04)
    assert 0 < np.mean(env.link.read(run["observation"], "snr_db") < 14) < 0.06


def test_mismatch_biases_the_reports():
    assert 13 <= read(make("LinkAdapt-Mismatch-v0", **FLAT, snr_db=10, episode_steps=3), "snr_db").mean() <= 16


def test_a_scenario_file_of_format_1_opens_as_an_id():
    env_id = register_scenario(DATA / "scenario-v1.toml")
    ours, same = make(env_id), make(SLOT, doppler_hz=120, snr_db=(5, 15), n_prb=52, episode_steps=50)
    np.testing.assert_equal(rollout(ours, 5), rollout(same, 5))
    assert gym.make_vec(env_id, 2).scenario == same.scenario


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_prb = 3", "base"),
        (f'base = "{UE}"\nn_prb = 0', "n_prb"),
        ("= 3", "TOML"),
        ("format_version = 2", "format_version"),
    ],
)
def test_a_bad_scenario_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        register_scenario(tmp_path / "bad.toml")


def test_a_channel_array_is_played_slot_by_slot(tmp_path):
    array = np.zeros((40, 10, 2, 4), np.complex64)
    array[:20, :, 0, 0] = array[:20, :, 1, 2] = 1
    np.save(tmp_path / "h.npy", array)
    env = make(
        channel_array=tmp_path / "h.npy", snr_db=20, max_transmissions=1, undelayed_reward=True, episode_steps=80
    )
    assert env.link.ranks == (1, 2) and env.link.n_prb == 10
    assert (rollout(env, 3)["reward"] > 0).tolist() == 2 * ([True] * 20 + [False] * 20)


@pytest.mark.parametrize(
    "array", [np.ones((4, 10, 3, 1)), np.ones((4, 10)), np.full((4, 10, 1, 1), np.nan), np.array([{}])]
)
def test_a_bad_channel_array_is_refused(tmp_path, array):
    np.save(tmp_path / "h.npy", array)
    with pytest.raises(ValueError, match="channel_array"):
        make(channel_array=tmp_path / "h.npy").reset(seed=0)
