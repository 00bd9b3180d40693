"""Keeps some rules' BLERs at a ceiling of 1e-4, by seed, on which the tests check the bound's coverage."""

from pathlib import Path

import numpy as np

from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks import evaluate

_FIRST_SEED = 2_500_000  # among the tuning seeds, and past those that any tuning plays

if __name__ == "__main__":
    run = {"suite": "reliability", "bler_ceiling": 1e-4, "first_seed": _FIRST_SEED, "seeds": 600, "out": "results/rare"}
    rows = evaluate(**run)  # type: ignore[arg-type]
    blers = rows.expected_bler.where(rows.floor_bler <= 1e-4).groupby([rows.agent, rows.scenario, rows.seed]).mean()
    with whole_file(Path(__file__).parents[1] / "tests/data/rare_blers.npz") as partial:
        np.savez_compressed(partial, blers=blers.unstack().to_numpy(np.float32))
