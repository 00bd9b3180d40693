"""A scheduler, traffic and channels of one's own, and satellites."""

import copy

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
import pytest
from helpers import FLAT, SLOT, UE, make, rollout
from hypothesis import given, settings
from hypothesis import strategies as st

from lighttune_gym import register_scenario

CELL, FTP, SATELLITE = "LinkAdaptCell-FullBuffer-v0", "LinkAdaptCell-Ftp-v0", "LinkAdaptSlot-Satellite-v0"
SMALL = {"n_prb": 24, "n_tx": 2, "n_rx": 2, "episode_ms": 150}
CLEAN = FLAT | {"speed_kmh": 0, "snr_db": 30, "interferers": 0, "tdd_pattern": "D", "episode_ms": 100}
CLEAN |= dict.fromkeys(("grant_miss_rate", "ack_miss_rate", "nack_to_ack_rate"), 0)
TEST_SEED, TUNING_SEED = 4_000_000, 2_000_000


def fair(users):
    return users["reported_bits"] / users["average_bits"]


def oldest(users):
    return users.head_delay_ms


def raising(users):
    raise KeyError("no such user")


def not_a_number(users):
    return users["queue_bits"] * np.nan


def too_few(users):
    return users["queue_bits"][1:]


def a_table(users):
    return np.ones((len(users), 2))


@pytest.mark.parametrize("form", [lambda function: function, numba.njit], ids=["plain", "compiled"])
@pytest.mark.parametrize(
    ("env_id", "function", "name", "fields"),
    [
        (CELL, fair, "proportional-fair", {}),
        (FTP, fair, "proportional-fair", {"file_bytes": 300, "files_per_s": 300}),
        (FTP, oldest, "deadline", {"file_bytes": 3000, "files_per_s": 100}),
        ("LinkAdaptCell-NetworkFtp-v0", fair, "proportional-fair", {"n_sites": 1, "n_ues": 2, "files_per_s": 50}),
    ],
)
def test_a_function_repeats_a_built_in_scheduler_exactly(form, env_id, function, name, fields):
    own, built_in = (make(env_id, scheduler=one, **SMALL, **fields) for one in (form(function), name))
    assert bool(own.simulation._scheduler.address) == (form is numba.njit)
    np.testing.assert_equal(rollout(own, 12), rollout(built_in, 12))


def test_a_scheduler_decides_in_the_vector_env_and_in_a_copy():
    fields = SMALL | {"n_ues": 3, "harq_processes": 32, "scheduler": lambda users: users.ue}
    envs = gym.make_vec(CELL, 3, **fields)
    envs.reset(seed=0)
    assert all((envs.step([0, 0, 0])[4]["ue"] == 2).all() for _ in range(20))
    assert copy.deepcopy(envs).step([0, 0, 0])[4]["ue"].tolist() == [2, 2, 2]


@pytest.mark.parametrize("form", [lambda function: function, numba.njit], ids=["plain", "compiled"])
@pytest.mark.parametrize(
    ("function", "message"),
    [(raising, "raised KeyError"), (not_a_number, "got NaN"), (too_few, "10 numbers"), (a_table, "10 numbers")],
)
def test_a_faulty_scheduler_is_named(form, function, message):
    with pytest.raises(ValueError, match=f"scheduler '{function.__name__}' .*{message}"):
        make(CELL, scheduler=form(function), **SMALL).reset(seed=0)


def test_a_scenario_file_names_a_scheduler_beside_it(tmp_path):
    (tmp_path / "mine.py").write_text("def last(users):\n    return users.ue\n")
    (tmp_path / "cell.toml").write_text(f'base = "{CELL}"\nscheduler = "mine.py:last"\nn_prb = 12')
    env = make(register_scenario(tmp_path / "cell.toml"))
    assert env.reset(seed=0)[1]["ue"] == 9 and env.link.cell.scheduler == "last"
    for name, message in ("mine.py:first", "a function of"), ("none.py:last", "exists"), ("fair", "FILE.py:name"):
        with pytest.raises(ValueError, match=f"scheduler must .*{message}"):
            make(CELL, scheduler=str(tmp_path / name))


def counted(trace, action=20, seed=0, **fields):
    env = make(CELL, traffic_trace=trace, **CLEAN | fields)
    return rollout(env, action, seed), env.simulation.census().users


