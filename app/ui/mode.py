"""What the window asks of the page of a mode: Explore, Compare, Test, Train or the Engine."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QMimeData, QPoint, Signal
from PySide6.QtWidgets import QWidget


@dataclass(frozen=True)
class Drop:
    """What letting go here would do."""

    hint: str  # such as "Drop to use this wording"
    area: QWidget  # the hint covers it
    take: Callable[[], object]
    takes_model: bool = False  # otherwise a dropped model is loaded, whatever the page offers


class ModePage(QWidget):
    """Fills the window between its two bars. Every method has a default that does nothing."""

    status = Signal(str)  # for the right end of the status bar, while this page is shown

    def focus_first(self) -> None:
        """Put the caret where the user will type."""

    def introduce(self) -> None:
        """Open on what a newcomer should see here. The tour calls it."""

    def exports(self) -> dict[str, Callable[[], object]]:
        """The entries of the Export menu. Ctrl+E takes the first."""
        return {}

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        """None leaves it to the window, which opens saved runs and models in any mode."""
        return None

    def remove_phrase(self) -> bool:
        """Measure the answer without the text that is selected. Says whether there was any."""
        return False

    def escape(self) -> bool:
        """Whether Esc stopped or closed something of the page's own."""
        return False

    def shut_down(self) -> None:
        """The window is closing."""
