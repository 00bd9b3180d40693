"""The one reader. It opens a log, knows it by its tool or by its columns' names, and gives the rows that are wanted."""

import csv
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from lighttune_gym.config.fields import TableText
from lighttune_gym.logs import formats, tools
from lighttune_gym.logs.cells import bare, by_value, is_missing, lowered, numbers, some_of, words
from lighttune_gym.logs.clock import stamps_ms
from lighttune_gym.logs.frame import table_of
from lighttune_gym.logs.names import DIRECTIONS, LABELS, TIME_UNITS, meaning_of
from lighttune_gym.logs.options import LogOptions
from lighttune_gym.logs.table import Table
from lighttune_gym.logs.text_table import TextTable
from lighttune_gym.logs.tools.tool import Tool

__all__ = ["Log", "naming_the_log"]

Source: TypeAlias = Path | TableText | pd.DataFrame
_SHEET = "sheet"  # by which `where` chooses in a workbook


@contextmanager
def naming_the_log(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a log into a ValueError that names it."""
    try:
        yield
    except (OSError, ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{name}: {str(error).strip()}") from None


def matches(cells: pd.Series, wanted: Any) -> pd.Series:
    """Tell the cells that hold a text, in any letter case, or a number in any spelling."""
    is_equal = lowered(cells) == str(wanted).strip().lower()
    is_number = not isinstance(wanted, str) or re.fullmatch(r"-?(0|[1-9]\d{0,8})(\.\d+)?", wanted)  # and no IMSI
    return is_equal | (numbers(cells) == float(wanted)) if is_number else is_equal


class Log:
    """What is wrong or ambiguous raises a ValueError that names the cause.

    Args:
        wanted: The roles of which the reader needs one, by which the header is found.

    Attributes:
        meanings: By column.
        left_out: How many rows were, by the reason.
    """

    def __init__(self, source: Source, options: LogOptions, wanted: tuple[str, ...]) -> None:
        self.options, self._wanted, self._where = options, wanted, dict(options.where)
        self.table, self.tool = self._opened(source)
        self.meanings = [self.tool.meanings.get(bare(name)) or meaning_of(name) for name in self.table.names]
        self.given = {
            role: self.named(name, options.column_option(role)) for role, name in options.columns.items() if name != ""
        }
        self.filters = {
            self.named(name, "trace_where" if options.is_trace else "--where"): value
            for name, value in self._where.items()
        }
        self.left_out: Counter[str] = Counter()

    def _is_wanted(self, name: str) -> bool:
        given = [str(self.options.columns[role]) for role in self._wanted if role in self.options.columns]
        return meaning_of(name).role in self._wanted or (bool(bare(name)) and bare(name) in map(bare, given))

    def _opened(self, source: Source) -> tuple[Table, Tool]:
        if isinstance(source, pd.DataFrame):
            return self._with_tool(table_of(source), "")
        file_name = source.name if isinstance(source, Path) else ""
        if isinstance(source, Path) and (typed := formats.typed_table(source)):
            return self._with_tool(typed, file_name)
        if isinstance(source, Path) and formats.ending_of(source) in formats.WORKBOOKS:
            source = self._sheet(formats.sheets_of(source))
        open_text = formats.opener_of(source)
        with open_text() as file:
            start = file.read(formats.START_BYTES)
        for reader in tools.TEXT_READERS:
            if reader.sign.search(start):
                return (reader.reports if self.options.is_trace else reader.blocks)(open_text), reader.tool
        return self._with_tool(TextTable(open_text, self._is_wanted), file_name)

    def _with_tool(self, table: Table, file_name: str) -> tuple[Table, Tool]:
        tool = tools.tool_of(table.names, file_name)
        return (tool.joined(table) if tool.joined else table), tool

    def _sheet(self, sheets: dict[str, TableText]) -> TableText:
        """Return the chosen sheet, or the only one that has a wanted column."""
        chosen = self._where.pop(_SHEET, None)
        if chosen is None:
            starts = {name: sheet.text[:20_000].replace("\n", "\t").split("\t") for name, sheet in sheets.items()}
            found = [name for name, cells in starts.items() if any(map(self._is_wanted, cells))] or list(sheets)
        else:
            found = [name for name in sheets if name.lower() == str(chosen).lower()]
        if len(found) != 1:
            example = self.options.where_option({_SHEET: next(iter(found or sheets), "NAME")})
            raise ValueError(f"its sheets are {list(sheets)}; choose one, as in {example}")
        return sheets[found[0]]

    def name_of(self, column: int) -> int | str:
        """Return what a column is called in messages and options."""
        name = self.table.names[column]
        return name if name and self.table.names.count(name) == 1 else column

    def listing(self) -> str:
        """Name the columns, for a message."""
        names = [name for name in self.table.names if name][:60]
        return f"the columns {names}" if names else f"the unnamed columns 0 to {len(self.table.names) - 1}"

    def named(self, name: int | str, option: str) -> int:
        """Return the column that an option names, or that it gives the number of."""
        found = [column for column, header in enumerate(self.table.names) if header == name]
        found = found or [
            column for column, header in enumerate(self.table.names) if header and words(header) == words(str(name))
        ]
        if not found and str(name).isdigit() and int(name) < len(self.table.names):
            return int(name)
        if len(found) != 1:
            raise ValueError(f"{option} must name one of {self.listing()}, or give its number from 0, got {name!r}")
        return found[0]

    def columns(self, role: str, direction: str | None = None) -> list[int]:
        """Return those of a role, but none that is named for the other direction. A given label joins them."""
        if self.options.columns.get(role) == "":
            return []
        given = [self.given[role]] if role in self.given else []
        if given and role not in LABELS:
            return given
        return given + [
            column
            for column, meaning in enumerate(self.meanings)
            if meaning.role == role
            and column not in self.given.values()
            and (direction is None or meaning.direction in (None, direction))
        ]

    def column(self, role: str, direction: str | None = None) -> int | None:
        """Return a role's one column, if the log has any."""
        found = self.columns(role, direction)
        if role == "time":  # Several clocks tell the same, and the list has the finer ones first.
            best = min((self.meanings[column].place for column in found), default=0)
            found = [column for column in found if self.meanings[column].place == best]
            found = [column for column in found if self.meanings[column].unit][:1] or found
        if len(found) > 1:
            names = [self.name_of(column) for column in found]
            option = self.options.column_option(role, names[0])
            raise ValueError(f"{role} may be any of the columns {names}; choose one, as in {option}")
        return found[0] if found else None

    def direction_column(self) -> int | None:
        """Return the column that says DL or UL. One of that name may also hold a compass bearing."""
        for column in self.columns("direction"):
            cells = self.table.sample[column]
            if "direction" in self.given or not numbers(cells).max() > 2:
                return column
        return None

    def directions(self, cells: pd.Series) -> pd.Series:
        """Read DL and UL as "downlink" and "uplink", and anything else as NaN."""
        return by_value(cells, lambda texts: texts.str.lower().map(DIRECTIONS))

    def keep(self, rows: pd.DataFrame, is_kept: pd.Series, reason: str) -> pd.DataFrame:
        """Return some of the rows, and count the others."""
        if n_left_out := int((~is_kept).sum()):
            self.left_out[reason] += n_left_out
            return rows[is_kept]
        return rows

    def chunks(self, columns: Iterable[int]) -> Iterator[pd.DataFrame]:
        """Yield some columns' cells, of the rows that `where` keeps."""
        unmet: dict[int, pd.Series] = {}  # by filter, some of the values that it has met in vain
        has_rows = False
        for chunk in self.table.chunks(dict.fromkeys([*columns, *self.filters])):
            for column, value in self.filters.items():
                if len(chunk) and not has_rows:
                    unmet[column] = pd.concat([unmet.get(column), chunk[column]]).drop_duplicates()[:7]
                chunk = self.keep(chunk, matches(chunk[column], value), f"with another {self.name_of(column)}")
            if len(chunk):
                has_rows = True
                yield chunk
        if unmet and not has_rows:
            column = list(unmet)[-1]
            wanted = f"{self.name_of(column)} {self.filters[column]!r}"
            raise ValueError(f"it has no row with {wanted}; it has {some_of(unmet[column])}")

    def time_unit(self, column: int) -> str | None:
        """Return the unit of a column of times: the user's, or else its name's or its tool's."""
        name = self.table.names[column]
        stated_unit = self.meanings[column].unit or next(
            (TIME_UNITS[word] for word in words(name)[1:] if word in TIME_UNITS), None
        )
        stated_unit = stated_unit or (self.tool.time_unit if self.meanings[column].role == "time" else None)
        if stated_unit and self.options.time_unit not in (None, stated_unit) and not self.options.is_trace:
            raise ValueError(
                f"the column {name!r} is in {stated_unit}, and was given as {self.options.time_unit};"
                f" leave the unit out, as in {self.options.column_option('time', name)}, or rename the column"
            )
        return self.options.time_unit or stated_unit

    def times_ms(self, column: int, cells: pd.Series, commas_are_decimal: bool) -> pd.Series:
        """Return each cell's time since the first one's."""
        no_unit = (
            f"the time column {self.name_of(column)!r} has no unit, so it may count seconds or milliseconds;"
            f" give {self.options.time_unit_option}"
        )
        return stamps_ms(cells, self.time_unit(column), commas_are_decimal, no_unit)

    def has_values(self, column: int) -> bool:
        """Return whether a column's first rows hold anything."""
        return not is_missing(self.table.sample[column]).all()

    def told_left_out(self) -> str:
        """List how many rows were left out, and why."""
        return ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.most_common())
