"""Menu entries that read their state when they are shown, so that no two can disagree."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QPushButton

from heedmap.ui.widgets.controls import button

Value = TypeVar("Value")
Keys = QKeySequence.StandardKey | str


def add_action(menu: QMenu, text: str, action: Callable[[], object], *keys: Keys) -> QAction:
    entry = menu.addAction(text)
    entry.setShortcuts([QKeySequence(key) for key in keys])
    entry.triggered.connect(lambda: action())
    return entry


def add_toggle(
    menu: QMenu, text: str, is_on: Callable[[], bool], turn: Callable[[bool], object], *keys: Keys
) -> QAction:
    entry = add_action(menu, text, lambda: turn(not is_on()), *keys)
    entry.setCheckable(True)
    menu.aboutToShow.connect(lambda: entry.setChecked(is_on()))
    return entry


def add_choices(
    menu: QMenu,
    options: Mapping[Value, str],
    present: Callable[[], Value],
    choose: Callable[[Value], object],
) -> list[QAction]:
    def is_chosen(value: Value) -> bool:
        return present() == value

    def take(value: Value, _: bool) -> None:
        choose(value)

    return [
        add_toggle(menu, text, partial(is_chosen, value), partial(take, value))
        for value, text in options.items()
    ]


def menu_button(text: str, menu: QMenu, kind: str = "", tip: str = "") -> QPushButton:
    opener = button(text, lambda: None, kind, tip)
    opener.setMenu(menu)
    # The menu takes the pointer, so the button never hears it leave, and would stay lit.
    menu.aboutToHide.connect(partial(opener.setAttribute, Qt.WidgetAttribute.WA_UnderMouse, False))
    return opener
