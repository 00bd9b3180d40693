"""A DataFrame as a log. It is kept as CSV text under a line of its own, and so needs no guess about its layout."""

import csv
import io
from pathlib import Path
from typing import Any

import pandas as pd

from lighttune_gym.channel.logs.table import MAX_COLUMNS, SAMPLE_LINES
from lighttune_gym.scenario import TableText

_FIRST_LINE = "# lighttune-gym table 1\n"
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
    return TableText(_FIRST_LINE + pd.DataFrame(plain).to_csv(index=False, header=names, lineterminator="\n"))


def is_saved_frame(path: Path) -> bool:
    """Return whether a file holds what `text_of` made."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_FIRST_LINE)) == _FIRST_LINE.encode()


class FrameTable:
    """Offers what a `LogTable` does."""

    commas_are_decimal = False
    banner = ""

    def __init__(self, text: str) -> None:
        self._text = text.removeprefix(_FIRST_LINE)
        rows = csv.reader(io.StringIO(self._text[:1_000_000]))
        self.names = next(rows, [])
        self.sample = [row for _, row in zip(range(SAMPLE_LINES), rows, strict=False)]
        self.n_columns, self.filled_columns = len(self.names), list(range(len(self.names)))
        if not self.names or not self.sample:
            raise ValueError("it holds no numbers")

    def read(self, columns: list[int], time_column: int | None) -> pd.DataFrame:
        """Return the given columns' cells, indexed by the row's position."""
        options: dict[str, Any] = {"dtype": str, "na_filter": False, "skip_blank_lines": False}
        cells = pd.read_csv(io.StringIO(self._text), header=0, names=range(self.n_columns), usecols=columns, **options)
        cells = cells.apply(lambda column: column.str.strip()).rename_axis("row")
        return cells if time_column is None else cells[(cells[[columns[0], time_column]] != "").any(axis=1)]
