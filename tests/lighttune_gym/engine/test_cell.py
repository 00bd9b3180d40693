"""The cell: its queues, schedulers and timing, and its place in the harness."""

import pickle
import sqlite3
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from helpers import DATA, SLOT, WHOLE, lighttune, make, rollout
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import lighttune_agents as agents
from lighttune_benchmarks import evaluate
from lighttune_benchmarks.results.schema import CELL_METRICS
from lighttune_benchmarks.results.store import FORMAT_VERSION, open_store, read_run
from lighttune_gym import Simulation, scenario_of
from lighttune_gym.nr import mcs_schemes, transport_block
from lighttune_gym.phy import block_error_rate

FULL, FTP, XR = (f"LinkAdaptCell-{name}-v0" for name in ("FullBuffer", "Ftp", "Xr"))
SMALL = {"n_prb": 24, "n_tx": 2, "n_rx": 2, "episode_ms": 200}
NO_CONTROL_ERRORS = dict.fromkeys(("grant_miss_rate", "ack_miss_rate", "nack_to_ack_rate"), 0)
CLEAN = {"n_prb": 24, "n_tx": 1, "n_rx": 1, "profile": "AWGN", "snr_db": 40, "speed_kmh": 0, "interferers": 0}
CLEAN |= NO_CONTROL_ERRORS | {"tdd_pattern": "D"}
SETTINGS = st.fixed_dictionaries(
    {
        "n_ues": st.integers(1, 6),
        "scheduler": st.sampled_from(["round-robin", "proportional-fair", "deadline"]),
        "tdd_pattern": st.sampled_from(["DDDSU", "DSU"]),
        "harq_processes": st.integers(1, 16),
        "harq_delay_slots": st.integers(1, 12),
        "rlc_delay_ms": st.floats(0, 30),
        "ack_miss_rate": st.sampled_from([0, 0.5]),
        "nack_to_ack_rate": st.sampled_from([0, 0.3]),
    }
)
PACKETS = {"budget_ms": st.sampled_from([None, 0.2, 4, 25]), "queue_packets": st.sampled_from([1, 5, 1024])}
TRAFFIC = st.one_of(
    st.just({}),
    st.fixed_dictionaries(
        {"traffic": st.just("ftp"), "file_bytes": st.sampled_from([1, 40, 9000]), "files_per_s": st.floats(5, 3000)}
        | PACKETS
    ),
    st.fixed_dictionaries({"traffic": st.just("xr"), "xr_mbps": st.floats(0.1, 20)} | PACKETS),
)


def steps_of(env, seed=0, policy=None):
    """Yield (observation, info, action, the reward for it); by default with random actions."""
    rng, (observation, info), ended = np.random.default_rng(seed), env.reset(seed=seed), False
    while not ended:
        action = int(rng.integers(env.link.n_actions)) if policy is None else policy
        following, reward, _, ended, later = env.step(action)
        yield observation, info, action, reward
        observation, info = following, later


@settings(max_examples=25)
@given(SETTINGS, TRAFFIC, st.integers(0, 99))
def test_bits_are_conserved(fields, traffic, seed):
    env = make(FULL, **SMALL | fields | traffic)
    for step, _ in enumerate(steps_of(env, seed)):
        if step % 20 == 0 or env.simulation.has_ended[0]:
            users = env.simulation.census().users
            parts = np.array([users[f"{name}_bits"] for name in ("delivered", "dropped", "queued", "in_flight")])
            assert parts.min() >= 0 and np.array_equal(parts.sum(axis=0), users["arrived_bits"])
    assert env.simulation.census().delays_ms.counts.sum() == users["packets"].sum()


def test_bits_are_conserved_where_more_is_lost_than_can_wait():
    lossy = {"snr_db": -30, "max_transmissions": 1, "harq_delay_slots": 1, "rlc_delay_ms": 1000, "scs_khz": 120}
    env = make(FTP, **CLEAN | lossy | {"n_ues": 1, "episode_ms": 1000, "file_bytes": 10**7, "files_per_s": 500})
    rollout(env, 20)
    (user,) = env.simulation.census().users
    assert user["dropped_bits"] > 0 == user["refused_packets"]
    assert user["arrived_bits"] == user["dropped_bits"] + user["queued_bits"]


