"""The decorator behind every compiled kernel."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


@cache
def _digest_of_kernels(package_root: Path) -> str:
    sources = (path.read_bytes() for path in sorted(package_root.rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"._jit import" in text or b"numba" in text)).hexdigest()


def _compile(function: _Function, **options: Any) -> _Function:
    # Numba's cache watches only a kernel's own file and would serve stale code after a callee changed elsewhere.
    # The cache file is named after the function, so the name carries a digest of all the package's kernels.
    package_root = Path(function.__code__.co_filename).parents[function.__module__.count(".") - 1]
    function.__qualname__ += "_" + _digest_of_kernels(package_root)[:10]
    # Kernels never allocate, so reference counting (_nrt) is off: it would cost more than a SISO slot does.
    options |= {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(**options)(function)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls."""
    return _compile(function)


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call, into its callers."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def bind(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """Fix a kernel's arguments, so that calls skip the lookup of their types."""
    if numba.config.DISABLE_JIT:
        return partial(compiled, *arguments)
    return partial(compiled.compile(tuple(map(numba.typeof, arguments))), *arguments)
