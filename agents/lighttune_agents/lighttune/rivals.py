"""Two rivals on LightTune's features and training data, both trained by backpropagation."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.forward_forward.dense import UpdateRule, add_outer, dense, layer_rows, step_weights
from lighttune_agents.forward_forward.tuning import begin_tuner, tuner_type
from lighttune_agents.lighttune import selection
from lighttune_agents.lighttune.cqi_tune import CqiTune
from lighttune_agents.lighttune.features import N_FEATURES
from lighttune_agents.lighttune.following import (
    FOLLOWING,
    TRAINED,
    TUNED,
    follow,
    followed,
    predict_period,
    weights_in_use,
)
from lighttune_agents.lighttune.selection import near_the_table
from lighttune_agents.lighttune.selection import start as start_selection
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.rules import (
    MAX_LEVELS,
    MAX_RANK,
    Link,
    Record,
    SearchSpace,
    Share,
    clipped,
    helper,
    local,
    parameters,
    within,
)
from lighttune_agents.rules.regression import sigmoid
from lighttune_gym import LinkInfo
from lighttune_gym.jit import kernel

__all__ = ["BackpropTune", "MlpSe", "Regressor"]

_DISTRUST_DB = 6.0
# The rows of the room in which a regressor works.
_FIRST_HIDDEN, _SECOND_HIDDEN, _OUTPUT, _FIRST_SLOPES, _SECOND_SLOPES, _N_WORK_ROWS = range(6)


@helper
def _output(weights: np.ndarray, features: np.ndarray, work: np.ndarray) -> float:
    """Run two ReLU layers and a linear one."""
    width = len(work[0])
    first = dense(weights, width, features, work[_FIRST_HIDDEN], True)
    first += dense(weights[first:], width, work[_FIRST_HIDDEN], work[_SECOND_HIDDEN], True)
    dense(weights[first:], width, work[_SECOND_HIDDEN], work[_OUTPUT][:1], False)
    return work[_OUTPUT, 0]


@helper
def _backpropagate(
    weights: np.ndarray, features: np.ndarray, bler: float, work: np.ndarray, gradient: np.ndarray
) -> None:
    """Add the gradient of the cross-entropy between sigmoid(output) and a measured BLER."""
    width = len(work[0])
    second, last = (len(features) + 1) * width, (len(features) + width + 2) * width  # where those layers begin
    output = _output(weights, features, work)
    work[_OUTPUT, 0] = 1 / (1 + math.exp(-output)) - bler
    for neuron in range(width):
        is_on = work[_SECOND_HIDDEN, neuron] > 0
        work[_SECOND_SLOPES, neuron] = work[_OUTPUT, 0] * weights[last + neuron * width] if is_on else 0.0
    for neuron in range(width):
        work[_FIRST_SLOPES, neuron] = 0.0
        if work[_FIRST_HIDDEN, neuron] > 0:
            for later in range(width):
                work[_FIRST_SLOPES, neuron] += weights[second + neuron * width + later] * work[_SECOND_SLOPES, later]
    add_outer(gradient[last:], width, work[_SECOND_HIDDEN], work[_OUTPUT][:1])
    add_outer(gradient[second:], width, work[_FIRST_HIDDEN], work[_SECOND_SLOPES])
    add_outer(gradient, width, features, work[_FIRST_SLOPES])


@kernel
def _fill_outputs(weights: np.ndarray, samples: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    for sample in range(len(samples)):
        out[sample] = _output(weights, samples[sample], work)


@kernel
def _fill_gradient(weights: np.ndarray, features: np.ndarray, bler: float, work: np.ndarray, out: np.ndarray) -> None:
    _backpropagate(weights, features, bler, work, out)


class Regressor:
    """A network of 12 inputs, two ReLU layers and one output."""

    def __init__(self, weights: np.ndarray) -> None:
        last_rows = slice(len(weights) - weights.shape[-1] - 1, len(weights))
        if weights.ndim != 2 or [*layer_rows(N_FEATURES, weights.shape)][2:] != [last_rows]:
            raise ValueError(f"weights must be those of a 12-n-n-1 network, got shape {weights.shape}")
        self.weights = np.array(weights, np.float32)
        self.work = np.zeros((_N_WORK_ROWS, weights.shape[1]), np.float32)

    def outputs(self, samples: np.ndarray) -> np.ndarray:
        """Return the output for each of `samples` [sample, feature]."""
        out = np.empty(len(samples), np.float32)
        _fill_outputs(self.weights.reshape(-1), samples, self.work, out)
        return out

    def gradient(self, features: np.ndarray, bler: float) -> np.ndarray:
        """Return the gradient of the cross-entropy between sigmoid(output) and a measured BLER."""
        gradient = np.zeros(self.weights.shape, np.float32)
        _fill_gradient(self.weights.reshape(-1), features, float(bler), self.work, gradient.reshape(-1))
        return gradient


@helper
def _start_tuned(state: Record, link: Link, settings: Record) -> None:
    start_selection(state, link, settings)
    begin_tuner(state.tuner, link.model.weights)


@helper
def _regressed_bler(state: Record, link: Link, kind: int, features: np.ndarray) -> float:
    work = local(link.model.work)
    if kind == TUNED:
        output = _output(state.tuner.weights, features, work)
    else:
        output = _output(link.model.weights, features, work)
    return sigmoid(output)


@helper
def _judge_by_regression(state: Record, link: Link, candidates: np.ndarray) -> None:
    kind = weights_in_use(state)
    for candidate in candidates:
        candidate.bler = followed(state, kind, _regressed_bler(state, link, kind, candidate.features))


@helper
def _predict_by_regression(state: Record, link: Link, candidates: np.ndarray, period: Record) -> None:
    by_trained = _regressed_bler(state, link, TRAINED, period.features)
    by_tuned = _regressed_bler(state, link, TUNED, period.features)
    predict_period(state, period, by_trained, followed(state, TUNED, by_tuned))


@helper
def _learn_by_backpropagation(state: Record, link: Link, period: Record, bler: float) -> None:
    if state.frozen:
        return
    if state.follows:
        by_trained = _regressed_bler(state, link, TRAINED, period.features)
        by_tuned = _regressed_bler(state, link, TUNED, period.features)
        follow(state, period, by_trained, by_tuned, bler)
    if abs(period.predicted_bler - bler) >= state.delta:
        tuner, work, gradient = state.tuner, local(link.model.work), local(state.tuner.weights)
        _backpropagate(tuner.weights, period.features, bler, work, gradient)
        tuner.updates += 1
        step_weights(tuner.weights, gradient, tuner.moments, tuner.rule, tuner.learning_rate, tuner.updates)


class _OnRegressor(Selector):
    def model_on(self, link: LinkInfo) -> np.ndarray:
        arrays, about = self.stored(link)
        regressor = Regressor(arrays["weights"])
        return self.model_with(about, weights=regressor.weights.ravel(), work=regressor.work)


@parameters
class BackpropTune(_OnRegressor):
    """A BLER regressor of LightTune's size, tuned online by backpropagation. Its parameters are those of CQI-Tune."""

    frozen: bool = False
    delta: Share = 0.1
    rule: UpdateRule = "one-step"
    learning_rate: Annotated[float, within(0, 1, "a step")] = 0.001
    follows: bool = True
    scores_frozen: bool = False

    has_shared: ClassVar = True
    kind = stem = "backprop-tune"
    events = selection.SELECTION._replace(start=_start_tuned).with_helpers(
        {
            selection.judge: _judge_by_regression,
            selection.predict: _predict_by_regression,
            selection.learn: _learn_by_backpropagation,
        },
        __name__,
    )
    search_space: ClassVar[SearchSpace] = CqiTune.search_space

    def state_type_on(self, link: LinkInfo, model: Any, is_exported: bool) -> np.dtype:
        return self.state_type_with(link, is_exported, **FOLLOWING, tuner=tuner_type(model["weights"].size))


