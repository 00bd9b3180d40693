"""Agents and Stable-Baselines3 models that a user hands over as objects."""

import copy
import gc
import sys
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.model import ModelAgent, is_model

_NEVER_COPIED = (type, FunctionType, BuiltinFunctionType, CodeType, str, bytes, int, float, type(None))


def _is_a_resource(part: Any) -> bool:
    """Tell a module, an open file, a lock or a training env from an agent's own state."""
    if isinstance(part, ModuleType) or hasattr(type(part), "step_wait"):
        return True
    # A generator cannot be copied either, but it is state: sharing it would tie the episodes together.
    if isinstance(part, GeneratorType) or hasattr(type(part), "__deepcopy__"):
        return False
    try:
        part.__reduce_ex__(4)
    except TypeError:
        return True
    return False


def _stand_ins(agent: Any) -> dict[int, Any]:
    """Return, by id, what takes the place of each part of an agent that cannot be copied."""
    torch = sys.modules.get("torch")
    stand_ins, seen, waiting = {}, set(), [agent]
    while waiting:
        part = waiting.pop()
        if isinstance(part, _NEVER_COPIED) or id(part) in seen:
            continue
        seen.add(id(part))
        if torch and isinstance(part, torch.Tensor):
            if not part.is_leaf:  # left over from the last step of training
                stand_ins[id(part)] = part.detach()
        elif type(part) not in (dict, list, tuple) and _is_a_resource(part):
            stand_ins[id(part)] = part
        else:
            waiting += gc.get_referents(part)
    return stand_ins


def _copy(agent: Any) -> Any:
    try:
        return copy.deepcopy(agent)
    except (TypeError, RuntimeError):
        return copy.deepcopy(agent, _stand_ins(agent))


def live_entrant(agent: Any, seeds: range) -> Entrant:
    """Wrap an agent, an agent's class or a model. Each episode runs on a copy."""
    is_class = isinstance(agent, type)
    name = agent.__name__ if is_class else type(getattr(agent, "agent", agent)).__name__
    if not is_class and is_model(agent):
        agent = ModelAgent(agent, seeds)
    try:
        return Entrant(name, name, live=partial(agent) if is_class else partial(_copy, agent)).described(False)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"agent {name!r} cannot be made anew for each episode: {error}") from None
