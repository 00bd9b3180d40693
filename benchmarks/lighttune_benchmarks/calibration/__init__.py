"""Calibration of the block error model against Sionna's bit-level NR chain."""
