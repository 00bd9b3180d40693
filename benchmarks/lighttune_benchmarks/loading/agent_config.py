"""An agent as the harness knows it: a name, how to build it in any process, and a hash of what it is made of."""

import importlib.util
import inspect
import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lighttune_agents import Agent, AgentSpec, construct, is_built_in, spec_of, with_tuning
from lighttune_agents.protocol.agent import Parameters, SearchSpace
from lighttune_agents.protocol.batching import batched_form, has_batched_form, user_seeds
from lighttune_benchmarks.common.digests import check_unchanged, digest, file_digest
from lighttune_benchmarks.loading.adapters import as_agent
from lighttune_benchmarks.loading.modules import FromSource
from lighttune_benchmarks.loading.sizes import sizes_of
from lighttune_benchmarks.results.schema import OBJECT
from lighttune_gym import FAMILIES, LinkInfo, Scenario
from lighttune_gym.config.ceiling import USUAL_CEILING
from lighttune_gym.config.seeds import agent_seed

MAX_TRAININGS = 100
# By a file's suffix, the agent file that plays it.
LOADERS = {
    suffix: Path(__file__).with_name(f"{loader}.py").resolve()
    for loader, suffixes in {"saved_model": "zip", "onnx_policy": "onnx", "shared_library": "so dylib dll"}.items()
    for suffix in suffixes.split()
}


