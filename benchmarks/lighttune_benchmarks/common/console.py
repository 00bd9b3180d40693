"""The terminal: tables on the standard output, and messages and progress on the error stream."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_PIPED_WIDTH = 120
# In a notebook without widgets, rich would warn at every move of a progress bar.
_IN_JUPYTER = None if find_spec("ipywidgets") else False
# Without markup, so that users' text stays text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=_IN_JUPYTER)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes (done, total)."""
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn(), console=console)
    task = bar.add_task(title, total=None)

    def show(done: int, total: int) -> None:
        bar.start()  # Not before there is progress, so that an early refusal stays one line.
        bar.update(task, completed=done, total=total)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


def printable(text: str) -> str:
    """Replace line breaks and control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def print_table(title: str, rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """Print a header and rows on the standard output, with the given columns aligned left."""
    table = Table(
        title=Text(printable(title)), box=box.SIMPLE_HEAD, title_justify="left", pad_edge=False, collapse_padding=True
    )
    for index, heading in enumerate(rows[0]):
        # Texts give way, and figures stay whole.
        width = None if index in left else max(len(word) for row in rows for word in row[index].split() or [""])
        table.add_column(
            Text(printable(heading)), justify="right" if width else "left", overflow="fold", min_width=width
        )
    for row in rows[1:]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _standard_output().print(table)


def print_words(*sentences: str) -> None:
    """Print a paragraph at the tables' width."""
    if words := " ".join(filter(None, sentences)):
        _standard_output().print(Text(printable(words)), end="\n\n")


def _standard_output() -> Console:
    has_width = Console().is_terminal or "COLUMNS" in os.environ
    return Console(width=None if has_width else _PIPED_WIDTH)
