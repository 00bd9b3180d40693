"""The table in a log. Libraries decode and split it; this finds its separator and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd
from bs4 import UnicodeDammit

from lighttune_gym.config.fields import TableText

MAX_LOG_BYTES, MAX_COLUMNS = 500_000_000, 2000
MISSING = ("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "2147483647")  # the last is Android's
FRAME_LINE = "# lighttune-gym table 1\n"  # above a DataFrame's text, whose layout is known
_SAMPLE_ROWS, _SAMPLE_BYTES, _CELLS_AT_ONCE = 2000, 2**20, 500_000
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_NUMBER = re.compile(r"[-+\u2212]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?\s*(db)?", re.IGNORECASE)
_STAMP = re.compile(r"^\[([-\d/.:T ]*:\d\d[.\d]*)\]", re.MULTILINE)  # that a logger puts before a console's lines

Rows = dict[int, list[str]]  # by the line on which each starts, from 0


def words(name: str) -> list[str]:
    """Split a column's name."""
    return re.findall(r"[a-z0-9]+", name.lower())


def numbers(cells: pd.Series) -> pd.Series:
    """Read cells; what is no number becomes NaN. A comma that is left in a cell is a decimal mark."""
    return pd.to_numeric(cells.str.replace(",", ".").str.replace("\u2212", "-"), errors="coerce").astype(float)


def refuse_first(cells: pd.Series, bad: pd.Series, meaning: str, advice: str = "") -> None:
    """Raise for the first bad cell. The index is named for what it counts: lines or rows."""
    if bad.any():
        place = bad.idxmax()
        raise ValueError(f"{cells.index.name} {place} must hold {meaning}, got {cells[place][:80]!r}{advice}")


def opener_of(source: Path | TableText) -> Callable[[], TextIO]:
    """Return what opens a log as text: UTF-8, cp1252, or whatever its byte order mark says."""
    if isinstance(source, TableText):
        return partial(io.StringIO, source.text, None)
    if source.stat().st_size > MAX_LOG_BYTES:
        raise ValueError(f"it has {source.stat().st_size} bytes, and the limit is {MAX_LOG_BYTES}")
    with source.open("rb") as file:
        start = file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES)
    encoding = UnicodeDammit(start + b"\0" * (-len(start) % 4), user_encodings=["utf-8", "cp1252"]).original_encoding
    return partial(source.open, encoding=encoding, errors="replace")


def _count_numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def _split(lines: list[str], separator: str) -> Rows:
    spaced = (" ".join(line.split()) for line in lines)
    reader = csv.reader(spaced if separator == " " else lines, delimiter=separator, skipinitialspace=True)
    rows, start = {}, 0
    for row in reader:
        rows[start], start = [cell.strip() for cell in row], reader.line_num
    return {line: row for line, row in rows.items() if any(row)}


def _usual_width(rows: Rows) -> int:
    """Return how many cells most rows of data have; 0 if they do not agree."""
    widths = Counter(
        len(row) for row in reversed(rows.values()) if re.search(r"\d", "".join(row)) and row[0][:1] != "#"
    )
    return next((width for width, count in widths.most_common(1) if 2 * count > widths.total()), 0)


def _commas_are_decimal(lines: list[str], is_wanted: Callable[[str], bool]) -> bool:
    """Tell whether "5,5" is one number: it is if one name heads it, or if other rows have no comma."""
    above = [line.strip() for line in lines if line.strip(", \t\n") and not _NUMBER.fullmatch(line.strip())]
    named = [line for line in above if any(map(is_wanted, [line, *line.split(",")]))]
    header, bare = (
        (named or above or [""])[-1],
        [line for line in lines if "," not in line and line.strip() not in above],
    )
    has_several_names, bare = re.search(r",(?!\s*db\b)", header, re.IGNORECASE), list(filter(str.strip, bare))
    if has_several_names and bare:
        raise ValueError(
            f"the header {header[:80]!r} has a comma and the row {bare[0].strip()[:80]!r} has none, so commas may be"
            " separators or decimal marks; complete that row, or take the comma out of the header"
        )
    return not has_several_names and bool(named or bare)


def _separator(lines: list[str], is_wanted: Callable[[str], bool]) -> str:
    # Commas come after the others, because beside those they are decimal marks.
    separator = next((mark for mark in "\t;|, " if _usual_width(_split(lines, mark)) > 1), "\t")
    body = [line.strip() for line in lines if re.match(r"\s*[-+\u2212]?[\d.]", line)]
    may_be_one_column = body and all(map(_NUMBER.fullmatch, body))  # "7 dB" is one number.
    return "\t" if may_be_one_column and (separator != "," or _commas_are_decimal(lines, is_wanted)) else separator


def _without_console_marks(start: str, text: str) -> str:
    """A console has bars between groups of columns, and a logger may have stamped each of its lines."""
    if len(re.findall(r"\|\s*[-\d.]+ +[-\d.]+[ \n]", start)) > start.count("\n") / 3:
        text = text.replace("|", " ")
    if _STAMP.search(start):
        text = _STAMP.sub(r'"\1" ', re.sub(_STAMP.pattern + r"(?=[^\d\n]*$)", "timestamp ", text, flags=re.MULTILINE))
    return text


