"""Errors and notices on their way to the user."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from psygnal import Signal

_MOST_SHOWN = 3
_FLAG = re.compile(r" \(--[^()]*\)")  # as in "use the CPU (--backend cpu)", which is for commands
WayOut = tuple[str, Callable[[], object]]


@dataclass(frozen=True)
class Notification:
    text: str
    is_error: bool
    ways_out: tuple[WayOut, ...] = ()
    is_tip: bool = False
    of_work: bool = False  # the next run makes it moot

    @property
    def seconds(self) -> float | None:
        """How long it stays; None is until it is dismissed."""
        return None if self.is_error or self.is_tip or self.ways_out else 4 + len(self.text) / 12


class Notifications:
    changed = Signal()

    def __init__(self) -> None:
        self.shown: list[Notification] = []
        self._said: set[str] = set()
        self._offered: set[str] = set()

    def error(self, text: str, *ways_out: WayOut, of_work: bool = False) -> None:
        self._add(Notification(_FLAG.sub("", text), True, ways_out, of_work=of_work))

    def notice(self, text: str, *ways_out: WayOut) -> None:
        self._add(Notification(_FLAG.sub("", text), False, ways_out))

    def offer(self, offers: dict[str, WayOut]) -> None:
        """Show each of these once, and take back the earlier offers that are not among them."""
        self._drop(lambda message: message.text in self._offered - offers.keys())
        for text in offers.keys() - self._offered:
            self.notice(text, offers[text])
        self._offered = set(offers)

    def tip(self, text: str, *ways_out: WayOut) -> None:
        """About the text on screen, such as an example. It stays until that text changes."""
        self._add(Notification(text, False, ways_out, is_tip=True))

    def notice_once(self, text: str) -> None:
        """For what the engine would say again at every edit."""
        if text not in self._said:
            self._said.add(text)
            self.notice(text)

    def dismiss(self, message: Notification) -> None:
        self._drop(lambda other: other == message)

    def withdraw(self, text: str) -> None:
        self._drop(lambda message: message.text == text)

    def dismiss_tip(self) -> None:
        self._drop(lambda message: message.is_tip)

    def dismiss_errors(self, of_work: bool = False) -> None:
        self._drop(lambda message: message.of_work if of_work else message.is_error)

    def _drop(self, unwanted: Callable[[Notification], bool]) -> None:
        if any(map(unwanted, self.shown)):
            self.shown = [message for message in self.shown if not unwanted(message)]
            self.changed.emit()

    def _add(self, message: Notification) -> None:
        self.shown = [*(m for m in self.shown if m.text != message.text), message]
        if len(self.shown) > _MOST_SHOWN:
            # What would have gone by itself goes first.
            self.shown.remove(min(self.shown[:-1], key=lambda old: old.seconds is None))
        self.changed.emit()
