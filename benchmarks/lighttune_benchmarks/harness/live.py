"""Agents and Stable-Baselines3 models that a user hands over as objects."""

import copy
import gc
import sys
from collections.abc import Iterator
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.model import ModelAgent, is_model

_NEVER_COPIED = (type, FunctionType, BuiltinFunctionType, CodeType, str, bytes, int, float, type(None))


def _state_of(part: Any) -> Any:
    """Return what a deep copy would copy of an object, or None for a module, an open file, a lock or a training env."""
    if isinstance(part, ModuleType) or hasattr(type(part), "step_wait"):
        return None
    if type(part) in (dict, list, tuple, set):
        return gc.get_referents(part)
    # A generator cannot be copied either, but it is state: sharing it would tie the episodes together.
    if isinstance(part, GeneratorType) or hasattr(type(part), "__deepcopy__"):
        return ()
    try:
        reduced = part.__reduce_ex__(4)
    except Exception:
        return None
    return [list(piece) if isinstance(piece, Iterator) else piece for piece in reduced[1:]]


def _copy(agent: Any) -> Any:
    """Copy deeply, but share what is a resource and not state."""
    torch = sys.modules.get("torch")
    stand_ins, seen, waiting = {}, {}, [agent]
    while waiting:
        part = waiting.pop()
        if isinstance(part, _NEVER_COPIED) or id(part) in seen:
            continue
        seen[id(part)] = part  # Kept alive, so that its id stays its own.
        if torch and isinstance(part, torch.Tensor) and not part.is_leaf:  # left over from the last step of training
            stand_ins[id(part)] = part.detach().clone()
        elif (state := _state_of(part)) is not None:
            waiting += state
        elif part is not agent:
            stand_ins[id(part)] = part
    return copy.deepcopy(agent, stand_ins)


def live_entrant(agent: Any, seeds: range) -> Entrant:
    """Wrap an agent, an agent's class or a model. Each episode runs on a copy."""
    agent = agent() if isinstance(agent, type) else agent
    name = type(getattr(agent, "agent", agent)).__name__
    if is_model(agent):
        agent = ModelAgent(agent, seeds)
    try:
        return Entrant(name, name, live=partial(_copy, agent)).described(False)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"agent {name!r} cannot be copied for each episode: {error}") from None
