"""Finds an agent's checkpoints, and tells for each which training it is of and after how many steps it was saved."""

import re
from collections.abc import Mapping, Sequence
from glob import glob
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from lighttune_benchmarks.common.options import split_label

_STEP = "{step}"
# What follows the last = of a parameter, or else the whole text, up to the next parameter.
_PATTERN = re.compile(r"(?:(?<==)|^)[^=]*?(?:\*|\{step\})[^=]*?(?=[,:]\s*\w+\s*=|$)")
_LAST_NUMBER = re.compile(r"(?P<step>\d+(?:_\d{3})*)(?P<times>[kKM](?![a-zA-Z]))?(?=\D*$)")
_TIMES = {None: 1, "k": 10**3, "K": 10**3, "M": 10**6}


class Checkpoint(NamedTuple):
    """One agent to be played."""

    curve: str
    training: str
    steps: int
    agent: Any  # a text that `--agent` takes, or an object

    @property
    def label(self) -> str:
        """Its row in the run."""
        return f"{self.curve} ({self.training}, {self.steps} steps)"


def _step_in(path: str, pattern: str) -> tuple[str, int] | None:
    """Return a file's path with {step} in place of its steps, and those."""
    if _STEP in pattern:
        before, _, after = (re.escape(part).replace(r"\*", "[^/]*?") for part in pattern.partition(_STEP))
        match = re.fullmatch(rf"{before}(?<!\d)(?P<step>\d+)(?P<times>[kKM])?(?!\d){after}", path)
    else:
        match = _LAST_NUMBER.search(path, 0, len(path) - len(Path(path).suffix))
    if not match:
        return None
    end = max(match.end("step"), match.end("times"))
    return path[: match.start("step")] + _STEP + path[end:], int(match["step"]) * _TIMES[match["times"]]


def _of_pattern(curve: str | None, text: str) -> list[Checkpoint]:
    label, spec = split_label(text)
    if not (found := _PATTERN.search(spec)):
        raise ValueError(f"name the checkpoints by a pattern with * or {_STEP}, as in 'runs/*/*.zip', got {text!r}")
    pattern = found[0]
    checkpoints = []
    for path in sorted(glob(pattern.replace(_STEP, "*"))):
        if Path(path).is_file() and (place := _step_in(path, pattern)):
            agent = spec[: found.start()] + path + spec[found.end() :]
            checkpoints.append(Checkpoint(curve or label or spec, *place, agent))
    # A final model or a best one may lie among them, and have no steps in its name but a training's number above it.
    in_names = [one for one in checkpoints if _STEP in Path(one.training).name]
    checkpoints = in_names or checkpoints
    if len({one.steps for one in checkpoints}) < 2:
        raise ValueError(
            f"{pattern!r} must find files of at least two numbers of steps, got {len(checkpoints)} files; the steps are"
            f" the last number in a path, or where the pattern has {_STEP}"
        )
    return checkpoints


def _of_objects(curve: str, trainings: Any) -> list[Checkpoint]:
    trainings = [trainings] if isinstance(trainings, Mapping) else trainings
    is_listed = isinstance(trainings, Sequence) and all(isinstance(by_steps, Mapping) for by_steps in trainings)
    if not (is_listed and trainings and all(isinstance(steps, Integral) for one in trainings for steps in one)):
        raise ValueError(
            f"the checkpoints of {curve!r} must be a pattern, or for each training a dict of agents by their steps,"
            f" got {trainings!r:.80}"
        )
    return [
        Checkpoint(curve, f"training {number}", int(steps), agent)
        for number, by_steps in enumerate(trainings)
        for steps, agent in by_steps.items()
    ]


def find_checkpoints(curves: Sequence[tuple[str | None, Any]]) -> list[Checkpoint]:
    """Return those of some curves, each given by its name if it has one, and by a pattern or its trainings."""
    found: list[Checkpoint] = []
    for name, given in curves:
        of_curve = _of_pattern(name, str(given)) if isinstance(given, str | Path) else _of_objects(name or "", given)
        if any(one.curve == of_curve[0].curve for one in found):
            raise ValueError(f"two curves are both called {of_curve[0].curve!r}; rename one")
        steps_by_training: dict[str, list[int]] = {}
        for checkpoint in of_curve:
            steps_by_training.setdefault(checkpoint.training, []).append(checkpoint.steps)
        if max(map(min, steps_by_training.values())) > min(map(max, steps_by_training.values())):
            spans = "; ".join(f"{one} has {min(steps)} to {max(steps)}" for one, steps in steps_by_training.items())
            raise ValueError(f"the trainings of {of_curve[0].curve!r} must overlap in their steps, but {spans:.400}")
        found += of_curve
    return found
