"""Errors and notices, in a row under the panels. An error stays until it is dealt with."""

from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from app.figures.text import drawable
from app.ui.state.messages import Messages, Notification, WayOut
from app.ui.widgets.controls import button, column, label, row, styled


class Toasts(QWidget):
    def __init__(self, messages: Messages) -> None:
        super().__init__()
        self._messages = messages
        self._shown: dict[Notification, QWidget] = {}
        self._stack = column(spacing=4)
        self.setLayout(self._stack)
        messages.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for message in [old for old in self._shown if old not in self._messages.shown]:
            toast = self._shown.pop(message)
            self._stack.removeWidget(toast)
            toast.hide()
            toast.deleteLater()
        for message in self._messages.shown:
            if message not in self._shown:
                self._shown[message] = self._toast(message)
                self._stack.addWidget(self._shown[message])
        self._stack.setContentsMargins(0, 7 if self._shown else 0, 0, 0)

    def _toast(self, message: Notification) -> QWidget:
        dismiss = partial(self._messages.dismiss, message)

        def take(way_out: WayOut) -> None:
            dismiss()
            way_out[1]()

        text = label(drawable(message.text[:600]), "small", wrap=True)
        text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        text.setMinimumWidth(100)  # or one long path would widen the window
        ways_out = (button(way[0], partial(take, way), "small") for way in message.ways_out)
        toast = styled(QFrame(), "error" if message.is_error else "notice")
        toast.setAccessibleName(f"{'Error' if message.is_error else 'Notice'}: {message.text}")
        if message.seconds:
            QTimer.singleShot(round(1000 * message.seconds), toast, dismiss)
        layout = row((text, 1), *ways_out, button("✕", dismiss, "quiet", "Dismiss"))
        layout.setContentsMargins(11, 3, 5, 3)
        toast.setLayout(layout)
        return toast