@settings(max_examples=15)
@given(SETTINGS, TRAFFIC)
@example({"n_ues": 6, "harq_processes": 2, "scheduler": "proportional-fair"}, {})
def test_each_outcome_is_told_once_at_its_users_first_step_after_it_is_due(fields, traffic):
    env = make(FULL, **SMALL | fields | traffic)
    pattern, delay = env.scenario.tdd_pattern, env.scenario.harq_delay_slots

    def due(slot):
        processing = env.scenario.gnb_processing_slots
        earliest = slot + delay - 1 - processing
        return next(at for at in range(earliest, slot + 99) if pattern[at % len(pattern)] == "U") + 1 + processing

    sent, unanswered = ([[] for _ in range(env.scenario.n_ues)] for _ in range(2))
    for _, info, action, _ in steps_of(env):
        ue, used = info["ue"], info["harq_attempt"] > 0
        columns = [info[f"harq_{key}"][used] for key in ("step", "slot", "attempt", "action")]
        for step, slot, attempt, value in zip(*columns, strict=True):
            assert sent[ue][-1][0] < due(slot) <= info["slot"] and value == sent[ue][step][1]
            if attempt == 1:
                assert unanswered[ue].pop(0) == slot == sent[ue][step][0]
        assert all(due(slot) > info["slot"] for slot in unanswered[ue])
        if not env.simulation.has_ended[0]:
            sent[ue].append((info["slot"], action))
            unanswered[ue].append(info["slot"])


def test_nothing_that_an_agent_sees_depends_on_an_outcome_before_it_is_due():
    fields = CLEAN | {"episode_ms": 60, "xr_mbps": 2, "xr_fps": 500, "queue_packets": 3, "harq_delay_slots": 30}
    passing, failing = (list(steps_of(make(XR, **fields | {"grant_miss_rate": rate}), policy=9)) for rate in (0, 1))
    due_slot = passing[0][1]["slot"] + 30
    pairs = list(zip(passing, failing, strict=False))
    is_same = [np.array_equal(one[0], other[0]) and one[1]["slot"] == other[1]["slot"] for one, other in pairs]
    n_early = sum(one[1]["slot"] < due_slot for one, _ in pairs)
    assert n_early > 5 and all(is_same[:n_early]) and not all(is_same)
    assert not any(reward for *_, reward in passing[: n_early - 1])


def test_one_full_buffer_user_gets_the_bits_of_the_slot_family():
    shared = {"n_prb": 24, "n_tx": 2, "n_rx": 2, "snr_db": 8, "speed_kmh": 30}
    cell, link = (
        make(FULL, n_ues=1, episode_ms=500, **shared),
        make("LinkAdaptSlot-City-v0", episode_steps=800, **shared),
    )
    for env in cell, link:
        rollout(env, 12, seed=3)
    ours, theirs = (env.simulation.truth()[["delivered_bits", "first_sent", "first_failed"]] for env in (cell, link))
    assert ours == theirs and theirs["first_failed"] > 20


def test_a_grant_has_the_fewest_prbs_that_hold_the_queue_and_users_share_a_slot():
    env, scheme = make(XR, **CLEAN | {"n_ues": 8, "xr_mbps": 0.5, "xr_fps": 400, "episode_ms": 50}), mcs_schemes(2)[9]
    sizes = [transport_block(scheme, n_prb=n, rank=1, data_re_per_prb=132).size_bits for n in range(1, 25)]
    assert env.link.cell.block_bits(0)[9, 1:].tolist() == sizes
    steps, n_shared = list(steps_of(env, policy=9)), 0
    for (observation, info, *_), (following, later, *_) in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        if later["slot"] == info["slot"]:
            queue_bits = round(env.link.read(observation, "queue_bits"))
            taken = env.link.read(observation, "free_prbs") - env.link.read(following, "free_prbs")
            assert taken == 1 + np.argmax(np.array(sizes) >= queue_bits) and later["ue"] != info["ue"]
            n_shared += 1
    assert n_shared > 20


