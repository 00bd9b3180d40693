"""The runs behind the reproduction, on test seeds."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lighttune_agents.weights import DATA
from lighttune_benchmarks.console import console
from lighttune_benchmarks.harness.enrolment import entrant_of
from lighttune_benchmarks.harness.runner import Plan, Workers
from lighttune_benchmarks.harness.suite import choose_suite
from lighttune_benchmarks.reports.standings import episodes

CHANNELS = ("TDLA10", "TDLB50", "TDLB200", "TDLC200")
BASELINES = {
    "olla": "olla",
    "tuned OLLA": "olla-tuned",
    "offset within 0.5 dB": "olla:max_offset_db=0.5",
    "step 0.02 dB": "olla:step_db=0.02",
    "olla-backoff": "olla-backoff",
}
PREDICTORS = {
    "frozen": "cqi-tune-frozen",
    "uniform": "cqi-tune",
    "hard": "cqi-tune:negatives=hard",
    "backpropagation": "backprop-tune",
}
_RULES = {
    "sgd": "cqi-tune:rule=sgd,learning_rate=0.01",
    "adam": "cqi-tune:rule=adam",
    "one-step": "cqi-tune:rule=one-step",
}
_SWEEPS = {f"delta {delta}": f"cqi-tune:delta={delta}" for delta in (0.05, 0.1, 0.2, 0.3, 0.5, 0.8)}
_SWEEPS |= {f"rate {rate}": f"cqi-tune:learning_rate={rate}" for rate in (0.0003, 0.001, 0.003, 0.01, 0.03)}
_SWEEPS |= {
    f"T {t}": "cqi-tune" if t == 1 else f"cqi-tune:weights={DATA / f'cqi-tune-t{t}-ue.npz'}" for t in (0, 1, 2, 4)
}


def _dithered(spec: str) -> str:
    return f"{spec}{',' if ':' in spec else ':'}dither=true"


def run_experiments(folder: Path, n_periods: int, few_seeds: int | None, workers: Workers) -> dict[str, pd.DataFrame]:
    """Return each experiment's episodes; agents go by the labels above."""

    def run(
        name: str, agents: dict[str, str], envs: Sequence[str], snrs_db: Sequence[float], seeds: int
    ) -> pd.DataFrame:
        console.print(f"Experiment: {name}")
        ids = [f"LinkAdapt-{env}-v0" for env in envs]
        suite = choose_suite("paper", ids, snrs_db, few_seeds or seeds, None, {"episode_steps": n_periods})
        if envs:
            suite.scenarios = [row for row in suite.scenarios if row.name is None]
        entrants = [entrant_of(spec) for spec in agents.values()]
        for entrant, label in zip(entrants, agents, strict=True):
            entrant.label = label
        rows = episodes(
            Plan(suite, entrants, only=True, reference=entrants[0].label, rerun=True).run(folder / name, workers)
        )
        if (rows.status != "ok").any():
            raise ValueError(f"an agent failed in {name}: {rows.error.dropna().iloc[0].strip().splitlines()[-1]}")
        return rows

    dithered = {label: _dithered(spec) for label, spec in PREDICTORS.items()}
    rivals = {name: name for name in ("ri-cqi-tune", "ri-cqi-tune-frozen", "mlp-se")}
    return {
        "main": run("main", BASELINES | PREDICTORS | rivals, (), (), 10),
        "dithered": run("dithered", dithered, CHANNELS, (), 5),
        "training": run(
            "training",
            {"frozen": "cqi-tune-frozen", "frozen, dithered": dithered["frozen"]},
            ["TDLA30"],
            (2, 6, 10),
            10,
        ),
        "theorem": run(
            "theorem", {"frozen": "cqi-tune-frozen"} | _RULES, ["TDLA10", "TDLC200", "Switch"], (12, 20), 10
        ),
        "sweeps": run("sweeps", {"olla": "olla"} | _SWEEPS | _RULES, ["TDLB50", "TDLC200"], (12, 20, 28), 5),
    }
