"""Ships results, and vouches for them after an edit that should change none.

python -m tools.publishing RUN...     replace a suite's published results by a finished run
python -m tools.publishing            seal them for the present code, if that still gives their golden traces
"""

import json
import lzma
import math
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from lighttune_agents.stored.writing import whole_file
from lighttune_benchmarks.run.digests import code_digest, file_digest
from lighttune_benchmarks.run.published import SEALS, published_path
from lighttune_benchmarks.run.schema import METRICS
from lighttune_benchmarks.run.store import FILE_NAME, read_run
from tools import golden

_KEPT_BITS = 16


def _seal(suites: list[str]) -> None:
    seals = json.loads(SEALS.read_text("utf-8"))
    seals |= {suite: {"traces": file_digest(golden.PATH), "code": code_digest()} for suite in suites}
    with whole_file(SEALS) as partial:
        partial.write_text(json.dumps(seals, indent=1) + "\n", "utf-8")


def _check_traces() -> None:
    if differing := golden.changed(golden.record(), *golden.stored()):
        raise ValueError(f"{len(differing)} golden traces have changed, as {differing[0]} has; run ./remake.sh results")


def _rounded(value: float | None) -> float | None:
    """Keep five digits. The zeros that take the place of the others compress to almost nothing."""
    if not value:
        return value
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS)


def _packed(path: Path) -> bytes:
    with closing(sqlite3.connect(path)) as stored, closing(sqlite3.connect(":memory:")) as database:
        stored.backup(database)
        database.create_function("rounded", 1, _rounded)
        with database:
            database.execute(f"UPDATE episodes SET {', '.join(f'{name} = rounded({name})' for name in METRICS)}")
        database.execute("VACUUM")
        return lzma.compress(database.serialize(), preset=9)


def publish(folders: list[Path]) -> None:
    """Ship finished runs of the present code."""
    _check_traces()
    for folder in folders:
        about, rows = read_run(folder)
        if (rows.status != "ok").any() or about["packages"].get("code") != code_digest():
            raise ValueError(f"{folder} has failed episodes, or was played by other code")
        with whole_file(published_path(about["suite"]["name"])) as partial:
            partial.write_bytes(_packed(folder / FILE_NAME))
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
