"""What a prediction and an update cost, by forward-forward and by backpropagation."""

import timeit
from collections.abc import Callable

import numpy as np

from lighttune_agents import make
from lighttune_agents.lighttune import ForwardForward, OnlineTuner, Optimiser
from lighttune_agents.lighttune.rivals import Regressor
from lighttune_agents.weights import DATA, load_weights


def _microseconds(work: Callable[[], object]) -> str:
    return f"{1e3 * min(timeit.repeat(work, number=1000, repeat=5)):.1f}"


def cost_rows() -> list[list[str]]:
    """Return a header and a row for each measure; the networks and the rule are those of the shipped agents."""
    model, rule = ForwardForward.load(DATA / "cqi-tune-ue.npz"), vars(make("cqi-tune"))["rule"]
    regressor = Regressor(load_weights(DATA / "backprop-tune-ue.npz", "backprop-tune")[0]["weights"])
    tuner, optimiser = OnlineTuner(model, rule=rule, learning_rate=0), Optimiser(regressor.weights.size, rule, 0)
    sample = np.full((1, model.n_features), 0.3, np.float32)
    width, copies = model.weights.shape[1], 3 if rule == "adam" else 1
    ours, theirs = (model.n_features + 1 + width) * width, (model.n_features + width + 1) * width  # one forward pass
    measures = {
        "Multiply-adds, a prediction": (model.n_classes * ours, theirs),
        # Two passes and two outer products; one pass, one outer product and the way back through two layers.
        "Multiply-adds, an update": (4 * ours, 2 * theirs + (width + 1) * width),
        "Bytes of weights and optimiser state": (copies * model.weights.nbytes, copies * 4 * (theirs + 2 * width + 1)),
        "Microseconds, a prediction": (
            _microseconds(lambda: model.predict(sample)),
            _microseconds(lambda: regressor.outputs(sample)),
        ),
        "Microseconds, an update": (
            _microseconds(lambda: tuner.observe(sample[0], 0, 5)),
            _microseconds(lambda: optimiser.step(regressor.weights, regressor.gradient(sample[0], 0.5))),
        ),
    }
    return [["", "Forward-forward", "Backpropagation"], *([name, *map(str, pair)] for name, pair in measures.items())]
