"""LightTune (Ali and Penna, arXiv 2604.12406). But for the agent `CqiTune`, the names here know nothing of radio."""

from typing import Any

from lighttune_agents.forward_forward.dense import Optimiser
from lighttune_agents.forward_forward.model import CollapseWarning, ForwardForward
from lighttune_agents.forward_forward.online import OnlineTuner
from lighttune_agents.lighttune.cqi_tune import CqiTune

# Those of `__getattr__` are public too. They are slow to import or need an extra, which `import *` must not.
__all__ = ["CollapseWarning", "CqiTune", "ForwardForward", "OnlineTuner", "Optimiser"]


def __getattr__(name: str) -> Any:
    if name == "ForwardForwardClassifier":
        from lighttune_agents.forward_forward.estimator import ForwardForwardClassifier

        return ForwardForwardClassifier
    if name == "ForwardForwardHead":
        from lighttune_agents.forward_forward.head import ForwardForwardHead

        return ForwardForwardHead
    if name == "TorchForwardForward":
        from lighttune_agents.forward_forward.torch_module import TorchForwardForward

        return TorchForwardForward
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
