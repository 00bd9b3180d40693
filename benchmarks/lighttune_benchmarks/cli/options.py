"""The options that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lighttune_gym.hints import Fields

RESULTS = Path("results")
SuiteName = Annotated[
    str | None,
    Option(help="quick, paper, slot, shift, field, cell, network, real, uplink, reliability or a TOML file."),
]
Envs = Annotated[list[str] | None, Option(help="An env id or a TOML scenario, in place of the suite's. Repeatable.")]
Snrs = Annotated[list[float] | None, Option(help="An SNR in dB, in place of the suite's. Repeatable.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="FIELD=VALUE", help="A scenario field. Repeatable.")]
Columns = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME", help="A log's column, such as time=Zeit. No NAME leaves the role out. Repeatable."),
]
Where = Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Keeps those rows of a log. Repeatable.")]
TimeUnit = Annotated[str | None, Option(help="s, ms, us or ns, for a log's times that are bare numbers.")]
Jobs = Annotated[int | None, Option(help="Local processes; all cores by default.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on instead.")]
Reference = Annotated[str | None, Option(help="The agent over which gains are taken, or best-classical.")]
Ceiling = Annotated[
    str | None,
    Option(metavar="SHARE", help="Rank within this first-attempt BLER, 1e-5 to 0.5, or 'none'; usually 0.12."),
]
Quick = Annotated[bool, Option("--quick", help="A small subset.")]
AGENT_HELP = "NAME, NAME:key=value,..., FILE.py:Class, a Stable-Baselines3 MODEL.zip, POLICY.onnx or LIBRARY.so."


def fields_of(assignments: list[str] | None) -> dict[str, Any]:
    """Read each FIELD=VALUE."""
    from lighttune_benchmarks.common.options import parse_assignments, parse_value

    texts = parse_assignments(assignments or [])
    return {key: text if key == "codebook_subset" else parse_value(text) for key, text in texts.items()}


def with_log_options(
    assignments: list[str] | None, columns: list[str] | None, where: list[str] | None, time_unit: str | None
) -> dict[str, Any]:
    """Return the fields, with the options of a log as the `trace_` fields that they stand for."""
    from lighttune_benchmarks.common.options import parse_assignments, parse_conditions

    fields = fields_of(assignments)
    if "traffic_trace" in fields and "trace" not in fields and not where:
        by_role = parse_assignments(columns or [])
        if time_unit:
            by_role[f"time_{time_unit}"] = by_role.pop("time", "time")
        return ({"traffic_trace_columns": by_role} if by_role else {}) | fields
    of_log: Fields = {"trace_where": parse_conditions(where or []), "trace_time_unit": time_unit}
    for role, name in parse_assignments(columns or []).items():
        if role == "time":
            of_log["trace_time_column"] = name
        elif role in ("snr", "snr_linear", "cqi") and "trace_column" not in of_log:
            of_log |= {"trace_column": name, "trace_kind": role}
        else:
            raise ValueError(
                f"--column takes for a trace the role time, and one of snr, snr_linear and cqi, got {role!r}"
            )
    of_log = {name: value for name, value in of_log.items() if value}
    if twice := [name for name, value in of_log.items() if fields.get(name, value) != value]:
        raise ValueError(f"{twice[0]} is given twice, by --set and by an option of the log; give it once")
    return fields | of_log


def typed_command() -> str:
    """Return the command line."""
    from lighttune_benchmarks.common.options import storable

    return storable(shlex.join(["lighttune", *sys.argv[1:]]))
