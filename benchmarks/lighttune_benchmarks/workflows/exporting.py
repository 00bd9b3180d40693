"""What `lighttune export` does with its arguments."""

from pathlib import Path
from typing import Any

import gymnasium as gym

from lighttune_agents.export import export_agent, export_classifier
from lighttune_agents.lighttune import ForwardForward
from lighttune_benchmarks.run.enrolment import entrant_of
from lighttune_benchmarks.run.suite import base_of


def export(agent: str, env: str, fields: dict[str, Any], n_episodes: int, folder: Path) -> list[Path]:
    """Write an agent, or the classifier in a weights file, and return the files."""
    if agent.lower().endswith(".npz") and "=" not in agent:
        return export_classifier(ForwardForward.load(agent), folder)
    if not (entrant := entrant_of(agent)).is_built_in:
        raise ValueError(f"the agent to export must be cqi-tune, ri-cqi-tune or a .npz file, got {agent!r}")
    env_id, own = base_of(env)
    return export_agent(entrant.build(), gym.make(env_id, **own | fields).unwrapped, folder, n_episodes)
