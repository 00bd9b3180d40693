"""The shipped results of the full suites."""

import json
from pathlib import Path

from lighttune_benchmarks.harness.store import Run, read_run
from lighttune_benchmarks.harness.suite import SUITES, suite_names

# For each suite, the digest of the latest code that was shown to give its results; see `publishing`.
SEALS = SUITES / "seals.json"


def published_path(suite: str) -> Path:
    """Return where a suite's results are shipped."""
    return SUITES / f"{suite}.sqlite.xz"


def published_run(suite: str) -> Run | None:
    """Return a shipped suite's results, if it has any."""
    if suite not in suite_names() or not published_path(suite).exists():
        return None
    run = read_run(published_path(suite))
    run.about["packages"]["code"] = json.loads(SEALS.read_text("utf-8")).get(suite)
    return run
