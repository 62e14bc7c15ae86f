"""Stacks of pages, under a row of underlined tabs or of chips."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from heedmap.ui.widgets.chips import Chips
from heedmap.ui.widgets.controls import boxed, column, styled


class Tabs(QStackedWidget):
    """The caller places `bar`. A page is made when first opened, which keeps the start short."""

    def __init__(
        self, name: str, pages: Mapping[str, Callable[[], QWidget]], kind: str = ""
    ) -> None:
        super().__init__()
        self._makers = pages
        self._pages: dict[str, QWidget] = {}
        self.bar = styled(QTabBar(drawBase=False, expanding=False, usesScrollButtons=False), kind)
        self.bar.setAccessibleName(name)
        self.bar.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.bar.currentChanged.connect(
            lambda at: self.setCurrentWidget(self.page(list(pages)[at]))
        )
        for title in pages:
            self.bar.addTab(title)

    def page(self, title: str) -> Any:
        if title not in self._pages:
            self._pages[title] = self._makers[title]()
            self.addWidget(self._pages[title])
        return self._pages[title]


class ChipPages(QWidget):
    """A row of chips over the page of the lit one, which is also made when first opened."""

    changed = Signal()  # which page is in sight

    def __init__(self, name: str, pages: Mapping[str, Callable[[], QWidget]]) -> None:
        """A title may go on after a tab with its tool tip."""
        super().__init__()
        titles = {text.partition("\t")[0]: text for text in pages}
        self._makers = {title: pages[text] for title, text in titles.items()}
        self._pages: dict[str, QWidget] = {}
        self._stack = QStackedWidget()
        self.chips = Chips(name, titles, self.open)
        boxed(column(self.chips, (self._stack, 1), spacing=10), self)
        self.open(next(iter(titles)))

    @property
    def shown(self) -> str | None:
        """None while this is out of sight."""
        return self.chips.value if self.isVisible() else None

    def page(self, title: str) -> Any:
        if title not in self._pages:
            self._pages[title] = self._makers[title]()
            self._stack.addWidget(self._pages[title])
        return self._pages[title]

    def open(self, title: str) -> None:
        self.chips.show_value(title)
        self._stack.setCurrentWidget(self.page(title))
        self.changed.emit()

    def showEvent(self, event: QShowEvent) -> None:
        self.changed.emit()

    def hideEvent(self, event: QHideEvent) -> None:
        self.changed.emit()
