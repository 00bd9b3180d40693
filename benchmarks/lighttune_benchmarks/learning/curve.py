"""Plays checkpoints on the same episodes, and joins the trainings of each agent into one curve."""

import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from lighttune_benchmarks.api import ceiling_option, failure_messages, listed
from lighttune_benchmarks.common.console import print_table
from lighttune_benchmarks.learning.checkpoints import Checkpoint, find_checkpoints
from lighttune_benchmarks.loading.wrapping import Wrappers
from lighttune_benchmarks.planning.request import Request
from lighttune_benchmarks.reports.drawing import add_legend, draw_line, finish, save_figure
from lighttune_benchmarks.reports.folder import write_csv
from lighttune_benchmarks.reports.text import interval, number
from lighttune_benchmarks.statistics.board import Board, boards
from lighttune_benchmarks.statistics.comparison import Comparison
from lighttune_benchmarks.workers.pool import Workers
from lighttune_gym.config.fields import plain
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED
from lighttune_gym.envs.files import with_saved_copies
from lighttune_gym.hints import GivenFields

_PANEL_IN = 3.6, 2.6


def _at_steps(by_steps: Mapping[int, np.ndarray], steps: int) -> np.ndarray:
    """Return one training's figures [condition, seed], interpolated between its two nearest checkpoints."""
    before = max(saved for saved in by_steps if saved <= steps)
    after = min(saved for saved in by_steps if saved >= steps)
    share = (steps - before) / max(after - before, 1)
    return (1 - share) * by_steps[before] + share * by_steps[after]


def _points(board: Board, checkpoints: Sequence[Checkpoint]) -> Iterator[dict[str, Any]]:
    """Yield one agent's, at each number of steps that all its trainings have reached."""
    scores, blers = board.figures.column(board.measure.column), board.figures.column("judged_bler")
    trainings: dict[str, dict[int, np.ndarray]] = {}
    for one in checkpoints:
        trainings.setdefault(one.training, {})[one.steps] = np.array([scores[one.label][0], blers[one.label][0]])
    first, last = max(map(min, trainings.values())), min(map(max, trainings.values()))
    for steps in sorted({one.steps for one in checkpoints if first <= one.steps <= last}):
        own_scores, own_blers = np.stack([_at_steps(by_steps, steps) for by_steps in trainings.values()], axis=1)
        comparison = board.compared({"own": own_scores, "reference": scores[board.reference]})
        of_bler = Comparison({"own": own_blers})
        point = {"steps": steps, "trainings": len(trainings), "score": comparison.means.get("own", np.nan)}
        point |= zip(("gain", "gain_low", "gain_high"), comparison.gain("own", "reference"), strict=True)
        point["bler"] = of_bler.means.get("own", np.nan)
        yield point | dict(zip(("bler_low", "bler_high"), np.clip(of_bler.interval("own"), 0, 1), strict=True))


def _table(board: Board, checkpoints: Sequence[Checkpoint]) -> pd.DataFrame:
    played = [one for one in checkpoints if one.label in board.figures.agents]
    rows = [
        {"agent": curve, "family": board.family, "measure": board.measure.column, **point}
        for curve in dict.fromkeys(one.curve for one in played)
        for point in _points(board, [one for one in played if one.curve == curve])
    ]
    return pd.DataFrame(rows)


def _figure(tables: Sequence[tuple[Board, pd.DataFrame]]) -> Figure:
    figure = Figure(figsize=(2 * _PANEL_IN[0], len(tables) * _PANEL_IN[1] + 0.4), layout="constrained")
    for (board, table), (gains, blers) in zip(tables, figure.subplots(len(tables), 2, squeeze=False), strict=True):
        for place, (agent, points) in enumerate(table.groupby("agent", sort=False)):
            for axes, name in (gains, "gain"), (blers, "bler"):
                band = points[f"{name}_low"], points[f"{name}_high"]
                draw_line(axes, place, str(agent), points.steps, points[name], band)
        gains.axhline(0, color="grey", linewidth=0.8)
        if board.ceiling:
            blers.axhline(board.ceiling, color="grey", linewidth=0.8, linestyle=":")
        for axes, quantity in (gains, f"Gain over {board.reference}"), (blers, "BLER"):
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            finish(axes, xlabel="Training steps", ylabel=quantity)
        gains.set_title(board.title, loc="left", fontsize=9)
    add_legend(figure, figure.axes[0], 2 * _PANEL_IN[0])
    return figure


