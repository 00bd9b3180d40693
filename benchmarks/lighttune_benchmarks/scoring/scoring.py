"""Reads a log, takes the predictors through it, and reports."""

import copy
import math
import numbers
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lighttune_agents.stored.writing import claimed_folder
from lighttune_benchmarks.common.console import console
from lighttune_benchmarks.common.options import storable
from lighttune_benchmarks.planning.loader import load_agent
from lighttune_benchmarks.scoring import baselines
from lighttune_benchmarks.scoring.links import LoggedLinks
from lighttune_benchmarks.scoring.playing import Builders, Players
from lighttune_benchmarks.scoring.report import FILES, Scored, write_report
from lighttune_benchmarks.scoring.scores import findings, scores_of
from lighttune_benchmarks.scoring.tally import Tally
from lighttune_gym.logs.blocks import DIRECTIONS, BlockLog, Carrier
from lighttune_gym.logs.log import naming_the_log
from lighttune_gym.logs.options import checked_options

_MAX_DELAY_MS = 100


def builders_of(agents: Any) -> Builders:
    """Every link gets a new agent, or a copy of the given one."""
    listed = agents if isinstance(agents, list | tuple) else [agents]
    builders: dict[str, Any] = {}
    for label, agent in agents.items() if isinstance(agents, Mapping) else ((None, agent) for agent in listed):
        if isinstance(agent, str) and agent in baselines.NAMES:
            continue
        config = load_agent(agent) if isinstance(agent, str) else None
        label = str(label or (config.label if config else type(agent).__name__))
        build = config.build if config else partial(copy.deepcopy, agent)
        if label in (*builders, *baselines.NAMES):
            raise ValueError(f"two agents are both called {label!r}; rename one, as in NAME=SPEC")
        if not hasattr(built := build(), "bler_of") or not getattr(getattr(built, "events", None), "bler_of", True):
            raise ValueError(f"agent {label!r} must have a method bler_of(action) to be scored, and has none")
        builders[label] = build
    return builders


def _check(delay_ms: Any, skip_ms: Any, carrier: Carrier) -> None:
    if not (isinstance(delay_ms, numbers.Real) and 0 <= float(delay_ms) <= _MAX_DELAY_MS):
        raise ValueError(f"delay_ms must be a number of milliseconds from 0 to {_MAX_DELAY_MS}, got {delay_ms!r}")
    if not (isinstance(skip_ms, numbers.Real) and 0 <= float(skip_ms) < math.inf):
        raise ValueError(f"skip_ms must be a number of milliseconds from 0, got {skip_ms!r}")
    if carrier.scs_khz not in (None, 15, 30, 60, 120):
        raise ValueError(f"scs_khz must be 15, 30, 60 or 120 kHz, got {carrier.scs_khz!r}")
    if carrier.mcs_table not in (None, 1, 2, 3, 4):
        raise ValueError(f"mcs_table must be a table number from 1 to 4, got {carrier.mcs_table!r}")
    if carrier.rank not in (None, 1, 2, 3, 4):
        raise ValueError(f"rank must be a number of layers from 1 to 4, got {carrier.rank!r}")


