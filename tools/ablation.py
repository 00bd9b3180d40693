"""Takes each idea out of lighttune-plus, on tuning seeds, and writes the manual's table: `python -m tools.ablation`."""

from pathlib import Path

from lighttune_benchmarks import evaluate
from lighttune_benchmarks.reports.standings import boards
from lighttune_benchmarks.run.store import read_run
from tools import pages

_AGENT = "lighttune-plus"
_FIRST_SEED = 2_800_000  # among the tuning seeds, and past those that any tuning plays
_SEEDS = {"shift": 4, "field": 6, "cell": 10}
_WITHOUT = {
    "Learning from ACKs": "learns=false",
    "Weighing old reports": "weighs_reports=false",
    "The tail": "tail_share=0",
    "Other ranks": "all_ranks=false",
    "Curiosity about them": "curiosity=0",
    "Counting HARQ": "counts_harq=false",
    "Lasting fades": "persistence=0",
    "The queue": "minds_queue=false",
}


def _table() -> pages.Table:
    columns = [["Without", *_WITHOUT]]
    variants = {idea: f"{_AGENT}:{change}" for idea, change in _WITHOUT.items()}
    for suite, seeds in _SEEDS.items():
        out = Path(f"results/ablation-{suite}")
        evaluate(variants, suite=suite, seeds=seeds, first_seed=_FIRST_SEED, only=True, reference=_AGENT, out=out)
        for board in boards(read_run(out)):
            table = board.table()
            gains = [pages.spelt_gain(table.loc[idea]) if table.gain[idea] else "" for idea in _WITHOUT]
            columns.append([pages.board_name(suite, board), *gains])
    return [list(row) for row in zip(*columns, strict=True)]


if __name__ == "__main__":
    pages.write({"ablation": _table})
