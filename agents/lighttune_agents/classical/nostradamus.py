"""NOSTRAdAMUS (arXiv 2609.09324): boosted trees foresee a frame with a NACK, and move OLLA's MCS by one.

The features, the thresholds and the rule are the paper's. It gives no tree sizes, and was trained over the air; ours
are 60 trees of depth 3, trained on the frames of simulated links.
"""

import math
from pathlib import Path
from typing import ClassVar

import numpy as np

from lighttune_agents.classical.olla import LOOP, OF_THE_LOOP, Olla, choice_of_loop, outcome_to_loop, slot_to_loop
from lighttune_agents.protocol.batching import decisions
from lighttune_agents.protocol.spec import Training
from lighttune_agents.rules import Grant, Link, Outcome, Record, SearchSpace, Share, helper, parameters, record
from lighttune_agents.rules.records import packed
from lighttune_agents.rules.table import lowered
from lighttune_agents.stored.weights import Shipped, load_weights, save_weights
from lighttune_gym import LinkInfo, Simulation, scenario_of

KIND = "nostradamus"
_FRAME_MS, _WINDOW_FRAMES, _HISTORY = 10.0, 10, 5
_N_TREES, _DEPTH = 60, 3
_N_FRAMES, _EPISODE_STEPS = 172_324, 4000  # as many frames as the paper has
_STATE = record(
    loop=LOOP,
    sure=float,
    frame=int,
    n_frames=int,  # with feedback, that have ended
    steps_down=int,
    had_nack=bool,  # in the frame that ended last
    n_sent=(int, _WINDOW_FRAMES),  # a ring of frames
    n_failed=(int, _WINDOW_FRAMES),
    blers=(np.float32, _HISTORY),  # each over a window of frames; the latest last
)


@helper
def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    outcome_to_loop(state, link, outcome)
    if outcome.attempt == 1:
        state.n_sent[state.n_frames % _WINDOW_FRAMES] += 1
        state.n_failed[state.n_frames % _WINDOW_FRAMES] += not outcome.is_ack


@helper
def _end_frame(state: Record) -> None:
    state.had_nack = state.n_failed[state.n_frames % _WINDOW_FRAMES] > 0
    state.n_frames += 1
    for older in range(_HISTORY - 1):
        state.blers[older] = state.blers[older + 1]
    state.blers[-1] = state.n_failed.sum() / state.n_sent.sum()
    state.n_sent[state.n_frames % _WINDOW_FRAMES] = state.n_failed[state.n_frames % _WINDOW_FRAMES] = 0


@helper
def _log_odds(trees: Record, inputs: np.ndarray) -> float:
    """Sum the leaves of trees that are stored as [tree, node]."""
    total = 0.0
    for tree in range(len(trees.feature)):
        node = 0
        while trees.children[tree, node, 0] > 0:
            node = trees.children[tree, node, int(inputs[trees.feature[tree, node]] > trees.threshold[tree, node])]
        total += trees.value[tree, node]
    return total


@helper
def on_slot(state: Record, link: Link, grant: Grant) -> None:
    frame = int(grant.slot * link.slot_ms / _FRAME_MS)
    if frame != state.frame and state.n_sent[state.n_frames % _WINDOW_FRAMES]:
        state.frame = frame
        _end_frame(state)
        if state.n_frames >= _HISTORY:
            chance = 1 / (1 + math.exp(-_log_odds(link.model, state.blers)))
            state.steps_down = int(chance >= state.sure) - int(chance <= 1 - state.sure)
    slot_to_loop(state, link, grant)


@helper
def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    rank, level = choice_of_loop(state, link, grant)
    return rank, lowered(link, level, state.steps_down)


@parameters
class Nostradamus(Olla, Shipped):
    """Takes one MCS less where a NACK's chance is at least `sure`, and one more where it is at most 1 - `sure`."""

    sure: Share = 0.9
    weights: Path | None = None

    stem = KIND
    families: ClassVar = ("slot",)
    search_space: ClassVar[SearchSpace] = Olla.search_space | {"sure": "0.5:1.0"}

    state_type, tables_depend_on = _STATE, ("weights",)
    events = OF_THE_LOOP._replace(on_outcome=on_outcome, on_slot=on_slot, choose=choose)

    def model_on(self, link: LinkInfo) -> np.ndarray:
        arrays, _ = load_weights(self.weights_for(link.family), KIND, link.family)
        feature, threshold, children, value = (arrays[name] for name in ("feature", "threshold", "children", "value"))
        is_inner = children[..., 0] > 0
        nodes = np.arange(children.shape[1])[:, None]
        is_sound = ((nodes < children) & (children < len(nodes))).all(axis=-1) & (feature >= 0) & (feature < _HISTORY)
        if not is_sound[is_inner].all():
            raise ValueError(f"weights {str(self.weights)!r} hold a tree whose branches lead nowhere")
        return packed(feature=feature, threshold=threshold, children=children, value=value)


class _Untrained(Nostradamus):
    """Plain OLLA, which keeps the frames."""

    def model_on(self, link: LinkInfo) -> np.ndarray:
        return packed(feature=[[0]], threshold=[[0.0]], children=[[[0, 0]]], value=[[0.0]])


def _episode_frames(training: Training, episode: int) -> list[list[float]]:
    """Return [frame, the BLERs before it and then whether it had a NACK], under OLLA at some target."""
    seed, fields = training.episode(episode)
    simulation = Simulation(*scenario_of(training.env_id, **{"episode_steps": _EPISODE_STEPS} | fields))
    simulation.reset(seed)
    host = _Untrained(bler_target=(0.02, 0.05, 0.1, 0.2)[episode % 4]).in_rows()
    rows, before, n_frames = [], list[float](), 0
    for _ in decisions(simulation, host, [seed]):
        if (state := host.states[0])["n_frames"] > n_frames:
            rows += [[*before, state["had_nack"]]] if n_frames >= _HISTORY else []
            before, n_frames = state["blers"].tolist(), n_frames + 1
    if not rows:
        raise ValueError(f"episode_steps must be enough for {_HISTORY + 1} frames, got {fields.get('episode_steps')}")
    return rows


def train(training: Training) -> None:
    """Train on so many frames."""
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
