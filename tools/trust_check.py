"""Whether `lighttune-plus` can be trusted on any link and at any ceiling: `python -m tools.trust_check DRAW [AGENT]`.

It plays links that are drawn from the whole training range, with every agent's general settings. It must keep a ceiling
wherever a built-in rule does, and must not fall 2 % below `olla` where that keeps it. Draw 1 serves development.
"""

import sys
from pathlib import Path

import pandas as pd

from lighttune_benchmarks.planning.plan import Plan
from lighttune_benchmarks.statistics.board import boards
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from tools.drawn_links import ROLES, drawn_suite

_LINKS_A_ROLE, _SEEDS = 12, 3
_CEILINGS = 0.3, 0.12, 0.01, 1e-3, 1e-4
_RULES = {"ue": ["olla-tuned"], "slot": ["olla-tuned", "olla-soft", "backoff", "mean-deviation", "conformal"]}
_MOST_LOSS = 0.02
_WORK = Path("results/trust-check")


def measure(draw: int, agent: str) -> pd.DataFrame:
    """Return a row for each link and ceiling. An agent keeps a ceiling here if its mean BLER does."""
    found = []
    for role, family in ROLES.items():
        ceilings = {"bler_ceiling": _CEILINGS[0], "further_ceilings": list(_CEILINGS[1:])}
        suite = drawn_suite(role, _LINKS_A_ROLE, draw)
        suite = suite.model_copy(update={"seeds": _SEEDS, "first_seed": FIRST_VALIDATION_SEED} | ceilings)
        rules = ["olla", *_RULES[family]]
        with Workers() as workers:
            run = Plan(suite, [f"ours={agent}", *rules], workers, only=True).run(None, _WORK)
        for board in boards(run):
            for (link,), conditions in board.conditions_by("scenario").items():
                means = pd.DataFrame(board.means(conditions))
                blers, mbps = means.loc["judged_bler"], means.loc["throughput_mbps"]
                figures = {"bler": blers["ours"], "olla_bler": blers["olla"], "least_bler": blers[rules].min()}
                gain = mbps["ours"] / mbps["olla"] - 1 if mbps["olla"] else 0.0
                found.append({"role": role, "link": link, "ceiling": board.ceiling, "gain": gain} | figures)
    table = pd.DataFrame(found)
    can_be_kept, olla_keeps_it = table.least_bler <= table.ceiling, table.olla_bler <= table.ceiling
    return table.assign(
        can_be_kept=can_be_kept,
        is_above=can_be_kept & (table.bler > table.ceiling),
        olla_keeps_it=olla_keeps_it,
        is_below_olla=olla_keeps_it & (table.gain < -_MOST_LOSS),
    )


if __name__ == "__main__":
    table = measure(int(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "lighttune-plus")
    misses = table[table.is_above | table.is_below_olla]
    print(misses.iloc[:, :7].to_string(index=False, float_format="{:.3g}".format))
    counts = table.groupby("ceiling")[["can_be_kept", "is_above", "olla_keeps_it", "is_below_olla"]].sum()
    print(counts.assign(median_gain=table[table.olla_keeps_it].groupby("ceiling").gain.median().round(3)))