@pytest.mark.parametrize("good", [slice(0, 6), slice(6, 24)])
def test_a_block_meets_the_channel_of_its_own_prbs(good, tmp_path):
    gains = np.full((4, 24, 1, 1), 1e-3, complex)
    gains[:, good] = 1
    np.save(tmp_path / "h.npy", gains)
    fields = CLEAN | {"channel_array": tmp_path / "h.npy", "n_ues": 1, "xr_mbps": 0.03, "episode_ms": 300}
    env = make(XR, **fields | {"max_transmissions": 1, "snr_db": 25, "budget_ms": 3})
    rollout(env, 9)
    (truth,) = env.simulation.truth()
    assert truth["first_sent"] > 10 and truth["first_failed"] == (0 if good.start == 0 else truth["first_sent"])


def test_a_narrow_block_fails_as_the_error_model_says_for_its_size():
    ideal = {"channel_estimation": "fixed", "ideal_receiver": True, "mcs_table": 1, "snr_db": 5.9}
    env = make(FTP, **CLEAN | ideal | {"n_ues": 1, "file_bytes": 10**6, "files_per_s": 50, "n_prb": 2})
    rollout(env, 13)
    (truth,) = env.simulation.truth()
    expected = block_error_rate([[5.9] * 2], 13)
    assert 0.1 < expected < 0.9 and truth["first_failed"] / truth["first_sent"] == pytest.approx(expected, abs=0.03)


def test_a_retransmission_goes_first_and_keeps_its_size_and_a_lost_block_comes_back():
    fields = CLEAN | {"snr_db": -30, "n_ues": 1, "xr_mbps": 0.002, "xr_fps": 1, "budget_ms": None, "episode_ms": 1100}
    env = make(XR, **fields | {"max_transmissions": 3, "rlc_delay_ms": 20})
    _, first = env.reset(seed=0)
    observation, *_, second = env.step(9)
    assert second["slot"] - first["slot"] == 3 * 8 + 40 and second["harq_attempt"][:4].tolist() == [1, 2, 3, 0]
    assert env.link.read(observation, "head_delay_ms") == pytest.approx(32.25, abs=0.26)
    census = env.simulation.census()
    from_first = census.owners[first["slot"] - census.first_slot :]
    width = np.count_nonzero(from_first[0])
    assert (
        from_first[[0, 8, 16]].sum(axis=1).tolist() == [width, -width, -width]
        and np.count_nonzero(from_first) == 3 * width
    )


def test_late_packets_and_padding_earn_nothing():
    fields = CLEAN | {"n_ues": 1, "xr_mbps": 0.1, "budget_ms": 3, "episode_ms": 2000, "grant_miss_rate": 0.4}
    env = make(XR, **fields)
    earned_bits = sum(reward for *_, reward in steps_of(env, policy=9)) * env.link.block_bits.max()
    (user,) = env.simulation.census().users
    # A retransmission comes 4 ms later, so only first attempts are on time.
    share = user["on_time_packets"] / user["due_packets"]
    assert share == pytest.approx(0.6, abs=0.12) and user["delivered_bits"] > 0.93 * user["arrived_bits"]
    assert earned_bits / user["arrived_bits"] == pytest.approx(share, abs=0.03)


def arrivals(env_id, **fields):
    """Return when each packet of one user arrived, in ms, and its bits."""
    env = make(env_id, **CLEAN | {"n_ues": 1, "csi_period_ms": 1280, "budget_ms": None} | fields)
    seen, read = list(steps_of(env, policy=20))[:-1], env.link.read
    times_ms = [info["slot"] / 2 - read(observation, "head_delay_ms") for observation, info, *_ in seen]
    return np.array(times_ms), np.array([read(observation, "queue_bits") for observation, *_ in seen])


