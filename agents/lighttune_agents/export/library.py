"""Plays a shared library that implements `c/link_agent.h`. Loading one runs its code."""

import ctypes
import itertools
import math
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from lighttune_agents.export.abi import (
    VERSION,
    Arguments,
    fill_grant,
    fill_outcome,
    fill_report,
    link_struct,
    new_arguments,
)
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import MAX_RANK, Step, count_outcomes, rank_of, record
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel

__all__ = ["Library"]

_MAX_STATE_BYTES, _MAX_PARAMETERS, _ALIGNMENT = 2**22, 1000, 64


class _Parameter(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("low", ctypes.c_double),
        ("high", ctypes.c_double),
        ("is_log", ctypes.c_int32),
    )


class _Calls(NamedTuple):
    """The functions' addresses."""

    la_on_report: int
    la_choose: int
    la_on_transmit: int
    la_on_outcome: int


@intrinsic
def _call(_: Any, function: Any, addresses: Any) -> Any:
    """Call a function of some pointers. One of ctypes would cost a microsecond, or make the kernel uncacheable."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, (address, given) = context.get_value_type(types.voidptr), arguments
        pointers = [builder.inttoptr(builder.extract_value(given, place), pointer) for place in range(len(addresses))]
        kind = ir.FunctionType(ir.VoidType(), [pointer] * len(pointers))
        builder.call(builder.inttoptr(address, kind.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(function, addresses), generate


@kernel
def _decide(
    states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray, calls: _Calls, given: Arguments
) -> None:
    for row in step.rows:
        link, state, choice = links[0], states[row]["address"], given.choice[0]
        for entry in range(count_outcomes(step, row)):
            fill_outcome(given.outcome[0], link, step, row, entry)
            _call(calls.la_on_outcome, (state, given.outcome.ctypes.data))
        if step.new_report[row]:
            fill_report(given.report[0], link, step, row)
            _call(calls.la_on_report, (state, given.report.ctypes.data))
        is_sent = fill_grant(given.grant[0], link, step, row)
        choice["rank"], choice["mcs"], choice["predicted_bler"] = 0, -1, np.nan
        _call(calls.la_choose, (state, given.grant.ctypes.data, given.choice.ctypes.data))
        actions[row] = link["first_action"][min(max(choice["rank"], 0), MAX_RANK)] + choice["mcs"]
        if not (0 <= choice["mcs"] < link["n_levels"] and rank_of(link, actions[row]) == choice["rank"]):
            raise IndexError
        states[row]["predicted_bler"] = choice["predicted_bler"]
        if is_sent:
            _call(calls.la_on_transmit, (state, given.grant.ctypes.data, given.choice.ctypes.data))


def _checked_call(states: np.ndarray, links: np.ndarray, step: Step, actions: np.ndarray, *tables: Any) -> None:
    try:
        _decide(states, links, step, actions, *tables)
    except IndexError:
        link, choice = links[0], tables[-1].choice[0]
        raise ValueError(
            f"la_choose must give a rank among {link['ranks'][: link['n_ranks']].tolist()} and an mcs from 0 to"
            f" {link['n_levels'] - 1}, got rank {choice['rank']} and mcs {choice['mcs']}"
        ) from None


def _loaded(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path.resolve()))
    except OSError as error:
        raise ValueError(f"{path} is not a shared library for this machine: {error}") from None
    if hasattr(library, "la_version") and (version := library.la_version()) != VERSION:
        raise ValueError(f"{path} is of version {version} of link_agent.h, and this release needs {VERSION}")
    needed = "la_version", "la_state_bytes", "la_init", *_Calls._fields
    if missing := [name for name in needed if not hasattr(library, name)]:
        raise ValueError(f"{path} lacks {', '.join(missing)} of link_agent.h")
    library.la_state_bytes.restype = ctypes.c_size_t
    library.la_init.argtypes = *[ctypes.c_void_p] * 3, ctypes.c_uint32
    if (size := library.la_state_bytes()) > _MAX_STATE_BYTES:
        raise ValueError(f"{path}: la_state_bytes must be at most {_MAX_STATE_BYTES} bytes, got {size}")
    return library


def _declared(library: ctypes.CDLL) -> dict[str, _Parameter]:
    if not hasattr(library, "la_parameters"):
        return {}
    library.la_parameters.restype = ctypes.POINTER(_Parameter)
    listed = itertools.islice(library.la_parameters() or (), _MAX_PARAMETERS)
    return {one.name.decode(errors="replace"): one for one in itertools.takewhile(lambda one: one.name, listed)}


class Library(Compiled):
    """Takes the library's own parameters as keywords."""

    state_type, decide = record(address=np.uintp, seed=int, predicted_bler=float), _checked_call
    families: ClassVar = ("slot",)
    tables_depend_on: ClassVar = ("_library",)  # No two agents have the same.

    def __init__(self, path: str | Path, /, **parameters: float) -> None:
        self._library, self.files = _loaded(Path(path)), [Path(path)]
        declared = _declared(self._library)
        for name, value in parameters.items():
            if name not in declared:
                raise ValueError(
                    f"{path} has no parameter {name!r}; its parameters are {', '.join(declared) or 'none'}"
                )
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise ValueError(f"{path}: {name} must be a number, got {value!r}")
        self._given, self._values = parameters, np.array([parameters.get(name, np.nan) for name in declared], float)
        self.search_space = {
            name: f"{one.low!r}:{one.high!r}{':log' * bool(one.is_log)}"
            for name, one in declared.items()
            if one.low < one.high
        }

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
        addresses = (ctypes.cast(getattr(self._library, name), ctypes.c_void_p).value or 0 for name in _Calls._fields)
        return _Calls(*addresses), new_arguments()

    def fill(self, link: LinkInfo, states: np.ndarray, tables: Any, rows: slice) -> None:
        size = -(-max(self._library.la_state_bytes(), 1) // _ALIGNMENT) * _ALIGNMENT
        self._link, self._memory = link_struct(link), np.zeros(len(states) * size + _ALIGNMENT, np.uint8)
        states["address"] = -(-self._memory.ctypes.data // _ALIGNMENT) * _ALIGNMENT + size * np.arange(len(states))
        values = self._values.ctypes.data if len(self._values) else None
        for address, seed in states[["address", "seed"]].tolist():
            if code := self._library.la_init(address, self._link.ctypes.data, values, seed % 2**32):
                raise ValueError(f"la_init refused this link or the parameters {self._given}, with the code {code}")
