"""Errors and notices on their way to the user."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

WayOut = tuple[str, Callable[[], object]]


@dataclass(frozen=True)
class Message:
    text: str
    is_error: bool
    ways_out: tuple[WayOut, ...] = ()
    is_tip: bool = False

    @property
    def seconds(self) -> float | None:
        """How long it stays; None is until it is dismissed."""
        return None if self.is_error or self.ways_out else 4 + len(self.text) / 12


class Messages(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.shown: list[Message] = []
        self._said: set[str] = set()

    def error(self, text: str, *ways_out: WayOut) -> None:
        self._add(Message(text, True, ways_out))

    def notice(self, text: str, *ways_out: WayOut) -> None:
        self._add(Message(text, False, ways_out))

    def tip(self, text: str) -> None:
        """What to look for in an example. It replaces the one before."""
        self.shown = [message for message in self.shown if not message.is_tip]
        self._add(Message(text, False, is_tip=True))

    def notice_once(self, text: str) -> None:
        """For what the engine would say again at every edit."""
        if text not in self._said:
            self._said.add(text)
            self.notice(text)

    def dismiss(self, message: Message) -> None:
        self.shown = [other for other in self.shown if other != message]
        self.changed.emit()

    def dismiss_errors(self) -> None:
        if any(message.is_error for message in self.shown):
            self.shown = [message for message in self.shown if not message.is_error]
            self.changed.emit()

    def _add(self, message: Message) -> None:
        self.shown = [*(m for m in self.shown if m.text != message.text), message][-3:]
        self.changed.emit()
