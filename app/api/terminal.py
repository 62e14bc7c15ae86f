"""Progress and notices on standard error, and tables and JSON on standard output."""

import html
import io
import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TextIO

import rich.table
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from heedmap.progress import Reporter, seconds_left
from heedmap.text.table import BarCell, MarkedCell, Table
from heedmap.text.wording import printable, visible

_QUIET_SECONDS = 0.4  # work that ends sooner shows no bar
_LOG_SECONDS = 5.0  # between progress lines, where there is no terminal to redraw
_FIRST_LOG_SECONDS = 1.0
_BAR_CELLS = 20


def print_tables(tables: Iterable[Table], file: TextIO | None = None) -> None:
    """Print them on standard output. Prompts and answers are literal text, never markup."""
    console = Console(file=file, markup=False, highlight=False, emoji=False, force_jupyter=False)
    block = "#" if console.options.ascii_only else "█"

    def cell(text: str) -> Text:
        if isinstance(text, BarCell) and (length := round(_BAR_CELLS * text.share)):
            return Text.assemble((block * length, "dark_orange"), " ", text)
        shown = Text(visible(text))
        for start, end, good in text.marks if isinstance(text, MarkedCell) else ():
            places = (len(visible(text[:at])) for at in (start, end))
            shown.stylize("underline green" if good else "underline red", *places)
        return shown

    for index, table in enumerate(tables):
        if index:
            console.print()
        if table.title:
            console.print(visible(table.title), style="bold", soft_wrap=True)
        if table.rows:
            # In a narrow terminal cells wrap, and no number is cut.
            bars = (isinstance(text, BarCell) for text in table.rows[0])
            columns = (
                rich.table.Column(name, overflow="fold", no_wrap=has_bars)
                for name, has_bars in zip(table.columns, bars, strict=False)
            )
            grid = rich.table.Table(
                *columns,
                box=None,
                header_style="dim",
                pad_edge=False,
                show_header=any(table.columns),
            )
            for row in table.rows:
                grid.add_row(*map(cell, row))
            console.print(grid)
        if table.text:
            console.print(printable(table.text), soft_wrap=True)
        for note in table.notes:
            console.print(visible(note), style="dim", soft_wrap=True)


def tables_as_text(tables: Iterable[Table]) -> str:
    print_tables(tables, text := io.StringIO())
    return text.getvalue().rstrip()


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(report, allow_nan=False), flush=True)


@contextmanager
def terminal_reporter() -> Iterator[Reporter]:
    display = ProgressDisplay()
    try:
        yield Reporter(progress=display.update, notice=display.notice)
    finally:
        display.clear()


class ProgressDisplay:
    """A bar in a terminal or a notebook, and a line now and then in a log."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar: Progress | None = None
        self._cell: Any = None  # in a notebook, the output that holds the bar
        self._label = ""
        self._said: set[str] = set()
        self._started = self._next_line = self._drawn = 0.0

    def update(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if label != self._label or done >= total:
            self.clear()
            self._label, self._started, self._next_line = label, now, now + _FIRST_LOG_SECONDS
        if now - self._started < _QUIET_SECONDS:
            return
        if self._console.is_jupyter:
            self._draw_in_notebook(label, done, total)
        elif self._console.is_terminal:
            self._draw(label, done, total)
        elif now >= self._next_line:
            self._next_line = now + _LOG_SECONDS
            left = seconds_left(now - self._started, done, total)
            estimate = "" if left is None else f", about {left:.0f} s left"
            print(f"{label}: {done / total:.0%}{estimate}", file=sys.stderr)

    def notice(self, message: str) -> None:
        """Said once, though both wordings of a comparison may give rise to it."""
        self.clear()
        if message not in self._said:
            self._said.add(message)
            print(printable(message), file=sys.stderr)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
        if self._cell:
            self._cell.update({"text/plain": ""}, raw=True)
            self._cell = None

    def _draw_in_notebook(self, label: str, done: int, total: int) -> None:
        """As plain HTML, since rich's own bar would need ipywidgets."""
        display = import_module("IPython.display").display
        bar = f'{html.escape(label)} <progress value="{done}" max="{total}"></progress>'
        shown = {"text/html": bar, "text/plain": f"{label}: {done / total:.0%}"}
        if self._cell is None:
            self._cell = display(shown, raw=True, display_id=True)
        elif time.monotonic() - self._drawn >= _QUIET_SECONDS / 4:
            self._cell.update(shown, raw=True)
        else:
            return
        self._drawn = time.monotonic()

    def _draw(self, label: str, done: int, total: int) -> None:
        if self._bar is None:
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TaskProgressColumn(),
                TimeRemainingColumn(),
                console=self._console,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(label, total=total, completed=done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)
