"""Writes a twin as a suite. It replaces only an unedited twin of the same log."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from lighttune_agents.stored.writing import check_file, whole_file
from lighttune_benchmarks.common.digests import digest
from lighttune_benchmarks.suites.suite import without_idle
from lighttune_benchmarks.twin.carrier import PLAIN_ENV
from lighttune_gym import Scenario, scenario_of
from lighttune_gym.config.scenario import build_scenario
from lighttune_gym.envs.files import FORMAT_VERSION, files_of
from lighttune_gym.hints import Fields

_PLAIN_CELL = "LinkAdaptCell-FullBuffer-v0"
_HEAD = "# A twin, written by lighttune fit. Log {log}, contents {contents}.\n"


def _is_twin_of(log_digest: str, path: Path) -> bool:
    head, _, text = path.read_text("utf-8").partition("\n")
    return f"{head}\n" == _HEAD.format(log=log_digest, contents=digest(text))


def check_destination(path: Path, log_digest: str) -> None:
    """Raise unless a twin may be written there."""
    check_file(path, partial(_is_twin_of, log_digest), "an unedited twin of this log")


def _over_env(env_id: str, wanted: Fields) -> Fields:
    """Return the fields that turn an env into the link of just those fields, whatever else its preset gives."""
    fields = {name: value for name, value in wanted.items() if value is not None}
    of_env = scenario_of(env_id)[0]
    plain: Scenario = build_scenario(wanted)
    for name in sorted(of_env.model_fields_set - fields.keys() - {"episode_steps"}):
        if getattr(plain, name) not in (None, getattr(of_env, name)):
            fields[name] = getattr(plain, name)
    without_idle(env_id, fields, {})
    return fields


def write_twin(path: Path, log_digest: str, links: Sequence[Fields], family: str, **settings: Any) -> None:
    """Write the suite of those links, with such further settings as its reference."""
    env_id = _PLAIN_CELL if family == "cell" else PLAIN_ENV
    rows = [_over_env(env_id, fields) for fields in links]
    for fields in rows:
        for name, file in files_of(fields).items():
            fields[name] = os.path.relpath(file, path.absolute().parent) + str(fields[name]).removeprefix(file)
    shared = {name: value for name, value in rows[0].items() if all(row.get(name) == value for row in rows)}
    scenarios = [
        {"env": env_id, "name": f"link {number}", "fields": {name: row[name] for name in row if name not in shared}}
        for number, row in enumerate(rows, 1)
    ]
    suite = {"format_version": FORMAT_VERSION, "name": "twin", **settings, "overall": "geometric"}
    text = tomli_w.dumps(suite | {"are_alternatives": True, "fields": shared, "scenarios": scenarios})
    text = re.sub(r"\[\n((?:    [-\d.e]+,\n)+)\]", lambda numbers: f"[{' '.join(numbers[1].split())[:-1]}]", text)
    check_destination(path, log_digest)
    with whole_file(path) as unfinished:
        unfinished.write_text(_HEAD.format(log=log_digest, contents=digest(text)) + text, "utf-8")
