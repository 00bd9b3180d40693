"""Ships results, and vouches for them after an edit that should change none.

python -m tools.publishing RUN...     replace a suite's published results by a finished run
python -m tools.publishing            seal them for the present code, if that still gives their golden traces
"""

import json
import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.run.digests import code_digest, file_digest
from lighttune_benchmarks.run.published import SEALS, published_path
from lighttune_benchmarks.run.store import FILE_NAME, read_run
from tools import golden


def _seal(suites: list[str]) -> None:
    seals = json.loads(SEALS.read_text("utf-8"))
    seals |= {suite: {"traces": file_digest(golden.PATH), "code": code_digest()} for suite in suites}
    with whole_file(SEALS) as partial:
        partial.write_text(json.dumps(seals, indent=1) + "\n", "utf-8")


def _check_traces() -> None:
    if differing := golden.changed(golden.record(), *golden.stored()):
        raise ValueError(f"{len(differing)} golden traces have changed, as {differing[0]} has; run ./remake.sh results")


def publish(folders: list[Path]) -> None:
    """Ship finished runs of the present code."""
    _check_traces()
    for folder in folders:
        about, rows = read_run(folder)
        if (rows.status != "ok").any() or about["packages"].get("code") != code_digest():
            raise ValueError(f"{folder} has failed episodes, or was played by other code")
        with closing(sqlite3.connect(folder / FILE_NAME)) as database:
            database.execute("VACUUM")
            with whole_file(published_path(about["suite"]["name"])) as partial:
                partial.write_bytes(lzma.compress(database.serialize()))
        _seal([about["suite"]["name"]])


def reseal() -> None:
    """Vouch for all published results."""
    _check_traces()
    seals = json.loads(SEALS.read_text("utf-8"))
    if stale := [suite for suite, seal in seals.items() if seal["traces"] != file_digest(golden.PATH)]:
        raise ValueError(f"{', '.join(stale)} were published with other golden traces; run ./remake.sh results")
    _seal(list(seals))


if __name__ == "__main__":
    try:
        if not (paths := list(map(Path, sys.argv[1:]))):
            reseal()
        else:
            publish(paths)
    except ValueError as error:
        sys.exit(f"Error: {error}")
