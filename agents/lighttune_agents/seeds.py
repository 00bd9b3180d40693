"""The ranges of episode seeds, which never meet. Test seeds count from 0."""

FIRST_TUNING_SEED = 2_000_000
FIRST_VALIDATION_SEED = 3_000_000
FIRST_TRAINING_SEED = 1_000_000_000
SEEDS_PER_TRAINING = 1_000_000_000
