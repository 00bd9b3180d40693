"""Writes the reference of fields, agents and columns from their one statement: `python -m tools.manual`."""

import inspect
import re
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from lighttune_agents import is_built_in, make, presets, spec_of, summary_of
from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.results.schema import CELL_METRICS, EPISODE, LINK_METRICS
from lighttune_gym.config.fields import Means
from lighttune_gym.config.subjects import SUBJECTS, Subject
from lighttune_gym.logs.names import ROLES

_FOLDER = Path(__file__).parents[1] / "docs/reference"
_MADE = "`python -m tools.manual` writes this page from the source."


def _table(subject: type[Subject]) -> str:
    lines = [f"| {subject.__doc__} | Default | Values | Meaning |", "|---|---|---|---|"]
    for name, field in subject.model_fields.items():
        (meaning,) = (rule.text for rule in field.metadata if isinstance(rule, Means))
        values = str(field.description).removeprefix("a number of ").replace(", or a (low, high) range", "*")
        default = (
            ""
            if field.default is None
            else str(field.default).lower()
            if field.annotation is bool
            else repr(field.default)
        )
        lines.append(f"| `{name}` | {default} | {values.replace(', or a list of them', '*')} | {meaning} |")
    return "\n".join(lines) + "\n"


def _fields_page() -> str:
    head = f"# Fields\n\n{_MADE} [Scenarios](../scenarios.md#fields) says how to set a field, and what * means.\n"
    return "\n".join([head, *(_table(subject).replace("](", "](../") for subject in SUBJECTS)])


def _described(cls: type) -> str:
    """Return a class's own words, with each of its `Args` as an item of a list."""
    text = inspect.cleandoc(cls.__doc__ or "").replace("Args:\n", "")
    return re.sub(r"(?m)^    ([\w, ]+):", r"- `\1`:", text).replace("\n        ", "\n  ")


def _agents_page() -> str:
    parts, told = (
        [f"# Built-in agents\n\n{_MADE} Tuned agents replace the defaults by [their choices](../baselines.md#tuning)."],
        set(),
    )
    for algorithm, further in presets().items():
        if not is_built_in(algorithm):
            continue
        agent: Any = make(algorithm)
        agent = getattr(agent, "agent", agent)
        cls: Any = type(agent)
        module = sys.modules[cls.__module__]
        parts += [f"## `{algorithm}`", f"{summary_of(algorithm)}. Families: {', '.join(spec_of(algorithm).families)}."]
        parts += ([str(module.__doc__).strip()] if module not in told else []) + [_described(cls)]
        told.add(module)
        listed = [f"`{field.name}={getattr(agent, field.name)!r}`" for field in fields(cls)]
        parts += [f"Parameters: {', '.join(listed)}."] if listed else []
        parts += ["\n".join(f"- Preset `{name}`: {summary_of(name)}." for name in further)] if further else []
    return "\n\n".join(parts) + "\n"


def _columns_page() -> str:
    parts = [f"# Columns of episodes.csv\n\n{_MADE} An agent's own `metrics` and a sweep's values follow these.\n"]
    for heading, columns in {"The episode": EPISODE, "Every link": LINK_METRICS, "A cell": CELL_METRICS}.items():
        rows = "".join(f"| `{name}` | {meaning} |\n" for name, meaning in columns.items())
        parts.append(f"| {heading} | Meaning |\n|---|---|\n{rows}")
    return "\n".join(parts)


def _log_columns_page() -> str:
    head = (
        f"# The names of a log's columns\n\n{_MADE} A column is known by its whole name, in any letter case"
        " and with any punctuation, so `SINR (dB)` is `sinr`. The name may have a direction before or after it, such as"
        " `dl_mcs` or `pusch_snr`. That of a time or an SNR may end in its unit: `s`, `ms`, `us` or `ns`, and"
        " `db` or `linear`. [`--column ROLE=NAME`](../logs.md#other-tables) names any other column.\n"
    )
    rows = "".join(f"| `{role}` | {meaning} | {names} |\n" for role, (meaning, names) in ROLES.items())
    return f"{head}\n| Role | Meaning | Names |\n|---|---|---|\n{rows}"


def pages() -> dict[Path, str]:
    """Return each page's text."""
    made = {"fields": _fields_page(), "agents": _agents_page(), "columns": _columns_page()}
    made["log-columns"] = _log_columns_page()
    return {_FOLDER / f"{name}.md": text for name, text in made.items()}


if __name__ == "__main__":
    for path, page in pages().items():
        with whole_file(path) as partial:
            partial.write_text(page, "utf-8")
