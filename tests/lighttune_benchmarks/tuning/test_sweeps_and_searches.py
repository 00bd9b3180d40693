"""Sweeps, an agent's own metrics, curves, searches and data sets."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import FLAT, SISO, SLOT, make, rollout
from hypothesis import given
from hypothesis import strategies as st

import lighttune_agents as agents
from lighttune_benchmarks import collect, evaluate, read_curves
from lighttune_benchmarks.tuning.search import Search
from lighttune_benchmarks.workers import pool
from lighttune_gym.config.seeds import first_training_seed

RUN = {"envs": SISO, "snr_db": 30, "seeds": 2, "fields": {"episode_steps": 40, "profile": "AWGN"}, "jobs": 1}


class Counting:
    def __init__(self, level=3):
        self.level = level

    def reset(self, link, seed):
        self.metrics = {"steps": 0, "seed": 7, "=text": "none", "loss": np.float32("nan")}

    def act(self, observation, info):
        self.metrics["steps"] += 1
        return self.level


def test_a_sweep_crosses_fields_and_parameters_and_resumes(tmp_path, monkeypatch):
    sweep = {"n_prb": [5, 20], "Counting.level": np.array([1, 4])}
    rows = evaluate(Counting, **RUN, sweep=sweep, out=tmp_path).dropna(subset="Counting.level")
    expected = {
        (n_prb, level): make(SISO, n_prb=n_prb).link.block_bits[level] / 500 for n_prb in (5, 20) for level in (1, 4)
    }
    assert rows.groupby(["n_prb", "Counting.level"]).throughput_mbps.mean().to_dict() == pytest.approx(expected)
    points = pd.read_csv(tmp_path / "sweep.csv").dropna(subset=["scenario", "Counting.level"])
    assert points.set_index(["n_prb", "Counting.level"])["mean"].to_dict() == pytest.approx(expected)
    assert (tmp_path / "sweep.pdf").exists()

    played, play = [], pool.play_locally
    monkeypatch.setattr(pool, "play_locally", lambda tasks, *rest: play(played.extend(tasks) or [], *rest))
    monkeypatch.setattr("lighttune_benchmarks.api.write_reports", lambda *_: None)
    assert len(evaluate(Counting, **RUN, sweep=sweep, out=tmp_path)) == 12 and played == []


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"n_prb": []}, "1 to 1000 values"),
        ({"n_prb": [5, 999]}, "n_prb"),
        ({"profile": ["TDL-A"]}, "both set and swept"),
        ({"nobody.level": [1]}, "'nobody'"),
        ({"olla.stepdb": [1]}, "stepdb"),
        ({"olla.step_db": range(1, 41), "olla.backoff": range(40)}, "1000 agents"),
        ({"n_prb": range(1, 274), "doppler_hz": range(1000)}, "20000 conditions"),
    ],
)
def test_a_bad_or_huge_sweep_is_refused_before_it_starts(sweep, message):
    with pytest.raises(ValueError, match=message):
        evaluate("illa", **RUN, sweep=sweep)


def test_metrics_become_columns_and_curves_add_up_to_the_episode(tmp_path):
    run = RUN | {"snr_db": 8, "fields": {"episode_steps": 40, "csi_period_ms": 5}}
    rows = evaluate(Counting(9), **run, record=True, first_seed=0, out=tmp_path).query("agent == 'Counting'")
    assert rows.steps.tolist() == [40, 40] and rows.agent_seed.tolist() == [7, 7] and rows.seed.tolist() == [0, 1]
    assert rows.loss.isna().all() and "=text" not in rows
    curves = read_curves(tmp_path).query("agent == 'Counting'")
    assert curves.time_ms.tolist() == [5, 10, 15, 20] * 2 and curves.steps.tolist() == [10, 20, 30, 40] * 2
    assert curves.groupby("seed").throughput_mbps.mean().tolist() == pytest.approx(rows.throughput_mbps.tolist())
    assert set(curves.mean_level) == {9} and set(curves.mean_rank) == {1}
    means = pd.read_csv(tmp_path / "curves.csv").query("agent == 'Counting'")
    assert means.first_bler.tolist() == pytest.approx(curves.groupby("time_ms").first_bler.mean().tolist())


def test_several_trainings_widen_the_interval():
    table = evaluate({"one": Counting(3), "three": [Counting(level) for level in (2, 3, 4)]}, **RUN, summary=True)
    widths = table.gain_high - table.gain_low
    assert widths["one"] == pytest.approx(0, abs=1e-9) and widths["three"] > 0.05


def test_a_search_finds_an_optimum_on_a_log_scale_and_repeats_itself():
    def best_of_a_search():
        search, tried = Search({"rate": "1e-5:1.0:log", "kind": ["a", "b"]}, [{"rate": 0.5, "kind": "a"}]), []
        for _ in range(5):
            for point in search.propose(6):
                tried.append(((point["kind"] == "b") - abs(np.log10(point["rate"]) + 3), point))
                search.tell(point, tried[-1][0], excess=0)
        assert tried[0][1] == {"rate": 0.5, "kind": "a"}
        return max(tried, key=lambda trial: trial[0])[1]

    best = best_of_a_search()
    assert best["kind"] == "b" and 5e-4 < best["rate"] < 2e-3 and best == best_of_a_search()


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4, unique=True), st.integers(1, 3))
def test_a_search_tries_each_point_of_a_small_space_once(values, high):
    found = Search({"listed": values, "whole": f"0:{high}"}, []).propose(20)
    assert sorted((point["listed"], point["whole"]) for point in found) == sorted(
        (value, whole) for value in values for whole in range(high + 1)
    )


@pytest.mark.parametrize("values", ["2:1", "0:1:log", "0:1:cubic", []])
def test_a_bad_range_is_named(values):
    with pytest.raises(ValueError, match="rate needs"):
        Search({"rate": values}, [])


def test_a_users_agent_loads_a_tuning_file(tmp_path):
    choices = {"slot": {"throughput": {"parameters": {"level": 6}}}}
    (tmp_path / "tuned.json").write_text(json.dumps({"format_version": 1, "choices": choices}))
    assert agents.tuned_parameters(tmp_path / "tuned.json") == {"level": 6}
    agent = agents.with_tuning(Counting, tmp_path / "tuned.json")
    assert set(rollout(make(SISO, episode_steps=3), agent)["action"]) == {6}


class TestCollect:
    @pytest.fixture(autouse=True)
    def here(self, tmp_path, monkeypatch):
        pytest.importorskip("minari")
        monkeypatch.chdir(tmp_path)

    def test_episodes_replay_on_training_seeds_and_credit_late_outcomes_to_their_step(self):
        fields = FLAT | {"snr_db": 10, "episode_steps": 60, "harq_delay_slots": 6, "max_transmissions": 1}
        env = make("LinkAdaptSlot-TDLB50-v0", **fields)
        collect("illa", "LinkAdaptSlot-TDLB50-v0", 1, "data", explore=0.7, fields=fields)
        data = collect("illa", "LinkAdaptSlot-TDLB50-v0", 2, "data", explore=0.7, fields=fields)
        assert data.total_episodes == 2
        for number, episode in enumerate(data):
            again = rollout(env, episode.actions.__getitem__, first_training_seed(0) + number)
            assert np.array_equal(again["observation"], episode.observations[1:])
            assert np.array_equal(again["reward"], episode.rewards)
            # On a flat link, an action alone decides its outcome.
            margins_db = 10 - env.link.half_point_db[episode.actions[:50], 0]
            is_clear = abs(margins_db) > 1
            assert np.array_equal(episode.infos["first_nacks"][:50][is_clear], margins_db[is_clear] < 0)
            assert 0 < episode.infos["first_nacks"].sum() < 40
            assert 0.5 < np.mean(episode.actions != episode.infos["intended_action"][:-1]) < 0.9
        with pytest.raises(ValueError, match="another data set"):
            collect("olla", "LinkAdaptSlot-TDLB50-v0", 3, "data", fields=fields)

    @pytest.mark.parametrize(
        ("env_id", "fields"),
        [("LinkAdapt-TDLB50-v0", {"episode_steps": 4}), ("LinkAdaptCell-Xr-v0", {"episode_ms": 40, "n_ues": 2})],
    )
    def test_an_oracle_is_collected_in_the_other_families(self, env_id, fields):
        (episode,) = collect("genie", env_id, 1, "data", fields=fields | {"n_prb": 24})
        heard = np.count_nonzero(episode.infos["harq_attempt"])
        assert episode.infos["acks"].sum() + episode.infos["nacks"].sum() == heard > 0

    @pytest.mark.parametrize("wrong", [{"episodes": 0}, {"explore": 2}, {"seed": -1}])
    def test_a_mistake_is_named(self, wrong):
        with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
            collect(**{"agent": "olla", "env": SISO, "episodes": 1, "out": "data"} | wrong)


def test_a_search_turns_to_the_best_settings_that_keep_its_constraint():
    search, tried = Search({"boldness": "0.0:10.0"}, []), []
    for _ in range(10):
        for point in search.propose(4):
            tried.append(point["boldness"])
            search.tell(point, point["boldness"], excess=point["boldness"] / 4)
    assert max(boldness for boldness in tried if boldness <= 4) > 3.7 and np.median(tried[20:]) < 5


@pytest.mark.parametrize(("earlier_level", "kept_level"), [(8, 8), (0, 3), (27, 3)])
def test_an_earlier_choice_stays_only_if_it_is_better_and_within_the_ceiling(earlier_level, kept_level, tmp_path):
    from lighttune_benchmarks.planning.plan import Workers
    from lighttune_benchmarks.suites.suite import choose_suite
    from lighttune_benchmarks.tuning.tuner import Budget, tune

    earlier = {"format_version": 1, "choices": {"slot": {"bler": {"parameters": {"level": earlier_level}}}}}
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    snr_db = float(make(**FLAT).link.thresholds_db(0.01)[8])
    suite = choose_suite(envs=[SLOT], snr_db=[snr_db], seeds=1, fields=FLAT | {"episode_steps": 50})
    outs, earlier = {"fixed": tmp_path / "fixed.json"}, {"fixed": [tmp_path / "earlier.json"]}
    paths = tune(outs, suite, {"level": [2, 3]}, Budget(2, 2), tmp_path / "work", Workers(1), earlier=earlier)
    assert json.loads(paths["fixed"].read_text())["choices"]["slot"]["bler"]["parameters"]["level"] == kept_level


def test_where_only_a_far_too_careful_finalist_keeps_a_low_ceiling_a_bolder_setting_is_found(tmp_path):
    from lighttune_benchmarks.planning.plan import Workers
    from lighttune_benchmarks.suites.suite import choose_suite
    from lighttune_benchmarks.tuning.tuner import Budget, tune

    # The reports are 15 dB too good, so the agent's own margin fails. The earlier one is twice what is needed.
    earlier = {
        "format_version": 1,
        "bler_ceiling": 0.01,
        "choices": {"slot": {"bler": {"parameters": {"backoff_db": 30.0}}}},
    }
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    fields = FLAT | {"episode_steps": 50, "csi_bias_db": 15}
    suite = choose_suite(envs=[SLOT], snr_db=[6], seeds=1, fields=fields, bler_ceiling=0.01)
    spec = "mean-deviation:k=0"  # so that `backoff_db` is its whole margin
    outs, earlier = {spec: tmp_path / "tuned.json"}, {spec: [tmp_path / "earlier.json"]}
    paths = tune(outs, suite, {"backoff_db": "0.0:30.0"}, Budget(2), tmp_path / "work", Workers(1), earlier=earlier)
    record = json.loads(paths[spec].read_text())
    choice = record["choices"]["slot"]["bler"]
    assert sorted(trial["worst_bler"] > 0.01 for trial in record["trials"]["slot"]) == [False, True]
    assert choice["verdict"] == "within" and 13 < choice["parameters"]["backoff_db"] < 20


@pytest.mark.parametrize(("bler", "yardstick", "chosen"), [(0.13, None, 0), (0.13, "olla", 8), (0.6, "olla", 0)])
def test_against_a_yardstick_a_slight_miss_does_not_cost_most_of_the_throughput(bler, yardstick, chosen, tmp_path):
    from lighttune_benchmarks.planning.plan import Workers
    from lighttune_benchmarks.suites.suite import choose_suite
    from lighttune_benchmarks.tuning.trials import Demand
    from lighttune_benchmarks.tuning.tuner import Budget, tune

    snr_db = float(make(**FLAT).link.thresholds_db(bler)[8])
    suite = choose_suite(envs=[SLOT], snr_db=[snr_db], seeds=2, fields=FLAT | {"episode_steps": 300})
    outs, demand = {"fixed": tmp_path / "fixed.json"}, Demand(yardstick)
    paths = tune(outs, suite, {"level": [0, 8]}, Budget(2, 0), tmp_path / "work", Workers(1), demand=demand)
    assert json.loads(paths["fixed"].read_text())["choices"]["slot"]["bler"]["parameters"]["level"] == chosen
