"""Explore's right-hand card: tabs that look inside the model."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from app.ui.panels.heads import HeadsPage
from app.ui.panels.layers import LayersPage
from app.ui.panels.panel import Panel
from app.ui.panels.steering import SteeringPage
from app.ui.view_menu import view_button
from app.ui.widgets.card import card
from app.ui.widgets.controls import STRETCH, column, row
from app.ui.widgets.tabs import Tabs
from app.ui.window_state import WindowState

TABS: dict[str, Callable[[WindowState], QWidget]] = {
    "Heads": HeadsPage,
    "Words": SteeringPage,
    "Layers": LayersPage,
}


class ViewsPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Views")
        self.tabs = Tabs("Views", {title: partial(make, state) for title, make in TABS.items()})
        self.tabs.bar.currentChanged.connect(lambda index: state.settings.update(tab=index))
        self.view = view_button(state)
        card(column(row(self.tabs.bar, STRETCH, self.view), (self.tabs, 1), spacing=10), self)
        self.follow(state.settings.changed)

    def refresh(self) -> None:
        self.tabs.bar.setCurrentIndex(self.state.settings.values.tab)
