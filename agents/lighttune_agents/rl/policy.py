"""Runs an exported PPO, DQN or recurrent PPO policy. Its greedy actions equal the Stable-Baselines3 model's."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from lighttune_agents.forward_forward.dense import dense
from lighttune_agents.protocol.agent import parameters, within
from lighttune_agents.protocol.compiled import Compiled
from lighttune_agents.protocol.step import (
    Step,
    read_whole,
    record,
)
from lighttune_agents.stored.weights import Arrays, Shipped, check_features, feature_names, load_weights
from lighttune_gym import LinkInfo, OffsetTable
from lighttune_gym.jit import helper, kernel

__all__ = ["KIND", "LINK_FEATURES", "Policy", "link_features"]

KIND = "policy"
LINK_FEATURES = ("most_layers", "csi_period", "slot_length", "gnb_outer_loop", "top_modulation", "ports", "pilots")


def link_features(link: LinkInfo) -> np.ndarray:
    """Return what a policy for many kinds of link is told of this one."""
    lengths = np.log([link.csi_period_slots * link.slot_ms / 20, 2 * link.slot_ms]) / 4
    receiver = [link.mcs_table in (2, 4), np.log(link.n_ports / 4) / 2, (link.dmrs_symbols or -1) / 3]
    return np.array([link.ranks[-1] / 4, *lengths, link.gnb_outer_loop, *receiver], np.float32)


def input_names(link: LinkInfo, is_mixed: bool) -> list[str]:
    """Name a policy's inputs."""
    return [*feature_names(link.fields), *(LINK_FEATURES if is_mixed else ())]


class _Network(NamedTuple):
    """The whitening, an LSTM's gates if there is one, and the MLP."""

    weights: np.ndarray  # laid out as in `dense`
    widths: np.ndarray  # [layer]
    is_relu: bool
    inputs: np.ndarray  # the observation less its mean, and then the link's features less theirs
    mean: np.ndarray  # of the observation
    values: np.ndarray  # [layer, neuron]; the first has room for the LSTM's outputs after its own
    lstm_outputs: np.ndarray  # [row, unit]
    lstm_cells: np.ndarray


@helper
def _sigmoid(value: np.float32) -> np.float32:
    return np.float32(1) / (np.float32(1) + math.exp(-value))


@helper
def _tanh(value: np.float32) -> np.float32:
    return np.float32(2) * _sigmoid(value + value) - np.float32(1)  # far quicker than the library's


@helper
def _remember(gates: np.ndarray, cells: np.ndarray, outputs: np.ndarray) -> None:
    n_units = len(cells)
    for unit in range(n_units):  # The gates are in torch's order.
        entering = _sigmoid(gates[unit]) * _tanh(gates[2 * n_units + unit])
        cells[unit] = _sigmoid(gates[n_units + unit]) * cells[unit] + entering
        outputs[unit] = _sigmoid(gates[3 * n_units + unit]) * _tanh(cells[unit])


@helper
def _greedy(network: _Network, observation: np.ndarray, row: int) -> int:
    for element in range(len(network.mean)):
        network.inputs[element] = observation[element] - network.mean[element]
    widths, outputs, first_hidden = network.widths, network.lstm_outputs[row], 1
    values = network.values[0][: widths[0]]
    next_row = dense(network.weights, 0, network.inputs, values, -np.inf)
    if len(outputs):
        both, gates = network.values[0][: widths[0] + len(outputs)], network.values[1][: widths[1]]
        for unit in range(len(outputs)):
            both[widths[0] + unit] = outputs[unit]
        next_row = dense(network.weights, next_row, both, gates, -np.inf)
        _remember(gates, network.lstm_cells[row], outputs)
        values, first_hidden = outputs, 2
    for layer in range(first_hidden, len(widths)):
        out, is_hidden = network.values[layer][: widths[layer]], layer < len(widths) - 1
        next_row = dense(network.weights, next_row, values, out, 0.0 if is_hidden and network.is_relu else -np.inf)
        for neuron in range(len(out) if is_hidden and not network.is_relu else 0):
            out[neuron] = _tanh(out[neuron])
        values = out
    return values.argmax()


@kernel
def _decide(
    states: np.ndarray,
    links: np.ndarray,
    step: Step,
    actions: np.ndarray,
    network: _Network,
    ranks: np.ndarray,
    link_actions: np.ndarray,
) -> None:
    for row in step.rows:
        link = links[0]
        states[row]["offset_action"] = offset = _greedy(network, step.observations[row], row)
        reported = read_whole(step, row, link["ri"], 0)
        cqi = read_whole(step, row, link["cqi"], ranks[reported, offset] - 1 if link["is_ue"] else 0)
        actions[row] = link_actions[reported, cqi, offset]


def _network_of(arrays: Arrays, about: dict[str, Any], features: np.ndarray, n_rows: int) -> _Network:
    mean, n_units = arrays["mean"].astype(np.float32), len(arrays.get("lstm_bias", ())) // 4
    layers = [np.vstack([arrays["whitening"], 0 * mean])]
    names = [("lstm_weight", "lstm_bias")] * bool(n_units)
    names += [(f"weight_{layer}", f"bias_{layer}") for layer in range(about["n_layers"])]
    layers += [np.vstack([arrays[weight].T, arrays[bias]]) for weight, bias in names]
    widths = [layer.shape[1] for layer in layers]
    n_inputs = [len(mean), widths[0] + n_units, *[n_units] * bool(n_units), *widths[1 + bool(n_units) : -1]]
    if n_inputs != [len(layer) - 1 for layer in layers]:
        raise ValueError(f"a policy's layers must fit each other, got {[layer.shape for layer in layers]}")
    most, size = max(widths[0] + n_units, *widths), len(mean) - len(features)
    weights = np.vstack([np.pad(layer, [(0, 0), (0, most - layer.shape[1])]) for layer in layers]).astype(
        np.float32, "C"
    )
    inputs = np.r_[np.zeros(size), features - mean[size:]].astype(np.float32)
    values, memory = np.zeros((len(layers), most), np.float32), np.zeros((2, n_rows, n_units), np.float32)
    return _Network(weights, np.array(widths), about["activation"] == "relu", inputs, mean[:size], values, *memory)


@parameters
class Policy(Compiled, Shipped):
    """Whitens the observation, passes it through an optional LSTM and an MLP, and offsets the report by the result."""

    weights: Path | None = None

    state_type, decide = record(offset_action=int), _decide  # That is the model's own action.
    tables_depend_on: ClassVar = ("weights", "stem")

    def tables(self, link: LinkInfo, n_rows: int) -> tuple[Any, ...]:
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
        network = _network_of(arrays, about, link_features(link) if is_mixed else np.zeros(0), n_rows)
        offsets = OffsetTable(link, about["level_offsets"], about["rank_offsets"])
        if (len(network.mean), network.widths[-1]) != (link.observation_size, offsets.n_actions):
            raise ValueError(f"weights {str(path)!r} do not fit {link.observation_size} inputs and their own offsets")
        return network, offsets.ranks, offsets.actions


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
