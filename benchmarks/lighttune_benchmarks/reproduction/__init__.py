"""The experiments of the LightTune paper (arXiv 2604.12406), as one report with the paper's figures beside ours."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lighttune_benchmarks.harness.runner import Workers
from lighttune_benchmarks.reports.text import markdown_table
from lighttune_benchmarks.reproduction.cost import cost_rows
from lighttune_benchmarks.reproduction.experiments import BASELINES, CHANNELS, PREDICTORS, run_experiments
from lighttune_benchmarks.reproduction.figures import against_snr, misses_over_time, running_misses
from lighttune_benchmarks.reproduction.measures import at_snr, by_seed, change, gain, level, mean_and_error

# Table VIII's first and last column. The two between may be swapped in our source, so they are left out.
_PAPER_MEDIUM_CQI = dict(zip(CHANNELS, ("5.3", "12.1", "7", "9.1"), strict=True))
_PAPER_HIGH_RI_CQI = dict(zip(CHANNELS, ("2.6", "1.1", "11", "10.9"), strict=True))
_AGENTS = {"CQI-Tune": "uniform", "RI-CQI-Tune": "ri-cqi-tune"}
_MAE = "prediction_mae"
Runs = dict[str, pd.DataFrame]
Part = str | list[list[str]] | Figure  # a paragraph, a table or a plot


def _by_scenario(rows: pd.DataFrame, together: str = "") -> list[tuple[str, pd.DataFrame]]:
    return [*rows.groupby("scenario", sort=False), *([(together, rows)] if together else [])]


def _over_constant(rows: pd.DataFrame, agent: str) -> str:
    return change(by_seed(rows, agent, _MAE), by_seed(rows, agent, "constant_mae"))


def _prediction(runs: Runs) -> Iterator[Part]:
    yield "## 1. BLER prediction"
    yield (
        "Mean absolute error, and its change in percent by tuning. The paper: up to -48.8 % (-43.5 % in its later"
        " version). The constant is each episode's median BLER, in hindsight, under the tuned agent's own choices."
    )
    header = ["Channel", *PREDICTORS, "constant", "uniform over frozen", "hard over frozen", "uniform over constant"]
    for title, rows in ("Each agent choosing its own CQI:", runs["main"]), ("With the CQI dithered:", runs["dithered"]):
        rows = rows[rows.scenario.isin(CHANNELS)]
        yield title
        yield [header] + [
            [name, *(level(own, agent, _MAE) for agent in PREDICTORS), level(own, "uniform", "constant_mae")]
            + [gain(own, agent, "frozen", _MAE) for agent in ("uniform", "hard")]
            + [_over_constant(own, "uniform")]
            for name, own in _by_scenario(rows, "All four")
        ]
        yield against_snr(rows, list(PREDICTORS), [_MAE, "false_alarm_rate"])
    yield "On the training channel, TDLA30 at 2 to 10 dB:"
    rows = runs["training"]
    yield [["Model", "Error", "Constant", "Change, %"]] + [
        [agent, level(rows, agent, _MAE), level(rows, agent, "constant_mae"), _over_constant(rows, agent)]
        for agent in rows.agent.unique()
    ]


def _throughput(runs: Runs) -> Iterator[Part]:
    rows = runs["main"]
    yield "## 2. Throughput"
    yield "Gain over `olla` in percent, at medium (10 to 25 dB) and high SNR. The paper's best is 15.5 %."
    yield [
        ["Scenario", "CQI-Tune, medium", "paper", "RI-CQI-Tune, medium", "CQI-Tune, high", "RI-CQI-Tune, high", "paper"]
    ] + [
        [
            name,
            gain(at_snr(own, "medium"), "uniform", "olla"),
            _PAPER_MEDIUM_CQI.get(name, ""),
            gain(at_snr(own, "medium"), "ri-cqi-tune", "olla"),
            *(gain(at_snr(own, "high"), agent, "olla") for agent in _AGENTS.values()),
            _PAPER_HIGH_RI_CQI.get(name, ""),
        ]
        for name, own in _by_scenario(rows, "All")
    ]
    named = rows.replace({"agent": {agent: name for name, agent in _AGENTS.items()}})
    yield against_snr(named, ["olla", *_AGENTS, "mlp-se"], ["throughput_mbps"])

    yield "## 3. Which baseline gives the paper's figures"
    four = rows[rows.scenario.isin(CHANNELS)]
    for title, agent, regime, paper in (
        ("CQI-Tune", "uniform", "medium", _PAPER_MEDIUM_CQI),
        ("RI-CQI-Tune", "ri-cqi-tune", "medium", {}),
        ("RI-CQI-Tune", "ri-cqi-tune", "high", _PAPER_HIGH_RI_CQI),
    ):
        yield f"{title} at {regime} SNR, gain in percent over each baseline:"
        yield [["Channel", *BASELINES, "paper"]] + [
            [name, *(gain(at_snr(own, regime), agent, base) for base in BASELINES), paper.get(name, "")]
            for name, own in _by_scenario(four, "All four")
        ]
    yield "The rivals and controls on the four channels, gain in percent over `olla`:"
    others = {"cqi-tune-frozen": "frozen", "cqi-tune, hard": "hard", "backprop-tune": "backpropagation"}
    others |= {name: name for name in ("ri-cqi-tune-frozen", "mlp-se", "olla-backoff")}
    yield [["Agent", "Medium", "High"]] + [
        [name, *(gain(at_snr(four, regime), agent, "olla") for regime in ("medium", "high"))]
        for name, agent in others.items()
    ]


def _theorem(runs: Runs) -> Iterator[Part]:
    yield "## 4. The theorem's claim"
    yield (
        "The paper bounds the share of periods with an error of at least delta by terms that shrink with time, for"
        " plain gradient steps. Here is the running share for an error of 0.3, under steady shifts and on `Switch`."
    )
    table = [["Scenario", "Rule", "First twentieth", "First half", "Whole episode"]]
    for (scenario, agent), own in runs["theorem"].groupby(["scenario", "agent"], sort=False):
        shares = running_misses(own).T[[0, 9, -1]]
        table.append([scenario, agent, *("{:.3f} ± {:.3f}".format(*mean_and_error(share)) for share in shares)])
    yield table
    yield misses_over_time(runs["theorem"])


def _cost(runs: Runs, n_periods: int) -> Iterator[Part]:
    yield "## 5. Cost and sweeps"
    main, sweeps = (runs[name].assign(updated=runs[name].updates / n_periods) for name in ("main", "sweeps"))
    yield [
        *cost_rows(),
        ["Share of periods updated", *(level(main, agent, "updated") for agent in ("uniform", "backpropagation"))],
    ]
    yield "CQI-Tune on TDLB50 and TDLC200 at 12 to 28 dB, one setting changed at a time:"
    yield [["Setting", "Error", "Share of periods updated", "Gain over olla, %"]] + [
        [agent, level(sweeps, agent, _MAE), level(sweeps, agent, "updated"), gain(sweeps, agent, "olla")]
        for agent in sweeps.agent.unique()[1:]
    ]


def reproduce(folder: Path, quick: bool, workers: Workers) -> None:
    """Run what the folder lacks, and write `report.md` with its plots."""
    n_periods = 100 if quick else 400
    runs = run_experiments(folder, n_periods, 2 if quick else None, workers)
    texts = [
        "# LightTune, reproduced",
        f"Episodes of {n_periods} periods on test seeds; ± is a 95 % interval over seeds.",
    ]
    n_figures = 0
    for part in *_prediction(runs), *_throughput(runs), *_theorem(runs), *_cost(runs, n_periods):
        if isinstance(part, Figure):
            n_figures += 1
            part.savefig(folder / f"figure-{n_figures}.png", dpi=80)
            part = f"![](figure-{n_figures}.png)"
        texts.append(part if isinstance(part, str) else markdown_table(part).rstrip())
    (folder / "report.md").write_text("\n\n".join(texts) + "\n", "utf-8")
