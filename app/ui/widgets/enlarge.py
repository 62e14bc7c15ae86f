"""The button that gives one part of a page the whole window."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent
from PySide6.QtWidgets import QPushButton, QSplitter, QWidget

from heedmap.ui.widgets.controls import set_tip, styled


class Enlarge(QPushButton):
    """Hides all that shares a splitter with it, up to the window, until it is clicked again."""

    def __init__(self, what: str) -> None:
        super().__init__("⤢")
        self.what = what
        self._hidden: list[QWidget] = []
        styled(self, "quiet").setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAccessibleName(f"Enlarge {what}")
        set_tip(self, f"Give {what} the whole window. Esc gives it back.")
        self.toggled.connect(self._turn)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # as when the window is minimised
            self.setChecked(False)

    def _turn(self, on: bool) -> None:
        for other in self._hidden:
            other.show()
        self._hidden = self._neighbours() if on else []
        for other in self._hidden:
            other.hide()
        self.setText("⤡ Back" if on else "⤢")

    def _neighbours(self) -> list[QWidget]:
        found: list[QWidget] = []
        part: QWidget = self
        while parent := part.parentWidget():
            if isinstance(parent, QSplitter):
                others = filter(None, map(parent.widget, range(parent.count())))
                found += [other for other in others if other is not part and other.isVisible()]
            part = parent
        return found
