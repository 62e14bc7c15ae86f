"""Qt's event loop, behind the two calls of asyncio's that the window's state uses."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer, Signal


class QtLoop(QObject):
    _posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._closed = False
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def call_soon_threadsafe(self, callback: Callable[[], object], /) -> None:
        self._posted.emit(callback)

    def call_later(self, seconds: float, callback: Callable[[], object], /) -> None:
        QTimer.singleShot(round(1000 * seconds), self, lambda: self._call(callback))

    def close(self) -> None:
        """Calls that are still on their way would find the window gone."""
        self._closed = True

    def _call(self, callback: Callable[[], object]) -> None:
        if not self._closed:
            callback()
