"""LightTune (Ali and Penna, arXiv 2604.12406). The names here are the method itself, and know nothing of radio."""

from lighttune_agents.lighttune.dense import Optimiser
from lighttune_agents.lighttune.forward_forward import ForwardForward
from lighttune_agents.lighttune.online import OnlineTuner

__all__ = ["ForwardForward", "OnlineTuner", "Optimiser"]
