"""What the state needs of an event loop. The window gives it Qt's, and tests give asyncio's."""

from collections.abc import Callable
from typing import Protocol


class Loop(Protocol):
    def call_soon_threadsafe(self, callback: Callable[[], object], /) -> object: ...

    def call_later(self, seconds: float, callback: Callable[[], object], /) -> object: ...


class Timer:
    """Calls back once, some time after it was last started."""

    def __init__(self, loop: Loop, callback: Callable[[], object]) -> None:
        self._loop, self._callback = loop, callback
        self._ticket: object = None

    @property
    def active(self) -> bool:
        return self._ticket is not None

    def start(self, seconds: float) -> None:
        ticket = self._ticket = object()
        self._loop.call_later(seconds, lambda: self._fire(ticket))

    def stop(self) -> None:
        self._ticket = None

    def _fire(self, ticket: object) -> None:
        if ticket is self._ticket:
            self.stop()
            self._callback()
