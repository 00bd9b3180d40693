"""How large an agent is, where that can be told: its trained parameters, and the state that it keeps for a user."""

from numbers import Integral
from typing import Any

import numpy as np

from lighttune_agents.rl.policy import Policy
from lighttune_agents.rules import Rule
from lighttune_gym import LinkInfo

SIZES = ("n_parameters", "state_bytes")
_NOT_TRAINED = ("about", "mean", "whitening", "feature", "children")  # among the arrays of a weights file


def _count_parameters(agent: Any, family: str | None) -> int | None:
    if hasattr(agent, "weights_for") and family:
        with np.load(agent.weights_for(family), allow_pickle=False) as file:
            return sum(file[name].size for name in file if name not in _NOT_TRAINED)
    for holder in agent, getattr(agent, "policy", None):
        if holder is not None and hasattr(holder, "named_parameters"):  # A torch module.
            return sum(tensor.numel() for _, tensor in holder.named_parameters())
    return None


def sizes_of(agent: Any, link: LinkInfo | None = None) -> dict[str, int]:
    """Return those that an agent states as attributes, or that can be counted. A built-in one's need its link."""
    stated = {name: int(size) for name in SIZES if isinstance(size := getattr(agent, name, None), Integral)}
    if link and hasattr(type(agent), "for_link"):
        agent = agent.for_link(link)
    while "agent" in getattr(agent, "__dict__", ()):  # Our adapters hold the agent under that name.
        agent = agent.agent
    family = link.family if link else None
    if link and link.cell and isinstance(agent, Policy) and "cell" in getattr(agent, "families", ()):
        family = "cell"
    counted = {"n_parameters": _count_parameters(agent, family)}
    if isinstance(agent, Rule) and link:
        counted["state_bytes"] = agent.state_type_on(link, agent.model_on(link), is_exported=True).itemsize
        counted["n_parameters"] = counted["n_parameters"] or 0
    elif isinstance(agent, Rule) and hasattr(agent, "state_type"):
        counted["state_bytes"] = agent.state_type.itemsize
    return {name: size for name, size in counted.items() if size is not None} | stated
