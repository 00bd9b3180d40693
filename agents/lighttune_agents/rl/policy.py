"""Runs an exported PPO, DQN or recurrent PPO policy. Its greedy actions equal the Stable-Baselines3 model's."""

from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from scipy.special import expit

from lighttune_agents.protocol import Info, parameters, within
from lighttune_agents.weights import Shipped, check_features, feature_names, load_weights
from lighttune_gym import LinkInfo, OffsetTable

KIND = "policy"
_LINK_FEATURES = ("most_layers", "csi_period", "slot_length", "gnb_outer_loop", "top_modulation", "ports", "pilots")


def link_features(link: LinkInfo) -> np.ndarray:
    """Return what a policy for many kinds of link is told of this one."""
    lengths = np.log([link.csi_period_slots * link.slot_ms / 20, 2 * link.slot_ms]) / 4
    receiver = [link.mcs_table in (2, 4), np.log(link.n_ports / 4) / 2, (link.dmrs_symbols or -1) / 3]
    return np.array([link.ranks[-1] / 4, *lengths, link.gnb_outer_loop, *receiver], np.float32)


def input_names(link: LinkInfo, is_mixed: bool) -> list[str]:
    """Name a policy's inputs."""
    return [*feature_names(link.fields), *(_LINK_FEATURES if is_mixed else ())]


@parameters
class Policy(Shipped):
    """Whitens the observation, passes it through an optional LSTM and an MLP, and offsets the report by the result."""

    weights: Path | None = None

    def reset(self, link: LinkInfo, seed: int) -> None:
        path = self.weights_for("cell" if link.cell and "cell" in getattr(self, "families", ()) else link.family)
        arrays, about = load_weights(path, KIND)
        if about["family"] not in (link.family, "cell" if link.cell else None):
            raise ValueError(
                f"weights {str(path)!r} have family {about['family']!r}, and {link.family!r} is needed here"
            )
        if about["family"] == "cell" and "queue_bits" not in link.fields:
            raise ValueError(f"weights {str(path)!r} see a cell's queue; play them as ppo-mixed:weights=...")
        link, is_mixed = link if about["family"] == "cell" else link.without_queue(), about.get("mixed", False)
        check_features(path, about, input_names(link, is_mixed))
        self._size, self._features = link.observation_size, link_features(link) if is_mixed else None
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
        values = observation[: self._size]
        if self._features is not None:
            values = np.concatenate([values, self._features])
        values = (values - self._mean).dot(self._whitening)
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


class MixedPpo(Policy):
    """PPO trained on the whole range of `links`. In a cell it has weights of its own, and sees the queue."""

    stem = "ppo-mixed"
    families: ClassVar = ("ue", "slot", "cell")
