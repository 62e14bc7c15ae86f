"""The main window: it lays the panels out, takes drops, and keeps its layout between starts."""

from functools import partial

from PySide6.QtCore import QPoint, QRect, QSize, Qt, QTimer
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDragMoveEvent,
    QDropEvent,
    QIcon,
    QMoveEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QMainWindow, QStackedWidget

from app.files import resource
from app.ui import drops
from app.ui.commands import Commands
from app.ui.menus import add_menus
from app.ui.overrides import guard_overrides
from app.ui.panels.answer import AnswerPanel
from app.ui.panels.compare import ComparePanel
from app.ui.panels.prompt import PromptPanel
from app.ui.panels.ranking import RankingPanel
from app.ui.panels.sides import SidePanel
from app.ui.panels.splitter import Splitter
from app.ui.panels.status import StatusPanel
from app.ui.panels.toasts import Toasts
from app.ui.panels.top_bar import TopBar
from app.ui.panels.views import ViewsPanel
from app.ui.panels.wordings import WordingsPanel
from app.ui.widgets.controls import boxed, column, label
from app.ui.window_state import WindowState


class Window(QMainWindow):
    def __init__(self, state: WindowState) -> None:
        guard_overrides()
        super().__init__()
        self.state = state
        self.commands = commands = Commands(state, self)
        self.setWindowTitle("Heedmap")
        self.setWindowIcon(QIcon(str(resource("icon.png"))))
        self.setAcceptDrops(True)

        self.top_bar = TopBar(state, commands)
        self.prompt, self.answer = PromptPanel(state), AnswerPanel(state)
        self.ranking, self.wordings = RankingPanel(state), WordingsPanel(state)
        self.sides = [SidePanel(state, pane) for pane in state.workspace.sides]
        self.views, self.compare = ViewsPanel(state), ComparePanel(state)
        self.toasts, self.status = Toasts(state.messages), StatusPanel(state)

        self._left, self._right = QStackedWidget(), QStackedWidget()
        explore = (self.prompt, 22), (self.answer, 30), (self.ranking, 48)
        # In a low window the panels are squeezed, and the window never grows past its screen.
        self._left.setMinimumHeight(360)
        self._left.addWidget(Splitter(state.settings, "explore", True, *explore))
        self._left.addWidget(
            Splitter(state.settings, "sides", True, *((side, 50) for side in self.sides))
        )
        self._right.addWidget(self.views)
        self._right.addWidget(self.compare)
        left = Splitter(state.settings, "left", True, (self._left, 86), (self.wordings, 14))
        body = Splitter(state.settings, "columns", False, (left, 37), (self._right, 63))
        layout = column(self.top_bar, (body, 1), self.toasts, self.status, spacing=0)
        layout.insertSpacing(1, 7)
        self.setCentralWidget(boxed(layout))
        layout.setContentsMargins(12, 3, 12, 1)
        self._drop_hint = label(kind="drop")
        self._drop_hint.setParent(self)
        self._drop_hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._drop_hint.hide()
        add_menus(self)

        state.workspace.changed.connect(self._show_mode)
        state.worker.model_wanted.connect(commands.choose_model)
        if not self.restoreGeometry(state.settings.place("window")):
            self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        self.focus_prompt()

    def focus_prompt(self) -> None:
        panel = self.sides[1] if self.state.workspace.comparing else self.prompt
        panel.wording.prompt.editor.setFocus()

    def open_tab(self, index: int) -> None:
        if self.state.workspace.comparing:
            self.commands.toggle_comparison()
        self.state.settings.update(tab=index)

    def remove_phrase(self) -> None:
        panels = self.sides if self.state.workspace.comparing else [self.prompt]
        if text := next(filter(None, (panel.wording.with_phrase for panel in panels)), None):
            text.remove_phrase()
        else:
            self.state.messages.notice("Select some words of an answered prompt first.")

    def reset_layout(self) -> None:
        for part in self.findChildren(Splitter):
            part.reset()
        self.state.settings.update(layout=())
        self._keep_geometry()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._keep_geometry()

    def moveEvent(self, event: QMoveEvent) -> None:
        self._keep_geometry()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.state.documents.progress:
            # A file that is being written is finished first.
            QTimer.singleShot(100, self, self.close)
            event.ignore()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(drops.can_drop(event.mimeData()))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        compares = self._drop_compares(event)
        area = self._right if compares else self._left
        saved = drops.is_saved_run(drops.dropped_file(event.mimeData()))
        use = "Drop to open this run" if saved else "Drop to use this wording"
        self._drop_hint.setText("Drop to compare with the present wording" if compares else use)
        self._drop_hint.setGeometry(QRect(area.mapTo(self, QPoint()), area.size()))
        self._drop_hint.show()
        self._drop_hint.raise_()
        event.accept()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._drop_hint.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self._drop_hint.hide()
        event.acceptProposedAction()
        if self._drop_compares(event):
            drops.receive(self.state, event.mimeData(), partial(drops.compare_with, self.state))
        else:
            drops.receive(self.state, event.mimeData(), self.state.workspace.use, open_runs=True)

    def _drop_compares(self, event: QDropEvent) -> bool:
        on_view = self._right.rect().contains(self._right.mapFrom(self, event.position().toPoint()))
        return on_view and bool(self.state.workspace.active[0].conversation.text.strip())

    def _show_mode(self) -> None:
        comparing = self.state.workspace.comparing
        if self._left.currentIndex() != comparing:
            self._left.setCurrentIndex(comparing)
            self._right.setCurrentIndex(comparing)
            self.focus_prompt()

    def _keep_geometry(self) -> None:
        if self.isVisible():
            self.state.settings.keep_place("window", self.saveGeometry().data())
