"""The words in which a field is stated: its limits and unit, its meaning, and what it needs to have an effect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

__all__ = ["Means", "Subject", "plain"]

Drawn = float | tuple[float, float]
Choice = str | tuple[str, ...]


class Subject(BaseModel):
    """The fields of one subject. Its docstring is their heading in the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Means:
    """A field's line in the manual."""

    text: str


@dataclass(frozen=True)
class Needs:
    """What the rest of the scenario must be like for a field to have an effect."""

    what: str
    holds: Callable[[Any], Any]


@dataclass(frozen=True)
class Only:
    """The families in which a field has an effect."""

    ids: str
    families: tuple[str, ...]


@dataclass(frozen=True)
class TableText:
    """A DataFrame that was given as a log, in a form that can neither change nor be misread."""

    text: str = field(repr=False)


@dataclass(frozen=True, eq=False)
class HeldArray:
    """An array that was given as `channel_array`. It is a copy, so that a later change to the user's does no harm."""

    values: np.ndarray = field(repr=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> "HeldArray":
        return self


def held(value: Any) -> Any:
    """Return an array as a HeldArray, and anything else as it is."""
    return HeldArray(np.array(value)) if isinstance(value, np.ndarray) else value


def plain(value: Any) -> Any:
    """Return a value with Python's own numbers and lists in place of NumPy's, at any depth."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain(key): plain(entry) for key, entry in value.items()}
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def within(low: float, high: float, unit: str) -> Any:
    """Limit a number."""
    return Field(ge=low, le=high, description=f"{unit} from {low:g} to {high:g}")


def being(what: str, **constraints: Any) -> Any:
    """Say in words what a field's type allows."""
    return Field(description=what, **constraints)


def drawn(low: float, high: float, unit: str, otherwise: str = "") -> tuple[Any, Any]:
    """Limit a number, or both ends of a range."""

    def check(value: Any) -> Any:
        ends = value if isinstance(value, tuple) else (value, value)
        if not isinstance(value, str | None) and not low <= ends[0] <= ends[1] <= high:
            raise ValueError
        return value

    return AfterValidator(check), being(f"{unit} from {low:g} to {high:g}, or a (low, high) range{otherwise}")


def among(*names: str) -> tuple[Any, Any]:
    """Limit a name, or a list of them."""

    def check(value: Choice) -> Choice:
        if not value or not set([value] if isinstance(value, str) else value) <= set(names):
            raise ValueError
        return value

    return AfterValidator(check), being(f"one of {', '.join(names)}, or a list of them")


# So that a later change of the working folder does no harm.
ABSOLUTE = AfterValidator(lambda value: value.absolute() if isinstance(value, Path) else value)
Flag = Annotated[bool, being("true or false")]
Duration = Annotated[float, within(1, 1e6, "milliseconds")]
Share = Annotated[float, within(0, 1, "a share")]
