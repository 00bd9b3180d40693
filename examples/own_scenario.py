"""A scenario in a TOML file. On the command line: lighttune bench --env examples/highway.toml"""

from pathlib import Path

import gymnasium as gym

import lighttune_agents
import lighttune_gym

env = gym.make(lighttune_gym.register_scenario(Path(__file__).with_name("highway.toml")), render_mode="ansi")
agent = lighttune_agents.make("olla")
agent.reset(env.get_wrapper_attr("link"), seed=0)
observation, info = env.reset(seed=0)
for _ in range(20):
    observation, reward, terminated, truncated, info = env.step(agent.act(observation, info))
    print(env.render())
