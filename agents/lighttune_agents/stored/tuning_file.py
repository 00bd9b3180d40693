"""The files that `lighttune tune` writes."""

import json
from pathlib import Path
from typing import NamedTuple

from lighttune_agents.protocol.agent import Parameters
from lighttune_gym.config.ceiling import USUAL_CEILING, checked_ceiling

__all__ = ["FORMAT_VERSION", "GENERAL", "SHIPPED", "Tuning", "ceiling_of", "read_tuning", "role_of", "track_of"]

FORMAT_VERSION = 1
GENERAL = "general"  # the tuning over the whole range of training links
SHIPPED = (GENERAL, "paper", "slot", "shift", "field", "cell", "network", "real", "uplink", "reliability")
# Parameters that stored tunings may hold, and their agents no longer take.
_RETIRED = {"lighttune-plus": {"curiosity", "tail_share"}}


class Tuning(NamedTuple):
    """What `lighttune tune` has chosen."""

    agent: str  # its name, without parameters
    choices: dict[str, dict[str, Parameters]]  # by role and track
    worst_blers: dict[str, float]  # by role, of the choice for throughput
    bler_ceiling: float  # for which the track "bler" was made
    played_ms: dict[str, list[list[float]]]  # the spans of each log or array on which it was tuned, by their hash

    def by_ceiling(self, role: str) -> dict[float, Parameters]:
        """Return a role's choices that were made for a ceiling."""
        return {
            ceiling_of(track, self.bler_ceiling): parameters
            for track, parameters in self.choices[role].items()
            if track.startswith("bler")
        }


def role_of(family: str, traffic: str) -> str:
    """Return what a choice is filed under: a family, or in a cell its kind of traffic too."""
    return f"cell-{traffic}" if family == "cell" else family


def track_of(ceiling: float, first_ceiling: float) -> str:
    """Return what the choice for a ceiling is filed under, beside that for "throughput"."""
    return "bler" if ceiling == first_ceiling else f"bler {ceiling:g}"


def ceiling_of(track: str, first_ceiling: float) -> float:
    """Return the ceiling for which `track_of` gives that track."""
    return float(track.removeprefix("bler") or first_ceiling)


def read_tuning(path: Path) -> Tuning:
    """Read a tuning file."""
    try:
        stored = json.loads(path.read_text("utf-8-sig"))
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format_version is {stored['format_version']!r}, not {FORMAT_VERSION}")
        agent = str(stored.get("agent", "")).partition(":")[0]
        agent = agent.removesuffix("-capped")  # Files of earlier releases may be of such a preset.
        retired = _RETIRED.get(agent, ())
        choices = {
            role: {
                track: {name: value for name, value in choice["parameters"].items() if name not in retired}
                for track, choice in tracks.items()
            }
            for role, tracks in stored["choices"].items()
        }
        worst = {
            role: float(choice.get("throughput", {}).get("worst_bler") or 1)
            for role, choice in stored["choices"].items()
        }
        ceiling = checked_ceiling(stored.get("bler_ceiling")) or USUAL_CEILING
        return Tuning(agent, choices, worst, ceiling, dict(stored.get("played_ms", {})))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"tuned_for must be one of {', '.join(SHIPPED)}, 'none' or a file from `lighttune tune`,"
            f" got {str(path)!r}: {error}"
        ) from None


def tuned_parameters(path: str | Path, role: str | None = None, track: str = "throughput") -> Parameters:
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
