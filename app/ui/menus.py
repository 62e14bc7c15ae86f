"""The menu bar and its shortcuts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from app.ui.examples import examples
from app.ui.panels.views import TABS
from app.ui.state.stored import ThemeChoice
from app.ui.widgets.controls import literal

if TYPE_CHECKING:
    from app.ui.window import Window

Key = QKeySequence.StandardKey
Keys = Key | str


def add_menus(window: "Window") -> None:
    builders = {
        "&File": _file,
        "&Edit": _edit,
        "&Run": _run,
        "&View": _view,
        "&Compare": _compare,
        "E&xamples": _examples,
        "&Help": _help,
    }
    for title, build in builders.items():
        build(window.menuBar().addMenu(title), window)


def _file(menu: QMenu, window: "Window") -> None:
    commands, settings = window.commands, window.state.settings
    _add(menu, "&Open…", commands.open, Key.Open)
    recent = menu.addMenu("Open &recent")

    def list_recent() -> None:
        recent.clear()
        for name in settings.values.recent:
            _add(recent, literal(name), partial(commands.open_path, Path(name)))
        if recent.isEmpty():
            recent.addAction("Nothing yet").setEnabled(False)

    recent.aboutToShow.connect(list_recent)
    _add(menu, "&Save run…", commands.save, Key.Save)
    menu.addSeparator()
    _add(menu, "&Export image…", commands.export_image, "Ctrl+E")
    _add(menu, "&Copy image", commands.copy_image, "Ctrl+Shift+C")
    data = menu.addMenu("Export &data")
    _add(
        data,
        "&Attention as .npy…",
        partial(commands.export_data, "attention.npy", "attention array"),
    )
    _add(
        data, "&Steering as .csv…", partial(commands.export_data, "steering.csv", "steering table")
    )
    _add(data, "The &run as .json…", partial(commands.export_data, "run.json", "run as JSON"))
    menu.addSeparator()
    _add(menu, "&Quit", window.close, "Ctrl+Q")


def _edit(menu: QMenu, window: "Window") -> None:
    def forward(method: str) -> None:
        getattr(QApplication.focusWidget(), method, lambda: None)()

    for text, method, key in (
        ("&Undo", "undo", Key.Undo),
        ("&Redo", "redo", Key.Redo),
        ("Cu&t", "cut", Key.Cut),
        ("&Copy", "copy", Key.Copy),
        ("&Paste", "paste", Key.Paste),
        ("Select &all", "selectAll", Key.SelectAll),
    ):
        _add(menu, text, partial(forward, method), key)
    menu.addSeparator()
    _add(menu, "&Go to the prompt", window.focus_prompt, "Ctrl+L")


def _run(menu: QMenu, window: "Window") -> None:
    commands, workspace, settings = window.commands, window.state.workspace, window.state.settings
    _add(menu, "&Run", workspace.run, "Ctrl+Return")
    _add(menu, "&Stop, or let go of the selection", commands.escape, "Esc")
    menu.addSeparator()
    _toggle(menu, "&Live", lambda: settings.values.live, workspace.set_live)
    _toggle(menu, "Measure s&teering", lambda: settings.values.steer, workspace.set_steering)
    _toggle(
        menu,
        "H&ide words in place of deleting them",
        lambda: workspace.steer.method == "hide",
        lambda on: workspace.set_method("hide" if on else "delete"),
    )
    _toggle(
        menu,
        "&Hold this answer",
        lambda: workspace.held is not None,
        workspace.hold,
        "Ctrl+Shift+H",
    )
    hold = menu.actions()[-1]
    workspace.changed.connect(lambda: hold.setEnabled(not workspace.comparing))
    menu.addSeparator()
    _add(menu, "Remove the selected &phrase", window.remove_phrase, "Ctrl+R")
    _add(
        menu,
        "&Knock the chosen head out, or back in",
        lambda: workspace.toggle_head(window.state.selection.view.target),
        "Ctrl+K",
    )
    _add(menu, "Turn &every head on", lambda: workspace.knock_out(()))
    menu.addSeparator()
    _add(menu, "Choose a &model…", commands.choose_model, "Ctrl+M")
    _add(menu, "&Options…", commands.options, "Ctrl+,")


def _view(menu: QMenu, window: "Window") -> None:
    commands, settings, selection = window.commands, window.state.settings, window.state.selection
    for index, tab in enumerate(TABS):
        _add(menu, tab, partial(window.open_tab, index), f"Ctrl+{index + 1}")
    menu.addSeparator()
    pin = selection.pin
    _toggle(
        menu, "&Fold template", lambda: selection.pinned.fold, lambda on: pin(fold=on, window=None)
    )
    _toggle(
        menu, "Set &sinks aside", lambda: selection.pinned.hide_sinks, lambda on: pin(hide_sinks=on)
    )
    _toggle(menu, "&Value-weighted", lambda: selection.pinned.by_value, lambda on: pin(by_value=on))
    menu.addSeparator()
    _add(menu, "Zoom &in", partial(commands.zoom, 1.5), Key.ZoomIn, "Ctrl+=")
    _add(menu, "Zoom &out", partial(commands.zoom, 1 / 1.5), Key.ZoomOut)
    _add(menu, "Show the &whole map", partial(commands.zoom, None), "Ctrl+0")
    menu.addSeparator()
    themes = menu.addMenu("&Theme")

    def offer(theme: ThemeChoice) -> None:
        text = f"&{theme.title()}"
        _toggle(
            themes,
            text,
            lambda: settings.values.theme == theme,
            lambda _: settings.update(theme=theme),
        )

    for theme in get_args(ThemeChoice):
        offer(theme)
    _add(menu, "&Reset the layout", window.reset_layout)


def _compare(menu: QMenu, window: "Window") -> None:
    workspace = window.state.workspace
    _toggle(
        menu,
        "&Compare two wordings",
        lambda: workspace.comparing,
        lambda _: window.commands.toggle_comparison(),
        "Ctrl+D",
    )
    _add(menu, "&Swap sides", workspace.swap_sides, "Ctrl+Shift+D")
    _add(menu, "Go to the &wordings", window.wordings.cards.setFocus, "Ctrl+Shift+L")


def _examples(menu: QMenu, window: "Window") -> None:
    for example in examples():
        _add(menu, literal(example.title), partial(example.show, window.state))


def _help(menu: QMenu, window: "Window") -> None:
    _add(menu, "&How to read Heedmap", window.commands.help, "F1")


def _add(menu: QMenu, text: str, action: Callable[[], object], *keys: Keys) -> None:
    entry = menu.addAction(text)
    entry.setShortcuts([QKeySequence(key) for key in keys])
    entry.triggered.connect(lambda: action())


def _toggle(
    menu: QMenu, text: str, is_on: Callable[[], bool], turn: Callable[[bool], object], *keys: Keys
) -> None:
    """The state is read when it is needed, so a panel's switch and this can never disagree."""
    _add(menu, text, lambda: turn(not is_on()), *keys)
    entry = menu.actions()[-1]
    entry.setCheckable(True)
    menu.aboutToShow.connect(lambda: entry.setChecked(is_on()))
