"""The ranges of episode seeds, which never meet.

Those below a million are left to users' own trainings. A vector env adds each link's number to its seed, so the test
seeds lie well clear of them.
"""

import hashlib
import secrets

__all__ = [
    "FIRST_TEST_SEED",
    "FIRST_TRAINING_SEED",
    "FIRST_TUNING_SEED",
    "FIRST_VALIDATION_SEED",
    "agent_seed",
    "first_training_seed",
    "fresh_seed",
    "use_of",
]

FIRST_TUNING_SEED = 2_000_000
FIRST_VALIDATION_SEED = 3_000_000
FIRST_TEST_SEED = 4_000_000
FIRST_TRAINING_SEED = 1_000_000_000
_SEEDS_PER_TRAINING = 1_000_000_000
_FIRST_FRESH_SEED = 2**61
FIRST_SEEDS = {"training": 0, "tuning": FIRST_TUNING_SEED, "testing": FIRST_TEST_SEED}


def use_of(seed: int | None) -> str:
    """Return what a seed is for: "training", "tuning" or "testing"."""
    if seed is None or seed < FIRST_TUNING_SEED or FIRST_TRAINING_SEED <= seed < _FIRST_FRESH_SEED:
        return "training"
    return "tuning" if seed < FIRST_TEST_SEED else "testing"


def first_training_seed(training: int = 0) -> int:
    """Return the first episode seed of the training with that number."""
    return FIRST_TRAINING_SEED + training * _SEEDS_PER_TRAINING


def fresh_seed() -> int:
    """Return a first seed that no one has played, or can guess. It lies above those of every training."""
    return _FIRST_FRESH_SEED + secrets.randbelow(2**60)


def agent_seed(episode_seed: int) -> int:
    """Return the seed that agents get. It is a short hash, so the episode's own can only be guessed."""
    return int.from_bytes(hashlib.blake2s(f"agent {episode_seed}".encode(), digest_size=4).digest()) >> 1