class BroadBackpropTune(BackpropTune):
    """The backpropagation control, trained on `Random`."""

    stem = "backprop-tune-broad"


@helper
def _list_all(state: Record, link: Link, out: np.ndarray) -> int:
    if state.outer.shift_db < -_DISTRUST_DB:  # The drop has shown the network wrong, so the table limits the choice.
        return near_the_table(state, link, state.rank_span, state.outer.shift_db, out)
    count = 0
    for rank in link.ranks[: link.n_ranks]:
        if abs(rank - state.observer.reported_rank) <= state.rank_span:
            for level in range(link.n_levels):
                out[count].rank, out[count].level = rank, level
                count += 1
    return count


@helper
def _judge_by_efficiency(state: Record, link: Link, candidates: np.ndarray) -> None:
    work = local(link.model.work)
    for candidate in candidates:
        share = _output(link.model.weights, candidate.features, work)
        candidate.bler = clipped(1 - share - state.corrections[candidate.rank - 1, candidate.level], 0.0, 1.0)


@helper
def _most_efficient(state: Record, link: Link, candidates: np.ndarray, only_rank: int) -> int:
    best, most_bits = -1, -1.0
    for place in range(len(candidates)):
        candidate = candidates[place]
        share = 1 - candidate.bler if candidate.bler < state.ignored_bler else 0.0
        bits = link.formats[candidate.rank - 1, candidate.level].bits * share
        if bits > most_bits and (not only_rank or candidate.rank == only_rank):
            best, most_bits = place, bits
    return best


