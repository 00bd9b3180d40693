"""Learning curves, sizes, ablations, and a scheduler, traffic and channels of one's own in the harness."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import FLAT, ROOT, SISO, SLOT, UE, WHOLE, lighttune, make, rollout
from scipy import stats

import lighttune_agents as agents
from lighttune_benchmarks import evaluate, learning_curve
from lighttune_benchmarks.learning.checkpoints import find_checkpoints
from lighttune_gym import AppendObserved

CELL = "LinkAdaptCell-FullBuffer-v0"
SMALL = {"n_prb": 12, "n_tx": 1, "n_rx": 1, "episode_ms": 60, "n_ues": 3}
# Nothing fails on this link, so a constant MCS delivers just its block size.
CLEAN = {"envs": SLOT, "snr_db": 40, "seeds": 3, "fields": FLAT | {"episode_steps": 400}, "reference": "fixed:level=4"}
CONSTANT = """
from pathlib import Path

class Constant:
    n_parameters, state_bytes = 1, 8

    def __init__(self, path=None, extra=0):
        self.level = extra + (int(Path(path).read_text()) if path else 5)

    def reset(self, link, seed):
        pass

    def act(self, observation, info):
        return self.level
"""


def test_a_curve_has_the_gain_of_each_step_with_students_interval_over_the_trainings(tmp_path):
    levels = {"a1": {100: 2, 300: 8}, "a2": {100: 3, 200: 6, 300: 9}, "a3": {100: 4, 300: 13, 400: 20}}
    for training, by_steps in levels.items():
        (tmp_path / training).mkdir()
        for steps, level in by_steps.items():
            (tmp_path / training / f"model_{steps}_steps.txt").write_text(str(level))
    (tmp_path / "a1/best.txt").write_text("1")
    (tmp_path / "mine.py").write_text(CONSTANT)
    pattern = f"{tmp_path}/mine.py:Constant:path={tmp_path}/*/*.txt,extra=0"
    points = learning_curve({"Mine": pattern}, out=tmp_path / "out", **CLEAN)

    bits = make(SLOT, **FLAT).link.block_bits
    assert points.steps.tolist() == [100, 200, 300] and set(points.trainings) == {3} and points.bler.max() < 1e-6
    for point in points.itertuples():
        gains = [np.interp(point.steps, list(one), bits[list(one.values())]) / bits[4] - 1 for one in levels.values()]
        expected = np.mean(gains), *stats.t.interval(0.95, 2, np.mean(gains), stats.sem(gains))
        assert (point.gain, point.gain_low, point.gain_high) == pytest.approx(expected, abs=1e-6)
    assert {"learning.png", "learning.pdf", "learning.csv"} < {path.name for path in (tmp_path / "out").iterdir()}


def test_a_curve_takes_objects():
    trainings = [{10: agents.make("fixed", level=4), 20: agents.make("fixed", level=level)} for level in (6, 8)]
    assert (learning_curve({"mine": trainings}, **CLEAN).gain > 0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        (["s1/10k.zip", "s1/2M.zip", "s2/10k.zip", "s2/2M.zip"], "*/*.zip", (2, [10_000, 2_000_000])),
        (["step50_seed1.zip", "step100_seed1.zip", "step50_seed2.zip"], "step{step}_seed*.zip", (2, [50, 100])),
        (["r/100/model.onnx", "r/200/model.onnx"], "r/*/model.onnx", (1, [100, 200])),
    ],
)
def test_steps_are_read_from_paths(tmp_path, monkeypatch, names, pattern, expected):
    monkeypatch.chdir(tmp_path)
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = find_checkpoints([(None, f"Mine={pattern}")])
    assert (len({one.training for one in found}), sorted({one.steps for one in found})) == expected
    assert {one.agent for one in found} == set(names)
    with pytest.raises(ValueError, match="at least two"):
        find_checkpoints([(None, "none/*.zip")])


@pytest.mark.parametrize(("agent", "steps"), [("ppo", 60_000), ("backprop-tune", 600)])
def test_train_keeps_checkpoints_for_a_curve(tmp_path, agent, steps):
    pytest.importorskip("stable_baselines3")
    command = "train", agent, "--env", SISO, "--steps", steps, "--checkpoints", 2, "--out", "mine.npz"
    lighttune(*command, cwd=tmp_path)
    first, last = sorted((tmp_path / "mine-checkpoints").glob("*.npz"), key=lambda path: int(path.stem))
    assert last.read_bytes() == (tmp_path / "mine.npz").read_bytes() != first.read_bytes()
    spec = f"Mine={agent}:weights=mine-checkpoints/*.npz"
    lighttune("learning-curve", "--env", SISO, "--seeds", 2, "--agent", spec, "--out", "curve", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "curve/learning.csv").steps.tolist() == [int(first.stem), int(last.stem)]


def test_the_board_has_sizes_and_the_ablation_is_against_the_users_own_full_agent(tmp_path):
    (tmp_path / "mine.py").write_text(CONSTANT)
    mine = f"{tmp_path}/mine.py:Constant"
    named = {"ppo": "ppo", "less": f"{mine}:extra=-1", "Full": f"{mine}:extra=0", "olla": "olla"}
    table = evaluate(named, out=tmp_path / "run", summary=True, **CLEAN)
    assert table.loc["Full", ["n_parameters", "state_bytes"]].tolist() == [1, 8]
    assert table.n_parameters["ppo"] == 40 * 96 + 97 * 96 + 97 * 48 and table.n_parameters["olla"] == 0
    assert table.state_bytes["olla"] == agents.make("olla").state_type.itemsize
    assert "State, bytes" in (tmp_path / "run/leaderboard.md").read_text()
    ablation = (tmp_path / "run/paper/slot-ablation.tex").read_text()
    assert "Change from Full" in ablation and "less" in ablation and "ppo" not in ablation


@pytest.mark.slow
def test_a_scheduler_plays_from_a_file_and_as_a_function_and_an_edit_is_another_run(tmp_path):
    (tmp_path / "mine.py").write_text(CONSTANT)
    (file := tmp_path / "fair.py").write_text("def fair(users):\n    return users.reported_bits / users.average_bits\n")
    options = {"envs": CELL, "seeds": 2}
    built_in = evaluate(fields=SMALL, agents=["olla", f"{tmp_path}/mine.py:Constant"], **options)
    fields = SMALL | {"scheduler": f"{file}:fair"}
    from_file = evaluate(
        fields=fields, agents=["olla", f"{tmp_path}/mine.py:Constant"], out=tmp_path / "run", **options
    )
    function = {"scheduler": lambda users: users.reported_bits / users.average_bits}
    as_function = evaluate("olla", fields=SMALL | function, **options)
    assert from_file.throughput_mbps.tolist() == built_in.throughput_mbps.tolist()
    assert as_function.throughput_mbps.tolist() == built_in.query("agent == 'olla'").throughput_mbps.tolist()

    file.write_text("def fair(users):\n    return 1 / 0\n")
    with pytest.raises(ValueError, match="scheduler"):
        evaluate(fields=fields, agents=["olla", f"{tmp_path}/mine.py:Constant"], out=tmp_path / "run", **options)
    done = lighttune(
        "bench", "--env", CELL, "--agent", "olla", "--set", "scheduler=fair.py:fair", cwd=tmp_path, status=2
    )
    assert "'fair' raised ZeroDivisionError" in " ".join(done.stderr.split())


def test_the_harness_plays_a_table_of_packets_on_an_array_of_users():
    packets = pd.DataFrame({"time_ms": np.arange(40), "ue": np.arange(40) % 2, "bytes": 30, "deadline_ms": 5})
    fields = {"traffic_trace": packets, "channel_array": np.array([[1.0 + 0j] * 12, [1e-4] * 12]), "episode_ms": 60}
    fields |= {"channel_array_axes": "ue,prb", "interferers": 0, "snr_db": 30}
    with pytest.warns(UserWarning, match="episodes overlap"):
        table = evaluate("fixed:level=0", envs=CELL, fields=fields, seeds=2, summary=True)
    assert set(table.measure) == {"on_time_share"} and table.on_time_share["fixed:level=0"] == 0.5


@pytest.mark.parametrize(
    ("name", "env_id", "fields"),
    [
        ("olla-channel", UE, {"observe": ["channel"], "csi_period_ms": 5, "episode_steps": 100}),
        ("olla-channel", SLOT, {"observe": ["channel"], "direction": "uplink", "episode_steps": 900}),
        ("olla-sinr", SLOT, {"observe": ["block_sinr"], "episode_steps": 900}),
        ("olla-subband", "LinkAdaptCell-Xr-v0", {"observe": ["subbands"], "xr_mbps": 0.5, "episode_ms": 300}),
    ],
)
def test_each_rule_uses_its_observation_and_plays_in_the_harness_as_in_an_env(name, env_id, fields):
    delivered = []
    for observe in fields["observe"], []:
        env = make(env_id, n_prb=48, snr_db=12, **fields | {"observe": observe})
        rollout(env, agents.PerUser(lambda: agents.make(name)) if env.link.cell else agents.make(name))
        delivered.append(
            env.simulation.truth()["expected_failures"].item() / env.simulation.truth()["first_sent"].item()
        )
    rows = evaluate(name, envs=env_id, fields=fields | {"n_prb": 48}, snr_db=12, seeds=1, **WHOLE)
    assert rows.query("agent == @name").expected_bler.item() == pytest.approx(delivered[0])
    assert delivered[0] != delivered[1]


def test_the_channels_predictor_foresees_a_channel_of_two_waves():
    from lighttune_agents.classical.olla_channel import Predictor

    gains = 10 * (1 + 0.8 * np.exp(0.9j * np.arange(300)))
    predictor = Predictor((1, 1, 1, 1), order=2, memory=1e4)
    changes_db = [predictor.change_db(np.array([0]), gain.reshape(1, 1, 1, 1))[0, 0] for gain in gains]
    np.testing.assert_allclose(changes_db[200:-1], np.diff(20 * np.log10(np.abs(gains)))[200:], atol=0.8)


def test_a_model_is_trained_and_ranked_behind_the_appending_wrapper():
    stable_baselines3 = pytest.importorskip("stable_baselines3")
    fields = {"observe": ["subbands", "block_sinr"], "episode_steps": 20}
    env = agents.make_sb3_env(SISO, 4, wrappers=[AppendObserved], **fields)
    assert env.observation_space.shape[0] == gym.make(SISO).observation_space.shape[0] + 13 + 1 + 2
    model = stable_baselines3.PPO("MlpPolicy", env, n_steps=32, batch_size=128, seed=0).learn(128)
    rows = evaluate(model, envs=SISO, fields=fields, wrappers=[AppendObserved], seeds=2, snr_db=10)
    assert set(rows.status) == {"ok"}


def test_the_plain_torch_example_learns_and_its_checkpoints_make_a_curve(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "examples")
    import ppo_torch

    sizes = {"n_links": 128, "total_steps": 30_000, "n_checkpoints": 3}
    ppo_torch.train(ppo_torch.Args(env_id=SISO, out=tmp_path, **sizes))
    with pytest.warns(UserWarning, match="one training"):
        points = learning_curve(
            f"{ppo_torch.__file__}:load:path={tmp_path}/*/*.pt", envs=SISO, seeds=2, reference="illa"
        )
    assert len(points) == 3 and points.gain.iloc[-1] > 0
