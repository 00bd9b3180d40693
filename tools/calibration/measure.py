"""Measures waterfalls over a grid of code blocks. Each is appended to a file as it ends, so a run resumes."""

import json
import multiprocessing
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from lighttune_gym.nr import CodeBlock, mcs_schemes, transport_block
from lighttune_gym.phy.information import capacity_limit_db

POINTS_PATH = Path(__file__).parent / "data" / "points.jsonl"
_INFO_BITS = (40, 110, 300, 700, 1700, 3800, 4400, 8448)
_ROUNDS = 5


def grid() -> list[tuple[CodeBlock, int]]:
    """Return (block, transmissions): every scheme of the four tables at eight sizes, and each with one HARQ depth."""
    schemes = sorted({scheme for table in (1, 2, 3, 4) for scheme in mcs_schemes(table).values()})
    points = set()
    for row, scheme in enumerate(schemes):
        allocations = [(1, n_re) for n_re in range(12, 132, 6)] + [(n_prb, 132) for n_prb in range(1, 600)]
        blocks = [transport_block(scheme, n_prb=n, rank=1, data_re_per_prb=n_re).code_block for n, n_re in allocations]
        blocks = [block for block in blocks if block.info_bits <= 0.95 * block.coded_bits]
        for column, wanted_bits in enumerate(_INFO_BITS):
            block = min(blocks, key=lambda block: abs(block.info_bits - wanted_bits))
            points |= {(block, n) for n in (1, 2, 3, 4) if n == 1 or (row + column + n) % 3 == 0}
    # Shuffled, so that the time left can be told from the time taken.
    return random.Random(0).sample(sorted(points), len(points))


def log_likelihood(trials: np.ndarray, half_db: np.ndarray, width_db: np.ndarray | float) -> np.ndarray:
    """Score probit waterfalls on trials [..., level, (sinr_db, blocks, failures)]."""
    z = (trials[..., 0] - half_db[..., None]) / np.asarray(width_db)[..., None]
    return np.sum(trials[..., 2] * log_ndtr(-z) + (trials[..., 1] - trials[..., 2]) * log_ndtr(z), axis=-1)


def measure(point: tuple[CodeBlock, int]) -> dict[str, Any]:
    """Close in on one waterfall: each round sends blocks at four SINRs around the present estimate."""
    from tools.calibration.chain import BitLevelChain

    block, transmissions = point
    chain = BitLevelChain(block, transmissions)
    rng = np.random.default_rng([*block, transmissions])
    each = int(np.clip(5000 // block.info_bits, 1, 24))
    # These guesses only place the trials; the fit does not use them.
    width_db = (7.0 if transmissions > 1 else 9.0) / np.sqrt(block.info_bits)
    guess_db = capacity_limit_db(block, transmissions) + 0.9
    candidates_db = guess_db + np.linspace(-6, 12, 1801)
    log_prior = -2 * np.log1p((candidates_db - guess_db) ** 2)
    trials: list[list[float]] = []
    for _ in range(_ROUNDS):
        score = log_prior + (log_likelihood(np.array(trials), candidates_db, width_db) if trials else 0)
        belief = np.cumsum(np.exp(score - score.max()))
        levels_db = np.interp(np.array([0.1, 0.35, 0.65, 0.9]) * belief[-1], belief, candidates_db)
        levels_db = np.round(levels_db + width_db * np.array([-0.9, -0.3, 0.3, 1.1]), 2)
        failures = chain.fails(np.repeat(levels_db, each), rng).reshape(4, each).sum(axis=1)
        trials += [[float(level), each, int(failed)] for level, failed in zip(levels_db, failures, strict=True)]
    return {**block._asdict(), "transmissions": transmissions, "trials": trials}


def read_points(path: Path) -> dict[tuple[CodeBlock, int], np.ndarray]:
    """Return the trials of each measured point. A last line that was cut off is measured again."""
    rows = map(json.loads, path.read_text("utf-8").split("\n")[:-1] if path.exists() else [])
    return {
        (CodeBlock(*(row[name] for name in CodeBlock._fields)), row["transmissions"]): np.array(row["trials"])
        for row in rows
    }


def measure_missing(path: Path, jobs: int) -> Iterator[None]:
    """Measure what `path` lacks, yielding after each point."""
    done = read_points(path)
    missing = [point for point in grid() if point not in done]
    if not missing:
        return
    with path.open("ab") as file, multiprocessing.get_context("spawn").Pool(jobs) as pool:
        file.truncate(path.read_bytes().rfind(b"\n") + 1)
        for row in pool.imap(measure, missing):
            file.write(json.dumps(row, separators=(",", ":")).encode() + b"\n")
            file.flush()
            yield
