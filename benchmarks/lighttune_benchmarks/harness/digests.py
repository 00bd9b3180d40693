"""Short hashes, by which runs recognise the same agent or the same channel."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any


def digest(value: Any) -> str:
    """Hash anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: str | Path) -> str:
    """Hash a file's contents."""
    status = Path(path).stat()
    return _file_digest(Path(path), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=1024)
def _file_digest(path: Path, modified_ns: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_unchanged(files: dict[str, str]) -> None:
    """Raise if a file no longer has the digest that it had when the run began."""
    for path, expected in files.items():
        if file_digest(path) != expected:
            raise ValueError(f"{path} was edited during the run")
