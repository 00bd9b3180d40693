"""Plays a policy in an .onnx file: observations [row, field] in, and actions [row] or scores [row, action] out."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lighttune_agents import require
from lighttune_agents.rl.policy import link_features
from lighttune_benchmarks.loading.policies import observation_sizes
from lighttune_gym import LinkInfo, OffsetTable

require("onnx")

import onnx  # noqa: E402
import onnxruntime  # noqa: E402

_NUMBERS = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_DRAWING = ("Multinomial", "Bernoulli", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield a graph's nodes, with those of its branches and loops."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            for inner in (attribute.g, *attribute.graphs):
                yield from _nodes(inner)


def _behind_first_output(graph: onnx.GraphProto) -> tuple[set[str], set[str]]:
    """Return the values and the operations on which a graph's first output depends."""
    values, operations = {graph.output[0].name}, set()
    for node in reversed(graph.node):  # They are sorted so that a value is made before it is used.
        if values.intersection(node.output):
            for part in _nodes(onnx.GraphProto(node=[node])):
                values.update(part.input)
                operations.add(part.op_type)
    return values, operations


def _weights_files(graph: onnx.GraphProto, folder: Path) -> list[Path]:
    """Return the files beside a model in which it keeps tensors."""
    tensors = [*graph.initializer, *(attribute.t for node in _nodes(graph) for attribute in node.attribute)]
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return [folder / name for name in sorted(names)]


def _zeros_for(unused: Any, n_rows: int) -> np.ndarray:
    """Return a value for an input on which no action depends, such as the state of RLlib's feed-forward policies."""
    kind = onnx.TensorProto.DataType.Value(unused.type.removeprefix("tensor(").removesuffix(")").upper())
    shape = [size if isinstance(size, int) else n_rows for size in unused.shape]
    return np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(kind))


def _session(path: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3  # Each worker has one core.
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no other class.
        raise ValueError(f"{path} is not an ONNX model that onnxruntime can run: {error}") from None


class OnnxPolicy:
    """With `level_offsets` and `rank_offsets` in the model's metadata, its actions are those of `CqiOffsetAction`."""

    batched = True

    def __init__(self, path: str) -> None:
        self._session = _session(path)
        graph = onnx.load(path, "protobuf", load_external_data=False).graph
        self.data_files = _weights_files(graph, Path(path).parent)
        self.n_parameters = sum(math.prod(tensor.dims) for tensor in graph.initializer)
        used, operations = _behind_first_output(graph)
        if drawing := sorted(operations.intersection(_DRAWING)):
            raise ValueError(
                f"{path} draws its action at random, by {drawing[0]}, so no result could be repeated;"
                " export the network that gives each action's score or logit, of which the highest is then taken"
            )
        inputs = {one.name: one for one in self._session.get_inputs()}
        self._unused = [inputs.pop(name) for name in list(inputs) if name not in used and len(inputs) > 1]
        self._takes_link = len(inputs) > 1 and bool(inputs.pop("link", None))
        sizes = observation_sizes()
        if len(inputs) != 1 or (seen := next(iter(inputs.values()))).type not in _NUMBERS:
            listed = ", ".join(f"{one.name} of {one.type}" for one in inputs.values())
            advice = "; export the policy alone, or run one that has a state in a class of your own" if inputs else ""
            raise ValueError(f"{path} must have one input, of real numbers, got {listed or 'none'}{advice}")
        self._input, self._output = seen, self._session.get_outputs()[0].name
        size = seen.shape[-1] if len(seen.shape) in (1, 2) else 0
        is_open = not isinstance(size, int)
        self.families = (
            ("ue", "slot") if is_open else tuple(family for family, family_size in sizes.items() if family_size == size)
        )
        if not self.families:
            shapes = ", ".join(f"[rows, {family_size}] in the {family} family" for family, family_size in sizes.items())
            raise ValueError(f"{path} takes the shape {seen.shape}, but observations have the shape {shapes}")
        # A model that was traced without a free first axis takes only so many rows.
        self._n_at_once = 1 if len(seen.shape) == 1 else seen.shape[0] if isinstance(seen.shape[0], int) else 0

    def reset(self, link: LinkInfo, seeds: np.ndarray) -> None:
        about = self._session.get_modelmeta().custom_metadata_map
        offsets = [json.loads(about[name]) for name in ("level_offsets", "rank_offsets") if name in about]
        self._offsets = OffsetTable(link, *[*offsets, [0]][:2]) if offsets else None
        self._link = link
        self._features = link_features(link)
        self._actions = np.zeros(len(seeds), np.int64)

    def _run(self, seen: np.ndarray) -> np.ndarray:
        batch = np.resize(seen, (self._n_at_once or len(seen), seen.shape[1])).astype(_NUMBERS[self._input.type])
        given = {self._input.name: batch if len(self._input.shape) == 2 else batch[0]}
        given |= {"link": np.tile(self._features, (len(batch), 1))} if self._takes_link else {}
        given |= {unused.name: _zeros_for(unused, len(batch)) for unused in self._unused}
        out = np.reshape(self._session.run([self._output], given)[0], (len(batch), -1))[: len(seen)]
        n_actions = (self._offsets or self._link).n_actions
        if out.shape[1] == n_actions and not np.isnan(out).any():
            return out.argmax(axis=1)
        if out.shape[1] > 1 or not np.isin(out, range(n_actions)).all():
            raise ValueError(
                f"the model's first output must be actions [rows] from 0 to {n_actions - 1}, or scores"
                f" [rows, {n_actions}], got the shape {list(out.shape)} with {out.ravel()[:3].tolist()}"
            )
        return out[:, 0].astype(np.int64)

    def act(self, observations: np.ndarray, infos: dict[str, np.ndarray]) -> np.ndarray:
        seen = observations[infos["active"]]
        share = self._n_at_once or len(seen)
        actions = np.concatenate([self._run(seen[first : first + share]) for first in range(0, len(seen), share)])
        self._actions[infos["active"]] = self._offsets.link_action(actions, seen) if self._offsets else actions
        return self._actions


def load(path: str) -> OnnxPolicy:
    """Return the agent."""
    return OnnxPolicy(path)
