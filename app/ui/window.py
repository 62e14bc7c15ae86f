"""The main window: the page of the present mode between two bars, and what is dropped on it."""

from typing import cast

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
from PySide6.QtWidgets import QMainWindow, QSizePolicy, QStackedWidget

from heedmap.files import resource
from heedmap.ui import drops
from heedmap.ui.banners import Banners
from heedmap.ui.commands import Commands
from heedmap.ui.explore.page import ExplorePage
from heedmap.ui.look import TEXT_SIZES
from heedmap.ui.menus import add_menus
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.modes import PAGES
from heedmap.ui.overrides import guard_overrides
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.panels.status import StatusPanel
from heedmap.ui.panels.top_bar import TopBar
from heedmap.ui.state.stored import Mode
from heedmap.ui.tour.guide import TourGuide
from heedmap.ui.widgets.controls import boxed, column, label
from heedmap.ui.widgets.enlarge import Enlarge
from heedmap.ui.window_state import WindowState

_SMALLEST, _FIRST_SIZE = QSize(900, 560), QSize(1440, 900)
_FRAME = QSize(16, 48)  # room for any window manager's borders and title
_LEAST_HEIGHT = 480  # that a page needs at the usual text size


class Window(QMainWindow):
    def __init__(self, state: WindowState) -> None:
        guard_overrides()
        super().__init__()
        self.state = state
        self.commands = Commands(state, self)
        self.setWindowTitle("Heedmap")
        self.setWindowIcon(QIcon(str(resource("icon.png"))))
        self.setAcceptDrops(True)

        self._pages: dict[Mode, ModePage] = {}
        self._page_status: dict[Mode, str] = {}
        self._stack = QStackedWidget()
        # A page is squeezed before the window would grow past its screen.
        self._stack.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setMinimumSize(_SMALLEST)
        self.explore = cast(ExplorePage, self.page("explore"))
        self.menus = add_menus(self)
        self.top_bar = TopBar(state, self.menus, self.commands.choose_model)
        self.status = StatusPanel(state)
        self.banners, self.tour = Banners(state.messages, self), TourGuide(self)
        parts = self.top_bar, (self._stack, 1), self.tour, self.banners, self.status
        layout = column(*parts, spacing=0)
        layout.insertSpacing(1, 9)
        self.setCentralWidget(boxed(layout))
        layout.setContentsMargins(12, 9, 12, 1)
        self._drop_hint = label(kind="drop")
        self._drop_hint.setParent(self)
        self._drop_hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._drop_hint.hide()

        state.workspace.changed.connect(self._show_mode)
        state.worker.model_wanted.connect(self.commands.choose_model)
        self.current_page.focus_first()
        self._take_first_size()

    @property
    def current_page(self) -> ModePage:
        return self.page(self.state.workspace.mode)

    def page(self, mode: Mode) -> ModePage:
        """It is made when first needed, which keeps the start short."""
        if mode not in self._pages:
            self._pages[mode] = page = PAGES[mode].make(self.state)
            page.status.connect(lambda text: self._note_status(mode, text))
            self._stack.addWidget(page)
        return self._pages[mode]

    def open_tab(self, title: str) -> None:
        if self.state.workspace.mode != "explore":
            self.state.workspace.set_mode("explore")
        self.explore.views.open(title)

    def enlarge_map(self) -> None:
        """Give the whole window to the map in sight, or take it back."""
        shown = [each for each in self.findChildren(Enlarge) if each.isVisible()]
        for button in [each for each in shown if each.isChecked()] or sorted(shown, key=_is_map)[
            -1:
        ]:
            button.click()

    def remove_phrase(self) -> None:
        if not self.current_page.remove_phrase():
            self.state.messages.notice("Select some words of an answered prompt first.")

    def escape(self) -> None:
        """Ends the nearest thing: an enlarged map, the tour, the work, or what is pinned."""
        if any(each.isChecked() for each in self.findChildren(Enlarge)):
            self.enlarge_map()
        elif not (self.tour.end() or self.current_page.escape()):
            self.commands.escape()

    def present(self, on: bool) -> None:
        """Fill the screen, with text that reads on a projector."""
        full, state = Qt.WindowState.WindowFullScreen, self.windowState()
        self.setWindowState(state | full if on else state & ~full)
        largest = 100 * self.screen().size().height() / _LEAST_HEIGHT
        fitting = [size for size in TEXT_SIZES if size <= largest]
        self.state.look.enlarge_to(max([TEXT_SIZES[1], *fitting]) if on else 100)

    def reset_layout(self) -> None:
        for part in self.findChildren(Splitter):
            part.reset()
        self.state.settings.update(layout=())
        self._keep_geometry()

    def shut_down(self) -> bool:
        """End all work, and keep the user's. Says whether every thread has ended."""
        self.hide()
        for page in self._pages.values():
            page.shut_down()
        return self.state.close()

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
        drop = self._drop_at(event)
        self._drop_hint.setText(drop.hint)
        self._drop_hint.setGeometry(QRect(drop.area.mapTo(self, QPoint()), drop.area.size()))
        self._drop_hint.show()
        self._drop_hint.raise_()
        event.accept()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._drop_hint.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self._drop_hint.hide()
        event.acceptProposedAction()
        self._drop_at(event).take()

    def _drop_at(self, event: QDropEvent) -> Drop:
        page, data = self.current_page, event.mimeData()
        at = page.mapFrom(self, event.position().toPoint())
        model, own = drops.of_model(self.state, data, page), page.drop_at(data, at)
        first = own if own and (own.takes_model or not model) else model
        return first or drops.anywhere(self.state, data, page)

    def _show_mode(self) -> None:
        shown, page = self._stack.currentWidget(), self.current_page
        if page is not shown:
            self._stack.setCurrentWidget(page)
            page.focus_first()
            self.status.show_page_status(self._page_status.get(self.state.workspace.mode, ""))

    def _note_status(self, mode: Mode, text: str) -> None:
        self._page_status[mode] = text
        if mode == self.state.workspace.mode:
            self.status.show_page_status(text)

    def _take_first_size(self) -> None:
        restored = self.restoreGeometry(self.state.settings.place("window"))
        room = self.screen().availableSize() - _FRAME
        self.resize((self.size() if restored else _FIRST_SIZE).boundedTo(room))

    def _keep_geometry(self) -> None:
        if self.isVisible() and not self.isFullScreen():
            self.state.settings.keep_place("window", self.saveGeometry().data())


def _is_map(button: Enlarge) -> bool:
    return button.what == "the map"