PACKETS = pd.DataFrame({"time_ms": [10.0, 2.2, 30.0, 31.0], "user": [7, 3, 7, 10], "bytes": [100, 200, 300, 50]})


def test_a_trace_gives_each_user_its_packets_at_their_times():
    env = make(CELL, traffic_trace=PACKETS, **CLEAN)
    observation, info = env.reset(seed=0)
    grants, truncated = [], False
    while not truncated:
        grants.append((info["slot"], info["ue"], round(env.link.read(observation, "queue_bits"))))
        observation, _, _, truncated, info = env.step(20)
    assert grants == [(5, 0, 1600), (20, 1, 800), (60, 1, 2400), (62, 2, 400)]


@pytest.mark.parametrize(
    "text",
    [
        "Packets of Monday\n\nTime (ms);UE;Size\n10;7;100\n2,2;3;200\n\n30;7;300\n31;10;50\n",
        "length\tarrival_s\trnti\n100\t0.01\tb\n200\t0.0022\tA\n300\t0.03\tB\n50\t0.031\tc\n",
    ],
)
def test_a_trace_is_read_as_users_save_it(tmp_path, text):
    (tmp_path / "packets.csv").write_text(text)
    np.testing.assert_equal(counted(tmp_path / "packets.csv")[0], counted(PACKETS)[0])


@pytest.mark.parametrize(
    ("trace", "fields", "message"),
    [
        (PACKETS.rename(columns={"time_ms": "time"}), {}, "no unit.*time_ms"),
        (PACKETS.rename(columns={"bytes": "n"}), {}, "bytes.*traffic_trace_columns"),
        (PACKETS.assign(bytes=[1, -2, 3, 4]), {}, "bytes from 1.*-2"),
        (PACKETS.assign(deadline_ms=0), {}, "from 0.1"),
        (PACKETS, {"n_ues": 2}, "3 users"),
        (None, {"traffic": "trace"}, "needs traffic_trace"),
        (PACKETS, {"traffic": "xr"}, "traffic_trace needs"),
        (pd.DataFrame({"time_ms": range(20), "bytes": 9, "deadline_ms": range(5, 25)}), {}, "grows with the time"),
    ],
)
def test_a_bad_trace_names_the_cause(trace, fields, message):
    with pytest.raises(ValueError, match=message):
        make(CELL, traffic_trace=trace, **fields)


def test_each_packet_has_its_own_deadline_also_behind_one_with_more_time():
    trace = pd.DataFrame({"time_ms": [1, 1.1, 1.2], "bytes": [2000, 10, 10], "deadline_ms": [50, 2, 50]})
    run, (user,) = counted(trace, action=0)
    assert (user["due_packets"], user["on_time_packets"], user["late_packets"]) == (3, 2, 1)
    assert run["acked_bits"].sum() == 8 * 2010


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(0, 60), st.integers(0, 3), st.integers(1, 900)), min_size=1, max_size=40))
def test_every_byte_of_any_trace_is_delivered(rows):
    trace = pd.DataFrame(rows, columns=["time_ms", "ue", "bytes"])
    _, users = counted(trace)
    assert users["delivered_bits"].tolist() == (8 * trace.groupby("ue").bytes.sum()).tolist()


def test_training_tuning_and_testing_play_their_own_parts_of_a_long_trace():
    trace = pd.DataFrame({"time_ms": np.arange(1000.0), "bytes": np.arange(1, 1001)})
    for seed, low, high in (0, 0, 500), (TUNING_SEED, 500, 700), (TEST_SEED, 700, 1000):
        for offset in range(3):
            (user,) = counted(trace, seed=seed + offset)[1]
            assert low + 48 < user["arrived_bits"] / 8 / user["packets"] < high - 48
    (user,) = counted(trace, seed=TEST_SEED, traffic_trace_start_s=0)[1]
    assert user["arrived_bits"] == 8 * sum(range(1, 101))


def test_a_list_gives_each_user_the_traffic_that_it_would_have_among_its_kind():
    def arrived(**fields):
        env = make(CELL, **SMALL, **fields)
        rollout(env, 5)
        return env.simulation.census().users["arrived_bits"].tolist()

    mixed = arrived(traffic=["xr", "periodic", "full", "trace"], traffic_trace=PACKETS.drop(columns="user"))
    assert mixed[:2] == [arrived(traffic="xr")[0], arrived(traffic="periodic")[1]]
    assert mixed[2] >= 10**9 and mixed[3] == 8 * 650
    with pytest.raises(ValueError, match="one kind for each of n_ues=3"):
        make(CELL, traffic=["xr", "ftp"], n_ues=3)


