"""The paper's claims about the predictor itself: its error, its theorem and its loss."""

from collections.abc import Iterator

import numpy as np

from lighttune_agents.lighttune import ForwardForward
from lighttune_benchmarks.reproduction.experiments import PREDICTORS, Runs, dithered
from lighttune_benchmarks.reproduction.figures import misses_over_time, running_misses
from lighttune_benchmarks.reproduction.measures import MAE, Part, by_scenario, gain, level, mean_and_error


def errors(runs: Runs) -> Iterator[Part]:
    """Yield the prediction errors on unseen channels."""
    yield "## 1. BLER prediction"
    yield (
        "Mean absolute error on ten unseen channels at 8 to 28 dB, and its change in percent by tuning. The paper:"
        " up to -48.8 % (-43.5 % in its later version). Within a table, every predictor is scored on the same actions."
        " The constant is each episode's median BLER, in hindsight."
    )
    for title, label, agents in (
        ("On the actions that the tuned agent takes:", str, ["frozen", "CQI-Tune"]),
        ("On actions drawn at random around the table's:", dithered, list(PREDICTORS)),
    ):
        tuned = label("CQI-Tune")
        yield title
        yield [["Channel", *agents, "constant", "CQI-Tune over frozen"]] + [
            [
                name,
                *(level(of_scenario, label(agent), MAE) for agent in agents),
                level(of_scenario, tuned, "constant_mae"),
                gain(of_scenario, tuned, label("frozen"), MAE),
            ]
            for name, of_scenario in by_scenario(runs["unseen"], "All ten")
        ]
    rows = runs["unseen"]
    frozen, tuned = (level(rows, agent, "false_alarm_rate") for agent in ("frozen", "CQI-Tune"))
    yield f"On the tuned agent's actions, the false alarm rate is {frozen} frozen and {tuned} tuned."


def theorem(runs: Runs) -> Iterator[Part]:
    """Yield how the share of large errors falls."""
    yield "## 4. The theorem's claim"
    yield (
        "The paper bounds the share of periods with an error of at least delta by terms that shrink with time, for"
        " plain gradient steps. Here is the running share for an error of 0.3, under steady shifts and on `Switch`."
    )
    table = [["Scenario", "Rule", "First twentieth", "First half", "Whole episode"]]
    for (scenario, agent), episodes in runs["theorem"].groupby(["scenario", "agent"], sort=False):
        shares = running_misses(episodes).T[[0, 9, -1]]
        table.append([scenario, agent, *("{:.3f} ± {:.3f}".format(*mean_and_error(share)) for share in shares)])
    yield table
    yield misses_over_time(runs["theorem"])


def losses_on_digits(quick: bool) -> Iterator[Part]:
    """Yield the two losses' accuracy on a task without radio, as the paper's appendix validates its loss."""
    yield "## 5. The quadratic loss against softplus, on digits"
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    thresholds, n_seeds, epochs = ((1.0,), 2, 10) if quick else ((0.0, 1.0, 1.5, 2.0, 4.0), 5, 60)

    def accuracy(loss: str, threshold: float, seed: int) -> float:
        train, test = np.split(np.random.default_rng(seed).permutation(len(labels)), [1200])
        model = ForwardForward(64, 10, width=128, threshold=threshold, loss=loss, seed=seed)  # type: ignore[arg-type]
        model.fit(images[train] / 16 - 0.3, labels[train], epochs=epochs, seed=seed)
        return 100 * np.mean(model.predict(images[test] / 16 - 0.3) == labels[test])

    yield (
        f"Accuracy in percent on scikit-learn's 8x8 digits, with two layers of 128 after {epochs} epochs on 1,200 of"
        f" them, over {n_seeds} splits."
    )
    yield [["T", "quadratic", "softplus"]] + [
        [f"{threshold:g}"]
        + [
            "{:.1f} ± {:.1f}".format(
                *mean_and_error(np.array([accuracy(loss, threshold, seed) for seed in range(n_seeds)]))
            )
            for loss in ("quadratic", "softplus")
        ]
        for threshold in thresholds
    ]
