"""The Engine page: one token's path through the kernels, and the engine's reports."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from heedmap.ui.engine.kernels import KernelsPage
from heedmap.ui.mode import ModePage
from heedmap.ui.panels.reports import DoctorPage, LadderPage, RacePage, TaxPage
from heedmap.ui.panels.trace import TracePage
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.controls import STRETCH, boxed, column, row
from heedmap.ui.widgets.tabs import Tabs
from heedmap.ui.window_state import WindowState

_VIEWS: dict[str, Callable[[WindowState], QWidget]] = {
    "One token": TracePage,
    "Kernels": KernelsPage,
    "Matmul ladder": LadderPage,
    "Four-bit tax": TaxPage,
    "Race": RacePage,
    "Doctor": DoctorPage,
}


class EnginePage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self.tabs = Tabs("Engine views", {t: partial(view, state) for t, view in _VIEWS.items()})
        boxed(column(card(column(row(self.tabs.bar, STRETCH), (self.tabs, 1), spacing=10))), self)

    def introduce(self) -> None:
        self.tabs.bar.setCurrentIndex(list(_VIEWS).index("One token"))
        self.tabs.page("One token").select("attend")
