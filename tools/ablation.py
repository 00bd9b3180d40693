"""Takes each idea out of lighttune-plus, on tuning seeds, and writes the manual's table: `python -m tools.ablation`."""

from pathlib import Path
from typing import Any

from lighttune_benchmarks import evaluate
from lighttune_benchmarks.results.store import read_run
from lighttune_benchmarks.statistics.board import boards
from lighttune_benchmarks.statistics.standings import standings_table
from lighttune_gym.config.ceiling import spelt_bler
from tools import pages

_AGENT = "lighttune-plus"
_FIRST_SEED = 2_800_000  # among the tuning seeds, and past those that any tuning plays
# Lasting fades matter at a loose ceiling. The margin for rare errors needs many links, which tools/trust_check.py has.
_RUNS: list[dict[str, Any]] = [
    {"suite": "shift", "seeds": 4},
    {"suite": "field", "seeds": 6},
    {"suite": "cell", "seeds": 16, "envs": ["LinkAdaptCell-Ftp-v0", "Cell-Xr 6 users"]},
    {"suite": "network", "seeds": 6, "envs": ["LinkAdaptCell-Sessions-v0", "LinkAdaptCell-NetworkFtp-v0"]},
    {"suite": "shift", "seeds": 6, "envs": ["LinkAdapt-Interference-v0"], "bler_ceiling": 0.3},
]
_WITHOUT = {
    "Learning from ACKs": "learns=false",
    "The calibration": "calibrates=false",
    "Weighing old reports": "weighs_reports=false",
    "Other ranks": "all_ranks=false",
    "Counting HARQ": "counts_harq=false",
    "Lasting fades": "persistence=0",
    "The queue": "minds_queue=false",
}


def _table() -> pages.Table:
    columns = [["Without", *_WITHOUT]]
    variants = {idea: f"{_AGENT}:{change}" for idea, change in _WITHOUT.items()}
    for number, run in enumerate(_RUNS):
        out = Path(f"results/ablation-{number}")
        evaluate(variants, **run, first_seed=_FIRST_SEED, only=True, reference=_AGENT, out=out)
        for board in boards(read_run(out)):
            table = standings_table(board)
            gains = [pages.spelt_gain(table.loc[idea]) if table.gain[idea] else "" for idea in _WITHOUT]
            alone = f"`{board.rows.scenario.iloc[0]}` within {spelt_bler(board.ceiling or 1, 2)}"
            columns.append([alone if "bler_ceiling" in run else pages.board_name(run["suite"], board), *gains])
    return [list(row) for row in zip(*columns, strict=True)]


if __name__ == "__main__":
    pages.write({"ablation": _table})
