"""The tables of app.diagnostics in the terminal."""

from collections.abc import Iterable

from rich.table import Column
from rich.table import Table as Grid

from app.cli.terminal import output_console
from app.diagnostics.table import Table
from app.text.wording import visible


def print_table(table: Table) -> None:
    """Cells may hold a model's text, so their control characters are made visible."""
    console = output_console()
    console.print(visible(table.title), style="bold", soft_wrap=True)
    # In a narrow terminal cells wrap, and no number is cut.
    columns = (Column(name, overflow="fold") for name in table.columns)
    grid = Grid(
        *columns, box=None, header_style="dim", pad_edge=False, show_header=any(table.columns)
    )
    for row in table.rows:
        grid.add_row(*map(visible, row))
    if table.rows:
        console.print(grid)
    for note in table.notes:
        console.print(visible(note), style="dim", soft_wrap=True)


def print_tables(tables: Iterable[Table]) -> None:
    for index, table in enumerate(tables):
        if index:
            print()
        print_table(table)
