"""Whether `fit` and `advise` are right where the truth is known: `python -m tools.hidden_links DRAW COUNT`.

Each link is drawn from the whole training range, with every field fixed. A rule writes its log, and the fit is told
only the carrier. The manual reports draw 4, and the ones below it are for development. What is measured of each link
is kept in tools/data/hidden_links, from which the command resumes. Empty that folder after a change.
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import t

from lighttune_agents import names
from lighttune_agents.protocol.training_links import mixed_link
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks import advise, evaluate, fit, simulate_log
from lighttune_benchmarks.suites.suite import load_suite, without_idle
from lighttune_benchmarks.twin.carrier import PLAIN_ENV
from lighttune_gym import scenario_of
from lighttune_gym.config.ceiling import USUAL_CEILING
from lighttune_gym.config.plausibility import OF_AN_EPISODE
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from lighttune_gym.hints import Fields

_WORK, _MEASURED = Path("results/hidden"), Path(__file__).parent / "data/hidden_links"
_RANDOM = "LinkAdaptSlot-Random-v0"
_N_BLOCKS = 20_000
_TRUE_ERROR = 0.005  # Seeds are added until the true gains have this standard error.
_FIRST_TRUE_SEEDS, _MOST_TRUE_SEEDS = 10, 60
# Each author, and whether the fit is told it.
_AUTHORS = [("olla", True), ("srsran", True), ("olla:bler_target=0.06,step_db=0.6", False), ("salad-tuned", True)]
_AUTHORS += [("olla", False), ("oai", True), ("lighttune-plus", True)]
# Each episode has so many of these, however long it is. A long log and the short episodes would then be of two links.
_BY_EPISODE = {"episode_steps", "switches", "blockages", "blockage_ms", "path_loss_swing_db"}
_SHUFFLED_SHARE = 0.3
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
    fields = {name: getattr(scenario, name) for name in sorted({*scenario.model_fields_set, "snr_db"} - _BY_EPISODE)}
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
    options: dict[str, Any] = {"suite": path, "fields": fields, "first_seed": FIRST_VALIDATION_SEED + 1000, "jobs": 1}
    n_seeds = _FIRST_TRUE_SEEDS
    while True:
        board = evaluate({_TRUTH: hidden.author} | agents, seeds=n_seeds, summary=True, **options)
        standard_error = (board.gain_high - board.gain).mean() / t.ppf(0.975, n_seeds - 1)
        if standard_error <= _TRUE_ERROR or n_seeds == _MOST_TRUE_SEEDS:
            return board
        n_seeds = min(round(1.3 * n_seeds * (standard_error / _TRUE_ERROR) ** 2), _MOST_TRUE_SEEDS)


def _told(hidden: Hidden) -> dict[str, Any]:
    return {"env": PLAIN_ENV, "fields": hidden.carrier, "policy": hidden.author if hidden.is_told else None, "jobs": 1}


def measure(draw: int, number: int) -> dict[str, Any]:
    """Return what has come of one link. The truth is played by every rival, as tuned on the twin and as shipped."""
    hidden = draw_link(draw, number)
    advice = advise(hidden.log(FIRST_VALIDATION_SEED + number), out=_WORK / f"{draw}-{number}", **_told(hidden))
    checks = advice.twin.checks
    found = {"hidden": hidden._asdict(), "failed": checks.check[~checks.passes].tolist()}
    if advice.table.empty:
        return found
    table = advice.table.set_index("agent").drop(advice.twin.reference)
    shipped = {f"{name} as shipped": name for name, spec in table.spec.items() if spec != name and name in names()}
    truth = _true_board(hidden, table.spec.to_dict() | shipped, advice.twin.path)
    gains = table[["gain", "gain_low", "gain_high"]].assign(true=truth.gain, true_high=truth.gain_high)
    found["gains"] = gains.to_dict("list") | {"agent": gains.index.tolist()}
    if advice.best is not None:
        advised = truth.loc[_TRUTH if advice.best.agent == advice.twin.reference else advice.best.agent]
        best_mbps = truth.throughput_mbps[truth.judged_bler <= USUAL_CEILING].max()
        found |= {
            "advised": advice.best.agent,
            "bler": advised.judged_bler,
            "loss": 1 - advised.throughput_mbps / best_mbps,
        }
    return found


def measure_shuffled(draw: int, number: int) -> dict[str, Any]:
    """Return the checks that fail where some of a log's outcomes, drawn at random, are shuffled among themselves."""
    hidden = draw_link(draw, number)
    log = hidden.log(FIRST_VALIDATION_SEED + number)
    rng = np.random.default_rng(number)
    chosen = np.flatnonzero((rng.random(len(log)) < _SHUFFLED_SHARE) & (log.attempt == 1))
    log.loc[chosen, "ack"] = rng.permutation(log.ack[chosen])
    checks = fit(log, out=_WORK / f"{draw}-{number}-shuffled.toml", **_told(hidden)).checks
    return {"bler": 1 - log.ack.mean(), "failed": checks.check[~checks.passes].tolist()}


def _kept(work: Callable[[int, int], dict[str, Any]], draw: int, number: int) -> dict[str, Any]:
    path = _MEASURED / f"{work.__name__}-{draw}-{number}.json"
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            result = work(draw, number)
        with whole_file(path) as unfinished:
            unfinished.write_text(json.dumps(result), "utf-8")
    return json.loads(path.read_text("utf-8"))


def _print_summary(links: list[dict[str, Any]], shuffled: list[dict[str, Any]]) -> None:
    gains = pd.concat(pd.DataFrame(link["gains"]) for link in links if "gains" in link).dropna()
    errors, widths = 100 * (gains.gain - gains.true).abs(), 100 * (gains.gain_high - gains.gain_low)
    n_refused = sum("gains" not in link for link in links)
    covered = gains.true.between(gains.gain_low - 1e-4, gains.gain_high + 1e-4).mean() * (1 - n_refused / len(links))
    n_right = sum(link.get("loss", 1) <= 0.02 and not link["bler"] > USUAL_CEILING for link in links)
    print(f"{len(links)} links, of which {n_refused} were refused.")
    print(f"A gain's error: {errors.mean():.1f} points on average, with a median of {errors.median():.1f}.")
    print(f"The true gains' intervals: ±{100 * (gains.true_high - gains.true).mean():.1f} points on average.")
    print(f"Covered, with refusals as misses: {covered:.1%}. Width: {widths.mean():.1f}, median {widths.median():.1f}.")
    print(f"Advice within the ceiling and within 2 % of the best: {n_right} of {len(links)}.")
    print(f"Shuffled logs refused: {sum(bool(log['failed']) for log in shuffled)} of {len(shuffled)}.")


if __name__ == "__main__":
    draw, count = map(int, sys.argv[1:3])
    calls = [delayed(_kept)(measure, draw, number) for number in range(count)]
    calls += [delayed(_kept)(measure_shuffled, draw, number) for number in range(count // 5)]
    found = Parallel(-1, batch_size=1)(calls)
    _print_summary(found[:count], found[count:])
