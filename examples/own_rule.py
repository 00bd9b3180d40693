"""A rule of your own, written once. It is compiled for the harness, scored on logs, and exported as C.

lighttune bench --suite slot --agent examples/own_rule.py:Mine
lighttune tune --agent examples/own_rule.py:Mine --env LinkAdaptSlot-TDLB50-v0
lighttune export examples/own_rule.py:Mine --family slot --out mine
"""

import math
from typing import Annotated, ClassVar

from lighttune_agents.rules import (
    MAX_RANK,
    THRESHOLDS,
    BlerTarget,
    Events,
    Grant,
    Link,
    Outcome,
    Record,
    Report,
    Rule,
    clipped,
    fill_thresholds,
    level_for,
    parameters,
    record,
    within,
)

MAX_OFFSET_DB = 20.0
STATE = record(
    bler_target=float,  # A field that has a parameter's name starts with its value.
    step_db=float,
    report_weight=float,
    rank=int,  # as reported
    sinr_db=(float, MAX_RANK),  # by rank - 1: a running mean of the reports
    n_reports=int,
    offset_db=float,
    n_blocks=int,
    thresholds_db=THRESHOLDS,  # the SINR that each format needs for the target
)


def start(state: Record, link: Link, settings: Record) -> None:
    fill_thresholds(state.thresholds_db, link, settings.bler_target)


def on_report(state: Record, link: Link, report: Report) -> None:
    state.rank = report.rank
    state.n_reports += 1
    weight = max(state.report_weight, 1 / state.n_reports)
    for column in range(MAX_RANK):
        state.sinr_db[column] += weight * (report.sinr_db_by_rank[column] - state.sinr_db[column])


def on_outcome(state: Record, link: Link, outcome: Outcome) -> None:
    """Move the offset as OLLA does, but by larger steps at first."""
    # At either end of the table the offset would only wind up.
    if outcome.attempt > 1 or outcome.level == (link.n_levels - 1 if outcome.is_ack else 0):
        return
    state.n_blocks += 1
    step_db = state.step_db * (1 + 4 * math.exp(-state.n_blocks / 50))
    steps = state.bler_target / (1 - state.bler_target) if outcome.is_ack else -1.0
    state.offset_db = clipped(state.offset_db + steps * step_db, -MAX_OFFSET_DB, MAX_OFFSET_DB)


def choose(state: Record, link: Link, grant: Grant) -> tuple[int, int]:
    rank = grant.rank if grant.rank else state.rank
    return rank, level_for(state.thresholds_db, link, rank, state.sinr_db[rank - 1] + state.offset_db)


def bler_of(state: Record, link: Link, grant: Grant, rank: int, level: int) -> float:
    """Take the BLER to fall as a sigmoid around the SINR that meets the target."""
    margin_db = state.sinr_db[rank - 1] + state.offset_db - state.thresholds_db[rank - 1, level]
    return 1 / (1 + (1 / state.bler_target - 1) * math.exp(clipped(margin_db / 2, -30.0, 30.0)))


@parameters
class Mine(Rule):
    """An outer loop on smoothed reports, which finds a new user's offset quickly."""

    bler_target: BlerTarget = None
    step_db: Annotated[float, within(0, 5, "dB")] = 0.2
    report_weight: Annotated[float, within(0, 1, "a share")] = 0.3

    families: ClassVar = ("slot", "cell")
    search_space: ClassVar = {"step_db": "0.02:1.0:log", "report_weight": "0.02:1.0:log"}

    state_type = STATE
    events = Events(start=start, on_report=on_report, on_outcome=on_outcome, choose=choose, bler_of=bler_of)


if __name__ == "__main__":
    from lighttune_benchmarks import evaluate

    table = evaluate(Mine, envs="LinkAdaptSlot-TDLB50-v0", summary=True)
    print(table[["rank", "throughput_mbps", "gain", "first_bler"]])
