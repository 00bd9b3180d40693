"""Runs an exported PPO, DQN or recurrent PPO policy. Its greedy actions equal the Stable-Baselines3 model's."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from scipy.special import expit

from lighttune_agents.protocol import Info, parameters, within
from lighttune_agents.weights import Shipped, feature_names, load_weights
from lighttune_gym import LinkInfo, OffsetTable

KIND = "policy"


@parameters
class Policy(Shipped):
    """Whitens the observation, passes it through an optional LSTM and an MLP, and offsets the report by the result."""

    weights: Path | None = None

    def reset(self, link: LinkInfo, seed: int) -> None:
        link = link.without_queue()
        arrays, about = load_weights(self.weights_for(link.family), KIND, link.family, feature_names(link.fields))
        self._offsets = OffsetTable(link, about["level_offsets"], about["rank_offsets"])
        self._mean, self._whitening = arrays["mean"], arrays["whitening"]
        self._layers = [(arrays[f"weight_{layer}"], arrays[f"bias_{layer}"]) for layer in range(about["n_layers"])]
        self._is_relu = about["activation"] == "relu"
        self._lstm = (arrays["lstm_weight"], arrays["lstm_bias"]) if "lstm_weight" in arrays else None
        self._hidden = self._cell = np.zeros(len(self._lstm[1]) // 4 if self._lstm else 0, np.float32)

    def act(self, observation: np.ndarray, info: Info) -> int:
        return int(self._offsets.link_action(self.offset_action(observation), observation))

    def offset_action(self, observation: np.ndarray) -> int:
        """Return the model's own action."""
        values = (observation[: len(self._mean)] - self._mean).dot(self._whitening)
        if self._lstm:
            gates = (self._lstm[0].dot(np.concatenate([values, self._hidden])) + self._lstm[1]).reshape(4, -1)
            enter, keep, _, show = expit(gates)  # in torch's order
            self._cell = keep * self._cell + enter * np.tanh(gates[2])
            values = self._hidden = show * np.tanh(self._cell)
        for weight, bias in self._layers[:-1]:
            values = weight.dot(values) + bias
            values = np.maximum(values, 0) if self._is_relu else np.tanh(values)
        weight, bias = self._layers[-1]
        return int((weight.dot(values) + bias).argmax())


@parameters
class Ppo(Policy):
    """PPO trained on `Random`; `training` picks one of the shipped trainings."""

    training: Annotated[int, within(0, 2, "a training's number")] = 0

    @property
    def stem(self) -> str:  # type: ignore[override]
        return f"ppo-{self.training}"

    @property
    def trainings(self) -> int:
        """How many trainings the harness can average over."""
        return 1 if self.weights else 3


class Dqn(Policy):
    """DQN trained on `Random`."""

    stem = "dqn"


class RecurrentPpo(Policy):
    """PPO with an LSTM, trained on `Random`."""

    stem = "recurrent-ppo"


class NarrowPpo(Policy):
    """PPO trained on LightTune's training channel alone."""

    stem = "ppo-narrow"


class SisoPpo(Policy):
    """PPO trained on `Siso`."""

    stem = "ppo-siso"
    families: ClassVar = ("slot",)
