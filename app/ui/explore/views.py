"""Explore's right-hand card: tabs that look inside the model."""

from functools import partial

from PySide6.QtWidgets import QMenu

from heedmap.ui.explore.words import WordsPage
from heedmap.ui.panels.heads import HeadsPage
from heedmap.ui.panels.layers import LayersPage
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.wordings import WordingsPanel
from heedmap.ui.view_menu import view_button
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, column, row
from heedmap.ui.widgets.tabs import Tabs
from heedmap.ui.window_state import WindowState

TABS = {"Heads": HeadsPage, "Words": WordsPage, "Layers": LayersPage, "History": WordingsPanel}
TAB_NUMBERS = (0, 1, 2, 4)  # as they are stored, where 3 stands for the Engine


class ViewsPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Views")
        self.tabs = Tabs("Views", {title: partial(make, state) for title, make in TABS.items()})
        self.tabs.bar.currentChanged.connect(lambda at: state.settings.update(tab=TAB_NUMBERS[at]))
        self.words: WordsPage = self.tabs.page("Words")
        view = view_button(state)
        self.menu: QMenu = view.menu()
        self.menu.addSeparator()
        card(column(row(self.tabs.bar, STRETCH, view), (self.tabs, 1), spacing=10), self)
        self.follow(state.settings.changed)

    def open_words(self, view: str) -> None:
        self.words.open(view)
        self.tabs.bar.setCurrentIndex(list(TABS).index("Words"))

    def refresh(self) -> None:
        if (stored := self.state.settings.values.tab) in TAB_NUMBERS:
            self.tabs.bar.setCurrentIndex(TAB_NUMBERS.index(stored))
