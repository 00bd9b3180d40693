"""Trains one PPO policy for all the users of a cell, and compares it with OLLA. Needs the rl extra."""

from functools import partial

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from lighttune_agents import make_sb3_env
from lighttune_benchmarks import evaluate
from lighttune_gym import CqiOffsetAction

ENV_ID = "LinkAdaptCell-FullBuffer-v0"
offsets = partial(CqiOffsetAction, level_offsets=range(-8, 3))

# A step is one grant, and its observation is that user's, so the policy needs to know nothing of the others.
# Short episodes of few users meet many channels cheaply.
cells = make_sb3_env(ENV_ID, 32, [offsets], n_ues=2, episode_ms=300, undelayed_reward=True, threads=2)
settings = {"learning_rate": 2e-3, "gamma": 0, "n_steps": 128, "batch_size": 1024, "n_epochs": 4}
model = PPO("MlpPolicy", VecNormalize(cells, gamma=0), seed=1_000_000_000, **settings).learn(200_000)

table = evaluate(model, envs=ENV_ID, wrappers=[offsets], fields={"episode_ms": 1000}, summary=True)
print(table[["rank", "geomean_throughput_mbps", "gain", "gain_low", "gain_high", "first_bler"]])
