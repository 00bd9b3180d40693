"""Agents that take their parameters from a file written by `lighttune tune`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lighttune_agents.protocol.agent import Agent, Info
from lighttune_agents.protocol.door import has_batched_form
from lighttune_agents.stored.weights import DATA
from lighttune_gym.config.ceiling import AIM, USUAL_CEILING, checked_ceiling

if TYPE_CHECKING:
    from lighttune_gym import LinkInfo

__all__ = ["FORMAT_VERSION", "read_tuning", "role_of", "track_of"]

FORMAT_VERSION = 1
SUITES = ("paper", "slot", "shift", "field", "cell", "uplink", "reliability")
# For each regime of link, the suites whose tunings serve it, the most alike first. No suite has fresh reports, and
# settings for stale ones do harm there.
_SUITES_OF = {
    "steady": ("paper", "slot", "shift", "field"),
    "changing": ("shift", "field", "paper", "slot"),
    "field": ("field", "shift", "paper", "slot"),
    "fresh": (),
    "uplink": ("uplink", "field", "shift", "slot"),
    "reliability": ("reliability", "field", "shift", "slot"),
}
_FAR_ABOVE = 5  # times the ceiling that a shipped tuning for rare errors was made for
# A loop's steps suit the error rate that they were tuned for. At a far lower one, small ones never get there, and
# large ones spend more NACKs on finding the offset than it allows. Nor does a forecast's shape fit so far out.
_RARE, _FOR_COMMON_ERRORS = 0.05, ("step_db", "ack_step_cqi", "max_offset_cqi", "sharpness", "tail_share")
_RETIRED = {"lighttune-plus": {"curiosity"}}  # parameters that stored tunings may hold, and their agents no longer take
Choices = dict[str, dict[str, dict[str, Any]]]  # parameters by role and track


class Tuning(NamedTuple):
    """What `lighttune tune` has chosen."""

    agent: str  # its name, without parameters
    choices: Choices
    worst_blers: dict[str, float]  # by role, of the choice for throughput
    bler_ceiling: float  # for which the other was made
    played_ms: dict[str, list[list[float]]]  # the spans of each log or array on which it was tuned, by their hash


def role_of(family: str, traffic: str) -> str:
    """Return what a choice is filed under: a family, or in a cell its kind of traffic too."""
    return f"cell-{traffic}" if family == "cell" else family


def track_of(ceiling: float, first_ceiling: float) -> str:
    """Return what the choice for a ceiling is filed under, beside that for "throughput"."""
    return "bler" if ceiling == first_ceiling else f"bler {ceiling:g}"


def read_tuning(path: Path) -> Tuning:
    """Read a tuning file."""
    try:
        stored = json.loads(path.read_text("utf-8-sig"))
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format_version is {stored['format_version']!r}, not {FORMAT_VERSION}")
        agent = str(stored.get("agent", "")).partition(":")[0]
        retired = _RETIRED.get(agent.removesuffix("-capped"), ())
        choices = {
            role: {
                track: {name: value for name, value in choice["parameters"].items() if name not in retired}
                for track, choice in tracks.items()
            }
            for role, tracks in stored["choices"].items()
        }
        worst = {
            role: float(own.get("throughput", {}).get("worst_bler") or 1) for role, own in stored["choices"].items()
        }
        ceiling = checked_ceiling(stored.get("bler_ceiling")) or USUAL_CEILING
        return Tuning(agent, choices, worst, ceiling, dict(stored.get("played_ms", {})))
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
    choices = read_tuning(Path(path)).choices
    role = next(iter(choices)) if role is None and len(choices) == 1 else role
    if role not in choices:
        raise ValueError(f"role must be one of {', '.join(choices)} for {str(path)!r}, got {role!r}")
    if track not in choices[role]:
        raise ValueError(f"track must be one of {', '.join(choices[role])} for {str(path)!r}, got {track!r}")
    return choices[role][track]


class Tuned:
    """Builds the agent at each reset, with the parameters chosen for its link; given ones come first.

    Args:
        stem: Of its shipped tuning files, if it has any.
        is_capped: Keep within the usual ceiling, also where the link has a higher one or none.
        is_own: Tells whether a tuning for an agent of some name is one for this agent.
    """

    def __init__(
        self,
        build: Callable[..., Agent],
        stem: str,
        is_capped: bool,
        tuned_for: str | None,
        given: dict[str, Any],
        is_own: Callable[[str], bool],
    ) -> None:
        self._build, self._given, self._tuned_for = build, given, tuned_for
        self._is_capped, self._is_built_in = is_capped, bool(stem)
        self._is_users = tuned_for not in (None, "none", *SUITES)
        shipped = {suite: DATA / "tuned" / f"{stem}-{suite}.json" for suite in SUITES if tuned_for != "none"}
        paths = (
            {str(tuned_for): Path(str(tuned_for))}
            if self._is_users
            else {s: p for s, p in shipped.items() if p.exists()}
        )
        self._tunings = {name: read_tuning(path) for name, path in paths.items()}
        own = self._tunings[str(tuned_for)] if self._is_users else None
        if own and own.agent and not is_own(own.agent):
            raise ValueError(f"tuned_for must be a tuning of this agent, got {tuned_for!r}, which is of {own.agent!r}")
        first = self._chosen(own, next(iter(own.choices)), USUAL_CEILING) if own and own.choices else {}
        self.agent = build(**first | given)
        self.files = [*getattr(self.agent, "files", ()), *paths.values()]

    def _chosen(self, tuning: Tuning, role: str, ceiling: float | None) -> dict[str, Any]:
        """Return the choice for throughput where the ceiling allows it, and else that for BLER, its target in scale."""
        by_track = tuning.choices[role]
        ceilings = {float(track[5:] or tuning.bler_ceiling): track for track in by_track if track.startswith("bler")}
        if ceiling is None or (ceiling > tuning.bler_ceiling and tuning.worst_blers[role] <= AIM * ceiling):
            return by_track.get("throughput", {})
        tuned = max((one for one in ceilings if one <= ceiling), default=min(ceilings, default=tuning.bler_ceiling))
        chosen = by_track.get(ceilings.get(tuned, "throughput"), {})
        if not (self._is_built_in and (target := chosen.get("bler_target"))):
            return chosen
        if not (self._is_users and ceilings):  # It must hold on other links than it was tuned on.
            target = min(target, round(AIM * tuned, 12))
        return chosen | {"bler_target": float(np.clip(target * (ceiling / tuned), 1e-6, 0.99))}

    def for_link(self, link: "LinkInfo") -> Agent:
        """Return a fresh agent with the choices for a link."""
        roles = [role_of("cell", link.cell.traffic), link.family] if link.cell else [link.family]
        names = [
            self._tuned_for,
            *_SUITES_OF[link.regime][: link.regime in ("uplink", "reliability")],
            "cell",
            *_SUITES_OF[link.regime],
        ]
        tunings = [self._tunings[name] for name in names if name in self._tunings]
        found = [(own, role) for role in roles for own in tunings if role in own.choices]
        if (
            link.regime == "reliability" and not self._tuned_for
        ):  # It comes before a cell's, whose ceiling is far higher.
            found.sort(key=lambda pair: pair[0] is not self._tunings.get("reliability"))
        if self._is_users and not found:
            has = ", ".join(tunings[0].choices)
            raise ValueError(f"{self._tuned_for} has no choice for the {roles[0]} family, only {has}")
        ceiling = min(link.bler_ceiling or 1, USUAL_CEILING) if self._is_capped else link.bler_ceiling
        # Settings for rare errors are too shy for common ones.
        found = [
            pair
            for pair in found
            if self._is_users
            or (ceiling or 1) < _FAR_ABOVE * pair[0].bler_ceiling
            or pair[0].bler_ceiling >= USUAL_CEILING
        ]
        capped = {"bler_target": round(AIM * ceiling, 12)} if self._is_capped and ceiling else {}
        chosen = self._chosen(*found[0], ceiling) if found else {}
        is_for_common_errors = found and not self._is_users and found[0][0].bler_ceiling >= USUAL_CEILING
        if is_for_common_errors and min(ceiling or 1, self._given.get("bler_target") or 1) < _RARE:
            chosen = {name: value for name, value in chosen.items() if name not in _FOR_COMMON_ERRORS}
        return self._build(**capped | chosen | self._given)

    @property
    def turning_ceilings(self) -> set[float]:
        """The ceilings at which `for_link` may turn to another choice."""
        turns = {USUAL_CEILING, _RARE}
        for own in self._tunings.values():
            tracks = {track for by_track in own.choices.values() for track in by_track if track.startswith("bler ")}
            turns |= {own.bler_ceiling, _FAR_ABOVE * own.bler_ceiling, *(float(track[5:]) for track in tracks)}
            turns |= {worst / AIM for worst in own.worst_blers.values()}
        return turns

    @property
    def has_rows(self) -> bool:
        """Whether the agent has a batched form."""
        return has_batched_form(self.agent)

    def reset(self, link: "LinkInfo", seed: int) -> None:
        self.agent = self.for_link(link)
        self.agent.reset(link, seed)

    def act(self, observation: np.ndarray, info: Info) -> int:
        return self.agent.act(observation, info)

    def __getattr__(self, name: str) -> Any:
        if name == "agent":  # Not there yet while a copy is being made.
            raise AttributeError(name)
        return getattr(self.agent, name)
