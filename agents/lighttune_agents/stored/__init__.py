"""What is kept on disk: weights, tunings, and the one way to write them and everything else."""
