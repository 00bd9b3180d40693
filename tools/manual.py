"""Writes the manual's tables of fields from their one statement: `python -m tools.manual`."""

import re
from pathlib import Path

from lighttune_agents.stored.writing import whole_file
from lighttune_gym.config.fields import Means
from lighttune_gym.config.subjects import SUBJECTS, Subject

PAGE = Path(__file__).parents[1] / "docs/scenarios.md"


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


def with_fields(page: str) -> str:
    """Return the page with its tables made again."""
    tables = "\n".join(_table(subject) for subject in SUBJECTS)
    return re.sub(r"(?s)(?<=<!-- fields -->\n).*(?=<!-- /fields -->)", lambda _: f"\n{tables}\n", page)


if __name__ == "__main__":
    with whole_file(PAGE) as partial:
        partial.write_text(with_fields(PAGE.read_text("utf-8")), "utf-8")
