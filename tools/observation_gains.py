"""What each further observation gains: `python -m tools.observation_gains`. It resumes.

Each rule and OLLA get the same search on the same link. They then play validation seeds.
"""

from pathlib import Path
from typing import NamedTuple

from lighttune_benchmarks import evaluate
from lighttune_benchmarks.reports.text import interval, markdown_table, number
from lighttune_benchmarks.suites.suite import choose_suite
from lighttune_benchmarks.tuning.tuner import Budget, tune
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from lighttune_gym.hints import Fields

_WORK = Path("results/observations")
_BUDGET = Budget(40, 5)
_N_SEEDS = 10


class Case(NamedTuple):
    """A rule on a link."""

    agent: str
    env_id: str
    observed: Fields
    fields: Fields


_CHANNEL, _SUBBANDS = {"observe": ["channel"]}, {"observe": ["subbands"]}
_BITS = [{"observe": ["block_sinr"], "feedback_bits": bits} for bits in (2, 3, 4, 6)]
_ONE_ANTENNA: Fields = {"n_tx": 1, "n_rx": 1, "n_prb": 24, "csi_period_ms": 5.0, "episode_steps": 800}
_VIDEO: Fields = {"xr_mbps": 4.0, "n_ues": 12, "n_prb": 106, "episode_ms": 1000.0, "budget_ms": None}
_SMALL_PACKETS: Fields = {"traffic": "periodic", "packet_bytes": 120, "n_ues": 20, "n_prb": 52, "episode_ms": 1000.0}
_SMALL_PACKETS |= {"n_tx": 1, "n_rx": 1, "speed_kmh": 3.0, "interferers": 0, "snr_db": 12.0}
_RARE_REPORTS: Fields = {"csi_period_ms": 20.0, "doppler_hz": 30.0, "episode_steps": 4000}
CASES = [
    Case("olla-channel", "LinkAdapt-TDLB50-v0", _CHANNEL, _ONE_ANTENNA),
    Case("olla-channel", "LinkAdapt-TDLB50-v0", _CHANNEL, {"n_prb": 52}),
    Case("olla-subband", "LinkAdaptCell-Xr-v0", _SUBBANDS, _VIDEO),
    *(Case("olla-sinr", "LinkAdaptSlot-Siso-v0", bits, _RARE_REPORTS) for bits in _BITS),
    *(Case("olla-sinr", "LinkAdaptSlot-Interference-v0", bits, {"n_prb": 52}) for bits in _BITS),
    Case("olla-subband", "LinkAdaptCell-Xr-v0", _SUBBANDS, _SMALL_PACKETS),
]


def _tuned(agent: str, env_id: str, fields: Fields, name: str) -> str:
    out = _WORK / f"{name}.json"
    with Workers() as workers:
        tune({agent: out}, choose_suite(envs=[env_id], seeds=2, fields=fields), {}, _BUDGET, _WORK, workers)
    return f"{agent}:tuned_for={out}"


def row_of(case: Case) -> list[str]:
    """Return a case's line of the table."""
    first_alike = next(
        place for place, other in enumerate(CASES) if (other.env_id, other.fields) == (case.env_id, case.fields)
    )
    fields = case.fields | case.observed
    agents = {
        "tuned OLLA": _tuned("olla-tuned", case.env_id, case.fields, f"olla-{first_alike}"),
        case.agent: _tuned(case.agent, case.env_id, fields, f"rule-{CASES.index(case)}"),
    }
    options = {"seeds": _N_SEEDS, "first_seed": FIRST_VALIDATION_SEED, "reference": "tuned OLLA"}
    found = evaluate(agents, envs=case.env_id, fields=fields, summary=True, **options).loc[case.agent]  # type: ignore[arg-type]
    link = ", ".join([case.env_id, *(f"{name}={value}" for name, value in fields.items() if name != "observe")])
    gain = number(found.gain, "+.1%"), interval(found.gain_low, found.gain_high)
    return [case.agent, link, *gain, number(found.judged_bler, "bler")]


if __name__ == "__main__":
    rows = [["Rule", "Link", "Gain", "95% interval", "BLER"], *map(row_of, CASES)]
    print(markdown_table(rows, (0, 1)))
