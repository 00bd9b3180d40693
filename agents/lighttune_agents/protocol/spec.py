"""What there is to know of an agent beside its two methods."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from lighttune_agents.protocol.agent import Agent
from lighttune_agents.protocol.training_links import mixed_cell, mixed_link
from lighttune_gym.config.seeds import first_training_seed
from lighttune_gym.hints import Fields

TRACKS = ("throughput", "bler")
_DECLARED = ("families", "track", "search_space", "trainings", "whole_cell")


@dataclass(frozen=True, kw_only=True)
class Training:
    """What `lighttune train` asks of a trainer."""

    env_id: str
    family: str
    fields: Fields  # of the scenario
    seed: int  # the training's number
    steps: int | None  # how much to train on, in the trainer's own unit; None for its default
    out: Path  # the weights file to write
    folder: Path  # for checkpoints; what it holds came from this very training
    progress: Callable[[int, int], None]  # takes (done, total)
    mixed: bool = False  # whether each episode draws a link from the whole range of `links`
    n_checkpoints: int = 0  # A trainer may write so many on its way, each to `checkpoint(steps)`.

    def checkpoint(self, steps: int) -> Path:
        """Return the weights file for a checkpoint after so many steps."""
        (self.folder / "checkpoints").mkdir(exist_ok=True)
        return self.folder / "checkpoints" / f"{steps}.npz"

    def episode(self, number: int) -> tuple[int, dict[str, Any]]:
        """Return the seed and the fields of the training's episode with that number."""
        seed = first_training_seed(self.seed) + number
        if not self.mixed:
            return seed, self.fields
        rng = np.random.default_rng(seed)
        return seed, (mixed_cell(rng) if self.family == "cell" else mixed_link(self.family, rng)) | self.fields

    @property
    def about(self) -> dict[str, Any]:
        """What a weights file records of its training."""
        fields = json.loads(json.dumps(self.fields, default=str))
        return {"family": self.family, "env_id": self.env_id, "fields": fields, "seed": self.seed, "mixed": self.mixed}


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """Describes an agent, built in or from a plugin. An entry point of `lighttune.agents` may load one.

    Args:
        factory: Takes the agent's parameters as keywords, and returns the agent.
        families: Those it is written for. One for "slot" also plays in cells, unless it is an oracle.
        whole_cell: Whether one instance serves all the users of a cell; otherwise each has its own.
        track: "bler" or "throughput", to be ranked only within a ceiling, or only without one.
        oracle: Whether it sees the channel. It then gets `foresee(hindsight)` before `reset`, and is never ranked.
        search_space: For `lighttune tune`, for each parameter a list of values, or "LOW:HIGH" or "LOW:HIGH:log".
        is_tuned: Whether the factory takes `tuned_for`.
        trainer: For `lighttune train`. Its keyword parameters are its settings.
        training_env: The id on which it is trained by default.
        trainings: How many trainings the factory's `training` parameter chooses from.
    """

    factory: Callable[..., Agent]
    summary: str = "From another package"
    families: tuple[str, ...] = ("ue", "slot")
    whole_cell: bool = False
    track: str | None = None
    oracle: bool = False
    search_space: Mapping[str, Any] = field(default_factory=dict)
    is_tuned: bool = False
    trainer: Callable[..., None] | None = None
    training_env: str = "LinkAdapt-Random-v0"
    trainings: int = 1

    def __post_init__(self) -> None:
        if self.track not in (None, *TRACKS):
            raise ValueError(f"track must be 'throughput', 'bler' or None, got {self.track!r}")
        families = (self.families,) if isinstance(self.families, str) else tuple(self.families)
        object.__setattr__(self, "families", families)

    def with_attributes_of(self, agent: Any) -> Self:
        """Add what an agent or its class says of itself, so that a bare class needs no spec of its own."""
        declared = {name: getattr(agent, name) for name in _DECLARED if hasattr(agent, name)}
        declared = {name: value for name, value in declared.items() if not isinstance(value, property)}
        return replace(self, oracle=self.oracle or hasattr(agent, "foresee"), **declared)
