"""The row above the page: the model and its options, the modes, and the menus."""

from collections.abc import Callable, Mapping

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy

from heedmap.runs.model import short_name
from heedmap.text.wording import shorten
from heedmap.ui.modes import MODES
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.chips import Chips
from heedmap.ui.widgets.controls import STRETCH, boxed, button, literal, row
from heedmap.ui.widgets.menu import menu_button
from heedmap.ui.window_state import WindowState

_GAP = 6


class TopBar(Panel):
    def __init__(
        self, state: WindowState, menus: Mapping[str, QMenu], choose_model: Callable[[], object]
    ) -> None:
        super().__init__(state, "Top bar")
        self.model = button("Model", choose_model, tip="Choose a model (Ctrl+M)")
        self.options = menu_button("Options ▾", menus["Run"], tip="How the model answers")
        titles = {mode: f"{entry.title}\t{entry.tip}" for mode, entry in MODES.items()}
        self.modes = Chips("Mode", titles, state.workspace.set_mode, "mode")
        self.modes.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.examples = menu_button("Examples ▾", menus["Examples"])
        self.export = menu_button("Export ▾", menus["Export"])
        self.menu = menu_button("☰", menus["All"], tip="Menu (F10)")
        left = boxed(row(self.model, self.options, STRETCH, spacing=_GAP))
        right = boxed(row(STRETCH, self.examples, self.export, self.menu, spacing=_GAP))
        for side in (left, right):  # equally wide, so that the modes never move
            side.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        boxed(row((left, 1), self.modes, (right, 1), spacing=_GAP), self)
        self.follow(state.worker.changed, state.workspace.changed, state.look.changed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_soon()

    def refresh(self) -> None:
        self.modes.show_value(self.state.workspace.mode)
        room = (self.width() - self.modes.sizeHint().width()) // 2 - _GAP
        name = short_name(self.state.worker.model_name or "Default model")
        for length in (34, 24, 16, 10):
            self.model.setText(f"{literal(shorten(name, length))} ▾")
            if self.model.sizeHint().width() <= room:
                break
        # What does not fit is still in the menu.
        for spare, *kept in ((self.options, self.model), (self.examples, self.export, self.menu)):
            spare.setVisible(sum(b.sizeHint().width() + _GAP for b in (spare, *kept)) <= room)
