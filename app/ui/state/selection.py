"""The one selection that every panel reads: what is pinned, and over it what is pointed at."""

from dataclasses import replace
from typing import Any

from psygnal import Signal

from heedmap.figures.view import View

NOTHING: dict[str, Any] = dict.fromkeys(("row", "column", "removal", "versus"))
NOTHING |= {"chosen": (), "side": 0}


class Selection:
    changed = Signal()

    def __init__(self, view: View) -> None:
        self.pinned = self.view = view
        self._pointed: dict[str, Any] = {}

    @property
    def pointed(self) -> frozenset[str]:
        """The fields of the view that the pointer has set."""
        return frozenset(self._pointed)

    def pin(self, **changes: Any) -> None:
        before, self.pinned = self.pinned, _with(self.pinned, changes)
        self._pointed = {key: value for key, value in self._pointed.items() if key not in changes}
        self._publish(anyway=self.pinned != before)  # as when a click pins what was pointed at

    def toggle(self, **changes: Any) -> None:
        """A second click on a token or word lets go of it."""
        if _with(self.pinned, changes) == self.pinned:
            changes = {name: NOTHING[name] for name in changes if name != "side"}
        self.pin(**changes)

    def point(self, **changes: Any) -> None:
        """With no arguments, the pointer has left."""
        self._pointed = changes
        self._publish()

    def release(self) -> None:
        """Let go of all that counts tokens, since other tokens have taken their place."""
        self.pin(**NOTHING, window=None, steering_window=None, wipe=None)

    def _publish(self, anyway: bool = False) -> None:
        if (view := _with(self.pinned, self._pointed)) != self.view or anyway:
            self.view = view
            self.changed.emit()


def _with(view: View, changes: dict[str, Any]) -> View:
    """One side's tokens mean nothing on the other."""
    crossed = changes.get("side", view.side) != view.side
    return replace(view, **((NOTHING if crossed else {}) | changes))
