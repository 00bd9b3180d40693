"""Whether `fit` and `advise` are right where the truth is known: `python -m tools.hidden_links DRAW COUNT`. It resumes.

Each link is drawn from the whole training range, with every field fixed. A rule writes its log, and the fit is told
only the carrier. Draw 0 served to develop the method. `--fit-only` leaves the advice out.
"""

import json
import sys
import warnings
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lighttune_agents.protocol.training_links import mixed_link
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks import evaluate, fit, simulate_log
from lighttune_benchmarks.suites.suite import load_suite, without_idle
from lighttune_benchmarks.twin.carrier import PLAIN_ENV
from lighttune_gym import scenario_of
from lighttune_gym.config.plausibility import OF_AN_EPISODE
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from lighttune_gym.hints import Fields

_WORK = Path("results/hidden")
_RANDOM = "LinkAdaptSlot-Random-v0"
_N_BLOCKS, _TRUE_SEEDS = 20_000, 10
# Each author, and whether the fit is told it.
_AUTHORS = [("olla", True), ("srsran", True), ("olla:bler_target=0.06,step_db=0.6", False), ("salad-tuned", True)]
_AUTHORS += [("olla", False), ("oai", True), ("lighttune-plus", True)]
_AGENTS = ["olla", "olla-tuned", "olla-predictive", "salad-tuned", "srsran", "oai", "lighttune", "lighttune-plus"]
_TRUTH = "the log's rule"


class Hidden(NamedTuple):
    """A link, and its log."""

    fields: Fields
    author: str
    is_told: bool
    has_reports: bool

    @property
    def carrier(self) -> Fields:
        """What the fit is told."""
        return {name: value for name, value in self.fields.items() if name not in {*OF_AN_EPISODE, "carrier_ghz"}}

    def log(self, seed: int) -> pd.DataFrame:
        """Return its rows, as a gNB would have them."""
        rows = simulate_log(self.author, PLAIN_ENV, seed, episode_steps=_N_BLOCKS, **self.fields)
        return rows.drop(
            columns=["true_bler", *([] if self.has_reports else ["cqi", "ri", "sinr_db"])], errors="ignore"
        )


def draw_link(draw: int, number: int) -> Hidden:
    """Every third link is an uplink."""
    rng = np.random.default_rng([FIRST_VALIDATION_SEED, draw, number])
    drawn = mixed_link("slot", rng)
    while (drawn.get("direction") == "uplink") != (number % 3 == 2):
        drawn = mixed_link("slot", rng)
    scenario = scenario_of(_RANDOM, **drawn)[0]
    fields = {
        name: getattr(scenario, name) for name in sorted({*scenario.model_fields_set, "snr_db"} - {"episode_steps"})
    }
    fields.pop("doppler_hz" if scenario.speed_kmh else "speed_kmh", None)
    for name in sorted(fields.keys() | {"inr_db"} if scenario.interferers else fields):
        value = getattr(scenario, name)
        if name in ("profile", "correlation") and isinstance(value, tuple):
            fields[name] = str(rng.choice(value))
        elif name in ("doppler_hz", "delay_spread_ns") and isinstance(value, tuple):
            fields[name] = round(float(np.exp(rng.uniform(*np.log(value)))), 1)
        elif isinstance(value, tuple) and name.endswith("_db") and value:
            fields[name] = round(rng.uniform(*value), 1)
    fields = {name: value for name, value in fields.items() if value is not None}
    without_idle(PLAIN_ENV, fields, {})
    return Hidden(fields, *_AUTHORS[number % len(_AUTHORS)], has_reports=number % 2 == 0)


def _true_board(hidden: Hidden, agents: dict[str, str], twin: Path) -> pd.DataFrame:
    """Play the agents on the hidden link itself, in episodes like the twin's."""
    suite = load_suite(twin)
    fields = hidden.fields | {"episode_steps": suite.fields["episode_steps"]}
    path = twin.with_name("truth.toml")
    path.write_text(
        f'reference = "{_TRUTH}"\nwarm_up_ms = {suite.warm_up_ms}\nmost_warm_up_share = {suite.most_warm_up_share}\n'
        f'scenarios = ["{PLAIN_ENV}"]'
    )
    seeds: dict[str, Any] = {"seeds": _TRUE_SEEDS, "first_seed": FIRST_VALIDATION_SEED + 1000}
    return evaluate(
        {_TRUTH: hidden.author} | agents,
        suite=path,
        fields=fields,
        summary=True,
        jobs=1,
        out=twin.with_name(f"truth-{len(agents)}"),
        **seeds,
    )


def measure(draw: int, number: int) -> dict[str, Any]:
    """Return what has come of one link."""
    hidden = draw_link(draw, number)
    folder = _WORK / f"{draw}-{number}"
    log = hidden.log(FIRST_VALIDATION_SEED + number)
    told: dict[str, Any] = {"env": PLAIN_ENV, "fields": hidden.carrier}
    told["policy"] = hidden.author if hidden.is_told else None
    started_s = perf_counter()
    twin = fit(log, out=folder / "twin.toml", jobs=1, **told)
    fit_s = perf_counter() - started_s
    agents = {name: name for name in _AGENTS if name != hidden.author}
    board = evaluate(agents, suite=twin.path, only=True, summary=True, first_seed=FIRST_VALIDATION_SEED, jobs=1)
    truth = _true_board(hidden, agents, twin.path)
    gains = {
        name: [*board.loc[name, ["gain", "gain_low", "gain_high"]], truth.gain[name], truth.gain_high[name]]
        for name in agents
    }
    failed = twin.checks.check[~twin.checks.passes].tolist()
    return {
        "hidden": hidden._asdict(),
        "gains": gains,
        "failed": failed,
        "fit_s": fit_s,
        "links": twin.links.to_dict("list"),
        "checks": twin.checks.to_dict("list"),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for number in map(int, sys.argv[2:]):
        if not (path := _WORK / f"{sys.argv[1]}-{number}.json").exists():
            result = measure(int(sys.argv[1]), number)
            with whole_file(path) as unfinished:
                unfinished.write_text(json.dumps(result), "utf-8")
