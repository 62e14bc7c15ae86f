"""Compare's right-hand card: tabs that look inside the model under both wordings."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame, QWidget

from heedmap.ui.compare.maps import AttentionPage
from heedmap.ui.compare.patching import PatchingPanel
from heedmap.ui.panels.wordings import WordingsPanel
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, column, row
from heedmap.ui.widgets.tabs import Tabs
from heedmap.ui.window_state import WindowState

TABS: dict[str, Callable[[WindowState], QWidget]] = {
    "Attention": AttentionPage,
    "Patching": PatchingPanel,
    "History": WordingsPanel,
}


class CompareViews(QFrame):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self.tabs = Tabs("Views", {title: partial(make, state) for title, make in TABS.items()})
        self.tabs.bar.setTabToolTip(1, "Where the difference is carried (activation patching)")
        card(column(row(self.tabs.bar, STRETCH), (self.tabs, 1), spacing=8), self)

    def open(self, title: str) -> None:
        self.tabs.bar.setCurrentIndex(list(TABS).index(title))
