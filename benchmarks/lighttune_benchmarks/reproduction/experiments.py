"""The runs behind the reproduction, on test seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_agents.stored.weights import DATA
from lighttune_benchmarks.common.console import console
from lighttune_benchmarks.planning.loader import load_agent
from lighttune_benchmarks.planning.plan import Plan
from lighttune_benchmarks.results.rows import episodes
from lighttune_benchmarks.suites.suite import Row, Suite, load_suite
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.ceiling import USUAL_CEILING

Scenarios = Mapping[str, tuple[str, dict[str, Any]]]  # name: (preset, fields)
Runs = dict[str, pd.DataFrame]

CHANNELS = ("TDLA10", "TDLB50", "TDLB200", "TDLC200")
PERIODS_MS = (10, 40, 80)
STEPS_DB = (0.006, 0.02, 0.035, 0.05, 0.07, 0.1, 0.25)  # for each NACK
# A tuning for throughput may all but switch the online learning off, so the predictors keep their own settings of it.
_LEARNING = "delta=0.1,rule=sgd,learning_rate=0.003"
_CQI_TUNE = f"cqi-tune:{_LEARNING}"
PREDICTORS = {
    "frozen": "cqi-tune-frozen",
    "CQI-Tune": _CQI_TUNE,
    "hard negatives": f"{_CQI_TUNE},negatives=hard",
    "softplus": f"{_CQI_TUNE},weights={DATA / 'cqi-tune-softplus-ue.npz'}",
    "backpropagation": "backprop-tune:delta=0.1,rule=one-step,learning_rate=0.001",
}
# The rule and the rate made the paper's method err least on a tuning seed. All four cells have them.
_BY_ADAM = "cqi-tune:tuned_for=none,rule=adam,learning_rate=0.002"
# The online calibration is ours too, so it goes with the loops.
CELLS = {
    f"{tuning}, {loops}": f"{_BY_ADAM},frozen={is_frozen},loops={has_loops},follows={has_loops}"
    for loops, has_loops in (("no loops", False), ("loops", True))
    for tuning, is_frozen in (("frozen", True), ("tuned", False))
}
_MEDIUM_DB, _HIGH_DB = (12, 17, 22), (27, 32, 37)
_FOUR: Scenarios = {name: (name, {}) for name in CHANNELS}
_SHORT_PERIODS: Scenarios = {
    f"{name} {period_ms} ms": (preset, {"csi_period_ms": period_ms, **fields})
    for name, preset, fields in (
        ("TDLB50", "TDLB50", {}),
        ("TDLC200", "TDLC200", {}),
        ("TDLB50 medium", "TDLB50", {"correlation": "medium"}),
    )
    for period_ms in PERIODS_MS[:-1]
}
_UNSEEN: Scenarios = {
    **_FOUR,
    "TDL-C, 120 ns, 40 Hz": ("TDLC200", {"delay_spread_ns": 120, "doppler_hz": 40}),
    "HighSpeed": ("HighSpeed", {}),
    "LineOfSight": ("LineOfSight", {}),
    "TDLB50 high": ("TDLB50", {"correlation": "high"}),
    "TDLC200 medium": ("TDLC200", {"correlation": "medium"}),
    "TDLB50 10 ms": _SHORT_PERIODS["TDLB50 10 ms"],
}
_CORE = {"olla": "olla", "olla-tuned": "olla-tuned", "CQI-Tune": _CQI_TUNE, "RI-CQI-Tune": f"ri-cqi-tune:{_LEARNING}"}
_RIVALS = ("ri-cqi-tune-frozen", "cqi-tune-broad", "ri-cqi-tune-broad", "backprop-tune-broad", "mlp-se", "genie")
_RULES = {rule: f"cqi-tune:rule={rule},learning_rate=0.003,delta=0.3" for rule in ("sgd", "adam", "one-step")}
_SWEEPS = {f"delta {delta}": f"cqi-tune:delta={delta},rule=sgd,learning_rate=0.003" for delta in (0.05, 0.1, 0.3, 0.8)}
_SWEEPS |= {f"rate {rate}": f"cqi-tune:delta=0.1,rule=sgd,learning_rate={rate}" for rate in (0.0003, 0.003, 0.03)}
_SWEEPS |= {f"T {t}": f"{_CQI_TUNE},weights={DATA / f'cqi-tune-t{t}-ue.npz'}" for t in (0, 2, 4)}


def per_block(step_db: float) -> str:
    """Return the label of `olla-per-block` with that step."""
    return f"{step_db:g} dB a NACK"


def dithered(label: str) -> str:
    """Return the label of a predictor that chooses at random."""
    return f"{label}, dithered"


def on_its_actions(label: str) -> str:
    """Return the label of a tuned agent whose untuned model is scored."""
    return f"{label}, scored untuned"


def _with_fields(**fields: Any) -> Scenarios:
    return {name: (name, fields) for name in CHANNELS}


def _rows(scenarios: Scenarios) -> list[Row]:
    return [Row(env=f"LinkAdapt-{preset}-v0", name=name, fields=fields) for name, (preset, fields) in scenarios.items()]


def run_experiments(folder: Path, n_periods: int, quick: bool, workers: Workers) -> Runs:
    """Return each experiment's episodes; agents go by the labels above."""

    def run(name: str, agents: dict[str, str], scenarios: Scenarios, snrs_db: Sequence[float]) -> pd.DataFrame:
        # The paper has no ceiling, but tuned settings count on the loop that keeps it.
        return run_rows(name, agents, _rows(scenarios), snrs_db, USUAL_CEILING)

    def run_rows(
        name: str, agents: dict[str, str], scenarios: list[Row], snrs_db: Sequence[float], bler_ceiling: float | None
    ) -> pd.DataFrame:
        console.print(f"Experiment: {name}")
        suite = Suite(
            bler_ceiling=bler_ceiling,
            name=name,
            snr_db=list(snrs_db[1::3] if quick else snrs_db),
            seeds=2 if quick else 5,
            first_seed=load_suite("paper").first_seed,
            fields={"episode_steps": n_periods},
            scenarios=scenarios,
            most_warm_up_share=load_suite("paper").most_warm_up_share,
        )
        configs = [load_agent(spec) for spec in agents.values()]
        for config, label in zip(configs, agents, strict=True):
            config.label = label
        plan = Plan(suite, configs, workers, only=True, reference=configs[0].label, rerun=True)
        rows = episodes(plan.run(folder / name))
        if (rows.status != "ok").any():
            raise ValueError(f"an agent failed in {name}: {rows.error.dropna().iloc[0].strip().splitlines()[-1]}")
        return rows

    steps = {per_block(step_db): f"olla-per-block:step_db={step_db}" for step_db in STEPS_DB}
    everyone = _CORE | PREDICTORS | steps | {name: name for name in _RIVALS}
    scored = {dithered(label): f"{spec}{',' if ':' in spec else ':'}dither=true" for label, spec in PREDICTORS.items()}
    scored |= {"CQI-Tune": _CQI_TUNE, "frozen": f"{_CQI_TUNE},scores_frozen=true"}
    frozen = {"frozen": "cqi-tune-frozen"}
    shifts: Scenarios = {name: (name, {}) for name in ("TDLA10", "TDLC200", "Switch")}
    beside_loop = _CORE | {name: name for name in ("illa", "genie")}
    cells = {"olla": "olla"} | CELLS
    cells |= {on_its_actions(label): f"{spec},scores_frozen=true" for label, spec in CELLS.items() if "tuned," in label}
    shift = load_suite("shift").scenarios
    return {
        "control": run_rows("control", cells, _rows(_UNSEEN), (8, 18, 28), bler_ceiling=None),
        "control-shift": run_rows(
            "control-shift", cells, shift[3::8] if quick else shift, (8, 18, 28), bler_ceiling=None
        ),
        "main": pd.concat(
            [
                run("main", everyone, _FOUR, _MEDIUM_DB + _HIGH_DB),
                run("periods", _CORE | frozen | steps, _SHORT_PERIODS, _MEDIUM_DB + _HIGH_DB),
            ]
        ),
        "loop": run("loop", beside_loop, _with_fields(gnb_outer_loop=True), _MEDIUM_DB),
        "gloomy": run(
            "gloomy", _CORE | {"ri-cqi-tune-broad": "ri-cqi-tune-broad"}, _with_fields(csi_bias_db=-4), (8, 18, 28)
        ),
        "unseen": run("unseen", scored, _UNSEEN, (8, 18, 28)),
        "theorem": run("theorem", frozen | _RULES, shifts, (12, 20)),
        "sweeps": run(
            "sweeps",
            {"olla": "olla", "unchanged": _CQI_TUNE} | _SWEEPS,
            {name: _FOUR[name] for name in CHANNELS[1::2]},
            (12, 20, 28),
        ),
    }
