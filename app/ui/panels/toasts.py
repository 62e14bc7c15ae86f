"""Errors and notices, over the foot of the window. An error stays until it is dealt with."""

from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame, QWidget

from app.figures.text import drawable
from app.ui.state.messages import Message, Messages, WayOut
from app.ui.widgets.controls import boxed, button, column, label, row, styled

_WIDTH = 640


class Toasts(QWidget):
    def __init__(self, messages: Messages, parent: QWidget) -> None:
        super().__init__(parent)
        self._messages = messages
        self._shown: dict[Message, QWidget] = {}
        self._stack = column()
        boxed(self._stack, self)
        messages.changed.connect(self._refresh)
        self._refresh()

    def place(self) -> None:
        room = self.parentWidget()
        assert room
        width = min(_WIDTH, room.width() - 40)
        height = max(self._stack.heightForWidth(width), self._stack.minimumSize().height())
        self.setGeometry(room.width() - width - 24, room.height() - height - 42, width, height)
        self.raise_()

    def _refresh(self) -> None:
        for message in [old for old in self._shown if old not in self._messages.shown]:
            toast = self._shown.pop(message)
            self._stack.removeWidget(toast)
            toast.hide()
            toast.deleteLater()
        for message in self._messages.shown:
            if message not in self._shown:
                self._shown[message] = toast = self._toast(message)
                self._stack.addWidget(toast)
                toast.show()
        self.setVisible(bool(self._shown))
        self.place()

    def _toast(self, message: Message) -> QWidget:
        dismiss = partial(self._messages.dismiss, message)

        def take(way_out: WayOut) -> None:
            dismiss()
            way_out[1]()

        text = label("\n".join(map(drawable, message.text[:1200].split("\n"))), "small", wrap=True)
        text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        ways_out = (button(way[0], partial(take, way), "small") for way in message.ways_out)
        toast = styled(QFrame(), "error" if message.is_error else "notice")
        toast.setAccessibleName(f"{'Error' if message.is_error else 'Notice'}: {message.text}")
        if message.seconds:
            QTimer.singleShot(round(1000 * message.seconds), toast, dismiss)
        return boxed(row((text, 1), *ways_out, button("✕", dismiss, "quiet", "Dismiss")), toast, 9)
