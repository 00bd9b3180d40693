"""The ranges of episode seeds, which never meet. Test seeds count from 0."""

__all__ = ["FIRST_TRAINING_SEED", "FIRST_TUNING_SEED", "FIRST_VALIDATION_SEED", "first_training_seed"]

FIRST_TUNING_SEED = 2_000_000
FIRST_VALIDATION_SEED = 3_000_000
FIRST_TRAINING_SEED = 1_000_000_000
_SEEDS_PER_TRAINING = 1_000_000_000


def first_training_seed(training: int = 0) -> int:
    """Return the first episode seed of the training with that number."""
    return FIRST_TRAINING_SEED + training * _SEEDS_PER_TRAINING