@helper
def _correct_efficiency(state: Record, link: Link, period: Record, bler: float) -> None:
    for column in range(MAX_RANK):
        for level in range(link.n_levels):
            # Corrections fade, or a format that once failed would never be tried again.
            state.corrections[column, level] *= 1 - state.correction_weight / 10
            # Bad news holds for the higher levels too, and good news for the lower. Else it would try them one by one.
            if column == period.rank - 1 and (level - period.level) * (bler - period.predicted_bler) >= 0:
                state.corrections[column, level] += state.correction_weight * (period.predicted_bler - bler)


@parameters
class MlpSe(_OnRegressor):
    """The 12-64-64-1 spectral-efficiency network of the paper's appendix, with an ACK/NACK correction.

    As in the paper, it takes the most efficient of all ranks and levels. Three things are ours. Candidates whose
    predicted loss reaches `ignored_bler` are left out, since a small error there would make a huge block win.
    The network gives the share of a candidate's nominal efficiency that gets through, which
    carries over to SNRs that it never saw. And how the measured efficiency corrects it was not found: we add, for
    each action, the running mean of measured minus predicted.
    """

    rank_span: Annotated[int, within(0, 3, "a number of layers")] = 3
    correction_weight: Share = 0.1
    ignored_bler: Share = 0.7

    kind = stem = "mlp-se"
    events = selection.SELECTION.with_helpers(
        {
            selection.list_candidates: _list_all,
            selection.judge: _judge_by_efficiency,
            selection.best_of: _most_efficient,
            selection.learn: _correct_efficiency,
        },
        __name__,
    )
    search_space: ClassVar[SearchSpace] = {
        "probe_bler": Selector.search_space["probe_bler"],
        "drop_step_db": Selector.search_space["drop_step_db"],
        "correction_weight": "0.0:1.0",
        "ignored_bler": "0.02:1.0",
        "margin_db": Selector.search_space["margin_db"],
    }

    def state_type_on(self, link: LinkInfo, model: Any, is_exported: bool) -> np.dtype:
        corrections = (float, (MAX_RANK, MAX_LEVELS))
        return self.state_type_with(
            link, is_exported, correction_weight=float, ignored_bler=float, corrections=corrections
        )
