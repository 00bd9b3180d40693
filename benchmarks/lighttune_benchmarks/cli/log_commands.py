"""The subcommands that start from a network's log. Each imports what it needs, so that help is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from lighttune_benchmarks.cli.options import (
    RESULTS,
    Columns,
    Jobs,
    TimeUnit,
    Where,
    fields_of,
    typed_command,
)
from lighttune_benchmarks.common.console import console

if TYPE_CHECKING:
    from lighttune_benchmarks.twin.fitting import Question

_Log = Annotated[Path, Argument(help="A log of blocks, as for score, or a drive test.")]
_Env = Annotated[str | None, Option(help="An env id or a TOML scenario for the carrier. By default the log tells it.")]
_Held = Annotated[list[str] | None, Option("--set", metavar="FIELD=VALUE", help="A field that is held. Repeatable.")]
_Policy = Annotated[
    str | None, Option(help="The rule that made the log, as for --agent; by default a fitted outer loop.")
]
_Check = Annotated[Path | None, Option(help="Another log to check the twin against; by default the log's last third.")]
_Direction = Annotated[str | None, Option(help="downlink or uplink; by default the downlink, if the log has one.")]
_ScsKhz = Annotated[int | None, Option(help="The same as --set scs_khz=...; 15 for LTE.")]
_McsTable = Annotated[int | None, Option(help="The same as --set mcs_table=...; 1 is close to LTE's.")]
_Rank = Annotated[int | None, Option(help="The same as --set allowed_ranks=..., for a log that tells no rank.")]


def score(
    log: Annotated[Path, Argument(help="A known tool's log, or a table with a time or slot, an MCS and an outcome.")],
    agent: Annotated[list[str] | None, Option(help="As for bench; it needs bler_of(action). Repeatable.")] = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    delay_ms: Annotated[float, Option(help="From a block until the gNB can use its outcome.")] = 4.0,
    scs_khz: Annotated[
        int | None, Option(help="The subcarrier spacing; 15 for LTE. By default the log tells it, or else it is 30.")
    ] = None,
    mcs_table: Annotated[int | None, Option(help="For rows that do not tell theirs; 1 is close to LTE's.")] = None,
    rank: Annotated[int | None, Option(help="For rows that do not tell theirs.")] = None,
    direction: Annotated[str | None, Option(help="downlink or uplink; by default each that the log has.")] = None,
    skip_ms: Annotated[float, Option(help="The log's start is played, and not scored.")] = 0.0,
    out: Annotated[Path | None, Option(help="A folder; by default one under results/.")] = None,
) -> None:
    """Score agents' BLER predictions on a log's real ACKs."""
    from lighttune_benchmarks.common.console import print_table, print_words
    from lighttune_benchmarks.common.digests import digest
    from lighttune_benchmarks.common.options import parse_assignments, parse_conditions
    from lighttune_benchmarks.scoring import report
    from lighttune_benchmarks.scoring.scoring import score_directions
    from lighttune_gym.logs.blocks import Carrier

    columns = parse_assignments(column or [])
    conditions = parse_conditions(where or [])
    carrier = Carrier(scs_khz, mcs_table, rank)
    options: dict[str, Any] = {"time_unit": time_unit, "delay_ms": delay_ms, "direction": direction, "skip_ms": skip_ms}
    out = out or RESULTS / f"scores-{digest([str(log.resolve()), agent, columns, conditions, carrier, options])[:8]}"
    agents = agent or ["olla", "lighttune", "lighttune-plus"]
    for name, scored in score_directions(
        log, agents, columns, conditions, carrier, out, typed_command(), **options
    ).items():
        print_table(f"BLER predictors on the {name} of {log.name}", report.cells(scored.scores))
        print_words(scored.findings)
    print_words(report.CAVEAT)
    console.print(f"{out} has scores.csv and report.html")


def _held(fields: list[str] | None, **of_the_carrier: int | None) -> dict[str, Any]:
    """Return the fields of --set, with those for which `score` has options of its own."""
    stated = [f"{name}={value}" for name, value in of_the_carrier.items() if value is not None]
    return fields_of([*stated, *(fields or [])])


def _question(
    log: Path,
    env: str | None,
    held: dict[str, Any],
    policy: str | None,
    check: Path | None,
    of_the_log: tuple[list[str] | None, list[str] | None, str | None, str | None],
) -> "Question":
    from lighttune_benchmarks.common.options import parse_assignments, parse_conditions
    from lighttune_benchmarks.twin.fitting import Question
    from lighttune_gym.logs.options import checked_options

    columns, where, time_unit, direction = of_the_log
    options = checked_options(parse_assignments(columns or []), parse_conditions(where or []), time_unit, direction)
    return Question(log=log, env=env, fields=held, policy=policy, check=check, options=options)


def fit(
    log: _Log,
    env: _Env = None,
    fields: _Held = None,
    policy: _Policy = None,
    check: _Check = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    direction: _Direction = None,
    scs_khz: _ScsKhz = None,
    mcs_table: _McsTable = None,
    rank: _Rank = None,
    jobs: Jobs = None,
    out: Annotated[Path, Option(help="The .toml file to write.")] = RESULTS / "twin.toml",
) -> None:
    """Find links that would have produced a log, and write them as a suite. The same command resumes."""
    from lighttune_benchmarks.twin.fitting import fit_question
    from lighttune_benchmarks.twin.page import print_twin

    held = _held(fields, scs_khz=scs_khz, mcs_table=mcs_table, allowed_ranks=rank)
    twin = fit_question(_question(log, env, held, policy, check, (column, where, time_unit, direction)), out, jobs)
    print_twin(twin)
    if not twin.is_like_the_log:
        console.print(f"{twin.path} has the nearest links that were found. Do not take advice from them.")
        raise typer.Exit(1)
    console.print(f"Rank agents on it with: lighttune bench --suite {twin.path}")


def advise(
    log: _Log,
    env: _Env = None,
    fields: _Held = None,
    policy: _Policy = None,
    agent: Annotated[
        list[str] | None, Option(help="Your own, as for bench, to rank beside the rivals. Repeatable.")
    ] = None,
    bler_ceiling: Annotated[
        str, Option(metavar="SHARE", help="Within which agents are tuned and ranked, or 'none'.")
    ] = "0.12",
    budget: Annotated[int, Option(help="How many configurations of each rival are tried.")] = 12,
    check: _Check = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    direction: _Direction = None,
    scs_khz: _ScsKhz = None,
    mcs_table: _McsTable = None,
    rank: _Rank = None,
    jobs: Jobs = None,
    out: Annotated[Path, Option(help="A folder.")] = RESULTS / "advice",
) -> None:
    """Fit a twin to a log, tune every rival on it, rank them, and say what to deploy. The same command resumes."""
    from lighttune_benchmarks.twin.advising import Wishes, advise_on
    from lighttune_benchmarks.twin.page import print_advice
    from lighttune_benchmarks.workers.pool import Workers
    from lighttune_gym.config.ceiling import checked_ceiling

    held = _held(fields, scs_khz=scs_khz, mcs_table=mcs_table, allowed_ranks=rank)
    question = _question(log, env, held, policy, check, (column, where, time_unit, direction))
    with Workers(jobs) as workers:
        advice = advise_on(
            question, Wishes(agent or (), checked_ceiling(bler_ceiling), budget), out, workers, typed_command()
        )
    print_advice(advice)
    console.print(f"{out} has advice.html, advice.csv, checks.csv and twin.toml")
    if advice.best is None:
        raise typer.Exit(1)
