"""Agents that take their parameters from a file written by `lighttune tune`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lighttune_agents.protocol import Agent, Info
from lighttune_agents.weights import DATA

if TYPE_CHECKING:
    from lighttune_gym import LinkInfo

__all__ = ["FORMAT_VERSION", "role_of"]

FORMAT_VERSION = 1
SUITES = ("paper", "slot", "shift", "field", "cell")
CEILING = 0.1  # the BLER target that no `-capped` agent exceeds
Choices = dict[str, dict[str, dict[str, Any]]]  # parameters by role and track


def role_of(family: str, traffic: str) -> str:
    """Return what a choice is filed under: a family, or in a cell its kind of traffic too."""
    return f"cell-{traffic}" if family == "cell" else family


def read_choices(path: Path) -> Choices:
    """Return a tuning file's parameters by role and track."""
    try:
        stored = json.loads(path.read_text("utf-8-sig"))
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format_version is {stored['format_version']!r}, not {FORMAT_VERSION}")
        return {
            role: {track: dict(choice["parameters"]) for track, choice in tracks.items()}
            for role, tracks in stored["choices"].items()
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"tuned_for must be one of {', '.join(SUITES)}, 'none' or a file from `lighttune tune`,"
            f" got {str(path)!r}: {error}"
        ) from None


def tuned_parameters(path: str | Path, role: str | None = None, track: str = "throughput") -> dict[str, Any]:
    """Return the parameters that `lighttune tune` chose.

    Args:
        role: "ue", "slot", "cell-full", "cell-ftp" or "cell-xr"; needed where the file has several.
    """
    choices = read_choices(Path(path))
    role = next(iter(choices)) if role is None and len(choices) == 1 else role
    if role not in choices:
        raise ValueError(f"role must be one of {', '.join(choices)} for {str(path)!r}, got {role!r}")
    if track not in choices[role]:
        raise ValueError(f"track must be one of {', '.join(choices[role])} for {str(path)!r}, got {track!r}")
    return choices[role][track]


def with_tuning(factory: Callable[..., Agent], path: str | Path, /, **given: Any) -> Agent:
    """Return any agent with a tuning file's parameters for whichever link it meets."""
    return Tuned(factory, "", "throughput", str(Path(path).absolute()), given)


def _shipped(stem: str, suite: str | None) -> list[Path]:
    """Return an agent's tuning files, of which the first that has a choice for a link counts."""
    order = dict.fromkeys([suite or "paper", "paper", "slot", "cell", "field"])
    return [path for name in order if (path := DATA / "tuned" / f"{stem}-{name}.json").exists()]


class Tuned:
    """Builds the agent at each reset, with the parameters chosen for the link's role; given ones come first."""

    def __init__(
        self, build: Callable[..., Agent], stem: str, goal: str, tuned_for: str | None, given: dict[str, Any]
    ) -> None:
        self._build, self._goal, self._given = build, goal, given
        if tuned_for is None or tuned_for in SUITES:
            self._paths = _shipped(stem, tuned_for)
        else:
            self._paths = [] if tuned_for == "none" else [Path(tuned_for)]
        self._is_users = tuned_for not in (None, "none", *SUITES)
        self._choices: Choices = {}
        for path in reversed(self._paths):
            self._choices |= read_choices(path)
        self.agent = self._built(next(iter(self._choices.values()), {}) if not stem else {})
        self.files = [*getattr(self.agent, "files", ()), *self._paths]

    def _built(self, by_track: dict[str, dict[str, Any]]) -> Agent:
        chosen = by_track.get(self._goal, by_track.get("throughput", {}))
        if self._goal == "bler":
            chosen = chosen | {"bler_target": min(chosen.get("bler_target") or CEILING, CEILING)}
        return self._build(**chosen | self._given)

    def reset(self, link: "LinkInfo", seed: int) -> None:
        roles = [role_of("cell", link.cell.traffic), link.family] if link.cell else [link.family]
        found = [self._choices[role] for role in roles if role in self._choices]
        if self._is_users and not found:
            raise ValueError(
                f"{self._paths[0]} has no choice for the {roles[0]} family, only {', '.join(self._choices)}"
            )
        self.agent = self._built(found[0] if found else {})
        self.agent.reset(link, seed)

    def act(self, observation: np.ndarray, info: Info) -> int:
        return self.agent.act(observation, info)

    def __getattr__(self, name: str) -> Any:
        if name == "agent":  # Not there yet while a copy is being made.
            raise AttributeError(name)
        return getattr(self.agent, name)
