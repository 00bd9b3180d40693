"""Finds the table in a log file: its separator, its header and its cells, as text."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice, takewhile
from pathlib import Path
from statistics import median

import pandas as pd

MAX_LOG_BYTES = 500_000_000
MISSING = ("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "2147483647")  # the last is Android's
SAMPLE_LINES = 300
MAX_COLUMNS = 2000
_CELLS_AT_ONCE = 1_000_000
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_COMMA_BETWEEN_NAMES = re.compile(r",(?!\s*db\b)", re.IGNORECASE)  # "SNR, dB" is one name
_NUMBER = re.compile(r"[-+\u2212]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?\s*(db)?", re.IGNORECASE)


def _split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _usual_width(lines: list[str], separator: str) -> tuple[int, float]:
    ((width, count),) = Counter(len(_split(line, separator)) for line in reversed(lines)).most_common(1)
    return width, count / len(lines)


def _count_numbers(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def _commas_are_decimal(above: list[str], body: list[str], is_wanted: Callable[[str], bool]) -> bool:
    """Tell whether "5,5" is one number: it is if one name heads it, or if other rows have no comma."""
    # The lowest line that names the column is the header; a title above it may name it too.
    named = [line for line in above if any(map(is_wanted, [line, *line.split(",")]))]
    header = (named or above or [""])[-1]
    has_several_names = _COMMA_BETWEEN_NAMES.search(header)
    without_comma = [line.strip() for line in body if "," not in line]
    if has_several_names and without_comma:
        raise ValueError(
            f"the header {header.strip()[:80]!r} has a comma and the row {without_comma[0][:80]!r} has none, so"
            " commas may be separators or decimal marks; complete that row, or take the comma out of the header"
        )
    return not has_several_names and bool(named or without_comma)


def _is_data(row: list[str], wanted_columns: list[int]) -> bool:
    if wanted_columns:
        return _count_numbers([row[column] for column in wanted_columns if column < len(row)]) > 0
    return _count_numbers(row) >= 2 and all(_NUMBER.fullmatch(cell) or cell.lower() in MISSING for cell in row)


class LogTable:
    """The layout of a log, from its first lines. A mistake raises ValueError.

    Args:
        is_wanted: Tells the name of the column of interest, and so the header from a title or a row of units.

    Attributes:
        sample, banner: The first rows of data, and the text above them.
    """

    def __init__(self, path: Path, is_wanted: Callable[[str], bool]) -> None:
        if path.stat().st_size > MAX_LOG_BYTES:
            raise ValueError(f"it has {path.stat().st_size} bytes, and the limit is {MAX_LOG_BYTES}")
        self._path = path
        with path.open(encoding="utf-8-sig") as file:
            filled = ((number, line) for number, line in enumerate(file) if line.strip(' \t\n,;|"'))
            lines = dict(islice(filled, SAMPLE_LINES))
        body = [line for line in lines.values() if re.search(r"\d", line) and not _COMMENT.match(line)]
        if not body:
            raise ValueError("it holds no numbers")
        # Commas come after the others, because beside those they are decimal marks.
        widths = {separator: _usual_width(body, separator) for separator in "\t;|, "}
        self._separator = next((mark for mark, (width, share) in widths.items() if width > 1 and share > 0.5), "\t")
        if all(_NUMBER.fullmatch(line.strip()) for line in body):
            above_body = list(takewhile(body[0].__ne__, lines.values()))
            if self._separator != "," or _commas_are_decimal(above_body, body, is_wanted):
                self._separator = "\t"  # One column; "7 dB" is one number.
        rows = {number: _split(line, self._separator) for number, line in lines.items()}
        usual = median(_count_numbers(_split(line, self._separator)) for line in body)
        starts = [n for n, row in rows.items() if lines[n] in body and _count_numbers(row) >= max(1, usual / 2)]
        if not starts:
            raise ValueError("it holds no column of numbers; for a layout of its own, give trace a pandas DataFrame")

        # A line of metadata may hold a number too, so a row that names the column outranks the first number.
        width = widths[self._separator][0]
        worded = [n for n, row in rows.items() if not _count_numbers(row) and set(map(str.lower, row)) - {*MISSING}]
        named = [n for n in worded if any(map(is_wanted, rows[n])) and sum(map(bool, rows[n])) >= min(width, usual, 2)]
        above = [n for n in named if n < starts[0]][-1:] or named[:1] or [n for n in worded if n < starts[0]][-1:]
        self._first_line = next((n for n in starts if n > max(above, default=-1)), starts[0])
        header = [name.lstrip("# ") for name in rows[above[0]]] if above else []
        if self._separator == " " and header and not header[0]:
            header = header[1:]
        # Early rows may have few numbers, as before a phone has its position. They are no title.
        earlier = [n for n in rows if max(above, default=-1) < n < self._first_line and lines[n] in body]
        wanted = [column for column, name in enumerate(header) if is_wanted(name)]
        self._first_line = next((n for n in earlier if _is_data(rows[n], wanted)), self._first_line)
        self.sample = [row for n, row in rows.items() if n >= self._first_line]
        self.banner = "".join(line for n, line in lines.items() if n < self._first_line)
        self.commas_are_decimal = self._separator == ";"
        self.n_columns = max(width, len(header))
        self.filled_columns = sorted(
            {index for n in starts if n >= self._first_line for index, cell in enumerate(rows[n]) if cell}
        )
        if self.n_columns > MAX_COLUMNS:
            raise ValueError(f"it has {self.n_columns} columns, and the limit is {MAX_COLUMNS}")
        if header and self.filled_columns[-1] >= len(header):
            if len(header) > 1:
                raise ValueError(f"line {above[0] + 1} names {len(header)} columns, but rows below it have more")
            header = []  # A title.
        self.names = header

    def read(self, columns: list[int], time_column: int | None) -> pd.DataFrame:
        """Return cells, indexed by line number, without empty rows, comments or repeated headers.

        Args:
            columns: The column of values, and then any others.
        """
        pieces = []
        with pd.read_csv(
            self._path,
            sep=r"\s+" if self._separator == " " else self._separator,
            encoding="utf-8-sig",
            names=range(self.n_columns + 1),
            skiprows=self._first_line,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_CELLS_AT_ONCE // self.n_columns,
        ) as chunks:
            for chunk in chunks:
                chunk = chunk.fillna("").set_axis(chunk.index + self._first_line + 1)
                chunk = chunk[~chunk[0].str.match(_COMMENT)]
                if (surplus := chunk[self.n_columns].str.strip() != "").any():
                    raise ValueError(f"line {surplus.idxmax()} has more than the {self.n_columns} cells of the others")
                cells = pd.DataFrame({column: chunk[column].str.strip() for column in columns})
                # Without a time column each row is a step, so one that lacks only its value is a gap and stays.
                keep = ((chunk if time_column is None else cells[[columns[0], time_column]]) != "").any(axis=1)
                if columns[0] < len(self.names):
                    keep &= cells[columns[0]] != self.names[columns[0]]
                pieces.append(cells[keep])
        return pd.concat(pieces).rename_axis("line")
