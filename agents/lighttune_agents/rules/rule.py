"""A rule: a record of state, its settings, and a few functions of events."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

import numpy as np

from lighttune_agents.protocol.agent import aimed_bler, parameters, within
from lighttune_agents.protocol.compiled import Compiled, CompiledRows
from lighttune_agents.protocol.step import Step, for_kernels
from lighttune_agents.rules.driver import OWN_CHOICE, ROW, Context, Kernels, WrongChoice, kernels_of
from lighttune_agents.rules.events import Events
from lighttune_agents.rules.records import MAX_RANK, link_record, record, with_model
from lighttune_gym import LinkInfo
from lighttune_gym.hints import Info, Infos

__all__ = ["Rule", "RuleRows"]


def paths_to(state_type: np.dtype, name: str) -> Iterator[tuple[str, ...]]:
    """Yield the ways to a field of that name, in a record and in the records within it."""
    for field in state_type.names or ():
        if field == name:
            yield (field,)
        elif field != "shared":
            yield from ((field, *path) for path in paths_to(state_type[field], name))


@cache
def _kept_paths_to(state_type: np.dtype, name: str) -> list[tuple[str, ...]]:
    return list(paths_to(state_type, name))


def _field_at(states: np.ndarray, path: tuple[str, ...]) -> np.ndarray:
    return _field_at(states[path[0]], path[1:]) if path else states


def choices_of(rule: Any, name: str) -> tuple[Any, ...]:
    """Return the texts that a parameter may be, if it is one of some. Its setting is then the text's place."""
    annotation = rule.__pydantic_fields__[name].annotation
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def _has_shared(rule_type: Any) -> bool:
    return rule_type.has_shared or "shared" in (getattr(rule_type, "state_type", np.dtype(int)).names or ())


@parameters
class Rule(Compiled):
    """A subclass declares its parameters, and gives the attributes `state_type` and `events`.

    A field of the state that is named `seed` gets the user's seed. One named `shared` is a record that the users of a
    cell share; it starts as zeros. After `reset`, the fields can be read as attributes.

    Args:
        first_offset_db: Added to the SINR that stands in for the report of a new user who has none yet.

    Attributes:
        is_all_compiled: False where Python or a library takes part in its steps.
        takes_every_report: Whether it is also told of the reports that came while a cell's user was not served.
        has_shared: Whether the type that `state_type_on` gives has the field `shared`.
        usual_target: Of a rule with a `bler_target`, where the link has no ceiling.
    """

    first_offset_db: Annotated[float, within(-30, 30, "dB")] = 0.0

    state_type: ClassVar[np.dtype]
    events: ClassVar[Events]
    is_all_compiled: ClassVar = True
    takes_every_report: ClassVar = False
    has_shared: ClassVar = False
    usual_target: ClassVar = 0.1
    families: ClassVar[tuple[str, ...]] = ("ue", "slot", "cell")

    def target(self, link: LinkInfo) -> float:
        """Return the BLER at which it aims, if it has a `bler_target`."""
        return aimed_bler(link, self.bler_target, self.usual_target)

    def model_on(self, link: LinkInfo) -> np.ndarray | None:
        """Return its constants, such as trained weights, as an array of one record. Handlers read `link.model`."""
        return None

    def state_type_on(self, link: LinkInfo, model: np.ndarray | None, is_exported: bool) -> np.dtype:
        """Return the type of its state, which may depend on the sizes of the link and of its model."""
        return self.state_type

    def check(self, link: LinkInfo) -> None:
        """Raise ValueError if its parameters do not suit a link."""

    @property
    def whole_cell(self) -> bool:
        """Whether the users of a cell share a record."""
        return _has_shared(type(self))

    @classmethod
    @cache
    def settings_type(cls) -> np.dtype:
        """Return the record of its parameters. One that may be None is a float, which is then NaN."""
        kinds: dict[str, type] = {}
        for name, field in getattr(cls, "__pydantic_fields__", {}).items():
            annotations = {field.annotation, *get_args(field.annotation)}
            if choices_of(cls, name) or field.annotation in (int, bool):
                kinds[name] = bool if field.annotation is bool else int
            elif annotations & {int, float}:
                kinds[name] = float
        return record(**kinds or {"unused": bool})

    def settings_on(self, link: LinkInfo) -> dict[str, float]:
        """Return the values of those settings."""
        values = {field.name: getattr(self, field.name) for field in self._parameters()}
        values |= {"bler_target": self.target(link)} if "bler_target" in values else {}
        settings = {}
        for name in values.keys() & (self.settings_type().names or ()):
            choices = choices_of(self, name)
            settings[name] = (
                choices.index(values[name]) if choices else math.nan if values[name] is None else values[name]
            )
        return settings

    def _parameters(self) -> tuple[Any, ...]:
        return dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()

    def origin_of_events(self) -> tuple[str, str]:
        """Return the module and the name of the class that has put its events together."""
        owner = next((cls for cls in type(self).__mro__ if "events" in vars(cls)), None)
        if owner is None or not isinstance(owner.events, Events):  # type: ignore[attr-defined]
            raise ValueError(f"the rule {type(self).__name__} must have the attribute events = Events(choose=...)")
        return owner.__module__, owner.__name__

    def kernels(self) -> Kernels:
        """Return the compiled form of its events."""
        module, name = self.origin_of_events()
        return kernels_of(self.events, module, name, self.takes_every_report, _has_shared(type(self)))

    def in_rows(self) -> "RuleRows":
        return RuleRows([self])

    def bler_of(self, action: int) -> float:
        """Return the chance that an action fails, as of the latest `act`. NaN, if the rule cannot tell."""
        link = self.rows.link
        action = link.checked(action)
        return self.rows.bler_of(self.latest_row, link.action_rank.item(action), action % len(link.levels))

    def follow(self, observation: np.ndarray, info: Info, action: int) -> float:
        """Take a step in which another has chosen, as in a log, and return the chance that its block fails."""
        given_actions = self.rows.given_actions
        predicted_blers = self.rows.predicted_blers
        given_actions[0] = action
        self.act(observation, info)
        given_actions[0] = OWN_CHOICE
        return predicted_blers.item(0)

    def __getattr__(self, name: str) -> Any:
        rows = vars(self).get("rows")
        if rows is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = rows.field(name)[self.latest_row]
        return value if value.shape else value.item()


