"""The View menu's entries: what the maps show, and how the window looks."""

from PySide6.QtWidgets import QMenu

from heedmap.ui.look import TEXT_SIZES
from heedmap.ui.state.stored import ThemeChoice
from heedmap.ui.widgets.menu import add_choices, add_toggle
from heedmap.ui.window_state import WindowState

_THEMES: dict[ThemeChoice, str] = {"system": "&System", "light": "&Light", "dark": "&Dark"}
_FOLD = "Leave the chat template's tokens out of the maps. Percentages stay as they are."
_SINKS = (
    "A sink is a token where heads park attention that they have no use for. This greys it out, "
    "so that the colours can show the rest. Percentages stay as they are."
)
_BY_VALUE = "Each weight times the size of what it reads, in place of attention as it is computed"


def add_map_entries(menu: QMenu, state: WindowState) -> None:
    selection, settings, pin = state.selection, state.settings, state.selection.pin
    menu.setToolTipsVisible(True)
    add_toggle(
        menu, "&Fold template", lambda: selection.pinned.fold, lambda on: pin(fold=on, window=None)
    ).setToolTip(_FOLD)
    add_toggle(
        menu, "Set &sinks aside", lambda: selection.pinned.hide_sinks, lambda on: pin(hide_sinks=on)
    ).setToolTip(_SINKS)
    add_toggle(
        menu, "&Value-weighted", lambda: selection.pinned.by_value, lambda on: pin(by_value=on)
    ).setToolTip(_BY_VALUE)
    add_toggle(
        menu,
        "Viri&dis colours",
        lambda: settings.values.colours == "viridis",
        lambda on: settings.update(colours="viridis" if on else "blue"),
    )


def add_look_entries(menu: QMenu, state: WindowState) -> None:
    settings = state.settings
    add_choices(
        menu.addMenu("Te&xt size"),
        {size: f"{size}%" for size in TEXT_SIZES},
        lambda: settings.values.text_size,
        lambda size: settings.update(text_size=size),
    )
    add_choices(
        menu.addMenu("&Theme"),
        _THEMES,
        lambda: settings.values.theme,
        lambda theme: settings.update(theme=theme),
    )
