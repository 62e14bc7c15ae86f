"""A panel's content or, in its place, why there is none and what can be done about it."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStackedWidget, QWidget

from app.ui.widgets.controls import STRETCH, boxed, button, column, label, literal, row, styled


@dataclass(frozen=True)
class Absence:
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
        self.absence: Absence | None = None
        self._text = label(wrap=True)
        self._text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._bar = progress_bar("Progress", 220)
        self.button = button("Go on", self._take_way_out, "small")
        centred = (row(STRETCH, part, STRETCH) for part in (self._bar, self.button))
        notice = boxed(column(STRETCH, self._text, *centred, STRETCH, spacing=8))
        notice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.addWidget(content)
        self.addWidget(notice)

    def explain(self, absence: Absence | None) -> None:
        """None shows the content."""
        if absence is None and self.absence is None:
            return
        self.absence = absence
        self.setCurrentIndex(absence is not None)
        if absence:
            styled(self._text, "failed" if absence.failed else "muted").setText(absence.text)
            show_share(self._bar, absence.share)
            self.button.setVisible(absence.way_out is not None)
            if absence.way_out:
                self.button.setText(literal(absence.way_out[0]))
                self.button.setAccessibleName(absence.way_out[0])

    def _take_way_out(self) -> None:
        if self.absence and self.absence.way_out:
            self.absence.way_out[1]()
