"""Measures the bit-level references of the uplink and of rare errors, for `lighttune validate`. It resumes."""

from lighttune_benchmarks.validation.check import DATA
from tools.calibration.spreading import measure_spreading
from tools.calibration.tails import CHECKED, measure_tails

if __name__ == "__main__":
    measure_spreading(DATA / "spreading.jsonl")
    measure_tails(DATA / "tails.jsonl", CHECKED)
