"""Agents and Stable-Baselines3 models that a user hands over as objects."""

import copy
import gc
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from lighttune_agents import construct
from lighttune_benchmarks.harness.enrolment import MAX_TRAININGS
from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.model import as_agent
from lighttune_benchmarks.harness.wrapping import Wrappers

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


def _fresh(agents: Sequence[Any], /, training: int = 0, **changed: Any) -> Any:
    if changed:
        raise ValueError(f"to sweep {', '.join(changed)}, give the agent as its class or by name, not as an object")
    return _copy(agents[training])


def live_entrant(given: Any, wrappers: Wrappers | None = None) -> Entrant:
    """Wrap an agent, an agent's class, a model, or a list of one agent's trainings. Each episode runs on a copy."""
    if isinstance(given, type):
        build = partial(construct, given.__name__, given)
        entrant = Entrant(given.__name__, given.__name__, live=lambda **values: as_agent(build(**values), wrappers))
        return entrant.described(True)
    trainings = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(trainings) <= MAX_TRAININGS or any(isinstance(one, str | type) for one in trainings):
        raise ValueError(f"an agent's trainings must be 1 to {MAX_TRAININGS} agents or models, got {given!r:.80}")
    name = type(getattr(trainings[0], "agent", trainings[0])).__name__
    agents = [as_agent(one, wrappers) for one in trainings]
    entrant = Entrant(name, name, live=partial(_fresh, agents))
    entrant.by_training = [{"training": training} for training in range(len(agents))] if agents[1:] else []
    try:
        return entrant.described(False)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"agent {name!r} cannot be copied for each episode: {error}") from None
