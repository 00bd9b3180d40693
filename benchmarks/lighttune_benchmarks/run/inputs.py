"""Notes all that a user's agent reads while it loads and plays, so that its rows are reused only if none of it changed.

Inputs are a dict of "kind:name" to a digest. The kinds are `file` (an absolute path), `cwd` (a path relative to the
working folder), `beside` (relative to the agent's file), `env` (a variable) and `package` (an installed one).
"""

import os
import re
import site
import sys
import sysconfig
import threading
from functools import lru_cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import lighttune_agents
import lighttune_gym
from lighttune_benchmarks.run.digests import digest, file_digest
from lighttune_benchmarks.run.processes import WORKER_VARIABLES

Inputs = dict[str, str]
ABSENT = "absent"
_CACHES = (".pyc", ".nbi", ".nbc")  # Python's and numba's
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


def _folders(*paths: Any) -> tuple[str, ...]:
    return tuple(os.path.join(form(path), "") for path in paths for form in (os.path.abspath, os.path.realpath))


_INSTALLED = _folders(*site.getsitepackages(), site.getusersitepackages())
# Covered by a package's digest, Python's version or our code's digest; or no data at all.
_NOT_THE_USERS = _INSTALLED + _folders(
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib")),
    *lighttune_gym.__path__,
    *lighttune_agents.__path__,
    Path(__file__).parents[1],
    *("/proc", "/sys", "/dev"),
)


def state_of_file(path: str | Path) -> str:
    """Return a file's digest, or ABSENT."""
    return file_digest(path) if os.path.isfile(path) and os.access(path, os.R_OK) else ABSENT


@lru_cache(maxsize=1)
def _package_states(installed_ns: tuple[int, ...]) -> dict[str, str]:
    states: dict[str, list[Any]] = {}
    for distribution in distributions():
        record = distribution.read_text("RECORD") or ""  # It holds a hash of every file.
        state = digest(record)
        for name in set(re.findall(r"^\w+(?=[/.])", record, re.MULTILINE)):
            states.setdefault(name, []).append(state)
    return {name: digest(sorted(found)) for name, found in states.items()}


def state_of_package(name: str) -> str:
    """Return a digest of what pip installed under a top-level name."""
    installed_ns = tuple(os.stat(folder).st_mtime_ns for folder in _INSTALLED if os.path.isdir(folder))
    return _package_states(installed_ns).get(name, ABSENT)


def state_of(key: str, agent_file: str | None) -> str:
    """Return the present digest of an input."""
    kind, _, name = key.partition(":")
    if kind == "env":
        return digest((os.environ | WORKER_VARIABLES).get(name))
    if kind == "package":
        return state_of_package(name)
    return state_of_file(Path(agent_file or "").parent / name if kind == "beside" else name)


def settled(inputs: Inputs, agent_file: str | None) -> Inputs:
    """Turn what a `Watch` noted into what a run records, which holds also for a copy of the agent's folder."""
    folder, recorded = agent_file and Path(agent_file).parent, {}
    for key, state in inputs.items():
        kind, _, name = key.partition(":")
        if kind == "file" and folder and Path(name).is_relative_to(folder):
            key = f"beside:{Path(name).relative_to(folder).as_posix()}"
        recorded[key] = state_of_package(name) if kind == "package" else state
    return recorded


class Watch:
    """Watches this whole process, from now on and for good.

    Args:
        own_package: An installed one that counts as the user's code, and is watched file by file.
    """

    def __init__(self, own_package: str | None = None) -> None:
        self._own_package, self._found, self._written = own_package, Inputs(), set[str]()
        self._own_folders = _folders(*(Path(folder, own_package) for folder in _INSTALLED if own_package))
        self._modules_before, self._folder = set(sys.modules), os.getcwd()
        self._hashing = threading.local()
        sys.addaudithook(self._on_event)
        self._watch_variables()

    def is_users(self, path: str) -> bool:
        """Return whether an absolute path is of the user's own files."""
        in_own_package = os.path.join(path.removesuffix(".py"), "").startswith(self._own_folders)
        return (in_own_package or not path.startswith(_NOT_THE_USERS)) and not path.endswith(_CACHES)

    def note_file(self, given: Any, is_writing: bool = False) -> None:
        """Note a file as it is now. What the agent has itself written in this episode is no input."""
        if not isinstance(given, str | bytes | os.PathLike) or getattr(self._hashing, "is_on", False):
            return
        name = os.fsdecode(given)
        path = os.path.abspath(name)
        if is_writing:
            self._written.add(path)
        elif self.is_users(path) and path not in self._written:
            is_relative = not os.path.isabs(name) and os.getcwd() == self._folder
            self._hashing.is_on = True
            try:
                self._found.setdefault(f"cwd:{name}" if is_relative else f"file:{path}", state_of_file(path))
            finally:
                self._hashing.is_on = False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            self.note_file(path, is_writing=bool(flags & _WRITING))
        elif event in ("ctypes.dlopen", "sqlite3.connect"):
            self.note_file(arguments[0])

    def _watch_variables(self) -> None:
        watch, plain = self, type(os.environ)

        class Environment(plain):  # type: ignore[misc, valid-type]
            def __getitem__(self, name: str) -> str:
                caller: Any = sys._getframe(1)
                while caller.f_code.co_name in ("get", "getenv", "__contains__") and caller.f_back:
                    caller = caller.f_back
                source = caller.f_code.co_filename
                if os.path.isabs(source) and watch.is_users(source):
                    watch._found.setdefault(f"env:{name}", digest(at_start.get(name)))
                return super().__getitem__(name)

        at_start = dict(os.environ)
        os.environ.__class__ = Environment

    def inputs(self) -> Inputs:
        """Return all that was read so far. A package's digest is left to `settled`."""
        packages = {}
        for name in sys.modules.keys() - self._modules_before:
            module = sys.modules.get(name)
            file = getattr(module, "__dict__", {}).get("__file__")
            if "." not in name and name != self._own_package and str(file).startswith(_INSTALLED):
                packages[f"package:{name}"] = ""
        return self._found | packages