@dataclass
class AgentConfig:
    """Everything but `make_object` is plain data."""

    label: str
    name: str  # in the registry, or of the class in `file`
    file: str | None = None
    parameters: Parameters = field(default_factory=dict)
    user_files: dict[str, str] = field(default_factory=dict)  # path: digest
    inputs: dict[str, str] = field(default_factory=dict)  # the modules that it has imported; see `modules`
    data_files: dict[str, str] = field(default_factory=dict)  # path: digest, of the weights beside a saved model
    given: Parameters = field(default_factory=dict)  # its parameters as they were typed, with any patterns
    fingerprint: str = ""
    families: tuple[str, ...] = ("ue", "slot")
    whole_cell: bool = False
    batched: bool = False  # whether it can play several episodes at once
    is_rule: bool = False  # All that it does is compiled, so a row cannot depend on another.
    track: str | None = None
    oracle: bool = False
    trainings: int = 1
    by_training: list[Parameters] = field(default_factory=list)  # further parameters of each, if given as files
    search_space: SearchSpace = field(default_factory=dict)
    search_start: Parameters = field(default_factory=dict)  # its own values of those parameters
    training_seeds: list[list[int]] = field(default_factory=list)  # (first, end) of the episodes that it has met
    swept: Parameters = field(default_factory=dict)  # by the sweep's names
    bler_ceiling: float | None = USUAL_CEILING  # that it is told
    may_follow_ceiling: bool = True
    frontier_of: str | None = None  # the agent of which it is one more point
    defaults: Parameters = field(default_factory=dict)  # of its parameters
    sizes: dict[str, int] = field(default_factory=dict)  # as far as they can be told without a link
    make_object: Callable[..., Any] | None = None  # makes an agent that exists only in this process

    @property
    def source(self) -> str | None:
        """The file or plugin that holds a user's agent; None for a built-in agent or an object."""
        return self.file or (None if self.make_object or is_built_in(self.name) else self.name)

    @property
    def is_built_in(self) -> bool:
        """Whether it is ours. Those keep no state outside themselves, and so may share a process."""
        return not (self.source or self.make_object)

    @property
    def plays_in(self) -> tuple[str, ...]:
        """Its own families, and the cell if it is a gNB. An oracle's view of one link would not hold there."""
        is_lent = "slot" in self.families and "cell" not in self.families and not self.oracle
        return (*self.families, "cell") if is_lent else tuple(self.families)

    def spec(self) -> AgentSpec:
        """Return what is known of the agent before it is built. This imports it."""
        if self.make_object:
            return AgentSpec(factory=self.make_object)
        if self.file is None:
            return spec_of(self.name)
        factory = getattr(_load_module(self.file), self.name, None)
        if not callable(factory):
            raise ValueError(f"{self.file} has no class {self.name!r}")
        return AgentSpec(factory=factory)

    def build(self, training: int = 0) -> Any:
        """Return a fresh agent."""
        check_unchanged(self.user_files | self.data_files)
        parameters = self.parameters | self._parameters_of(training)
        spec = self.spec()
        build = partial(construct, self.name, spec.factory)
        if (
            "tuned_for" in parameters
            and not spec.is_tuned
            and "tuned_for" not in inspect.signature(spec.factory).parameters
        ):
            return with_tuning(build, parameters.pop("tuned_for"), **parameters)
        return as_agent(build(**parameters))

    def _parameters_of(self, training: int) -> Parameters:
        if self.by_training:
            return self.by_training[training]
        return {"training": training} if self.trainings > 1 else {}

    def in_rows(self, training: int, link: LinkInfo) -> Any:
        """Return a fresh agent in its batched form."""
        return batched_form(partial(self.build, training), self.shown(link), self.whole_cell)

    def shown(self, link: LinkInfo) -> LinkInfo:
        """Return the link as the agent sees it: one that was written for single links sees no queue."""
        link = replace(link, bler_ceiling=self.bler_ceiling)
        return link if self.whole_cell or "cell" in self.families else link.without_queue()

    def row_seeds(self, link: LinkInfo, seeds: Sequence[int]) -> np.ndarray:
        """Return the agent's seed for each row, given the episodes' own."""
        agent_seeds = [agent_seed(seed) for seed in seeds]
        by_episode = np.array([user_seeds(seed, link) for seed in agent_seeds])
        return np.repeat(agent_seeds, by_episode.shape[1]) if self.whole_cell else by_episode.ravel()

    def described(self, all_trainings: bool) -> "AgentConfig":
        """Build the agent, and add what it says of itself."""
        agent = self.build()
        if not isinstance(agent, Agent):
            raise ValueError(f"agent {self.label!r} must have the methods reset(link, seed) and act(observation, info)")
        spec = self.spec().with_attributes_of(agent)
        known = replace(self, families=spec.families, track=spec.track, oracle=spec.oracle)
        known.search_space = dict(spec.search_space)
        known.whole_cell = bool(spec.whole_cell)
        known.sizes = sizes_of(agent)
        known.batched = has_batched_form(agent)
        known.is_rule = known.batched and getattr(agent, "is_all_compiled", False) and not self.make_object
        values = {key: getattr(agent, key, None) for key in known.search_space}
        has_target = (spec.is_tuned or hasattr(agent, "bler_target")) and "bler_target" not in self.parameters
        known.may_follow_ceiling = has_target if self.is_built_in else not (spec.oracle or hasattr(agent, "fit_to"))
        known.defaults = _plain(
            {name: parameter.default for name, parameter in inspect.signature(spec.factory).parameters.items()}
        )
        known.search_start = {key: value for key, value in values.items() if isinstance(value, int | float | str)}
        if self.by_training:
            known.trainings = len(self.by_training)
        elif all_trainings and "training" not in self.parameters:
            known.trainings = spec.trainings
        trained = [agent, *map(known.build, range(1, known.trainings))]
        met = [seeds for one in trained if isinstance(seeds := getattr(one, "training_seeds", None), range)]
        known.training_seeds = [[seeds.start, seeds.stop] for seeds in met]
        files = {str(Path(path).resolve()) for one in trained for path in getattr(one, "files", ())}
        contents = {path: file_digest(path) for path in files}
        if self.source:
            known.user_files = self.user_files | contents
        data_files = {str(Path(path).resolve()) for one in trained for path in getattr(one, "data_files", ())}
        known.data_files = {path: file_digest(path) for path in sorted(data_files)}
        known.fingerprint = (
            OBJECT if self.make_object else digest(sorted({*self.user_files.values(), *contents.values()}))
        )
        return known

    def settings(self, family: str, scenario: Scenario) -> Parameters:
        """Return the values of its parameters on such a link. A tuned agent's `tuned_for` names where they are from."""
        if not self.is_built_in:
            return self.defaults | _plain(self.parameters)
        role = FAMILIES[family]
        cell = SimpleNamespace(traffic=scenario.traffic_name) if role.has_traffic else None
        link: Any = SimpleNamespace(
            family=role.side, direction=scenario.direction, cell=cell, bler_ceiling=self.bler_ceiling
        )
        agent, tuning = self.build(), {}
        if hasattr(agent, "for_link"):
            agent, tuning = agent.for_link(link), {"tuned_for": agent.tuning_on(link)}
        target = {"bler_target": agent.target(link) or None} if hasattr(agent, "bler_target") else {}
        return _plain(vars(agent) | target | tuning)

    def sizes_on(self, link: LinkInfo) -> dict[str, int]:
        """Return its `n_parameters` and `state_bytes`, where they are known."""
        return sizes_of(self.build(), self.shown(link)) if self.is_built_in else self.sizes

    def count_changes(self) -> int:
        """Return how many of its parameters were given another value than their default."""
        return sum(self.defaults.get(name, ...) != value for name, value in self.parameters.items())

    def identity(self) -> dict[str, Any]:
        """Return what a run records of it."""
        parameters = {key: self.user_files.get(str(value), value) for key, value in self.parameters.items()}
        kept = {key: getattr(self, key) for key in ("name", "fingerprint", "track", "oracle", "trainings")}
        kept |= {"frontier_of": self.frontier_of, "bler_ceiling": self.bler_ceiling} if self.frontier_of else {}
        kept |= {"swept": self.swept} if self.swept else {}
        return json.loads(json.dumps(kept | {"families": self.plays_in, "parameters": parameters}, default=repr))


def _plain(values: Parameters) -> Parameters:
    return {name: value for name, value in values.items() if isinstance(value, bool | int | float | str)}


@cache
def _load_module(file: str) -> ModuleType:
    """Import a user's file. Only a worker that serves no other file does this."""
    # Under a name of its own, so that a user's agents.py or random.py hides nothing; its neighbours stay importable.
    sys.path.append(str(Path(file).parent))
    name = "_lighttune_user"
    spec = importlib.util.spec_from_file_location(name, file, loader=FromSource(name, file))
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