def test_video_frames_follow_tr_38_838():
    times_ms, sizes_bits = arrivals(XR, xr_mbps=0.3, episode_ms=20_000)
    jitters_ms = times_ms - np.arange(len(times_ms)) * 1e3 / 60
    assert len(times_ms) == pytest.approx(1200, abs=2) and np.ptp(jitters_ms) < 8.05
    assert stats.kstest(jitters_ms - jitters_ms.mean(), stats.truncnorm(-2, 2, scale=2).cdf).pvalue > 0.01
    assert stats.kstest(sizes_bits / 5000, stats.norm(1, 0.105).cdf).pvalue > 0.01


def test_files_arrive_as_a_poisson_process():
    times_ms, sizes_bits = arrivals(FTP, file_bytes=100, files_per_s=20, episode_ms=30_000)
    assert stats.kstest(np.diff(times_ms), stats.expon(scale=50).cdf).pvalue > 0.01
    assert np.median(sizes_bits) == pytest.approx(800, abs=0.1)


def test_users_draw_their_sinr_from_the_urban_macro_curve():
    simulation, snrs_db = Simulation(*scenario_of(SLOT, snr_db="uma", profile="AWGN", n_prb=1, n_tx=1)), []
    for seed in range(400):
        simulation.reset(seed)
        snrs_db.append(simulation.hindsight().snr_db)
    # The curve's 10th, 55th and 80th percentile.
    assert [np.mean(np.array(snrs_db) < db) for db in (-4.57, 7.22, 16.19)] == pytest.approx([0, 0.5, 0.778], abs=0.06)


def test_round_robin_takes_turns_and_the_deadline_scheduler_the_oldest_packet():
    order = [
        info["ue"]
        for _, info, *_ in steps_of(make(FULL, **CLEAN, scheduler="round-robin", n_ues=3, episode_ms=6), policy=0)
    ]
    assert order == [0, 1, 2] * 4
    env = make(XR, **CLEAN, scheduler="deadline", n_ues=5, xr_mbps=3, budget_ms=None, episode_ms=200)
    arrived_ms = [info["slot"] / 2 - env.link.read(seen, "head_delay_ms") for seen, info, *_ in steps_of(env, policy=9)]
    assert len(arrived_ms) > 300 and np.diff(arrived_ms).min() > -0.02


def test_a_full_queue_refuses_packets_and_counts_them():
    env = make(FTP, **CLEAN, n_ues=1, file_bytes=10**6, files_per_s=1000, queue_packets=7, episode_ms=100)
    rollout(env, 0)
    (user,) = env.simulation.census().users
    assert user["refused_packets"] == user["packets"] - 7 > 50 and user["dropped_bits"] == 8e6 * user["refused_packets"]


def test_channels_and_arrivals_are_the_same_for_every_agent_and_sharing_them_changes_nothing():
    scenario, actions = scenario_of(XR, **SMALL, xr_mbps=2), (0, 3, 40)
    together = Simulation(*scenario, links_per_channel=3, window_slots=50)
    together.reset(5)
    while awaiting := together.awaiting():
        for cell in awaiting:
            together.put_one(cell, actions[cell])
        together.run()
    for cell, action in enumerate(actions):
        env = make(XR, **SMALL, xr_mbps=2)
        rollout(env, action, seed=5)
        assert np.array_equal(env.simulation.census().users, together.census(cell).users)
        assert np.array_equal(together.census(0).users["arrived_bits"], together.census(cell).users["arrived_bits"])
    assert len(set(together.truth()["delivered_bits"])) == 3


@pytest.mark.parametrize("traffic", [{"files_per_s": 30, "file_bytes": 3000}, {"files_per_s": 0.001}])
def test_the_vector_env_equals_a_sync_vector_env_across_episodes(traffic):
    fields = SMALL | traffic | {"episode_ms": 40, "n_ues": 3}
    ours, theirs = (gym.make_vec(FTP, 3, mode, **fields) for mode in (None, "sync"))
    pairs, n_ends = [(ours.reset(seed=4), theirs.reset(seed=4))], 0
    for actions in np.random.default_rng(0).integers(56, size=(80, 3)):
        pairs.append((ours.step(actions), theirs.step(actions)))
        n_ends += pairs[-1][0][3].sum()
    assert n_ends > 5
    for (*one, info), (*other, other_info) in pairs:
        assert all(map(np.array_equal, one, other)) and all(np.array_equal(info[key], other_info[key]) for key in info)


