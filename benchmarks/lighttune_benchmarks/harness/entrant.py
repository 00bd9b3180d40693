"""An agent as the harness knows it: a name, how to build it in any process, and a hash of what it is made of."""

import ast
import copy
import importlib.util
import inspect
import json
import re
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from lighttune_agents import Agent, AgentSpec, construct, spec_of
from lighttune_benchmarks.harness.digests import check_unchanged, digest, file_digest

_FILE_SPEC = re.compile(r"(?P<file>.+?\.py):(?P<name>\w+)(:(?P<parameters>.*))?", re.DOTALL)


def parse_value(text: str) -> Any:
    """Read a number, a list, true, false or null; anything else is text."""
    with suppress(ValueError):
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def parse_assignments(texts: list[str]) -> dict[str, str]:
    """Split each KEY=VALUE."""
    for text in texts:
        if not re.match(r"\s*\w+\s*=", text):
            raise ValueError(f"expected KEY=VALUE, got {text!r}")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}


@dataclass
class Entrant:
    """Everything but `live` is plain data."""

    label: str
    name: str  # in the registry, or of the class in `file`
    file: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    user_files: dict[str, str] = field(default_factory=dict)  # path: digest
    fingerprint: str = ""
    families: tuple[str, ...] = ("ue", "slot")
    track: str | None = None
    oracle: bool = False
    trainings: int = 1
    live: Any = None  # an object that exists only in this process

    def build(self, training: int = 0) -> Any:
        """Return a fresh agent, so that no episode depends on those before it."""
        if self.live is not None:
            return copy.deepcopy(self.live)
        check_unchanged(self.user_files)
        parameters = self.parameters | ({"training": training} if self.trainings > 1 else {})
        return construct(self.label if self.file else self.name, self.spec().factory, **parameters)

    def spec(self) -> AgentSpec:
        """Return what is known of the agent before it is built."""
        if self.live is not None:
            return AgentSpec(factory=type(self.live))
        if self.file is None:
            return spec_of(self.name)
        factory = getattr(_load_module(self.file, self.user_files[self.file]), self.name, None)
        if not callable(factory):
            raise ValueError(f"{self.file} has no class {self.name!r}")
        return AgentSpec(factory=factory)

    def identity(self) -> dict[str, Any]:
        """Return what a run records of it."""
        parameters = {key: self.user_files.get(str(value), value) for key, value in self.parameters.items()}
        kept = {key: getattr(self, key) for key in ("name", "fingerprint", "families", "track", "oracle", "trainings")}
        return json.loads(json.dumps(kept | {"parameters": parameters}, default=repr))


@cache
def _load_module(file: str, contents_digest: str) -> ModuleType:
    # Under a name of its own, so that a user's agents.py or random.py hides nothing; its neighbours stay importable.
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)
    spec = importlib.util.spec_from_file_location(f"_lighttune_user_{digest([file, contents_digest])}", file)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    # From the source itself: cached bytecode misses an edit made within the same second.
    exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))
    return module


def _modules_beside(file: Path) -> list[Path]:
    """Return the imported modules that were found in the agent's folder."""
    found = []
    for name, module in list(sys.modules.items()):
        path = Path(vars(module).get("__file__") or "") if isinstance(module, ModuleType) else Path()
        top = name.partition(".")[0]
        if not top.startswith("lighttune_") and (
            path == file.with_name(f"{top}.py") or path.is_relative_to(file.parent / top)
        ):
            found.append(path)
    return found


def _source_digests(agent: Any) -> list[str]:
    digests = []
    for cls in type(getattr(agent, "agent", agent)).__mro__[:-1]:
        try:
            digests.append(digest(inspect.getsource(inspect.getmodule(cls) or cls)))
        except (OSError, TypeError):  # As in a notebook.
            codes = [method.__code__ for method in vars(cls).values() if inspect.isfunction(method)]
            digests.append(
                digest(
                    [(code.co_code.hex(), [repr(c) for c in code.co_consts if not inspect.iscode(c)]) for code in codes]
                )
            )
    return digests


def describe(entrant: Entrant, agent: Any, all_trainings: bool, state: Any = None) -> Entrant:
    """Fill in what the agent says of itself, and its fingerprint."""
    if not isinstance(agent, Agent):
        raise ValueError(f"agent {entrant.label!r} must have the methods reset(link, seed) and act(observation, info)")
    spec = entrant.spec().with_attributes_of(agent)
    entrant.families, entrant.track, entrant.oracle = spec.families, spec.track, spec.oracle
    if all_trainings and "training" not in entrant.parameters and entrant.live is None:
        entrant.trainings = spec.trainings
    trained = [agent, *map(entrant.build, range(1, entrant.trainings))]
    files = {Path(path).resolve() for one in trained for path in getattr(one, "files", ())}
    if entrant.file:
        entrant.user_files |= {str(path): file_digest(path) for path in (*files, *_modules_beside(Path(entrant.file)))}
    contents = sorted({*entrant.user_files.values(), *map(file_digest, files)})
    entrant.fingerprint = digest([contents, [] if entrant.file else _source_digests(agent), state])
    return entrant


def entrant_of(spec: str, tuned_for: str | None = None, all_trainings: bool = False, /, **more: Any) -> Entrant:
    """Read NAME, NAME:key=value,..., FILE.py:Class or FILE.py:Class:key=value,..., and try building it."""
    file = None
    name, _, listed = spec.partition(":")
    if (match := _FILE_SPEC.fullmatch(spec)) and "=" not in match["file"]:
        file, name, listed = str(Path(match["file"]).resolve()), match["name"], match["parameters"]
        if not Path(file).is_file():
            raise ValueError(f"the agent file {match['file']!r} does not exist")
    elif spec.endswith(".py") and not listed:
        raise ValueError(f"name the class too, as in {spec}:MyAgent")
    assignments = parse_assignments(re.split(r",(?=\s*\w+\s*=)", listed) if listed else [])
    parameters = {key: parse_value(value) for key, value in assignments.items()} | more
    if tuned_for and file is None and spec_of(name).is_tuned:
        parameters.setdefault("tuned_for", tuned_for)
    paths = [file] if file else []
    for key, value in parameters.items():
        with suppress(OSError):  # Too long for a path.
            if isinstance(value, str) and Path(value).suffix and Path(value).is_file():
                parameters[key] = str(Path(value).resolve())
                paths.append(parameters[key])
    entrant = Entrant(
        f"{name}:{listed}" if listed else name, name, file, parameters, {p: file_digest(p) for p in paths}
    )
    try:
        return describe(entrant, entrant.build(), all_trainings)
    except (Exception, SystemExit) as error:
        places = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        if isinstance(error, ValueError) and not places:
            raise
        where = f" at line {places[-1].lineno}" if places else ""
        raise ValueError(f"agent {spec!r} cannot be built: {type(error).__name__}{where}: {error}") from None
