"""A DataFrame as a log. It is kept as CSV text under a line of its own, and so needs no guess about its layout."""

from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_gym.config.fields import TableText
from lighttune_gym.logs.table import FRAME_LINE, MAX_COLUMNS

__all__ = ["text_of"]

_MAX_CELLS = 100_000_000


def text_of(frame: Any) -> TableText:
    """Take a copy of a DataFrame or a Series. An index with a name or of times becomes a column."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    if frame.size > _MAX_CELLS or frame.shape[1] > MAX_COLUMNS:
        raise ValueError(f"trace may have {_MAX_CELLS} cells and {MAX_COLUMNS} columns, got the shape {frame.shape}")
    columns = [(name, frame.iloc[:, place]) for place, name in enumerate(frame.columns)]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if (name is not None or values.dtype.kind in "mM") and name not in frame.columns:
            columns.append(("timestamp" if name is None else name, values))
    plain = {}
    for place, (_, values) in enumerate(columns):
        values = pd.Series(values).reset_index(drop=True)
        plain[place] = pd.Timestamp(0) + values if values.dtype.kind == "m" else values
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in columns]
    return TableText(FRAME_LINE + pd.DataFrame(plain).to_csv(index=False, header=names, lineterminator="\n"))


def is_saved_frame(path: Path) -> bool:
    """Return whether a file holds what `text_of` made."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(FRAME_LINE)) == FRAME_LINE.encode()
