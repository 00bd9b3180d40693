"""Agents and Stable-Baselines3 models that a user hands over as objects."""

import hashlib
from typing import Any

import cloudpickle
import numpy as np

from lighttune_benchmarks.harness.entrant import Entrant, describe
from lighttune_gym import LinkInfo


class _ModelAgent:
    """Acts greedily, and carries a recurrent policy's state."""

    def __init__(self, policy: Any) -> None:
        self._policy = policy

    def __deepcopy__(self, memo: dict[int, Any]) -> "_ModelAgent":
        return _ModelAgent(self._policy)

    def reset(self, link: LinkInfo, seed: int) -> None:
        if getattr(self._policy.action_space, "n", None) != link.n_actions:
            raise ValueError(
                f"the model acts in {self._policy.action_space}, but this link has {link.n_actions} actions;"
                " a model trained behind an action wrapper needs an agent that maps its actions"
            )
        self._state = None

    def act(self, observation: np.ndarray, info: dict[str, Any]) -> int:
        action, self._state = self._policy.predict(observation, self._state, deterministic=True)
        return int(action)


def live_entrant(agent: Any) -> Entrant:
    """Wrap an agent, an agent's class or a model. Each episode runs on a copy."""
    agent = agent() if isinstance(agent, type) else agent
    name = type(getattr(agent, "agent", agent)).__name__
    if hasattr(agent, "policy") and hasattr(agent, "predict") and not hasattr(agent, "act"):
        state = b"".join(tensor.cpu().numpy().tobytes() for tensor in agent.policy.state_dict().values())
        agent = _ModelAgent(agent.policy)
    else:
        state = cloudpickle.dumps(getattr(agent, "__dict__", None))
    return describe(Entrant(name, name, live=agent), agent, False, hashlib.sha256(state).hexdigest())
