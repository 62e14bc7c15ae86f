"""Errors and notices, floating over a corner of the page so that they move nothing."""

from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from heedmap.figures.text import drawable
from heedmap.ui.look import Look
from heedmap.ui.state.messages import Notification, Notifications, WayOut
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, row, styled

_WIDTH, _INSET = 460, 12


class Banners(QWidget):
    def __init__(self, messages: Notifications, look: Look, over: QWidget) -> None:
        super().__init__(over.window())
        self._messages, self._look, self._over = messages, look, over
        self._shown: dict[Notification, QWidget] = {}
        self._stack = column(spacing=6)
        boxed(self._stack, self)
        over.installEventFilter(self)
        messages.changed.connect(self._refresh)
        look.changed.connect(self._place)
        self._refresh()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.Move, QEvent.Type.Show):
            self._place()
        return False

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
        self._place()

    def _place(self) -> None:
        self.setVisible(bool(self._shown))
        width = min(self._look.pixels(_WIDTH), self._over.width() - 2 * _INSET)
        height = self._stack.totalHeightForWidth(width)
        corner = self._over.mapTo(self.window(), self._over.rect().bottomRight())
        self.setGeometry(corner.x() - _INSET - width, corner.y() - _INSET - height, width, height)
        self.raise_()

    def _banner(self, message: Notification) -> QWidget:
        dismiss = partial(self._messages.dismiss, message)

        def take(way_out: WayOut) -> None:
            dismiss()
            way_out[1]()

        text = label(drawable(message.text[:600]), wrap=True)
        text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        text.setMinimumWidth(100)  # or one long path would widen the banner
        close = column(button("✕", dismiss, "quiet", "Dismiss"), STRETCH)
        layout = column(row((text, 1), close))
        if message.ways_out:
            ways = (button(way[0], partial(take, way), "small") for way in message.ways_out)
            layout.addLayout(row(*ways, STRETCH))
        layout.setContentsMargins(14, 10, 7, 10)
        banner = styled(QFrame(), "error" if message.is_error else "notice")
        banner.setLayout(layout)
        banner.setAccessibleName(f"{'Error' if message.is_error else 'Notice'}: {message.text}")
        if message.seconds:
            QTimer.singleShot(round(1000 * message.seconds), banner, dismiss)
        return banner
