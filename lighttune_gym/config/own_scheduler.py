"""The field `scheduler`: a built-in one's name, a user's function, or FILE.py:name."""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer

__all__ = ["scheduler_file"]

SCHEDULERS = ("round-robin", "proportional-fair", "deadline")
_IN_FILE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)", re.DOTALL)


def scheduler_file(scheduler: object) -> str | None:
    """Return the file that a scheduler names, if it does."""
    match = _IN_FILE.fullmatch(scheduler) if isinstance(scheduler, str) else None
    return match["file"] if match else None


def scheduler_name(scheduler: str | Callable[..., Any]) -> str:
    """Return what messages and agents call it."""
    if isinstance(scheduler, str):
        return scheduler.rpartition(":")[2]
    return getattr(scheduler, "__name__", type(scheduler).__name__)


def _checked(scheduler: Any) -> Any:
    if file := scheduler_file(scheduler):
        return f"{Path(file).absolute()}:{scheduler_name(scheduler)}"
    if isinstance(scheduler, str) and scheduler not in SCHEDULERS:
        raise ValueError
    return scheduler


def _recorded(scheduler: Any) -> str:
    """Spell a function as its name and a hash, by which a run tells whether it has changed."""
    if isinstance(scheduler, str):
        return scheduler
    import cloudpickle

    function = getattr(scheduler, "py_func", scheduler)
    hashed = hashlib.sha256()
    with suppress(Exception):  # It may hold what cannot be pickled, and may have no source file.
        hashed.update(cloudpickle.dumps(function))
        hashed.update(Path(inspect.getfile(function)).read_bytes())
    return f"{scheduler_name(scheduler)} {hashed.hexdigest()[:16]}"


Scheduler = Annotated[str | Callable[..., Any], AfterValidator(_checked), PlainSerializer(_recorded, when_used="json")]
