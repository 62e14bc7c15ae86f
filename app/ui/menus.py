"""The menus and their shortcuts. They open from the top bar, and on macOS from its menu bar too."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QMenu

from heedmap.model.matrix import Precision
from heedmap.ui.examples import list_examples
from heedmap.ui.explore.views import TABS
from heedmap.ui.modes import MODES
from heedmap.ui.view_menu import add_look_entries, add_map_entries
from heedmap.ui.widgets.controls import literal
from heedmap.ui.widgets.menu import add_action, add_choices, add_toggle

if TYPE_CHECKING:
    from heedmap.ui.window import Window

Key = QKeySequence.StandardKey
Framing = Literal["chat", "raw"]
_FRAMINGS: dict[Framing, str] = {
    "chat": "&Chat: the model answers",
    "raw": "Plain te&xt: the model continues it",
}
_PRECISIONS: dict[Precision, str] = {
    "full": "&Full precision: the model as it was published",
    "q8": "q&8: weights rounded to 8 bits",
    "q4": "q&4: weights rounded to 4 bits, which changes answers",
}


def add_menus(window: "Window") -> dict[str, QMenu]:
    """Each by its title. "All" holds all the others."""
    builders = {
        "&File": _file,
        "&Edit": _edit,
        "&Run": _run,
        "&View": _view,
        "E&xamples": _examples,
        "&Help": _help,
    }
    bar, menus = window.menuBar(), {"All": QMenu(window), "Export": QMenu(window)}
    for title, build in builders.items():
        menus[title.replace("&", "")] = menu = bar.addMenu(title)
        build(menu, window)
        menus["All"].addMenu(menu)
    bar.setVisible(bar.isNativeMenuBar())
    window.addActions(bar.actions())  # or a hidden bar's shortcuts would be dead
    menus["Export"].aboutToShow.connect(
        lambda: _list_exports(menus["Export"], window.current_page.exports())
    )
    QShortcut(QKeySequence("F10"), window).activated.connect(lambda: window.top_bar.menu.showMenu())
    return menus


def _list_exports(menu: QMenu, exports: dict[str, Callable[[], object]]) -> None:
    menu.clear()
    for text, export in exports.items():
        add_action(menu, literal(text), export)
    if menu.isEmpty():
        menu.addAction("Nothing to export yet").setEnabled(False)


def _file(menu: QMenu, window: "Window") -> None:
    commands, settings = window.commands, window.state.settings

    def list_recent() -> None:
        recent.clear()
        for name in settings.values.recent:
            add_action(recent, literal(name), partial(commands.open_path, Path(name)))
        if recent.isEmpty():
            recent.addAction("Nothing yet").setEnabled(False)

    def export_first() -> None:
        nothing = partial(window.state.messages.notice, "There is nothing to export here yet.")
        next(iter(window.current_page.exports().values()), nothing)()

    add_action(menu, "&New conversation", window.state.workspace.start_over, Key.New)
    add_action(menu, "&Open…", commands.open, Key.Open)
    recent = menu.addMenu("Open &recent")
    recent.aboutToShow.connect(list_recent)
    add_action(menu, "&Save run…", commands.save, Key.Save)
    menu.addSeparator()
    add_action(menu, "&Export…", export_first, "Ctrl+E")
    add_action(menu, "&Copy image", commands.copy_image, "Ctrl+Shift+C")
    data = menu.addMenu("Export &data")
    data.aboutToShow.connect(lambda: _list_exports(data, commands.data_exports()))
    menu.addSeparator()
    add_action(menu, "&Quit", window.close, "Ctrl+Q")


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
        add_action(menu, text, partial(forward, method), key)
    menu.addSeparator()
    add_action(menu, "&Go to the prompt", lambda: window.current_page.focus_first(), "Ctrl+L")
    add_action(menu, "Answer without the selected p&hrase", window.remove_phrase, "Ctrl+R")
    workspace = window.state.workspace
    add_toggle(
        menu,
        "Compare t&wo wordings",
        lambda: workspace.comparing,
        lambda on: workspace.set_mode("compare" if on else "explore"),
        "Ctrl+D",
    )
    add_action(menu, "&Swap A and B", workspace.swap_sides, "Ctrl+Shift+D")


def _run(menu: QMenu, window: "Window") -> None:
    state = window.state
    commands, workspace, settings = window.commands, state.workspace, state.settings

    def framing() -> Framing:
        raw = state.trials.raw if workspace.mode == "try" else workspace.active[0].conversation.raw
        return "raw" if raw else "chat"

    def frame(chosen: Framing) -> None:
        if workspace.mode == "try":
            state.trials.set_raw(chosen == "raw")
            return
        instructed = any(pane.conversation.system is not None for pane in workspace.active)
        workspace.set_template(raw=chosen == "raw", own_system=instructed)

    def thinks() -> bool:
        return (
            state.trials if workspace.mode == "try" else workspace.active[0].conversation
        ).thinking

    def think(on: bool) -> None:
        (state.trials if workspace.mode == "try" else workspace).set_thinking(on)

    def run() -> None:
        (state.trials if workspace.mode == "try" else workspace).run()

    add_action(menu, "&Run", run, "Ctrl+Return")
    add_action(menu, "&Stop, or let go of the selection", window.escape, "Esc")
    add_toggle(
        menu, "&Live: rerun after each edit", lambda: settings.values.live, workspace.set_live
    )
    hold = add_toggle(
        menu,
        "&Hold this answer",
        lambda: workspace.held is not None,
        workspace.hold,
        "Ctrl+Shift+H",
    )
    hold.setToolTip("Keep explaining this answer while the prompt changes (teacher forcing)")
    menu.setToolTipsVisible(True)
    workspace.changed.connect(lambda: hold.setEnabled(workspace.mode == "explore"))
    menu.addSeparator()
    framings = add_choices(menu, _FRAMINGS, framing, frame)
    thinking = add_toggle(menu, "Thin&king: reason before answering", thinks, think)
    _tokens(tokens := menu.addMenu("&Tokens in plain text"), window)

    def show_what_applies() -> None:
        for entry in framings:
            entry.setVisible(state.worker.chats)
        plain = workspace.is_plain(workspace.active[0])
        can_think = state.worker.thinks and not plain
        thinking.setVisible(can_think or thinks())
        tokens.menuAction().setVisible(plain and workspace.mode != "try")

    menu.aboutToShow.connect(show_what_applies)
    menu.addSeparator()
    _measuring(menu.addMenu("Measurin&g"), window)
    add_choices(
        menu.addMenu("&Precision"),
        _PRECISIONS,
        lambda: state.worker.options.precision,
        lambda precision: workspace.pick_model(replace(state.worker.options, precision=precision)),
    )
    add_action(menu, "Choose a &model…", commands.choose_model, "Ctrl+M")
    add_action(menu, "&Answer length and sampling…", commands.options, "Ctrl+,")


def _tokens(menu: QMenu, window: "Window") -> None:
    workspace = window.state.workspace

    def starts() -> bool:
        return workspace.active[0].conversation.start_token

    def special() -> bool:
        return workspace.active[0].conversation.special_tokens

    add_toggle(
        menu, "&Open with the start token", starts, lambda on: workspace.set_tokens(on, special())
    )
    add_toggle(menu, "&Read special tokens", special, lambda on: workspace.set_tokens(starts(), on))


def _measuring(menu: QMenu, window: "Window") -> None:
    workspace, settings = window.state.workspace, window.state.settings
    add_toggle(
        menu,
        "&Find the causes of each answer",
        lambda: settings.values.steer,
        workspace.set_steering,
    )
    add_toggle(
        menu,
        "&Mask words in place of deleting them",
        lambda: workspace.method == "hide",
        lambda on: workspace.set_method("hide" if on else "delete"),
    )
    add_toggle(
        menu,
        "&Ask before work of over a minute",
        lambda: settings.values.ask_first,
        workspace.set_asking_first,
    )
    menu.addSeparator()
    add_action(
        menu,
        "&Knock the chosen head out, or back in",
        lambda: workspace.toggle_head(window.state.selection.view.target),
        "Ctrl+K",
    )
    add_action(menu, "Turn &every head on", lambda: workspace.knock_out(()))


def _view(menu: QMenu, window: "Window") -> None:
    commands, workspace = window.commands, window.state.workspace
    for number, (mode, entry) in enumerate(MODES.items(), 1):
        add_action(menu, entry.title, partial(workspace.set_mode, mode), f"Alt+{number}")
    add_action(menu, "En&gine: the kernels at work", partial(workspace.set_mode, "engine"), "Alt+5")
    menu.addSeparator()
    for number, tab in enumerate(TABS, 1):
        add_action(menu, tab, partial(window.open_tab, tab), f"Ctrl+{number}")
    menu.addSeparator()
    window.explore.add_text_entries(menu.addMenu("&On the text"))
    add_map_entries(maps := menu.addMenu("&Maps"), window.state)
    maps.addSeparator()
    add_action(maps, "&Enlarge the map", window.enlarge_map, "Ctrl+Shift+F")
    add_action(maps, "Zoom &in", partial(commands.zoom, 1.5), Key.ZoomIn, "Ctrl+=")
    add_action(maps, "Zoom &out", partial(commands.zoom, 1 / 1.5), Key.ZoomOut)
    add_action(maps, "Show the &whole map", partial(commands.zoom, None), "Ctrl+0")
    menu.addSeparator()
    add_toggle(menu, "&Present on the full screen", window.isFullScreen, window.present, "F11")
    add_look_entries(menu, window.state)
    add_action(menu, "&Reset the layout", window.reset_layout)


def _examples(menu: QMenu, window: "Window") -> None:
    def list_all() -> None:
        menu.clear()
        list_examples(menu, window.state)
        menu.addSeparator()
        add_action(menu, "Take the &tour", window.tour.start)

    menu.addAction("")  # macOS hides an empty menu
    menu.aboutToShow.connect(list_all)


def _help(menu: QMenu, window: "Window") -> None:
    add_action(menu, "Take the &tour", lambda: window.tour.start())
    add_action(menu, "&How to read Heedmap", window.commands.help, "F1")
