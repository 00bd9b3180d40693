"""CQI-Tune and RI-CQI-Tune: a forward-forward BLER classifier, tuned online."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from lighttune_agents.forward_forward.dense import UpdateRule
from lighttune_agents.forward_forward.model import KIND, ForwardForward, Negatives
from lighttune_agents.forward_forward.online import TIE
from lighttune_agents.forward_forward.tuning import begin_tuner, classifier_record, classify, tuner_type, update
from lighttune_agents.lighttune import selection
from lighttune_agents.lighttune.following import (
    FOLLOWING,
    TRAINED,
    TUNED,
    follow,
    followed,
    predict_period,
    weights_in_use,
)
from lighttune_agents.lighttune.samples import N_SAMPLES, collect
from lighttune_agents.lighttune.selection import start as start_selection
from lighttune_agents.lighttune.selector import Selector
from lighttune_agents.rules import Link, Record, SearchSpace, Share, helper, local, parameters, within
from lighttune_agents.rules.events import Function, from_python
from lighttune_gym import LinkInfo, scenario_of
from lighttune_gym.config.seeds import first_training_seed
from lighttune_gym.hints import Fields
from lighttune_gym.jit import large_helper

BLER_CLASSES = np.array([0, 0.1, 0.3, 0.6, 1])


@helper
def start(state: Record, link: Link, settings: Record) -> None:
    start_selection(state, link, settings)
    begin_tuner(state.tuner, link.model.classifier.weights)


@large_helper
def _classify(state: Record, link: Link, kind: int, features: np.ndarray, work: Record) -> float:
    """Write the classes' chances by one kind of weights, and return their mean BLER."""
    classifier = link.model.classifier
    if kind == TUNED:
        classify(classifier, state.tuner.weights, features, work)
    else:
        classify(classifier, classifier.weights, features, work)
    bler = 0.0
    for label in range(len(work.chances)):
        bler += work.chances[label] * classifier.class_values[label]
    return bler


@large_helper
def judge(state: Record, link: Link, candidates: np.ndarray) -> None:
    """Write each candidate's mean BLER over the classes."""
    work, kind = local(link.model.classifier.work), weights_in_use(state)
    for candidate in candidates:
        bler = _classify(state, link, kind, candidate.features, work)
        candidate.bler = followed(state, kind, bler)


@large_helper
def _median_bler(state: Record, link: Link, kind: int, features: np.ndarray) -> float:
    work = local(link.model.classifier.work)
    _classify(state, link, kind, features, work)
    median, above = 0, 1 - work.chances[0]
    while (followed(state, kind, above) if kind == TUNED else above) > 0.5 and median < len(work.chances) - 1:
        median += 1
        above -= work.chances[median]
    return link.model.classifier.class_values[median]


@large_helper
def predict(state: Record, link: Link, candidates: np.ndarray, period: Record) -> None:
    """Predict the median class's BLER, which has the least absolute error. Updates go by the tuned weights' error."""
    by_trained = _median_bler(state, link, TRAINED, period.features)
    by_tuned = by_trained if state.frozen else _median_bler(state, link, TUNED, period.features)
    predict_period(state, period, by_trained, by_tuned)


@helper
def is_far_off(state: Record, predicted: float, bler: float) -> bool:
    """Return whether a period's outcome calls for an update."""
    return abs(predicted - bler) >= state.delta - TIE


@large_helper
def learn(state: Record, link: Link, period: Record, bler: float) -> None:
    """Update toward the class nearest to a period's BLER, if the prediction was far off."""
    if state.frozen:
        return
    if state.follows:
        work = local(link.model.classifier.work)
        by_trained = _classify(state, link, TRAINED, period.features, work)
        by_tuned = _classify(state, link, TUNED, period.features, work)
        follow(state, period, by_trained, by_tuned, bler)
    if not is_far_off(state, period.predicted_bler, bler):
        return
    class_blers, label = link.model.classifier.class_values, 0
    while label < len(class_blers) - 1 and bler > (class_blers[label] + class_blers[label + 1]) / 2 + TIE:
        label += 1
    update(state.tuner, link.model.classifier, period.features, label)


OWN_HELPERS: dict[Function, Function] = {selection.judge: judge, selection.predict: predict, selection.learn: learn}


