"""Calibrates the error model against Sionna's bit-level chain."""

from pathlib import Path

from lighttune_agents import require
from lighttune_benchmarks.calibration.fit import fit
from lighttune_benchmarks.calibration.information import write_information
from lighttune_benchmarks.calibration.measure import POINTS_PATH, grid, measure_missing, read_points
from lighttune_benchmarks.console import progress_bar
from lighttune_gym.phy.information import INFORMATION_PATH
from lighttune_gym.phy.waterfall import FIT_PATH


def calibrate(folder: Path, jobs: int) -> dict[int, float]:
    """Write the information curves, the measured points and the fit; return the fit's errors in dB."""
    points, total = folder / POINTS_PATH.name, len(grid())
    if (done := len(read_points(points))) < total:
        require("calibration")
    folder.mkdir(parents=True, exist_ok=True)
    write_information(folder / INFORMATION_PATH.name)
    with progress_bar("Waterfalls") as show:
        show(done, total)
        for count, _ in enumerate(measure_missing(points, jobs), done + 1):
            show(count, total)
    return fit(read_points(points), folder / FIT_PATH.name)
