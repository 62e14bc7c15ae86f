"""A row of small round buttons, of which at most one is lit."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import QSize
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from heedmap.ui.widgets.controls import button, literal, set_tip

Value = TypeVar("Value")
_GAP = 6


class Chips(QWidget, Generic[Value]):
    """A row of buttons, of which one is chosen.

    `action` hears only the user. Chips that do not fit are left out whole, never clipped.
    """

    def __init__(
        self,
        name: str,
        options: Mapping[Value, str],
        action: Callable[[Value], object],
        kind: str = "chip",
    ) -> None:
        """An option's text may go on after a tab with its tool tip."""
        super().__init__()
        self._action, self._kind = action, kind
        self._options: dict[Value, str] = {}
        self._made: list[QPushButton] = []
        self.buttons: dict[Value, QPushButton] = {}
        self.value: Value | None = None
        self.setAccessibleName(name)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._add_button()  # gives an empty row its height
        self.offer(options)

    def offer(self, options: Mapping[Value, str]) -> None:
        if list(options.items()) == list(self._options.items()):
            return
        self._options = dict(options)
        while len(self._made) < len(options):
            self._add_button()
        self.buttons = dict(zip(options, self._made, strict=False))
        for value, chip in self.buttons.items():
            text, _, tip = options[value].partition("\t")
            chip.setText(literal(text))
            chip.setAccessibleName(text)
            set_tip(chip, tip)
        self.show_value(self.value)
        self.updateGeometry()
        self._arrange()

    def show_value(self, value: Value | None) -> None:
        self.value = value
        for other, chip in self.buttons.items():
            chip.setChecked(other == value)

    def sizeHint(self) -> QSize:
        widths = [chip.sizeHint().width() + _GAP for chip in self.buttons.values()]
        return QSize(max(sum(widths) - _GAP, 0), self._made[0].sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.sizeHint().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _add_button(self) -> None:
        chip = button(" ", partial(self._choose, len(self._made)), self._kind)
        chip.setCheckable(True)
        chip.setParent(self)
        chip.hide()
        self._made.append(chip)

    def _arrange(self) -> None:
        left = 0
        for index, chip in enumerate(self._made):
            width = chip.sizeHint().width()
            chip.setGeometry(left, 0, width, self.height())
            chip.setVisible(index < len(self.buttons) and left + width <= self.width())
            left += width + _GAP

    def _choose(self, index: int) -> None:
        value = list(self.buttons)[index]
        self.show_value(value)
        self._action(value)
