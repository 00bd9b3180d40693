"""What a log of blocks says: its first transmissions, and the parts on which a twin is fitted and checked."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lighttune_gym.logs.blocks import BLOCK, DIRECTIONS, BlockLog, Carrier
from lighttune_gym.logs.log import naming_the_log
from lighttune_gym.logs.options import LogOptions

LEAST_BLOCKS, LEAST_CHECKED_BLOCKS = 3000, 1000  # of a log, and of one that only checks a twin
MOST_BLOCKS = 2_000_000  # that are used; more would tell nothing new
_LATE_MS = 4.0
_LEAST_SESSIONS, _SESSION_BLOCKS = 20, 200


class Known(NamedTuple):
    """What a log tells of its blocks, beside their slot, MCS and outcome. A twin's blocks are shown no more."""

    cqi: bool
    sinr: bool
    prbs: bool
    rank: bool


class Evidence(NamedTuple):
    """A log's blocks of one direction, by link and then by time."""

    name: str
    blocks: np.ndarray  # BLOCKs
    known: Known
    direction: str
    scs_khz: int
    notes: list[str]  # on how it was read

    @property
    def has_sessions(self) -> bool:
        """Whether it is of many users, most of whom get few blocks."""
        counts = np.unique(self.blocks["link"], return_counts=True)[1]
        return len(counts) >= _LEAST_SESSIONS and float(np.median(counts)) < _SESSION_BLOCKS

    def parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the first two thirds and the last: of each link or, with sessions, of the users."""
        links = np.zeros(len(self.blocks)) if self.has_sessions else self.blocks["link"]
        by_link = pd.Series(links).groupby(links)
        is_early = (3 * by_link.cumcount() < 2 * by_link.transform("size")).to_numpy()
        return self.blocks[is_early], self.blocks[~is_early]


def log_name(log: str | Path | pd.DataFrame) -> str:
    """Return what messages call a log."""
    return "DataFrame" if isinstance(log, pd.DataFrame) else Path(log).name


def _first_blocks(log: BlockLog) -> np.ndarray:
    pieces, n_blocks = [np.zeros(0, BLOCK)], 0
    for piece in log.in_order():
        pieces.append(piece)
        n_blocks += len(piece)
        if n_blocks >= MOST_BLOCKS:
            break
    return np.concatenate(pieces)


def _notes(log: BlockLog, blocks: np.ndarray, direction: str, columns: Mapping[str, Any]) -> list[str]:
    tool = f" of {log.log.tool.name}" if log.log.tool.name else ""
    listed = ", ".join(f"{role}={'+'.join(map(str, names))}" for role, names in columns.items())
    n_links = len(np.unique(blocks["link"]))
    notes = [
        f"Read {log.n_rows:,} rows{tool}. Columns: {listed}.",
        f"Used {len(blocks):,} first transmissions of the {direction}, on {n_links:,} link{'s' * (n_links > 1)}."
        f" {1 - blocks['ack'].mean():.1%} of them failed.",
    ]
    if left_out := log.log.told_left_out():
        notes.append(f"Left out: {left_out}.")
    if n_unused := log.n_blocks.sum() - len(blocks):
        notes.append(f"{n_unused:,} blocks of the other direction, or beyond the first {MOST_BLOCKS:,}, were not used.")
    return notes + [sentence.replace("scored", "taken") for sentence in log.assumed]


def read_evidence(
    source: str | Path | pd.DataFrame, options: LogOptions, carrier: Carrier, least_blocks: int
) -> Evidence:
    """Read a log. Of one that has both directions, and no option that chooses, the downlink is taken."""
    name = log_name(source)
    source = source if isinstance(source, pd.DataFrame) else Path(source)
    with naming_the_log(f"log {name}"), closing(BlockLog(source, options, carrier, _LATE_MS)) as log:
        blocks = _first_blocks(log)
        blocks = blocks[blocks["direction"] == blocks["direction"].min()]
        direction = DIRECTIONS[blocks["direction"][0]]
        if len(blocks) < least_blocks:
            span_s = np.ptp(blocks["slot"]) * log.clock.slot_ms / 1e3
            raise ValueError(
                f"a twin needs at least {least_blocks:,} first transmissions, and the {direction} has {len(blocks):,};"
                f" at its rate that is {span_s * least_blocks / len(blocks):.3g} s of log, and it has {span_s:.3g} s"
            )
        columns = log.column_names()
        notes = _notes(log, blocks, direction, columns)
    blocks["link"] = pd.factorize(blocks["link"])[0]  # In the order in which they appear.
    known = Known(
        cqi=bool(np.mean(blocks["cqi"] >= 0) > 0.5),
        sinr=bool(direction == "uplink" and np.mean(~np.isnan(blocks["sinr_db"])) > 0.5),
        prbs=bool(np.mean(blocks["prbs"] > 0) > 0.5),
        rank=bool(columns.keys() & {"rank", "ri", "tx_mode"} or carrier.rank),
    )
    return Evidence(name, blocks[np.argsort(blocks["link"], kind="stable")], known, direction, log.clock.scs_khz, notes)
