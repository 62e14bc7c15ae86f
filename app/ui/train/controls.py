"""The upper left card of Train: what to learn from, Start and Pause, and what is happening."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QFile, Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QMenu

from heedmap.ui.dialogs.files import ask_for_folder, ask_for_text
from heedmap.ui.panels.panel import Panel
from heedmap.ui.train import sentences
from heedmap.ui.train.session import Phase, TrainSession, earlier_runs
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.chips import Chips
from heedmap.ui.widgets.controls import Line, button, column, label, literal, row
from heedmap.ui.widgets.menu import add_action, menu_button
from heedmap.ui.window_state import WindowState

_SOURCES = {
    "lesson": "The lesson\tRepeated letters. An induction head forms in well under a minute.",
    "text": "Your own text…\tChoose a text file, or drop files or a folder on this page",
}
_ACTIONS: dict[Phase, str] = {
    "ready": "Start",
    "opening": "Pause",
    "training": "Pause",
    "pausing": "Saving…",
    "paused": "Resume",
    "finished": "Start again",
}
_LISTED_RUNS = 12


class TrainControls(Panel):
    def __init__(self, state: WindowState, session: TrainSession) -> None:
        super().__init__(state, "Training")
        self._session = session
        self.sources = Chips("What to learn from", _SOURCES, self._choose)
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._list_runs)
        self.runs = menu_button("Runs ▾", self._menu, "quiet", "Open an earlier run")
        self.go = button("Start", self.start_or_pause, "primary")
        self.headline = Line(kind="headline")
        self.introduction = label(kind="muted", wrap=True)
        self.introduction.setAlignment(Qt.AlignmentFlag.AlignTop)
        top = row((self.sources, 1), self.runs, self.go)
        card(column(top, self.headline, self.introduction, spacing=8), self)
        self.follow(session.changed, state.look.changed)

    def refresh(self) -> None:
        session, look = self._session, self.state.look
        seen, frame = session.observation, session.frame
        self.sources.show_value("text" if session.texts else "lesson")
        self.go.setText(_ACTIONS[session.phase])
        self.go.setAccessibleName(self.go.text())
        self.go.setEnabled(session.phase != "pausing")
        self.go.setMinimumWidth(look.pixels(104))
        headline, introduction = sentences.describe_run(session.texts, frame, seen)
        self.headline.say(headline)
        self.introduction.setText(introduction)
        # Always two lines high, so that new words never move the curves.
        self.introduction.setMinimumHeight(2 * self.introduction.fontMetrics().lineSpacing() + 2)

    def start_or_pause(self) -> None:
        if self._session.busy:
            self._session.pause()
        else:
            self._session.start(self.state.worker.options.backend)

    def open_run(self, folder: Path) -> None:
        self._session.open(folder, self.state.worker.options.backend)

    def _choose(self, source: str) -> None:
        if source == "text":
            ask_for_text(self.state, self, lambda path: self._session.choose([path]))
        elif self._session.texts:
            self._session.choose([])
        self.refresh()

    def _list_runs(self) -> None:
        menu, folder, runs = self._menu, self._session.folder, earlier_runs()
        menu.clear()
        for run in runs[:_LISTED_RUNS]:
            add_action(menu, literal(run.name), partial(self.open_run, run))
        menu.addSeparator()
        ask = partial(ask_for_folder, self.state, self, self.open_run)
        add_action(menu, "Open a run’s folder…", ask)
        if folder:
            show = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(folder))
            add_action(menu, "Show this run’s files", show)
        if folder in runs and not self._session.busy:
            add_action(menu, "Move this run to the trash", partial(self._trash, folder))

    def _trash(self, folder: Path) -> None:
        if QFile(folder).moveToTrash():
            self._session.choose(self._session.texts)
        else:
            self.state.messages.error(f"{folder} cannot be moved to the trash. Delete it there.")
