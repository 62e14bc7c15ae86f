"""Errors and notices, in a strip under the page, where they cover nothing."""

from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from heedmap.figures.text import drawable
from heedmap.ui.state.messages import Notification, Notifications, WayOut
from heedmap.ui.widgets.controls import boxed, button, column, label, row, styled


class Banners(QWidget):
    def __init__(self, messages: Notifications, parent: QWidget) -> None:
        super().__init__(parent)
        self._messages = messages
        self._shown: dict[Notification, QWidget] = {}
        self._stack = column(spacing=4)
        boxed(self._stack, self)
        self._stack.setContentsMargins(0, 6, 0, 0)
        messages.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for message in [old for old in self._shown if old not in self._messages.shown]:
            banner = self._shown.pop(message)
            self._stack.removeWidget(banner)
            banner.hide()
            banner.deleteLater()
        for message in self._messages.shown:
            if message not in self._shown:
                self._shown[message] = self._banner(message)
                self._stack.addWidget(self._shown[message])
                self._shown[message].show()
        self.setVisible(bool(self._shown))

    def _banner(self, message: Notification) -> QWidget:
        dismiss = partial(self._messages.dismiss, message)

        def take(way_out: WayOut) -> None:
            dismiss()
            way_out[1]()

        text = label(drawable(message.text[:600]), "small", wrap=True)
        text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        text.setMinimumWidth(100)  # or one long path would widen the banner
        ways = (button(way[0], partial(take, way), "small") for way in message.ways_out)
        layout = row((text, 1), *ways, button("✕", dismiss, "quiet", "Dismiss"))
        layout.setContentsMargins(14, 4, 7, 4)
        banner = styled(QFrame(), "error" if message.is_error else "notice")
        banner.setLayout(layout)
        banner.setAccessibleName(f"{'Error' if message.is_error else 'Notice'}: {message.text}")
        if message.seconds:
            QTimer.singleShot(round(1000 * message.seconds), banner, dismiss)
        return banner
