"""Scores the predictors on the public logs, and writes the manual's tables: `python -m tools.real_logs FOLDER`.

A figure in brackets is of the last third of each capture alone. With `early` after the folder, only the first two
thirds are played; develop with that. The folder holds the logs that tools/real_suite.py names.
"""

import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from lighttune_benchmarks.playing.metrics import ALARM_BLER
from lighttune_benchmarks.scoring import baselines
from lighttune_benchmarks.scoring.scoring import builders_of, predictions
from lighttune_benchmarks.scoring.tally import Tally, with_interval
from lighttune_gym.logs.blocks import BlockLog, Carrier
from lighttune_gym.logs.options import checked_options
from tools import pages
from tools.real_suite import LOGS, RealLog, is_early

_DELAY_MS = 8.0
_PERIOD_BLOCKS = 20
_RIVALS = ("lighttune-plus", "lighttune", "grid-filter", "thompson", "salad", "olla")
_BY_ADAM = "lighttune:tuned_for=none,rule=adam,negatives=hard"
_LIGHTTUNE = f"{_BY_ADAM},learning_rate=0.001"
_CONTROL = "backprop-tune-broad:tuned_for=none"
_EXPERIMENT = {
    "LightTune, frozen": f"{_LIGHTTUNE},frozen=true",
    "LightTune, only the weights tuned": f"{_LIGHTTUNE},follows=false",
    "LightTune, only the calibration followed": f"{_BY_ADAM},learning_rate=0",
    "LightTune, tuned": _LIGHTTUNE,
    "Backpropagation, frozen": f"{_CONTROL},frozen=true",
    "Backpropagation, tuned": _CONTROL,
}


def _predicted(log: RealLog, folder: Path, only_early: bool) -> pd.DataFrame:
    """Return for each block its link, its outcome, whether it is of a last third, and each predictor's chance."""
    rows = pd.read_csv(folder / log.file)
    early = is_early(rows, log)
    agents = builders_of({name: name for name in _RIVALS} | _EXPERIMENT)
    carrier = Carrier(log.held["scs_khz"], log.held.get("mcs_table"), None)
    options = checked_options(None, None, None, None)
    with closing(BlockLog(rows[early] if only_early else rows, options, carrier, late_ms=_DELAY_MS)) as read:
        blocks, chances = map(np.concatenate, zip(*predictions(read, agents, _DELAY_MS), strict=True))
        times_ms = rows.time_ms.min() + (blocks["slot"] - read.first_slot) * read.clock.slot_ms
    # Captures follow each other in time, so the latest row until a block's time tells its part.
    in_order = early[rows.time_ms.sort_values(kind="stable").index]
    places = np.sort(rows.time_ms).searchsorted(times_ms, "right") - 1
    table = pd.DataFrame(chances, columns=[*baselines.NAMES, *agents])
    is_late = False if only_early else ~in_order.to_numpy()[places]
    return table.assign(link=blocks["link"], nack=~blocks["ack"], is_late=is_late)


def _skill(blocks: pd.DataFrame, agent: str) -> str:
    losses = []
    for name in agent, "constant":
        tally = Tally()
        tally.add(blocks[name].to_numpy(), blocks.nack.to_numpy())
        losses.append(tally.figures()["log_loss"])
    skill, _, high = with_interval("", 100 * (1 - losses[0] / losses[1])).values()
    return f"{skill:.1f} ± {high - skill:.1f}"


def _periods(blocks: pd.DataFrame) -> pd.DataFrame:
    """Return the means over each link's whole periods."""
    by_period = blocks.groupby([blocks.link, blocks.groupby("link").cumcount() // _PERIOD_BLOCKS])
    return by_period.mean()[by_period.size() == _PERIOD_BLOCKS]


def _error(blocks: pd.DataFrame, agent: str) -> str:
    periods = _periods(blocks[["link", "nack", agent]])
    return f"{100 * (periods[agent] - periods.nack).abs().mean():.1f}"


def _false_alarms(blocks: pd.DataFrame, agent: str) -> str:
    periods = _periods(blocks[["link", "nack", agent]])
    return f"{100 * (periods[agent][periods.nack <= ALARM_BLER] > ALARM_BLER).mean():.1f}"


def _tables(by_log: dict[str, pd.DataFrame]) -> pages.Tables:
    def table(title: str, agents: list[str], figure: Callable[[pd.DataFrame, str], str]) -> pages.Table:
        def cell(blocks: pd.DataFrame, agent: str) -> str:
            late = blocks[blocks.is_late]
            return figure(blocks, agent) + (f" ({figure(late, agent).split()[0]})" if len(late) else "")

        names = [agent if agent in _EXPERIMENT else f"`{agent}`" for agent in agents]
        rows = [[cell(blocks, agent) for blocks in by_log.values()] for agent in agents]
        return [[title, *by_log], *([name, *row] for name, row in zip(names, rows, strict=True))]

    return {
        "real-skill": lambda: table("Skill, %", ["logistic", *_RIVALS], _skill),
        "experiment-skill": lambda: table("Skill, %", [*_EXPERIMENT], _skill),
        "experiment-error": lambda: table("A period's error, points", [*_EXPERIMENT, "constant"], _error),
        "experiment-alarms": lambda: table("False alarms, %", [*_EXPERIMENT, "constant"], _false_alarms),
    }


if __name__ == "__main__":
    only_early = sys.argv[2:] == ["early"]
    pages.write(_tables({log.name: _predicted(log, Path(sys.argv[1]), only_early) for log in LOGS}))
