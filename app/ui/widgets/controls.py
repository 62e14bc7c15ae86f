"""Small controls and layouts. All text in them is literal: never HTML, never a mnemonic."""

import html
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

Value = TypeVar("Value")
Widget = TypeVar("Widget", bound=QWidget)
Item = QWidget | QLayout | None | tuple[QWidget | QLayout, int]
ModelIndex = QModelIndex | QPersistentModelIndex  # Qt hands a view either
STRETCH = None


def styled(widget: Widget, kind: str) -> Widget:
    """Give a widget the rules of this `kind` in the style sheet."""
    if widget.property("kind") != kind:
        widget.setProperty("kind", kind)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
    return widget


def literal(text: str) -> str:
    """Escape text for a button or a menu, which would take & for a mnemonic."""
    return text.replace("&", "&&")


def set_tip(widget: QWidget, text: str) -> None:
    widget.setToolTip(f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else "")
    widget.setAccessibleDescription(text)


def label(text: str = "", kind: str = "", wrap: bool = False) -> QLabel:
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(wrap)
    return styled(widget, kind)


class Line(QLabel):
    """One line that is cut short when it must be, so that its text never moves the layout."""

    def __init__(self, text: str = "", kind: str = "hint", right: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        side = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
        self.setAlignment(side | Qt.AlignmentFlag.AlignVCenter)
        styled(self, kind).say(text)

    def say(self, text: str) -> None:
        if text != self.text():
            self.setText(text)
            set_tip(self, text)

    def minimumSizeHint(self) -> QSize:
        return QSize(10, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.setPen(self.palette().color(self.foregroundRole()))
            # A line that opens with a Hebrew word is still an English sentence.
            painter.drawText(self.rect(), self.alignment() | Qt.TextFlag.TextForceLeftToRight, text)


def button(text: str, action: Callable[[], object], kind: str = "", tip: str = "") -> QPushButton:
    widget = styled(QPushButton(literal(text)), kind)
    widget.clicked.connect(lambda: action())
    widget.setAutoDefault(False)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves the caret in the prompt
    widget.setAccessibleName(text if any(map(str.isalpha, text)) else tip)
    set_tip(widget, tip)
    return widget


def switch(text: str, action: Callable[[bool], object], tip: str) -> QCheckBox:
    """A check box.

    `action` hears only the user; `setChecked` is free to mirror the state.
    """
    widget = QCheckBox(text)
    widget.clicked.connect(lambda: action(widget.isChecked()))
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.setAccessibleName(text)
    set_tip(widget, tip)
    return widget


def number_box(
    name: str, least: float, greatest: float, decimals: int, unit: str = ""
) -> QDoubleSpinBox:
    box = QDoubleSpinBox(decimals=decimals, minimum=least, maximum=greatest, suffix=unit)
    box.setSingleStep(0.1 if decimals else 1)
    box.setAccessibleName(name)
    box.setFixedWidth(100)
    return box


class Dropdown(QPushButton, Generic[Value]):
    """A button that names the present value, and opens a menu of the others."""

    def __init__(
        self,
        name: str,
        options: Mapping[Value, str],
        action: Callable[[Value], object],
        kind: str = "quiet",
    ) -> None:
        super().__init__()
        styled(self, kind).setAccessibleName(name)
        set_tip(self, name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        menu = QMenu(self)
        self.setMenu(menu)
        self._options = options
        self.entries = {value: menu.addAction(text) for value, text in options.items()}
        for value, entry in self.entries.items():
            entry.setCheckable(True)
            entry.triggered.connect(lambda _=False, value=value: self._choose(value, action))

    def show_value(self, value: Value) -> None:
        self.setText(f"{self._options[value].partition(':')[0]} ▾")
        for other, entry in self.entries.items():
            entry.setChecked(other == value)

    def _choose(self, value: Value, action: Callable[[Value], object]) -> None:
        self.show_value(value)
        action(value)


def row(*items: Item, spacing: int = 8) -> QBoxLayout:
    return _filled(QHBoxLayout(), items, spacing)


def column(*items: Item, spacing: int = 6) -> QBoxLayout:
    return _filled(QVBoxLayout(), items, spacing)


def boxed(layout: QLayout, widget: QWidget | None = None, margins: int = 0) -> QWidget:
    widget = widget or QWidget()
    layout.setContentsMargins(margins, margins, margins, margins)
    widget.setLayout(layout)
    return widget


def _filled(layout: QBoxLayout, items: Iterable[Item], spacing: int) -> QBoxLayout:
    layout.setSpacing(spacing)
    for item in items:
        part, stretch = item if isinstance(item, tuple) else (item, 0)
        if part is STRETCH:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part, stretch)
        else:
            layout.addWidget(part, stretch)
    return layout