def users_array(gains_db, n_slots=1):
    gains = np.tile(10 ** (np.array(gains_db) / 20) + 0j, (24, n_slots, 1))
    snr_db = 10 * np.log10(np.mean(np.abs(gains) ** 2))
    exact = {"csi_noise": False, "ideal_receiver": True, "snr_db": snr_db}
    return {"channel_array": gains, "channel_array_axes": "prb,slot,ue", **exact}


def test_a_ue_axis_gives_each_user_of_a_cell_its_own_channel():
    env = make(
        CELL, **users_array([3, 9, 15]), interferers=0, csi_quantized=False, csi_wideband_mean=True, episode_ms=9
    )
    run = rollout(env, 0)
    np.testing.assert_allclose(env.link.read(run["observation"], "sinr_db"), 3 + 6 * run["ue"], atol=0.01)
    assert set(run["ue"]) == {0, 1, 2}
    with pytest.raises(ValueError, match="n_ues=3"):
        make(CELL, **users_array([3, 9, 15]), n_ues=4)


def test_a_ue_axis_gives_each_seed_its_own_channel_and_each_part_its_own_users():
    env = make(UE, **users_array(range(20)))
    met = {
        first: {round(env.link.read(env.reset(seed=first + number)[0], "snr_db")) for number in range(20)}
        for first in (0, TUNING_SEED, TEST_SEED)
    }
    assert list(met.values()) == [set(range(10)), set(range(10, 14)), set(range(14, 20))]


def test_processes_without_feedback_fill_a_long_round_trip_and_tell_no_outcome():
    fields = FLAT | {"snr_db": 20, "harq_delay_slots": 540, "episode_steps": 5400}
    waiting, filled = (make(SLOT, **fields, feedback_disabled_processes=count) for count in (0, 12))
    runs = [rollout(env, 5) for env in (waiting, filled)]
    assert [env.simulation.truth()["first_sent"].item() for env in (waiting, filled)] == [160, 5400]
    assert [np.count_nonzero(run["harq_feedback"]) for run in runs] == [16 * 9 + 1, 4 * 9 + 1]
    # The others' bits come in status reports, every 50 ms, and no sooner than an answer could.
    run, block_bits = runs[1], filled.link.block_bits[5]
    silent = run["acked_bits"] - block_bits * (run["harq_feedback"][:, 0] > 0)
    assert set(run["slot"][silent > 0] % 100) == {0}
    assert (run["acked_bits"].cumsum() <= block_bits * np.maximum(run["slot"] - 539, 0)).all()
    assert run["acked_bits"].sum() == block_bits * (5400 - 539)


def test_a_block_without_feedback_is_sent_once():
    env = make(SLOT, **FLAT, snr_db=-20, feedback_disabled_processes=16, episode_steps=100)
    run = rollout(env, 20)
    assert env.simulation.truth()["first_failed"].item() == 100 and not run["harq_attempt"].any()
    with pytest.raises(ValueError, match="up to harq_processes=16, got 17"):
        make(SLOT, feedback_disabled_processes=17)


def test_the_satellite_sends_in_every_slot_and_hears_after_a_geostationary_round_trip():
    env = make(SATELLITE, episode_steps=3000)
    run = rollout(env, 0)
    is_heard = run["harq_attempt"][:, 0] > 0
    assert set((run["slot"] - run["harq_slot"][:, 0])[is_heard] * env.link.slot_ms) == {np.ceil(541.46)}
    assert env.simulation.truth()["first_sent"].item() > 0.99 * 3000


@pytest.mark.parametrize(("env_id", "fields"), [(UE, {"episode_steps": 60}), (FTP, {"episode_ms": 3000, "n_ues": 2})])
def test_every_family_takes_the_longest_delays(env_id, fields):
    delays = {"harq_delay_slots": 4000, "csi_delay_slots": 4000, "feedback_disabled_processes": 8}
    env = make(env_id, n_prb=12, **delays, **fields)
    run = rollout(env, 2)
    assert run["reward"].sum() > 0 and not run["reward"][run["slot"] < 4000].any()
