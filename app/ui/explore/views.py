"""Explore's right-hand card: tabs that look inside the model."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame, QWidget

from heedmap.ui.panels.heads import HeadsPage
from heedmap.ui.panels.layers import LayersPage
from heedmap.ui.panels.study import StudyPanel
from heedmap.ui.panels.wordings import WordingsPanel
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, boxed, column, row
from heedmap.ui.widgets.tabs import Tabs
from heedmap.ui.window_state import WindowState

WHY = "Why"
TABS: dict[str, Callable[[WindowState], QWidget]] = {
    "Heads": HeadsPage,
    "Layers": LayersPage,
    "Many prompts": StudyPanel,
    "History": WordingsPanel,
}


class ViewsPanel(QFrame):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._settings = state.settings
        self._guest = column()
        makers = {title: partial(make, state) for title, make in TABS.items()}
        self.tabs = Tabs("Views", {WHY: lambda: boxed(self._guest), **makers})
        self.tabs.bar.currentChanged.connect(self._remember)
        self._titles = [WHY, *TABS]
        self.host(None)
        card(column(row(self.tabs.bar, STRETCH), (self.tabs, 1), spacing=8), self)

    def open(self, title: str) -> None:
        self.tabs.bar.setCurrentIndex(self._titles.index(title))

    def host(self, finding: QWidget | None) -> None:
        """In a low window the finding has no room under the conversation, and gets a tab here."""
        stored = self._settings.values.tab
        if finding:
            self._guest.addWidget(finding)
        self.open(WHY if finding else stored if stored in TABS else "Heads")
        self.tabs.bar.setTabVisible(0, finding is not None)
        self.tabs.bar.updateGeometry()

    def _remember(self, index: int) -> None:
        if index:
            self._settings.update(tab=self._titles[index])
