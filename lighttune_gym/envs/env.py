"""One link, or one cell, as a Gymnasium environment."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from lighttune_gym.config.fields import TableText, plain
from lighttune_gym.envs.catalogue import resolve_scenario, with_own_copies
from lighttune_gym.hints import Info
from lighttune_gym.simulation.simulation import Simulation

if TYPE_CHECKING:
    from lighttune_gym.envs.rendering import Display


def _steps_asked_of_make() -> int | None:
    """Return the `max_episode_steps` of the `gym.make` that is building this env.

    Gymnasium tells it only to a TimeLimit around the env, which can cut an episode but cannot lengthen it.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not gym.make.__code__:
        frame = frame.f_back
    return frame and (frame.f_locals.get("max_episode_steps") or frame.f_locals["env_spec"].max_episode_steps)


def refuse_options(options: Mapping[str, Any] | None, known: tuple[str, ...] = ()) -> None:
    """Refuse what `reset` would otherwise ignore."""
    for name in (options or {}).keys() - known:
        raise ValueError(
            f"reset takes no option {name!r}, got {dict(options or {})[name]!r}; a scenario's fields are keywords of"
            " gym.make, and one that is a (low, high) range is drawn anew for each episode"
        )


def _storable(value: Any) -> Any:
    """Return a keyword of `gym.make` as JSON can hold it."""
    if isinstance(value, TableText):
        return {"text": value.text}
    return str(value.absolute()) if isinstance(value, Path) else plain(value)


class LinkAdaptEnv(gym.Env):
    """Made by `gym.make`, which passes the scenario's fields as keywords.

    Attributes:
        link: What an agent may know of the link.
        scenario: Every field in force.
        simulation: What stands behind the env. It knows the truth, so it is not for agents.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 12}  # noqa: RUF012
    _spec: EnvSpec | None = None

    def __init__(self, family: str, preset: str, render_mode: str | None = None, **fields: Any) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be 'rgb_array', 'ansi' or None, got {render_mode!r}")
        self.render_mode = render_mode
        self.scenario = resolve_scenario(family, preset, fields, _steps_asked_of_make())
        self.simulation = Simulation(self.scenario, family)
        self.link = self.simulation.describe()
        self.observation_space, self.action_space = self.simulation.spaces()
        self._n_actions = self.link.n_actions
        self._end_slot = self.simulation.timing.end_slot
        self._steps_left = 0
        self._display: Display | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """What Gymnasium makes this env from. Minari stores it as JSON, so its paths are texts."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        keywords = with_own_copies(spec.kwargs) if spec else {}
        self._spec = spec and replace(spec, kwargs={name: _storable(value) for name, value in keywords.items()})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, Info]:
        """Draw a new episode."""
        refuse_options(options)
        seed = plain(seed)
        super().reset(seed=seed)
        self.simulation.prepare(self.np_random, 0, seed)
        self.simulation.run()
        self._steps_left = self.scenario.episode_steps
        observation, _, info = self.simulation.result()
        if self.render_mode:
            self._display = self._new_display(observation, info)
        return observation, info

    def _new_display(self, observation: np.ndarray, info: Info) -> Any:
        from lighttune_gym.envs.rendering import Display

        return Display(self.link, observation, info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Send with the action's rank and level for one step. A link never terminates; it is truncated."""
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = self.link.checked(action)
        if not self._steps_left:
            raise gym.error.ResetNeeded("the episode has ended or not begun; call reset() before step()")
        self._steps_left -= 1
        observation, reward, info = self.simulation.step_one(action)
        if info["slot"] >= self._end_slot:
            self._steps_left = 0
        if self._display:
            self._display.record(action, observation, info)
        return observation, reward, False, not self._steps_left, info

    def render(self) -> Any:
        """Return a picture of the latest steps, or a line of text on the last one."""
        if self._display is None:
            return None
        return self._display.text() if self.render_mode == "ansi" else self._display.picture()


class LinkAdaptCellEnv(LinkAdaptEnv):
    """A step is one grant, for the user that `info["ue"]` names. The episode ends after `episode_ms`."""

    def _new_display(self, observation: np.ndarray, info: Info) -> Any:
        from lighttune_gym.envs.cell_rendering import CellDisplay
        from lighttune_gym.envs.network_rendering import NetworkDisplay

        return (NetworkDisplay if self.scenario.n_sites else CellDisplay)(self.simulation)
