"""Agents that take their parameters from a file written by `lighttune tune`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lighttune_agents.protocol import Agent, Info
from lighttune_agents.weights import DATA
from lighttune_gym import LinkInfo

__all__ = ["FORMAT_VERSION"]

FORMAT_VERSION = 1
SUITES = ("paper", "slot", "shift")
_USUAL_SUITE = {"ue": "paper", "slot": "slot"}


def read_choices(path: Path) -> dict[str, dict[str, dict[str, Any]]]:
    """Return a tuning file's parameters by family and track."""
    try:
        stored = json.loads(path.read_text("utf-8-sig"))
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format_version is {stored['format_version']!r}, not {FORMAT_VERSION}")
        return {
            family: {track: dict(choice["parameters"]) for track, choice in tracks.items()}
            for family, tracks in stored["choices"].items()
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"tuned_for must be one of {', '.join(SUITES)}, 'none' or a file from `lighttune tune`,"
            f" got {str(path)!r}: {error}"
        ) from None


class Tuned:
    """Builds the agent at each reset, with the parameters chosen for the link's family; given ones come first."""

    def __init__(
        self, build: Callable[..., Agent], stem: str, goal: str, tuned_for: str | None, given: dict[str, Any]
    ) -> None:
        self.agent = build(**given)
        self._build, self._goal, self._given = build, goal, given
        self._paths: dict[str, Path] = {}
        for family in getattr(self.agent, "families", _USUAL_SUITE) if tuned_for != "none" else ():
            if tuned_for is None or tuned_for in SUITES:
                suite = "shift" if tuned_for == "shift" else _USUAL_SUITE[family]
                self._paths[family] = DATA / "tuned" / f"{stem}-{suite}.json"
            else:
                self._paths[family] = Path(tuned_for)
        self._choices = {family: read_choices(path) for family, path in self._paths.items()}
        self.files = [*getattr(self.agent, "files", ()), *self._paths.values()]

    def reset(self, link: LinkInfo, seed: int) -> None:
        by_family = self._choices.get(link.family, {link.family: {self._goal: {}}})
        choices = (link.cell and by_family.get("cell")) or by_family.get(link.family, {})
        if self._goal not in choices:
            raise ValueError(
                f"{self._paths[link.family]} has no choice for the {link.family} family's {self._goal} track"
            )
        self.agent = self._build(**choices[self._goal] | self._given)
        self.agent.reset(link, seed)

    def act(self, observation: np.ndarray, info: Info) -> int:
        return self.agent.act(observation, info)

    def __getattr__(self, name: str) -> Any:
        if name == "agent":  # Not there yet while a copy is being made.
            raise AttributeError(name)
        return getattr(self.agent, name)