class RuleRows(CompiledRows):
    """Rules of one class, each on its own equal share of the rows."""

    agents: list[Any]

    def kernels(self) -> Kernels:
        """Return those that play the rows."""
        return self.agents[0].kernels()

    def begin(self, link: LinkInfo, seeds: np.ndarray) -> None:
        first, kernels = self.agents[0], self.kernels()
        model = first.model_on(link)
        links = with_model(link_record(link), model)
        self.states = np.zeros(len(seeds), first.state_type_on(link, model, is_exported=False))
        for agent, states in zip(self.agents, self.states.reshape(len(self.agents), -1), strict=True):
            agent.check(link)
            settings = np.zeros(1, agent.settings_type())
            for name, value in agent.settings_on(link).items():
                settings[name] = value
                for path in _kept_paths_to(states.dtype, name):
                    _field_at(states, path)[0] = value
            kernels.begin(*map(for_kernels, (states, links, settings)))
            states[1:] = states[0]
        self.states = for_kernels(self.states)
        for path in _kept_paths_to(self.states.dtype, "seed"):
            _field_at(self.states, path)[:] = seeds
        rows = np.zeros(len(seeds), ROW)
        rows["given_action"] = OWN_CHOICE
        rows["predicted_bler"] = np.nan
        rows["first_offset_db"].reshape(len(self.agents), -1)[:] = [[agent.first_offset_db] for agent in self.agents]
        self.given_actions = rows["given_action"]
        self.predicted_blers = rows["predicted_bler"]
        n_cells = -(-len(seeds) // link.cell.n_ues) * link.cell.n_cells if link.cell else len(seeds)
        cells = np.zeros(n_cells, self.states.dtype["shared"] if _has_shared(type(first)) else bool)
        self.context = Context(for_kernels(links), for_kernels(rows), for_kernels(cells), _data_re_per_prb(link))
        self.decide, self.tables = kernels.play, (self.context,)

    def renew(self, row: int, cell: int) -> None:
        super().renew(row, cell)
        self.context.rows["has_report"][row] = False

    def attached(self, observations: np.ndarray, infos: Infos) -> Callable[[], np.ndarray]:
        unchecked = super().attached(observations, infos)

        def act() -> np.ndarray:
            try:
                return unchecked()
            except WrongChoice:
                raise self._wrong_choice() from None

        return act

    def decided(self, step: Step) -> np.ndarray:
        try:
            return super().decided(step)
        except WrongChoice:
            raise self._wrong_choice() from None

    def _wrong_choice(self) -> ValueError:
        row = self.context.rows[self.context.rows["is_wrong"].argmax()]
        name = "level" if self.link.family == "ue" else "mcs"
        return ValueError(
            f"choose must give a rank among {list(self.link.ranks)} and the {name} from 0 to"
            f" {len(self.link.levels) - 1}, got rank {row['wrong_rank']} and {name} {row['wrong_level']}"
        )

    def share_with(self, other: "RuleRows") -> None:
        """Use the shared record of another's cell."""
        self.context = self.context._replace(cells=other.context.cells)
        self.tables = (self.context,)

    def bler_of(self, row: int, rank: int, level: int) -> float:
        """Return a format's chance to fail in a row."""
        return self.kernels().bler(self.states, self.context, row, rank, level)

    def field(self, name: str) -> np.ndarray:
        """Return a field of the states by row, or what the rule has predicted."""
        if name == "predicted_bler" and self.agents[0].events.predicted_bler:
            return self.predicted_blers
        if (path := next(paths_to(self.states.dtype, name), None)) is None:
            raise AttributeError(f"the state of {type(self.agents[0]).__name__} has no field {name!r}")
        return np.asarray(_field_at(self.states, path))

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in ("predicted_bler", "updates") or "states" not in vars(self):
            raise AttributeError(name)
        return self.field(name)


def _data_re_per_prb(link: LinkInfo) -> np.ndarray:
    if link.cell is None:
        return np.zeros((1, MAX_RANK), np.int64)
    return np.array(link.cell.data_re_per_prb)[list(link.cell.slot_kinds)]
