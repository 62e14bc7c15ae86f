"""Compare's right-hand card: tabs that look inside the model under both wordings."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QWidget

from heedmap.figures import of_comparison
from heedmap.ui.compare.empty_state import present_comparison
from heedmap.ui.compare.maps import AttentionPage
from heedmap.ui.compare.patching import PatchingPanel
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.ranking import RankingList
from heedmap.ui.view_menu import view_button
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, row
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.widgets.tabs import Tabs
from heedmap.ui.window_state import WindowState

_SHIFT = (
    "How far all predictions move, in nats. Any swap moves them a little, so judge the shift "
    "beside the other two bars."
)


class DetailsPage(Panel):
    """The size of the shift, and each wording's steering, which is measured while this is open."""

    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Details of the comparison")
        workspace = state.workspace
        self.shifts = BarList(state.look, "Shift from A to B")
        self._overlay = StaleOverlay(state.look, self.shifts)
        self.rankings = [
            RankingList(state, pane, f"Words of {pane.name} by steering")
            for pane in workspace.sides
        ]
        layout = column(label(_SHIFT, "hint", wrap=True), self.shifts, spacing=4)
        for pane, ranking in zip(workspace.sides, self.rankings, strict=True):
            layout.addWidget(label(f"Words of {pane.name}, by steering", pane.name))
            layout.addWidget(ranking, 1)
        boxed(layout, self)
        self.follow(workspace.changed, state.look.changed, *(s.changed for s in workspace.sides))

    def refresh(self) -> None:
        comparison = present_comparison(self.state)
        self._overlay.cover(None if comparison else "")
        if comparison:
            self.shifts.show_bars(of_comparison.shift_bars(comparison))
        self.shifts.setFixedHeight(self.state.look.pixels(self.shifts.bars.height) + 4)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.state.workspace.show_steering("compare", True)

    def hideEvent(self, event: QHideEvent) -> None:
        self.state.workspace.show_steering("compare", False)


TABS: dict[str, Callable[[WindowState], QWidget]] = {
    "Attention": AttentionPage,
    "Patching": PatchingPanel,
    "Details": DetailsPage,
}


class CompareViews(QFrame):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self.tabs = Tabs("Views", {title: partial(make, state) for title, make in TABS.items()})
        tip = "Make B the first wording, and read both over its answer"
        self.swap = button("Swap A and B", state.workspace.swap_sides, "quiet", tip)
        heading = row(self.tabs.bar, STRETCH, self.swap, view_button(state), spacing=2)
        card(column(heading, (self.tabs, 1), spacing=8), self)

    def open(self, title: str) -> None:
        self.tabs.bar.setCurrentIndex(list(TABS).index(title))