def print_points(points: pd.DataFrame) -> None:
    """Print a table for each curve."""
    for (agent, family), of_curve in points.groupby(["agent", "family"], sort=False):
        rows = [["Steps", "Gain", "95% interval", "BLER"]]
        for point in of_curve.to_dict("records"):
            gain = number(point["gain"], "+.1%"), interval(point["gain_low"], point["gain_high"])
            rows.append([f"{point['steps']:,}", *gain, number(point["bler"], "bler")])
        n_trainings = int(of_curve.trainings.iloc[0])
        print_table(f"{agent}, {family} family, {n_trainings} training{'s' * (n_trainings > 1)}", rows)


def play_curves(
    curves: Sequence[tuple[str | None, Any]], request: Request, workers: Workers, out: Path | None, command: str | None
) -> tuple[pd.DataFrame, Path]:
    """Return the points, and the folder that has them as learning.csv, learning.png and learning.pdf."""
    checkpoints = find_checkpoints(curves)
    # A curve tempts one to pick its best checkpoint, so it leaves the test seeds unseen.
    first_seed = FIRST_VALIDATION_SEED if request.first_seed is None else request.first_seed
    agents = [(one.label, one.agent) for one in checkpoints]
    plan = replace(request, agents=agents, only=True, first_seed=first_seed).plan(workers, command)
    with plan.open(out) as store:
        run = plan.complete(store)
        if failures := failure_messages(run):
            raise ValueError(failures[0])
        at_ceiling = [board for board in boards(run) if board.ceiling == plan.suite.bler_ceiling]
        tables = [(board, table) for board in at_ceiling if len(table := _table(board, checkpoints))]
        points = pd.concat([table for _, table in tables], ignore_index=True)
        with store.folder.writing() as stage:
            write_csv(points, stage / "learning.csv")
            save_figure(partial(_figure, tables), stage / "learning")
        for agent in points.agent[points.trainings == 1].unique():
            warnings.warn(f"{agent} has one training, so its intervals are over the seeds alone", stacklevel=2)
        return points, store.folder.path


def learning_curve(
    checkpoints: Any,
    *,
    suite: str | Path | None = None,
    envs: str | Path | Sequence[str | Path] | None = None,
    snr_db: float | Sequence[float] | None = None,
    seeds: int | None = None,
    first_seed: int | None = None,
    fields: GivenFields | None = None,
    reference: str | None = None,
    bler_ceiling: float | str | None = "suite",
    wrappers: Wrappers | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Do what `lighttune learning-curve` does, and return the rows of `learning.csv`. The rest is as for `evaluate`.

    Args:
        checkpoints: A pattern of files, or a list of patterns; or a dict by name, of a pattern or of a list that has
            for each training a dict of agents by their steps.
        first_seed: By default the first validation seed.
    """
    curves = (
        list(checkpoints.items()) if isinstance(checkpoints, Mapping) else [(None, one) for one in listed(checkpoints)]
    )
    with Workers(plain(jobs)) as workers, tempfile.TemporaryDirectory(prefix="lighttune-") as scratch:
        request = Request(
            wrappers=wrappers,
            suite=suite,
            envs=listed(envs),
            snr_db=listed(plain(snr_db)),
            seeds=plain(seeds),
            first_seed=plain(first_seed),
            fields=with_saved_copies(fields or {}, Path(scratch)),
            bler_ceiling=ceiling_option(bler_ceiling),
            reference=reference,
        )
        return play_curves(curves, request, workers, Path(out or Path(scratch, "run")), None)[0]
