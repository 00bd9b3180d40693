"""Turns what a user names into entrants, without running any of the user's code in this process."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from lighttune_agents import is_built_in, names, spec_of
from lighttune_benchmarks.harness.digests import digest, file_digest
from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.inputs import ABSENT, settled
from lighttune_benchmarks.harness.options import parse_assignments, parse_value, storable
from lighttune_benchmarks.harness.sandbox import USUAL_TIMEOUT_S, Sandbox

_FILE_SPEC = re.compile(r"(?P<file>.+?\.py):(?P<name>\w+)(:(?P<parameters>.*))?", re.DOTALL)


def _parsed(text: str, more: dict[str, Any]) -> Entrant:
    file = None
    name, _, listed = text.partition(":")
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
    paths = [file] if file else []
    for key, value in parameters.items():
        with suppress(OSError):  # Too long for a path.
            if isinstance(value, str) and Path(value).suffix and Path(value).is_file():
                parameters[key] = str(Path(value).resolve())
                paths.append(parameters[key])
    label = storable(f"{name}:{listed}" if listed else name)
    return Entrant(label, name, file, parameters, {path: file_digest(path) for path in paths})


class Enrolment:
    """A context in which agents are tried; those of one file share a worker.

    Args:
        tuned_for: For the built-in agents that take it.
        all_trainings: Play every training of an agent that has several.
    """

    def __init__(
        self, tuned_for: str | None = None, all_trainings: bool = False, timeout_s: float = USUAL_TIMEOUT_S
    ) -> None:
        self._tuned_for, self._all_trainings, self._sandbox = tuned_for, all_trainings, Sandbox(timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sandbox.close()

    def entrant(self, text: str, /, **parameters: Any) -> Entrant:
        """Read NAME, NAME:key=value,..., FILE.py:Class or FILE.py:Class:key=value,..., and try building it."""
        entrant = _parsed(text, parameters)
        if entrant.file is None and is_built_in(entrant.name):
            if self._tuned_for and spec_of(entrant.name).is_tuned:
                entrant.parameters.setdefault("tuned_for", self._tuned_for)
            try:
                return entrant.described(self._all_trainings)
            except OSError as error:
                raise ValueError(f"agent {text!r} cannot be built: {error}") from None
        entrant = self._sandbox.describe(entrant, self._all_trainings)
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
