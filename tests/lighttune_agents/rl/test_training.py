"""Training, export and resume."""

import numpy as np
import pytest
from helpers import SISO, UE, make, mbps, rollout

import lighttune_agents as agents
from lighttune_benchmarks.workflows.training import train

pytest.importorskip("sb3_contrib")
SMALL = {"n_prb": 8, "n_tx": 2, "csi_period_ms": 2}


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "recurrent-ppo"])
def test_the_exported_arrays_act_as_the_model_does(tmp_path, algorithm):
    from lighttune_agents.rl.recipe import save_policy, unfitted_env
    from lighttune_agents.rl.train import _model_for

    model = _model_for(algorithm, task := unfitted_env(UE, SMALL), 0)
    task.fit_whitening(4, 0)
    save_policy(model.learn(8000), tmp_path / "weights.npz")
    env, agent, state, theirs, ours = (
        make(UE, episode_steps=150, **SMALL),
        agents.make(algorithm, weights=tmp_path / "weights.npz"),
        None,
        [],
        [],
    )
    agent.reset(env.link, 0)
    info = env.reset(seed=0)[1]
    for observation in rollout(env, lambda step: step % 30)["observation"]:
        action, state = model.predict((observation - task.mean) @ task.whitening, state, deterministic=True)
        theirs.append(int(action))
        agent.act(observation, info)
        ours.append(agent.offset_action)
    assert ours == theirs and len(set(ours)) > 1


@pytest.mark.slow
def test_an_interrupted_training_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    from lighttune_agents.rl import train as module

    monkeypatch.setattr(module, "_CHECKPOINT_S", 0)
    seen = []

    def progress(done, total):
        seen.append(done)
        if len(seen) == 3:
            raise KeyboardInterrupt

    where = {"out": tmp_path / "ppo.npz", "folder": tmp_path, "progress": progress}
    arguments = "ppo", agents.Training(env_id=SISO, family="slot", fields={}, seed=0, steps=300_000, **where)
    with pytest.raises(KeyboardInterrupt):
        module.train_policy(*arguments)
    module.train_policy(*arguments)
    assert seen[3] == seen[1] > 0 and list(tmp_path.glob("tensorboard/events*"))
    env = make(SISO, snr_db=12, episode_steps=5000)
    assert mbps(env, rollout(env, agents.make("ppo", weights=tmp_path / "ppo.npz"))) > mbps(
        env, rollout(env, agents.make("illa"))
    )


@pytest.mark.parametrize(
    ("name", "steps"), [("cqi-tune", 300), ("backprop-tune", 300), ("mlp-se", 300), ("lighttune-plus", 3)]
)
def test_training_is_repeatable_and_its_weights_run_in_their_own_family_only(tmp_path, name, steps):
    for copy in "ab":
        train(name, "LinkAdapt-Random-v0", {"n_prb": 8}, 0, steps, tmp_path / f"{copy}.npz", tmp_path / copy)
    env = make(UE, episode_steps=20)
    one, other = (agents.make(name, weights=tmp_path / f"{copy}.npz") for copy in "ab")
    assert np.array_equal(rollout(env, one)["action"], rollout(env, other)["action"])
    with pytest.raises(ValueError, match="family"):
        one.reset(make(SISO).link, 0)


def test_a_replaced_log_gives_new_weights(tmp_path):
    weights = []
    for snr_db in 5, 20:
        (tmp_path / "log.csv").write_text(f"time_s,snr\n0,{snr_db}\n1,{snr_db + 1}\n")
        out = tmp_path / f"{snr_db}.npz"
        train("backprop-tune", UE, {"trace": str(tmp_path / "log.csv"), **SMALL}, 0, 50, out, tmp_path)
        with np.load(out) as file:
            weights.append(file["weights"])
    assert not np.array_equal(*weights)


@pytest.mark.slow
def test_ppo_trained_on_mixed_cells_plays_a_cell(tmp_path):
    fields = {"n_ues": 1, "n_prb": 8, "episode_ms": 20}
    train("ppo-mixed", "LinkAdaptCell-FullBuffer-v0", fields, 0, 1, tmp_path / "cell.npz", tmp_path)
    env = make("LinkAdaptCell-Xr-v0", n_ues=2, n_prb=24, episode_ms=60)
    assert rollout(env, agents.make("ppo-mixed", weights=tmp_path / "cell.npz"))["acked_bits"].sum() > 0


def test_lolla_plays_the_offsets_of_the_policy_that_it_trained(tmp_path):
    from lighttune_agents.rl import lolla
    from lighttune_agents.rl.mixed import MixedLinks, SinrOffsets
    from lighttune_agents.rl.recipe import save_policy
    from lighttune_agents.rl.shaping import Shaped
    from lighttune_agents.rl.train import _model_for

    env_id, fields = "LinkAdaptSlot-UplinkEdge-v0", {"n_prb": 8, "episode_steps": 200}
    where = {"out": tmp_path / "lolla.npz", "folder": tmp_path, "progress": print}
    training = agents.Training(env_id=env_id, family="slot", fields=fields, seed=0, steps=1, **where)
    links = MixedLinks(SinrOffsets, training, 128, 64, 200)
    task = Shaped(links, links.link, 64, is_mixed=True, bler_ceiling=0.12)
    task.fit_whitening(30, 0)
    save_policy(model := _model_for("lolla", task, 0).learn(1), training.out, kind="lolla", features=lolla.TELEMETRY)

    env, agent = make(env_id, **fields), agents.make("lolla", tuned_for="none", weights=training.out, step_db=0)
    agent.reset(env.link, 0)
    (observation, info), offsets_db = env.reset(seed=0), []
    for _ in range(200):
        action = agent.act(observation, info)
        (output,), _ = model.predict((agent.telemetry - task.mean) @ task.whitening, deterministic=True)
        offsets_db.append(3 * output)
        assert action == max(np.flatnonzero(env.link.thresholds_db() <= agent.sinr_db + offsets_db[-1]), default=0)
        observation, *_, info = env.step(action)
    assert np.ptp(offsets_db) > 0.05


def test_a_dqns_random_actions_do_not_raise_the_price_and_its_past_is_priced_anew():
    from lighttune_agents.rl.recipe import unfitted_env
    from lighttune_agents.rl.train import _model_for

    task = unfitted_env(SISO, {"snr_db": 10}, bler_ceiling=0.12)
    model, first_price = _model_for("dqn", task, 0), task.price
    model.exploration_schedule = lambda _: 1.0
    model.exploration_rate = 1.0
    buffer = model.learn(8 * task.num_envs).replay_buffer
    assert task.venv.attempts[1].mean() > 0.12 and task.price < first_price
    last = buffer.pos - 1
    task.constraint.log_price = np.log(100)
    model.train(1)
    assert buffer.rewards[last] == pytest.approx(task.unpriced - 100 * task.failures, abs=1e-4)
    assert task.failures.any()