def predictions(log: BlockLog, builders: Builders, delay_ms: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield pieces of blocks, with the chances [block, predictor]."""
    links = LoggedLinks(log.clock.scs_khz, delay_ms)
    plain = baselines.Baselines(links, log.n_cells, len(log.n_blocks))
    players = Players(builders, links, log.n_blocks)
    for blocks in log.in_order():
        yield blocks, np.hstack([plain.predict(blocks), players.predict(blocks)])


def _scored(log: BlockLog, builders: Builders, delay_ms: float, skip_ms: float) -> dict[str, Scored]:
    names = [*baselines.NAMES, *builders]
    tallies = {direction: {name: Tally() for name in names} for direction in DIRECTIONS}
    is_scored_link = np.zeros((len(DIRECTIONS), len(log.n_blocks)), bool)
    for blocks, chances in predictions(log, builders, delay_ms):
        is_late_enough = (blocks["slot"] - log.first_slot) * log.clock.slot_ms >= (skip_ms or -math.inf)
        for number, direction in enumerate(DIRECTIONS):
            is_own = is_late_enough & (blocks["direction"] == number)
            is_scored_link[number, blocks["link"][is_own]] = True
            for tally, predicted in zip(tallies[direction].values(), chances[is_own].T, strict=True):
                tally.add(predicted, ~blocks["ack"][is_own])
    directions = {}
    for direction, n_links in zip(DIRECTIONS, is_scored_link.sum(axis=1), strict=True):
        if n_links:
            scores = scores_of(direction, tallies[direction])
            totals = tallies[direction]["constant"].totals
            summary = (
                f"The {direction} has {totals['blocks']:,} first transmissions, {totals['nacks']:,} of them NACKs"
                f" ({totals['nacks'] / totals['blocks']:.1%}), on {n_links:,} link{'s' if n_links > 1 else ''}."
            )
            ordered = {name: tallies[direction][name] for name in scores.agent}
            directions[direction] = Scored(summary, findings(scores, ordered), scores, ordered)
    if not directions:
        raise ValueError(f"it ends before skip_ms={skip_ms:g} milliseconds")
    return directions


def _notes(log: BlockLog, directions: Mapping[str, Scored], delay_ms: float) -> list[str]:
    """Say how the log was read, and account for each of its rows."""
    tool, left_out = log.log.tool.name, log.log.told_left_out()
    n_skipped = log.n_blocks.sum() - sum(scored.scores.blocks[0] for scored in directions.values())
    columns = ", ".join(f"{role}={'+'.join(map(str, names))}" for role, names in log.column_names().items())
    notes = [f"Read {log.n_rows:,} rows{f' of {tool}' if tool else ''}. Columns: {columns}."]
    if left_out:
        notes.append(f"Left out: {left_out}.")
    if n_skipped:
        notes.append(f"The first {n_skipped:,} blocks were played, and not scored.")
    timing = f"A slot lasts {log.clock.slot_ms:g} ms, and an outcome is known after {delay_ms:g} ms."
    return [*notes, timing, *log.assumed]


def _command(name: str, agents: Builders, columns: Any, where: Any, **options: Any) -> str:
    words = ["lighttune", "score", name, *(word for label in agents for word in ("--agent", label))]
    for option, table in {"--column": columns, "--where": where}.items():
        words += [word for key, value in (table or {}).items() for word in (option, f"{key}={value}")]
    for option, value in options.items():
        words += [] if value is None else [f"--{option.replace('_', '-')}", str(value)]
    return shlex.join(words)


def score_directions(
    log: Any,
    agents: Any,
    columns: Any,
    where: Any,
    carrier: Carrier,
    out: str | Path | None,
    command: str = "",
    **options: Any,
) -> dict[str, Scored]:
    """Do as `score_log`, whose further arguments the options are, and return all that is known of each direction."""
    delay_ms, skip_ms = options["delay_ms"], options["skip_ms"]
    _check(delay_ms, skip_ms, carrier)
    log_options = checked_options(columns, where, options["time_unit"], options["direction"])
    if not isinstance(log, str | Path | pd.DataFrame):
        raise ValueError(f"log must be the path of a file or a DataFrame, got {type(log).__name__}")
    builders = builders_of(agents)
    source = log if isinstance(log, pd.DataFrame) else Path(log)
    name = "DataFrame" if isinstance(log, pd.DataFrame) else str(log)
    with ExitStack() as stack:
        folder = stack.enter_context(claimed_folder(Path(out), "a log's scores", FILES)) if out else None
        with naming_the_log(f"log {name if isinstance(log, pd.DataFrame) else repr(name)}"):
            blocks = stack.enter_context(closing(BlockLog(source, log_options, carrier, late_ms=delay_ms)))
            directions = _scored(blocks, builders, delay_ms, skip_ms)
        notes = _notes(blocks, directions, delay_ms)
        console.print(" ".join([*(scored.summary for scored in directions.values()), *notes]))
        if folder:
            command = command or _command(name, builders, columns, where, **options, **carrier._asdict())
            about = {"name": storable(Path(name).name), "notes": notes, "command": storable(command)}
            with folder.writing() as stage:
                write_report(directions, about, stage)
    return directions


def score_log(
    log: str | Path | pd.DataFrame,
    agents: Any = (),
    *,
    columns: Mapping[str, int | str] | None = None,
    where: Mapping[int | str, Any] | None = None,
    time_unit: str | None = None,
    delay_ms: float = 4.0,
    scs_khz: int | None = None,
    mcs_table: int | None = None,
    rank: int | None = None,
    direction: str | None = None,
    skip_ms: float = 0.0,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Do what `lighttune score` does, and return the rows of `scores.csv`: by direction, and the best first.

    Args:
        log: A file or a DataFrame, with a row for each transmission.
        agents: As for `evaluate`. Each needs `bler_of(action)`. `constant` and `logistic` are always scored.
        columns: The log's names by their role, such as {"ack": "fine"}, where the usual names do not tell.
        where: Keeps the rows in which each of these columns has the given value.
        time_unit: "s", "ms", "us" or "ns", for times that are bare numbers.
        delay_ms: From a block until the gNB can use its outcome.
        scs_khz: The subcarrier spacing. By default the log's slot numbers or its tool tell it, or else it is 30.
        mcs_table: For rows that do not tell theirs. 1 is also close to LTE's.
        rank: For rows that do not tell theirs.
        direction: "downlink" or "uplink", to score that alone, or to say which a log is.
        skip_ms: The log's start is played, and not scored.
        out: A folder for the report.
    """
    options: dict[str, Any] = {"time_unit": time_unit, "delay_ms": delay_ms, "direction": direction, "skip_ms": skip_ms}
    directions = score_directions(log, agents, columns, where, Carrier(scs_khz, mcs_table, rank), out, **options)
    return pd.concat([scored.scores for scored in directions.values()], ignore_index=True)
