"""Trains Stable-Baselines3's PPO on the native vector env, and compares it with OLLA. Needs the rl extra."""

from stable_baselines3 import PPO

import lighttune_agents
import lighttune_benchmarks

ENV_ID = "LinkAdaptSlot-Siso-v0"
TRAINING_SEED = 1_000_000_000  # It also seeds the env, and the benchmark scores on the seeds from 0.

env = lighttune_agents.make_sb3_env(ENV_ID, num_envs=64)
model = PPO(
    "MlpPolicy",
    env,
    learning_rate=3e-3,
    gamma=0,
    n_steps=64,
    batch_size=1024,
    n_epochs=4,
    ent_coef=0.02,
    seed=TRAINING_SEED,
)
model.learn(400_000)
table = lighttune_benchmarks.evaluate(model, envs=ENV_ID, snr_db=[5, 10, 15, 20], summary=True)
print(table[["rank", "throughput_mbps", "gain", "gain_low", "gain_high", "first_bler"]])
