"""The shipped results of the full suites. `python -m lighttune_benchmarks.harness.published DIR` replaces a suite's."""

import lzma
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from lighttune_benchmarks.harness.store import FILE_NAME, Run, read_run
from lighttune_benchmarks.harness.suite import SUITES, suite_names


def published_path(suite: str) -> Path:
    """Return where a suite's results are shipped."""
    return SUITES / f"{suite}.sqlite.xz"


def published_run(suite: str) -> Run | None:
    """Return a shipped suite's results, if it has any."""
    return read_run(published_path(suite)) if suite in suite_names() and published_path(suite).exists() else None


def publish(folder: Path) -> None:
    """Ship a finished run."""
    about, rows = read_run(folder)
    if (rows.status != "ok").any():
        raise ValueError(f"{folder} has failed episodes")
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        database.execute("VACUUM")
        published_path(about["suite"]["name"]).write_bytes(lzma.compress(database.serialize()))


if __name__ == "__main__":
    publish(Path(sys.argv[1]))