@parameters
class CqiTune(Selector):
    """With `rank_span` 1 it is RI-CQI-Tune; with `frozen` it never updates.

    Args:
        follows: Let the calibration follow the outcomes, and use the tuned weights only while they predict better than
            the trained ones. Without it, each update takes effect at once under the offline calibration.
        scores_frozen: Act and tune as usual, but give the untuned model's prediction as `predicted_bler`. So both can
            be scored on the actions that the tuned agent takes.
    """

    frozen: bool = False
    delta: Share = 0.1
    negatives: Negatives = "uniform"
    rule: UpdateRule = "sgd"
    learning_rate: Annotated[float, within(0, 1, "a step")] = 0.003
    follows: bool = True
    scores_frozen: bool = False

    has_shared: ClassVar = True
    kind, stem = KIND, "cqi-tune"
    events = selection.SELECTION._replace(start=start).with_helpers(OWN_HELPERS, __name__)
    search_space: ClassVar[SearchSpace] = Selector.search_space | {
        "delta": "0.0:1.0",
        "rule": ("sgd", "one-step", "adam"),
        "learning_rate": "0.00001:0.1:log",
    }

    def weights_for(self, family: str) -> Path:
        """Without our loops the features are others, so the shipped weights were trained without them too."""
        return super().weights_for(family if self.loops else f"plain-{family}")

    @classmethod
    def new_model(cls, **settings: Any) -> ForwardForward:
        """Return an untrained classifier; the settings are those of `ForwardForward`."""
        usual: Fields = {"width": (32, 16), "ordinal": True}
        return ForwardForward(len(cls.feature_names), len(BLER_CLASSES), **usual | settings)

    @classmethod
    def fit(cls, samples: np.ndarray, out: str | Path, about: dict[str, Any], **settings: Any) -> None:
        """Write weights for [sample, the features and then the BLER]."""
        model = cls.new_model(seed=about["seed"], **settings)
        labels = np.abs(samples[:, -1:] - BLER_CLASSES).argmin(axis=1)
        model.fit(samples[:, :-1], labels, epochs=20, seed=about["seed"])
        model.save(out, features=cls.feature_names, class_values=BLER_CLASSES.tolist(), **about)

    @classmethod
    def train(
        cls,
        out: str | Path,
        env_id: str = "LinkAdapt-TDLA30-v0",
        n_samples: int = N_SAMPLES,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        """Collect samples with this class's own features, on training seeds, and write its weights."""
        about = {"family": scenario_of(env_id)[1], "env_id": env_id, "seed": seed, "samples": n_samples}
        first_seed = first_training_seed(seed)
        samples = collect(env_id, lambda number: (first_seed + number, {}), n_samples, lambda done, total: None, cls)
        cls.fit(samples, out, about, **settings)

    def model_on(self, link: LinkInfo) -> np.ndarray:
        _, about = self.stored(link)
        model = ForwardForward.load(self.weights_for(link.family))
        class_blers = about.get("class_values", np.linspace(0, 1, model.n_classes))
        if (model.n_features, model.n_classes) != (len(self.feature_names), len(class_blers)):
            raise ValueError(
                f"weights {str(self.weights)!r} must take {len(self.feature_names)} features, got {model.n_features}"
            )
        return self.model_with(about, classifier=classifier_record(model, class_blers))

    def state_type_on(self, link: LinkInfo, model: Any, is_exported: bool) -> np.dtype:
        tuner = tuner_type(model["classifier"]["weights"].size)
        return self.state_type_with(link, is_exported, **FOLLOWING, tuner=tuner)

    def triggers(self, predicted: float, bler: float) -> bool:
        """Return whether a period's outcome calls for an update."""
        return from_python(is_far_off)(self.state, float(predicted), float(bler))

    def python_hooks(self, link: LinkInfo) -> dict[Function, Function]:
        hooks = super().python_hooks(link)
        if self.is_overridden("triggers", CqiTune):
            hooks[is_far_off] = lambda state, predicted, bler: self.triggers(float(predicted), float(bler))
        return hooks


class BroadCqiTune(CqiTune):
    """CQI-Tune, trained on the whole range of links."""

    stem = "cqi-tune-broad"
