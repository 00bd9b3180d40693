"""One link as a Gymnasium environment."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from lighttune_gym.envs.batch import LinkBatch
from lighttune_gym.envs.catalogue import resolve_scenario
from lighttune_gym.link.timing import Family

if TYPE_CHECKING:
    from lighttune_gym.envs.rendering import Display


class LinkAdaptEnv(gym.Env):
    """Made by `gym.make`, which passes the scenario's fields as keywords.

    Attributes:
        link: What an agent may know of the link.
        scenario: Every field in force.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 12}  # noqa: RUF012

    def __init__(self, family: Family, preset: str, render_mode: str | None = None, **fields: Any) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be 'rgb_array', 'ansi' or None, got {render_mode!r}")
        self.render_mode = render_mode
        self.scenario = resolve_scenario(family, preset, fields)
        self._batch = LinkBatch(self.scenario, family)
        self.link = self._batch.describe()
        self.observation_space, self.action_space = self._batch.spaces()
        self._n_actions = self.link.n_actions
        self._steps_left = 0
        self._display: Display | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Draw a new episode."""
        super().reset(seed=seed)
        self._batch.begin(0, self.np_random)
        self._batch.run()
        self._steps_left = self.scenario.episode_steps
        observation = self._batch.exchange.observations[0].copy()
        if self.render_mode:
            from lighttune_gym.envs.rendering import Display

            self._display = Display(self.link, observation)
        return observation, self._batch.info(0)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Send with the action's rank and level for one step. A link never terminates; it is truncated."""
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = self.link.checked(action)
        if not self._steps_left:
            raise gym.error.ResetNeeded("the episode has ended or not begun; call reset() before step()")
        self._steps_left -= 1
        batch = self._batch
        exchange = batch.exchange
        exchange.actions[0] = action
        batch.run()
        observation, info = exchange.observations[0].copy(), batch.info(0)
        if self._display:
            self._display.record(int(batch.links.states["slot"][0]), action, observation, info)
        return observation, exchange.rewards.item(0), False, not self._steps_left, info

    def render(self) -> Any:
        """Return a picture of the latest steps, or a line of text on the last one."""
        if self._display is None:
            return None
        return self._display.text() if self.render_mode == "ansi" else self._display.picture()
