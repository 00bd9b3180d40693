"""Link adaptation agents behind one protocol. None of them needs torch to run."""

from lighttune_agents.protocol import Agent
from lighttune_agents.registry import make, names

__all__ = ["Agent", "make", "names"]
