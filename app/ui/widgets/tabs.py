"""Underlined tabs over a stack of pages."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from app.ui.widgets.controls import styled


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

    def page(self, title: str) -> QWidget:
        if title not in self._pages:
            self._pages[title] = self._makers[title]()
            self.addWidget(self._pages[title])
        return self._pages[title]
