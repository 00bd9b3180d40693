"""Training, tuning and testing each play their own part of a log or a channel array."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, SLOT, lighttune, make, rollout
from hypothesis import given
from hypothesis import strategies as st

from lighttune_benchmarks import evaluate
from lighttune_benchmarks.suites.sources import played_by
from lighttune_benchmarks.suites.suite import choose_suite, conditions_of
from lighttune_gym.channel.pieces import Pieces

ENV = "LinkAdapt-Trace-v0"
TRAINING, TUNING, TESTING = (
    [0, 1, 7, 999_999, 10**9 + 3, None],
    [2_000_000, 2_000_001, 3_000_005],
    [4_000_000, 2**61 + 5],
)


def ramp(n_rows=600):
    """The SNR tells the time."""
    return pd.DataFrame({"time_ms": 100 * np.arange(n_rows), "snr": np.arange(n_rows) * 30 / n_rows})


@pytest.mark.parametrize("end", ["repeat", "hold"])
@pytest.mark.parametrize("n_steps", [20, 900])
def test_the_three_kinds_of_seed_never_meet_in_a_log_however_long_an_episode_is(end, n_steps):
    env = make(ENV, trace=ramp(), trace_end=end, episode_steps=n_steps, csi_noise=False)
    for seeds, low_db, high_db in (TRAINING, 0, 15), (TUNING, 15, 21), (TESTING, 21, 30):
        for seed in seeds:
            snrs_db = env.link.read(rollout(env, 0, seed)["observation"], "snr_db")
            assert low_db - 0.01 < snrs_db.min() and snrs_db.max() < high_db - 0.01


@pytest.mark.parametrize("n_steps", [50, 700])
def test_nor_in_an_array(tmp_path, n_steps):
    np.save(tmp_path / "h.npy", np.repeat([1, 1e-3, 1], [200, 80, 120]).astype(complex)[:, None, None, None])
    env = make(channel_array=tmp_path / "h.npy", snr_db=30, episode_steps=n_steps)
    for seeds, is_faded in (TRAINING, False), (TUNING, True), (TESTING, False):
        for seed in seeds:
            assert {*rollout(env, 0, seed)["harq_feedback"].ravel()} - {0} == {-1 if is_faded else 1}


@given(st.lists(st.floats(50, 3e5), min_size=1, max_size=8), st.floats(100, 1e5), st.floats(100, 1e5), st.booleans())
def test_parts_do_not_overlap_whatever_the_stretches_and_the_lengths_of_episodes(lengths_ms, one_ms, other_ms, repeats):
    edges_ms = np.cumsum([0, *lengths_ms])
    trained = Pieces(edges_ms, 1000, one_ms, repeats, 0).played_ms(range(50))
    tested = Pieces(edges_ms, 1000, other_ms, repeats, 4_000_000).played_ms(range(4_000_000, 4_000_050))
    assert all(min(end, other_end) - max(first, other) < 1e-3 for first, end in trained for other, other_end in tested)


def test_by_default_a_benchmark_plays_all_of_its_part_which_is_spread_over_the_log():
    suite = choose_suite(envs=["LinkAdaptSlot-Trace-v0"], fields={"trace": DATA / "logs/long_log.csv"})
    (played,) = played_by(conditions_of(suite), suite.seed_range)
    firsts_s, ends_s = np.array(sorted(played.spans_ms)).T / 1e3
    assert (firsts_s[1:] >= ends_s[:-1] - 1e-6).all() and np.sum(ends_s - firsts_s) > 0.28 * 900
    assert np.histogram(firsts_s, 10, (0, 900))[0].all()
    assert choose_suite(envs=[ENV], fields={"trace": DATA / "logs/long_log.csv"}, seeds=3).seeds == 3


def test_a_given_start_reaches_any_of_the_log():
    env = make(ENV, trace=ramp(), trace_start_s=0, episode_steps=740, csi_noise=False)
    assert np.ptp(env.link.read(rollout(env, 0, 4_000_000)["observation"], "snr_db")) > 29


def test_a_tuning_covers_its_part_and_tells_its_gain_with_an_interval(tmp_path):
    ramp(1000).rename(columns={"snr": "level"}).to_csv(tmp_path / "log.csv", index=False)
    log = "--env", "LinkAdaptSlot-Trace-v0", "--set", "trace=log.csv", "--column", "snr=level", "--jobs", 1
    done = lighttune("tune", "--agent", "fixed", "--try", "level=3,16", *log, "--out", "t.json", cwd=tmp_path)
    (spans_ms,) = json.loads((tmp_path / "t.json").read_text())["played_ms"].values()
    assert np.diff(spans_ms).sum() == pytest.approx(20_000) and "over the agent's own settings (" in done.stdout


def test_an_arrays_axes_may_be_named_in_any_order_and_are_never_guessed(tmp_path):
    rng = np.random.default_rng(0)
    response = rng.normal(size=(30, 16, 2, 4)) + 1j * rng.normal(size=(30, 16, 2, 4))
    for name, array in {"usual": response, "other": response.transpose(0, 2, 3, 1), "db": np.abs(response)}.items():
        np.save(tmp_path / f"{name}.npy", array)
    run = {"envs": SLOT, "snr_db": 10, "seeds": 1, "jobs": 1}
    usual = evaluate("illa", **run, fields={"channel_array": tmp_path / "usual.npy", "episode_steps": 40})
    other = {"channel_array": tmp_path / "other.npy", "episode_steps": 40}
    named = evaluate("illa", **run, fields=other | {"channel_array_axes": "slot, rx, tx, prb"})
    assert named.throughput_mbps.tolist() == usual.throughput_mbps.tolist()
    with pytest.raises(ValueError, match=r"another order.*channel_array_axes"):
        make(**other)
    with pytest.raises(ValueError, match="complex frequency response"):
        make(channel_array=tmp_path / "db.npy")
    with pytest.raises(ValueError, match="channel_array_axes must be some of ue, slot"):
        make(**other, channel_array_axes="slot,rx,rx,prb")