def test_it_pickles_in_mid_episode():
    env = make(XR, **SMALL, xr_mbps=3)
    env.reset(seed=1)
    for _ in range(50):
        env.step(20)
    copy = pickle.loads(pickle.dumps(env))
    for _ in range(100):
        (observation, reward, *_, info), (same, same_reward, *_, same_info) = env.step(33), copy.step(33)
        assert np.array_equal(observation, same) and reward == same_reward and str(info) == str(same_info)


def test_stable_baselines_trains_on_many_cells_and_the_harness_plays_the_model():
    sb3, fields = pytest.importorskip("stable_baselines3"), SMALL | {"episode_ms": 20}
    model = sb3.PPO("MlpPolicy", agents.make_sb3_env(FULL, 2, **fields), n_steps=64, n_epochs=1).learn(128)
    rows = evaluate(model, envs=FULL, fields=fields, seeds=1, jobs=1)
    assert rows.status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize("mode", ["rgb_array", "ansi"])
def test_it_shows_grants_queues_and_late_packets(mode):
    env = make(XR, **SMALL, render_mode=mode)
    env.reset(seed=0)
    before = env.render()
    rollout(env, 20)
    if mode == "ansi":
        late = env.simulation.census().users["late_packets"].tolist()
        assert min(late) > 0 and str(late) in env.render() and "PRBs: ue" in env.render() and "queues" in before
    else:
        assert before.shape == (480, 640, 3) and np.mean(env.render() != before) > 0.1


@pytest.mark.parametrize(
    ("env_id", "fields", "message"),
    [
        (FULL, {"n_ues": 65}, "n_ues must be a number of users from 1 to 64, got 65"),
        (FULL, {"scheduler": "pf"}, "scheduler must be 'round-robin'"),
        (FULL, {"snr_db": "umi"}, "snr_db must be dB .* 'uma', got 'umi'"),
        (FULL, {"budget_ms": 5}, "budget_ms needs traffic='ftp' or 'xr'"),
        (XR, {"files_per_s": 9}, "files_per_s needs traffic='ftp'"),
        (XR, {"episode_ms": 8}, "episode_ms must be milliseconds above budget_ms=10"),
        (SLOT, {"n_ues": 4}, "n_ues is a field of the LinkAdaptCell ids"),
    ],
)
def test_a_mistake_is_named(env_id, fields, message):
    with pytest.raises(ValueError, match=message):
        make(env_id, **fields)


class Spy:
    """Fails unless it is shown what its class asks for."""

    def reset(self, link, seed):
        self.link, self.ues = link, set()

    def act(self, observation, info):
        self.ues.add(info["ue"])
        assert ("queue_bits" in self.link.fields) == hasattr(self, "families")
        assert len(observation) == self.link.observation_size and self.link.family == "slot"
        assert len(self.ues) == 1 or self.whole_cell
        self.updates = len(self.ues) ** 2
        return 5


class QueueSpy(Spy):
    families = ("cell",)


class CellSpy(QueueSpy):
    whole_cell = True


def test_an_agent_serves_one_user_or_all_and_sees_the_queue_if_it_is_written_for_the_cell():
    rows = evaluate([Spy, QueueSpy, CellSpy], envs=FULL, fields=SMALL | {"n_ues": 3}, seeds=1, jobs=1)
    rows = rows[rows.agent != "olla"].set_index("agent")
    assert rows.updates.to_dict() == {"Spy": 3, "QueueSpy": 3, "CellSpy": 9} and rows.throughput_mbps.nunique() == 1


