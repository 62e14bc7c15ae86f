"""The right-hand card while exploring: its tabs, and the switches that all maps share."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from app.ui.panels.heads import HeadsPage
from app.ui.panels.layers import LayersPage
from app.ui.panels.panel import Panel
from app.ui.panels.reports import DoctorPage, LadderPage, RacePage, TaxPage
from app.ui.panels.steering import SteeringPage
from app.ui.panels.trace import TracePage
from app.ui.widgets.controls import STRETCH, Dropdown, boxed, column, row, styled, switch
from app.ui.window_state import WindowState

TABS = ("Heads", "Steering", "Layers", "Engine")
_WEIGHTS = {
    False: "Raw weights: attention as the model computes it",
    True: "Value-weighted: each weight times the size of what it reads",
}


class Tabs(QStackedWidget):
    """Each page is made when it is first opened, which keeps the window's start short."""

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


class MapSwitches(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Map switches")
        pin = state.selection.pin
        self.weights = Dropdown("Kind of attention", _WEIGHTS, lambda on: pin(by_value=on))
        self.fold = switch(
            "Fold template",
            lambda on: pin(fold=on, window=None),
            "Leave the chat template's tokens out of the maps. Percentages stay as they are.",
        )
        self.sinks = switch(
            "Set sinks aside",
            lambda on: pin(hide_sinks=on),
            "A sink is a token where heads park attention that they have no use for. This greys "
            "it out, so that the colours can show the rest. Percentages stay as they are.",
        )
        boxed(row(self.weights, self.fold, self.sinks, spacing=10), self)
        self.follow(state.selection.changed)

    def refresh(self) -> None:
        view = self.state.selection.pinned
        self.weights.show_value(view.by_value)
        self.fold.setChecked(view.fold)
        self.sinks.setChecked(view.hide_sinks)


class EnginePage(QWidget):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        pages: dict[str, Callable[[], QWidget]] = {
            "One token": lambda: TracePage(state),
            "Matmul ladder": lambda: LadderPage(state),
            "Four-bit tax": lambda: TaxPage(state),
            "Race": lambda: RacePage(state),
            "Doctor": lambda: DoctorPage(state),
        }
        self.tabs = Tabs("Engine views", pages, "small")
        boxed(column(row(self.tabs.bar, STRETCH), (self.tabs, 1)), self)


class ViewsPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Views")
        kinds = (HeadsPage, SteeringPage, LayersPage, EnginePage)
        self.tabs = Tabs(
            "Views", {t: partial(kind, state) for t, kind in zip(TABS, kinds, strict=True)}
        )
        self.tabs.bar.currentChanged.connect(lambda index: state.settings.update(tab=index))
        self.switches = MapSwitches(state)
        self.as_card(column(row(self.tabs.bar, STRETCH, self.switches), (self.tabs, 1)))
        self.follow(state.settings.changed)

    def refresh(self) -> None:
        self.tabs.bar.setCurrentIndex(self.state.settings.values.tab)
        self.switches.setVisible(self.tabs.bar.currentIndex() == 0)
