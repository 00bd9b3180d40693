"""NOSTRAdAMUS (arXiv 2609.09324): boosted trees foresee a frame with a NACK, and move OLLA's MCS by one.

The features, the thresholds and the rule are the paper's. It gives no tree sizes, and was trained over the air; ours
are 60 trees of depth 3, trained on the frames of simulated links.
"""

from collections import deque
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from lighttune_agents.classical.olla import Olla
from lighttune_agents.extras import require
from lighttune_agents.protocol import Info, Share, parameters
from lighttune_agents.spec import Training
from lighttune_agents.weights import Shipped, load_weights, save_weights
from lighttune_gym import LinkInfo, Reader, Simulation, scenario_of
from lighttune_gym.jit import kernel

KIND = "nostradamus"
_FRAME_MS, _WINDOW_FRAMES, _HISTORY = 10.0, 10, 5
_N_TREES, _DEPTH = 60, 3
_N_FRAMES, _EPISODE_STEPS = 172_324, 4000  # as many frames as the paper has


class _Frames:
    """Keeps the latest BLERs, each over a window of frames."""

    def __init__(self, link: LinkInfo) -> None:
        self._reader, self._frame_slots, self._number = Reader(link), _FRAME_MS / link.slot_ms, 0
        self._sent, self._failed = (deque([0], maxlen=_WINDOW_FRAMES) for _ in range(2))
        self.blers: deque[float] = deque(maxlen=_HISTORY)
        self.had_nack = False  # in the frame that ended last

    def take(self, observation: np.ndarray, info: Info) -> bool:
        """Return whether a frame with feedback has ended."""
        self._reader.take(observation, info)
        for outcome in self._reader.outcomes(attempt=1):
            self._sent[-1] += 1
            self._failed[-1] += not outcome.ack
        number = int(self._reader.slot // self._frame_slots)
        if number == self._number or not self._sent[-1]:
            return False
        self._number, self.had_nack = number, self._failed[-1] > 0
        self.blers.append(sum(self._failed) / sum(self._sent))
        self._sent.append(0)
        self._failed.append(0)
        return True


@kernel
def _log_odds(
    inputs: np.ndarray, feature: np.ndarray, threshold: np.ndarray, children: np.ndarray, value: np.ndarray
) -> float:
    """Sum the leaves of trees that are stored as [tree, node]."""
    total = 0.0
    for tree in range(len(feature)):
        node = 0
        while children[tree, node, 0] > 0:
            node = children[tree, node, int(inputs[feature[tree, node]] > threshold[tree, node])]
        total += value[tree, node]
    return total


@parameters
class Nostradamus(Olla, Shipped):
    """Takes one MCS less where a NACK's chance is at least `sure`, and one more where it is at most 1 - `sure`."""

    sure: Share = 0.9
    weights: Path | None = None

    stem = KIND
    families: ClassVar = ("slot",)
    search_space: ClassVar[dict[str, Any]] = Olla.search_space | {"sure": (0.7, 0.8, 0.9)}

    def reset(self, link: LinkInfo, seed: int) -> None:
        super().reset(link, seed)
        arrays, _ = load_weights(self.weights_for(link.family), KIND, link.family)
        self._trees = [arrays[name] for name in ("feature", "threshold", "children", "value")]
        self._frames, self._steps_down = _Frames(link), 0

    def act(self, observation: np.ndarray, info: Info) -> int:
        if self._frames.take(observation, info) and len(self._frames.blers) == _HISTORY:
            chance = expit(_log_odds(np.array(self._frames.blers, np.float32), *self._trees))
            self._steps_down = int(chance >= self.sure) - int(chance <= 1 - self.sure)
        return self._table.lowered(super().act(observation, info), self._steps_down)


def _episode_frames(training: Training, episode: int) -> list[list[float]]:
    """Return [frame, the BLERs before it and then whether it had a NACK], under OLLA at some target."""
    seed, fields = training.episode(episode)
    simulation = Simulation(*scenario_of(training.env_id, **{"episode_steps": _EPISODE_STEPS} | fields))
    simulation.reset(seed)
    link, host = simulation.describe(), Olla(bler_target=(0.02, 0.05, 0.1, 0.2)[episode % 4])
    host.reset(link, seed)
    frames, rows, before = _Frames(link), [], list[float]()
    observation, _, info = simulation.result()
    for _ in range(simulation.scenario.episode_steps):
        if frames.take(observation, info):
            rows += [[*before, frames.had_nack]] if len(before) == _HISTORY else []
            before = list(frames.blers)
        observation, _, info = simulation.step_one(host.act(observation, info))
    if not rows:
        raise ValueError(f"episode_steps must be enough for {_HISTORY + 1} frames, got {fields.get('episode_steps')}")
    return rows


def train(training: Training) -> None:
    """Train on so many frames."""
    require("sklearn")
    from sklearn.ensemble import GradientBoostingClassifier

    if training.family != "slot":
        raise ValueError(f"nostradamus is a gNB, and needs a LinkAdaptSlot env, got {training.env_id!r}")
    rows: list[list[float]] = []
    count, episode = training.steps or _N_FRAMES, 0
    while len(rows) < count:
        rows += _episode_frames(training, episode)
        episode += 1
        training.progress(min(len(rows), count), count)
    samples = np.array(rows[:count])
    model = GradientBoostingClassifier(n_estimators=_N_TREES, max_depth=_DEPTH, init="zero", random_state=training.seed)
    trees = [tree.tree_ for (tree,) in model.fit(samples[:, :-1], samples[:, -1]).estimators_]

    def stacked(columns: list[np.ndarray]) -> np.ndarray:
        return np.array([np.pad(column, (0, 2 ** (_DEPTH + 1) - len(column))) for column in columns])

    sides = [stacked([getattr(tree, side) for tree in trees]) for side in ("children_left", "children_right")]
    arrays = {name: stacked([getattr(tree, name) for tree in trees]) for name in ("feature", "threshold")}
    arrays["value"] = model.learning_rate * stacked([tree.value.ravel() for tree in trees])
    save_weights(training.out, arrays | {"children": np.stack(sides, -1)}, kind=KIND, frames=count, **training.about)