@pytest.mark.slow
def test_every_gnb_agent_plays_and_the_oracle_leads():
    names = [name for name in agents.names() if "slot" in agents.spec_of(name).families]
    fields = SMALL | {"n_ues": 2, "episode_ms": 150, "snr_db": 12, "speed_kmh": 30}
    table = evaluate(names, envs=FULL, fields=fields, seeds=1, jobs=1, summary=True)
    assert set(table.index) == set(names) and table.geomean_throughput_mbps.min() > 0
    assert (
        table.geomean_throughput_mbps.idxmax() == "genie" and table.oracle["genie"] and np.isnan(table["rank"]["genie"])
    )


def test_each_scenario_is_ranked_by_its_own_measure_which_follows_its_definition(tmp_path):
    (tmp_path / "cells.toml").write_text(
        "agents = ['olla', 'fixed:level=2']\nseeds = 2\nfields = { n_prb = 24, n_tx = 2, n_rx = 2, episode_ms = 200 }\n"
        f"scenarios = [{{ env = '{FULL}' }}, {{ env = '{FTP}', fields = {{ file_bytes = 5000 }} }},"
        f" {{ env = '{XR}', fields = {{ xr_mbps = 1 }} }}]"
    )
    table = evaluate(suite=tmp_path / "cells.toml", out=tmp_path / "run", first_seed=0, jobs=1, summary=True)
    assert table.measure.unique().tolist() == ["geomean_throughput_mbps", "user_throughput_mbps", "on_time_share"]
    for measure, of_measure in table.groupby("measure"):
        assert of_measure.gain["fixed:level=2"] == pytest.approx(
            of_measure[measure]["fixed:level=2"] / of_measure[measure]["olla"] - 1
        )
    assert "Cell family, deadlines" in (tmp_path / "run/leaderboard.md").read_text()

    env = make(FULL, **SMALL)
    rollout(env, 2, seed=1)
    users_mbps = env.simulation.census().users["delivered_bits"] / 200e3
    row = (
        read_run(tmp_path / "run").rows.query("agent != 'olla' and seed == 1 and geomean_throughput_mbps >= 0").iloc[0]
    )
    assert row.geomean_throughput_mbps == pytest.approx(stats.gmean(users_mbps)) and row.prb_share <= 1
    assert row.throughput_mbps == pytest.approx(users_mbps.sum())


def test_a_lone_file_on_a_clean_link_has_the_links_throughput_and_unfinished_files_count():
    fields = CLEAN | {"n_ues": 1, "files_per_s": 0.5, "file_bytes": 40_000, "episode_ms": 9000, "csi_period_ms": 1280}
    rate_mbps = make(FTP, **fields).link.block_bits[15] / 500
    for more, low, high in ({}, 0.95, 1), ({"file_bytes": 10**9}, 0.1, 0.6):  # In the second, only one file is served.
        rows = evaluate("fixed:level=15", envs=FTP, fields=fields | more, seeds=1, reference="fixed:level=15", **WHOLE)
        assert low < rows.user_throughput_mbps.item() / rate_mbps < high


def test_a_benchmark_refuses_to_cut_a_cell_short_by_steps(tmp_path):
    done = lighttune("bench", "--env", XR, "--set", "episode_steps=50", cwd=tmp_path, status=2)
    assert "episode_ms" in done.stderr


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_run_of_each_version_opens_whole_and_is_migrated_only_to_be_written(version, tmp_path):
    path, original = tmp_path / "results.sqlite", (DATA / f"results-v{version}.sqlite").read_bytes()
    path.write_bytes(original)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (version,)
        stored = database.execute("SELECT * FROM episodes")
        names, values = [column[0] for column in stored.description], stored.fetchall()
    about, rows = read_run(path)
    assert path.read_bytes() == original and rows[list(CELL_METRICS)].isna().all(axis=None) == (version == 1)
    assert list(rows[names].astype(object).where(rows.notna(), None).itertuples(index=False)) == values
    with open_store(tmp_path, about) as store:
        assert store.read().rows.equals(rows)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,)