class Table:
    """A log's layout, from its first lines. A mistake raises ValueError.

    Args:
        is_wanted: Tells the name of the column of interest, and so the header from a title or a row of units.

    Attributes:
        names: One for each column; empty where the log gives none.
        sample: The first rows of data.
    """

    def __init__(self, source: Path | TableText, is_wanted: Callable[[str], bool]) -> None:
        self._open = opener_of(source)
        with self._open() as file:
            start = "".join(islice(file, _SAMPLE_ROWS)).lstrip("\ufeff")
        self._is_frame, start = start.startswith(FRAME_LINE), start.removeprefix(FRAME_LINE)
        self._cleaned = partial(_without_console_marks, "" if self._is_frame else start[:20_000])
        lines = io.StringIO(self._cleaned(start)).readlines()
        self.separator = "," if self._is_frame else _separator(lines, is_wanted)
        rows = _split(lines, self.separator)
        filled = [line for line, row in rows.items() if _count_numbers(row)]
        filled = [line for line in filled if self._is_frame or not _COMMENT.match(rows[line][0])]
        header = 0 if self._is_frame else self._header(rows, filled, is_wanted)
        width = _usual_width({line: rows[line] for line in filled if line > header})
        names = [name.lstrip("# ") for name in rows.get(header, ())][rows.get(header, [""])[0] == "#" :]
        filled = [line for line in filled if line > header and (names or len(rows[line]) >= width)]
        if not filled:
            raise ValueError("it holds no numbers; for a layout of its own, give trace a pandas DataFrame")
        if any(any(rows[line][len(names) :]) for line in filled[:1]) and names:
            if len(names) > 1:
                raise ValueError(f"line {header + 1} names {len(names)} columns, but rows below it have more")
            names = []  # A title.
        self.names = names + [""] * (max(width, 1) - len(names))
        if len(self.names) > MAX_COLUMNS:
            raise ValueError(f"it has {len(self.names)} columns, and the limit is {MAX_COLUMNS}")
        self._first_line = 1 if self._is_frame else filled[0]
        blanks = [""] * len(self.names)
        self.sample = pd.DataFrame([[*rows[line], *blanks][: len(blanks)] for line in filled])

    @staticmethod
    def _header(rows: Rows, filled: list[int], is_wanted: Callable[[str], bool]) -> int:
        """Return its line, or -1. A title may name the column too, and a line of metadata may hold a number."""
        worded = [line for line, row in rows.items() if not _count_numbers(row) and {*map(str.lower, row)} - {*MISSING}]
        least_cells = min(max((sum(map(bool, rows[line])) for line in filled[-20:]), default=1), 2)
        named = [
            line for line in worded if any(map(is_wanted, rows[line])) and sum(map(bool, rows[line])) >= least_cells
        ]
        named = [line for line in named if filled and line < filled[-1]]
        first_data = next((line for line in filled if line > min(named, default=-1)), 0)
        return max((line for line in named or worded if line < first_data), default=-1)

    def _pieces(self) -> Iterator[str]:
        with self._open() as file:
            lines = islice(file, self._first_line + self._is_frame, None)
            while text := "".join(islice(lines, _CELLS_AT_ONCE // len(self.names))):
                while text.count('"') % 2 and (rest := "".join(islice(lines, 100))):  # A cell holds a line break.
                    text += rest
                yield self._cleaned(text.lstrip("\ufeff"))

    def chunks(self, columns: Iterable[int]) -> Iterator[pd.DataFrame]:
        """Yield some columns' cells, without empty rows, comments or repeated headers.

        The index counts lines, or a DataFrame's rows. Its column `follows_gap` marks those below an empty line.
        """
        n_columns, first_row = len(self.names), 0 if self._is_frame else self._first_line + 1
        options = {"dtype": str, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        separator = r"\s+" if self.separator == " " else self.separator
        for text in self._pieces():
            chunk = pd.read_csv(io.StringIO(text), sep=separator, names=range(n_columns + 1), **options).fillna("")
            chunk.index = pd.RangeIndex(
                first_row, first_row := first_row + len(chunk), name="row" if self._is_frame else "line"
            )
            is_empty = (chunk == "").all(axis=1)
            cells = pd.DataFrame({column: chunk[column].str.strip() for column in columns})
            first = cells.columns[0]
            is_header = (cells[first] == (self.names[first] or None)) | chunk[0].str.contains(r"^\W*-----")
            is_other = chunk[0].str.match(_COMMENT) | is_header | is_empty
            is_kept = ~is_other | self._is_frame
            if (surplus := is_kept & (chunk[n_columns].str.strip() != "")).any():
                raise ValueError(f"line {surplus.idxmax()} has more than the {n_columns} cells of the others")
            yield cells.assign(follows_gap=is_empty.shift(fill_value=False))[is_kept]

    def read(self, columns: Iterable[int]) -> pd.DataFrame:
        """Return them all at once."""
        return pd.concat(self.chunks(columns))
