"""Trains a PPO that beats OLLA on TDLB50, in a few minutes on two cores. Needs the rl extra."""

from stable_baselines3 import PPO

from lighttune_agents.rl.recipe import make_shaped_env, ppo_settings, save_policy
from lighttune_benchmarks import evaluate

ENV_ID = "LinkAdapt-TDLB50-v0"

# Actions are offsets from the report, observations are whitened, and the reward is undelayed and centred.
env = make_shaped_env(ENV_ID, threads=2)
model = PPO("MlpPolicy", env, **ppo_settings(env)).learn(300_000)
save_policy(model, "ppo.npz")  # For: lighttune bench --agent ppo:weights=ppo.npz

# The benchmark finds the shaping in the model's env, and plays the policy behind it.
table = evaluate(model, envs=ENV_ID, summary=True)
print(table[["rank", "throughput_mbps", "gain", "gain_low", "gain_high", "first_bler"]])
