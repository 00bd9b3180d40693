"""Calls a user's own scheduler: from within the kernel if numba has compiled it, and otherwise from Python."""

import importlib.util
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from lighttune_gym.channel.array import file_stamp
from lighttune_gym.config.own_scheduler import scheduler_file, scheduler_name
from lighttune_gym.engine.traffic.state import CANDIDATE, Traffic
from lighttune_gym.kernels._pointers import ON_RECORDS

Function = Callable[[np.ndarray], Any]


@lru_cache(maxsize=64)
def _from_file(path: Path, name: str, stamp: tuple[int, ...]) -> Function:
    module_name = f"_lighttune_scheduler_{abs(hash((path, stamp)))}"
    spec = importlib.util.spec_from_loader(module_name, SourceFileLoader(module_name, str(path)))
    assert spec
    sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # Its neighbours stay importable.
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # Cached bytecode can miss an edit.
    except Exception as error:
        raise ValueError(f"scheduler {name!r} cannot be loaded from {path}: {type(error).__name__}: {error}") from error
    if not callable(function := getattr(module, name, None)):
        raise ValueError(f"scheduler must be a function of {path}, got {name!r}, which is none")
    return function


@lru_cache(maxsize=64)
def _for_kernels(function: Function) -> Any:
    """Return a C function that calls it, or None if it cannot be compiled so. Python then calls it, and says why."""

    def call(records: Any, n_users: int, results: Any) -> int:
        priorities = numba.carray(results, n_users, np.float64)
        try:
            given = function(numba.carray(records, n_users, CANDIDATE).copy())
        except Exception:
            return 0
        if given.shape != (n_users,):
            return 0
        for place in range(n_users):
            priorities[place] = given[place]
            if math.isnan(priorities[place]):
                return 0
        return 1

    with suppress(NumbaError):
        return numba.cfunc(ON_RECORDS)(call)
    return None


class OwnScheduler:
    """A function from a record for each user to their priorities.

    Attributes:
        address: At which kernels can call it, or 0.
    """

    def __init__(self, given: str | Function) -> None:
        self._name = scheduler_name(given)
        if file := scheduler_file(given):
            if not Path(file).is_file():
                raise ValueError(f"scheduler must name a file that exists, got {given!r}")
            given = _from_file(Path(file), self._name, file_stamp(Path(file)))
        assert callable(given)
        self._function = given
        self._compiled = _for_kernels(given) if is_jitted(given) else None
        self.address = self._compiled.address if self._compiled else 0

    def serve(self, cells: np.ndarray, traffic: Traffic) -> None:
        """Write the priorities of each CELL that waits for them."""
        # A user who has not been served yet has an average of 0, and so rightly an infinite priority.
        with np.errstate(divide="ignore"):
            for cell in cells["lacks_priorities"].nonzero()[0].tolist():
                state = cells[cell]
                users = slice(state["first_ue"], state["end_ue"])
                traffic.priorities[cell, users] = self._priorities(traffic.candidates[cell, users], state["slot"])
                state["lacks_priorities"] = 0

    def _priorities(self, candidates: np.ndarray, slot: int) -> np.ndarray:
        try:
            given = self._function(candidates.copy().view(np.recarray))
        except Exception as error:
            raise ValueError(
                f"scheduler {self._name!r} raised {type(error).__name__} in slot {slot}: {error}"
            ) from error
        priorities = np.zeros(())
        with suppress(ValueError):  # Its entries differ in length.
            priorities = np.asarray(given)
        if priorities.shape != candidates.shape or priorities.dtype.kind not in "biuf":
            raise ValueError(
                f"scheduler {self._name!r} must return {len(candidates)} numbers, one for each user, got {given!r:.200}"
            )
        if (is_nan := priorities != priorities).any():
            record = dict(zip(CANDIDATE.names or (), candidates[is_nan.argmax()].tolist(), strict=True))
            raise ValueError(f"scheduler {self._name!r} must return numbers, got NaN in slot {slot} for {record}")
        return priorities
