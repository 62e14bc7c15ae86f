"""A benchmark's tables, as text that can be selected and copied."""

from collections.abc import Sequence
from html import escape

from PySide6.QtWidgets import QTextEdit

from heedmap.figures.text import drawable
from heedmap.text.table import Table
from heedmap.ui.look import Look


class TablesView(QTextEdit):
    def __init__(self, look: Look, name: str) -> None:
        super().__init__(readOnly=True)
        self._look = look
        self.tables: Sequence[Table] = ()
        self.setAccessibleName(name)
        self.setAcceptDrops(False)
        look.changed.connect(self._write)

    def show_tables(self, tables: Sequence[Table]) -> None:
        if tables is not self.tables:
            self.tables = tables
            self._write()

    def _write(self) -> None:
        self.setHtml("".join(map(self._html, self.tables)))

    def _html(self, table: Table) -> str:
        theme = self._look.theme

        def line(cells: Sequence[str], style: str) -> str:
            style += f"border-bottom: 1px solid {theme.control}; padding: 4px 18px 4px 0"
            return "<tr>" + "".join(f"<td style='{style}'>{_text(c)}</td>" for c in cells) + "</tr>"

        small = f"color: {theme.muted}; font-size: 11px;"
        heading = line(table.columns, small) if any(table.columns) else ""
        rows = "".join(line(cells, "font-size: 12px;") for cells in table.rows)
        notes = "".join(f"<p style='{small} margin: 5px 0'>{_text(n)}</p>" for n in table.notes)
        return (
            f"<p style='font-weight: bold; margin: 16px 0 4px 0'>{_text(table.title)}</p>"
            f"<table style='border-collapse: collapse'>{heading}{rows}</table>{notes}"
        )


def _text(text: str) -> str:
    return escape(drawable(text))
