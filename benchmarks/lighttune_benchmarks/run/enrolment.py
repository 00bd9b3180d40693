"""Turns what a user names into entrants, without running any of the user's code in this process."""

import re
from contextlib import suppress
from dataclasses import replace
from glob import glob
from itertools import chain
from pathlib import Path
from typing import Any, Self

from lighttune_agents import is_built_in, names, spec_of
from lighttune_benchmarks.run.digests import digest, file_digest
from lighttune_benchmarks.run.entrant import LOADERS, Entrant
from lighttune_benchmarks.run.inputs import ABSENT, settled
from lighttune_benchmarks.run.options import parse_assignments, parse_value, split_label, storable
from lighttune_benchmarks.run.sandbox import USUAL_TIMEOUT_S, Sandbox

_FILE_SPEC = re.compile(r"(?P<file>.+?\.py):(?P<name>\w+)(:(?P<parameters>.*))?", re.DOTALL)
_SAVED_SPEC = re.compile(rf"(?P<file>[^=]+?\.(?P<suffix>{'|'.join(LOADERS)}))(?P<parameters>:\w+\s*=.*)?", re.I | re.S)
MAX_TRAININGS = 100


def _files_of(value: Any) -> list[str]:
    """Return the file that a parameter names or, with a *, one for each training."""
    with suppress(OSError):  # Too long for a path.
        if isinstance(value, str) and Path(value).suffix:
            found = [value] if Path(value).is_file() or "*" not in value else sorted(glob(value))
            return [str(Path(one).resolve()) for one in found if Path(one).is_file()]
    return []


def _parsed(text: str, more: dict[str, Any]) -> Entrant:
    file = None
    name, _, listed = text.partition(":")
    if match := _SAVED_SPEC.fullmatch(text):
        if not _files_of(match["file"]):
            raise ValueError(f"the saved agent {match['file']!r} does not exist")
        loader = f"{LOADERS[match['suffix'].lower()]}:load{match['parameters'] or ''}"
        return replace(_parsed(loader, more | {"path": match["file"]}), label=storable(text))
    if (match := _FILE_SPEC.fullmatch(text)) and "=" not in match["file"]:
        file, name, listed = str(Path(match["file"]).resolve()), match["name"], match["parameters"]
        if not Path(file).is_file():
            raise ValueError(f"the agent file {match['file']!r} does not exist")
    elif text.endswith(".py") and not listed:
        raise ValueError(f"name the class too, as in {text}:MyAgent")
    elif name not in names():
        spec_of(name)  # It refuses with the nearest name.
    assignments = parse_assignments(re.split(r",(?=\s*\w+\s*=)", listed) if listed else [])
    parameters = {key: parse_value(value) for key, value in assignments.items()} | more
    files = {key: found for key, value in parameters.items() if (found := _files_of(value))}
    parameters |= {key: found[0] for key, found in files.items()}
    several = {key: found for key, found in files.items() if found[1:]}
    if len({len(found) for found in several.values()}) > 1 or any(found[MAX_TRAININGS:] for found in several.values()):
        counts = ", ".join(f"{len(found)} for {key}" for key, found in several.items())
        raise ValueError(f"each pattern must find the same number of trainings, up to {MAX_TRAININGS}, got {counts}")
    paths = [*filter(None, [file]), *chain(*files.values())]
    label = storable(f"{name}:{listed}" if listed else name)
    entrant = Entrant(label, name, file, parameters, {path: file_digest(path) for path in paths})
    entrant.by_training = [dict(zip(several, own, strict=True)) for own in zip(*several.values(), strict=True)]
    return entrant


class Enrolment:
    """A context in which agents are tried; those of one file share a worker.

    Args:
        tuned_for: For the built-in agents that take it.
        all_trainings: Play every training of a built-in agent that has several. A user's agent always does.
    """

    def __init__(
        self, tuned_for: str | None = None, all_trainings: bool = False, timeout_s: float = USUAL_TIMEOUT_S
    ) -> None:
        self._tuned_for, self._all_trainings, self._sandbox = tuned_for, all_trainings, Sandbox(timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.close()

    def hand_over(self) -> Sandbox:
        """Give up the worker, which has imported the last agent, to play it. A new one would take seconds."""
        sandbox, self._sandbox = self._sandbox, Sandbox(self._sandbox.timeout_s)
        return sandbox

    def entrant(self, text: str, /, **parameters: Any) -> Entrant:
        """Read NAME, NAME:key=value,..., FILE.py:Class or FILE.py:Class:key=value,..., and try building it.

        LABEL= before any of those names its row.
        """
        label, spec = split_label(text)
        entrant = _parsed(spec, parameters)
        return self._enrolled(replace(entrant, label=storable(label or entrant.label)))

    def varied(self, entrant: Entrant, swept: dict[str, Any]) -> Entrant:
        """Return an agent with other values of some parameters, which are given by a sweep's names."""
        changed = {name.rpartition(".")[2]: value for name, value in swept.items()}
        listed = ",".join(f"{key}={value}" for key, value in changed.items())
        files = {key: found[0] for key, value in changed.items() if (found := _files_of(value))}
        return self._enrolled(
            replace(
                entrant,
                label=storable(entrant.label + ("," if "=" in entrant.label else ":") + listed),
                parameters=entrant.parameters | changed | files,
                user_files=entrant.user_files | {path: file_digest(path) for path in files.values()},
                swept=swept,
            )
        )

    def _enrolled(self, entrant: Entrant) -> Entrant:
        if entrant.live:
            return entrant.described(True)
        if entrant.file is None and is_built_in(entrant.name):
            if self._tuned_for and spec_of(entrant.name).is_tuned:
                entrant.parameters.setdefault("tuned_for", self._tuned_for)
            try:
                return entrant.described(self._all_trainings)
            except OSError as error:
                raise ValueError(f"agent {entrant.label!r} cannot be built: {error}") from None
        entrant = self._sandbox.describe(entrant, True)
        inputs = settled(entrant.inputs, entrant.file)
        read = {
            str(Path(key.partition(":")[2]).absolute()): state
            for key, state in entrant.inputs.items()
            if key.startswith(("file:", "cwd:")) and state != ABSENT
        }
        # By name alone, so that an agent is the same wherever its folder lies.
        own = sorted((Path(key).name, state) for key, state in inputs.items() if not key.startswith("package:"))
        fingerprint = digest([entrant.fingerprint, own])
        return replace(entrant, user_files=read | entrant.user_files, inputs=inputs, fingerprint=fingerprint)


def entrant_of(text: str) -> Entrant:
    """Enrol one agent."""
    with Enrolment() as enrolment:
        return enrolment.entrant(text)
