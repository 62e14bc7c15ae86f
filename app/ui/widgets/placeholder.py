"""A panel's content or, in its place, why there is none and what can be done about it."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStackedWidget, QWidget

from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, literal, row, styled


@dataclass(frozen=True)
class EmptyState:
    """What a panel says while it has nothing to show."""

    text: str
    way_out: tuple[str, Callable[[], object]] | None = None
    busy: bool = False
    share: float | None = None
    failed: bool = False


def show_share(bar: QProgressBar, share: float | None) -> None:
    # An animated bar would repaint all the time, and take that time from the model.
    bar.setVisible(share is not None)
    bar.setValue(round(100 * (share or 0)))


def progress_bar(name: str, width: int) -> QProgressBar:
    bar = QProgressBar(textVisible=False)
    bar.setFixedWidth(width)
    bar.setAccessibleName(name)
    return bar


class Placeholder(QStackedWidget):
    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.empty_state: EmptyState | None = None
        self._text = label(wrap=True)
        self._text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._bar = progress_bar("Progress", 220)
        self.button = button("Go on", self._take_way_out, "small")
        centred = (row(STRETCH, part, STRETCH) for part in (self._bar, self.button))
        notice = boxed(column(STRETCH, self._text, *centred, STRETCH, spacing=8))
        notice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.addWidget(content)
        self.addWidget(notice)

    def explain(self, empty_state: EmptyState | None) -> None:
        """None shows the content."""
        if empty_state is None and self.empty_state is None:
            return
        self.empty_state = empty_state
        self.setCurrentIndex(empty_state is not None)
        if empty_state:
            styled(self._text, "failed" if empty_state.failed else "muted").setText(
                empty_state.text
            )
            show_share(self._bar, empty_state.share)
            self.button.setVisible(empty_state.way_out is not None)
            if empty_state.way_out:
                self.button.setText(literal(empty_state.way_out[0]))
                self.button.setAccessibleName(empty_state.way_out[0])

    def _take_way_out(self) -> None:
        if self.empty_state and self.empty_state.way_out:
            self.empty_state.way_out[1]()
