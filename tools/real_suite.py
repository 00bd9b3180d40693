"""Fits the suite `real`, and writes its checks: `python -m tools.real_suite FOLDER`. It resumes after each log.

The folder has the logs as tables with a row for each block. The first two thirds of each capture are fitted, and the
last third is the check.
"""

import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import tomli_w

from lighttune_benchmarks import fit
from lighttune_benchmarks.suites.suite import SUITES
from lighttune_gym.hints import Fields

_WORK = Path("results/real")
_CHECKS = Path(__file__).resolve().parents[1] / "docs/real-checks.csv"
_LINKS_OF_EACH = 4


class RealLog(NamedTuple):
    """A public log.

    Attributes:
        capture: The column that tells its captures apart, if it has several.
        held: What is known of its carrier and its traffic.
    """

    name: str
    file: str
    capture: str | None
    held: Fields
    source: str


_LTE: Fields = {"scs_khz": 15, "mcs_table": 1}
# A packet comes every 10 ms, and takes two grants of the whole band.
_TESTBED: Fields = {"scs_khz": 30, "mcs_table": 1, "tdd_pattern": "DDDDU", "n_prb": 20, "least_grant_prbs": 20}
_TESTBED |= {"traffic": "periodic", "period_ms": 10, "packet_bytes": 1950}
LOGS = [
    RealLog(
        "NR downlink",
        "nr_commercial_downlink.csv.gz",
        "capture",
        {"scs_khz": 15},
        "github.com/PrincetonUniversity/NR-Scope, demo_script/t_mobile1_*.csv",
    ),
    RealLog(
        "LTE uplink",
        "lte_commercial_uplink.csv.gz",
        "ue",
        _LTE,
        "github.com/lgs96/mobileinsight_core, examples/final_evaluation",
    ),
    RealLog(
        "NR testbed uplink", "nr_testbed_uplink.csv.gz", "ue", _TESTBED, "github.com/samiemostafavi/edaf, res.parquet"
    ),
    RealLog(
        "LTE downlink",
        "lte_mobileinsight_data_sample.csv",
        None,
        _LTE | {"n_rx": 4},
        "github.com/mobile-insight/mobileinsight-core, examples/logs/data_sample.qmdl",
    ),
]
_HEAD = """# Written by `python -m tools.real_suite`. Each scenario is a simulation that was fitted to a public log.
# docs/advice.md says how well each fits. The logs are from:
"""
_SUITE = {
    "format_version": 1,
    "name": "real",
    "version": 1,
    "description": "Links that were fitted to public logs of real networks",
    "agents": [
        *("illa", "olla", "olla-tuned", "olla-sessions", "salad-tuned", "oai-tuned", "srsran-tuned"),
        *("lighttune", "lighttune-plus", "genie"),
    ],
    "reference": "olla-tuned",
    "overall": "geometric",
    "best_classical": True,
    "tuned_for": "real",
    "seeds": 10,
    "first_seed": 4_100_000,
    "most_warm_up_share": 0.3,
}


def is_early(rows: pd.DataFrame, log: RealLog) -> pd.Series:
    """Return for each row whether it is among the first two thirds of its capture, on which we develop."""
    by_capture = rows.groupby(rows[log.capture] if log.capture else lambda _: 0)
    return 3 * by_capture.cumcount() < 2 * by_capture[rows.columns[0]].transform("size")


def _fitted(log: RealLog, folder: Path) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return a log's twin, as its file has it, and its checks."""
    twin_path, checks_path = (_WORK / f"{log.name}.{ending}" for ending in ("toml", "csv"))
    if not checks_path.exists():
        rows = pd.read_csv(folder / log.file)
        early = is_early(rows, log)
        twin = fit(rows[early], fields=log.held, check=rows[~early], out=twin_path)
        print(log.name, twin.verdict, twin.notes[-1])
        twin.checks.to_csv(checks_path, index=False)
    return tomllib.loads(twin_path.read_text("utf-8")), pd.read_csv(checks_path)


def _scenarios(log: RealLog, twin: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "env": link["env"],
            "name": f"{log.name} {number}",
            "warm_up_ms": twin["warm_up_ms"],
            "fields": twin["fields"] | link["fields"],
        }
        for number, link in enumerate(twin["scenarios"][:_LINKS_OF_EACH], 1)
    ]


if __name__ == "__main__":
    found = [(log, *_fitted(log, Path(sys.argv[1]))) for log in LOGS]
    scenarios = [scenario for log, twin, _ in found for scenario in _scenarios(log, twin)]
    sources = "".join(f"# - {log.name}: {log.source}\n" for log in LOGS)
    (SUITES / "real.toml").write_text(_HEAD + sources + tomli_w.dumps(_SUITE | {"scenarios": scenarios}), "utf-8")
    checks = pd.concat({log.name: checks for log, _, checks in found}, names=["log"]).droplevel(1)
    checks.to_csv(_CHECKS, float_format="%.4g")
