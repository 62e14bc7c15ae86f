"""The base of every panel."""

import psygnal
from PySide6.QtCore import QTimer, SignalInstance
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame

from heedmap.figures.view import PageName
from heedmap.ui.window_state import WindowState


class Panel(QFrame):
    """A part of the window that follows the state.

    Refreshed once after any number of changes, and not at all while it is hidden.
    """

    def __init__(self, state: WindowState, name: str) -> None:
        super().__init__()
        self.state = state
        self.setAccessibleName(name)
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.refresh)

    def follow(self, *signals: SignalInstance | psygnal.SignalInstance) -> None:
        for signal in signals:
            signal.connect(self.refresh_soon)

    def refresh_soon(self) -> None:
        if self.isVisible() and not self._soon.isActive():
            self._soon.start()

    def exported_page(self) -> PageName | None:
        """The figure that Export offers first while this is in sight, if it has a wish."""
        return None

    def refresh(self) -> None:
        raise NotImplementedError

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()
