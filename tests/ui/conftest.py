"""The real window, driven through its widgets."""

import gc
import json

import pytest


class Driver:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.state = qtbot, window, window.state
        self.workspace, self.selection = self.state.workspace, self.state.selection
        self.explore, self.finding = window.explore, window.explore.finding
        self.conversation = window.explore.conversation
        self.answer = self.conversation.answer

    @property
    def editor(self):
        return self.conversation.editor

    def message(self, index):
        return self.conversation.messages.sections[index].text

    @property
    def comparing(self):
        return self.window.page("compare")

    @property
    def run(self):
        return self.workspace.main.run

    @property
    def errors(self):
        return [message.text for message in self.state.messages.shown if message.is_error]

    @property
    def notices(self):
        return [message.text for message in self.state.messages.shown if not message.is_error]

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=180_000)

    def settle(self):
        """One piece of work starts the next through the event loop, so look a few times."""
        for _ in range(3):
            self.until(lambda: self.state.idle)
            self.qtbot.wait(4)

    def type(self, text, editor=None, enter=False):
        from PySide6.QtCore import QMimeData, Qt

        editor = editor or self.editor
        editor.selectAll()
        if text.isascii() and text.isprintable() and 0 < len(text) < 100:
            self.qtbot.keyClicks(editor, text)
        else:
            data = QMimeData()
            data.setText(text)
            editor.insertFromMimeData(data)
        if enter:
            self.qtbot.keyClick(editor, Qt.Key.Key_Return)

    def ask(self, text):
        self.type(text, enter=True)
        self.settle()
        return self.run

    def mode(self, mode):
        if mode == "engine":
            self.menu("View", "Engine")
        else:
            self.click(self.window.top_bar.modes.buttons[mode])
        self.settle()
        return self.window.current_page

    def tab(self, title):
        if self.workspace.mode != "explore":
            self.mode("explore")
        tabs = self.window.page("explore").views.tabs
        self.click(tabs.bar, tabs.bar.tabRect(self.titles(tabs).index(title)).center())
        self.settle()
        return tabs.page(title)

    @property
    def reading(self):
        return self.state.findings.current

    @property
    def causes(self):
        """The bars of the list, by name."""
        return {bar.name: bar for bar in self.finding.causes.list.bars.bars}

    def cause(self, name):
        """Clicks a row of the list."""
        rows = self.finding.causes.list
        index = rows.model().index([bar.name for bar in rows.bars.bars].index(name))
        rows.scrollTo(index)
        self.click(rows, rows.visualRect(index).center())
        self.settle()

    def history(self):
        self.mode("compare").views.open("History")
        self.settle()
        return self.comparing.views.tabs.page("History").cards

    def titles(self, tabs):
        return [tabs.bar.tabText(index) for index in range(tabs.bar.count())]

    def click(self, widget, at=None):
        from PySide6.QtCore import QPoint, QPointF, Qt
        from PySide6.QtWidgets import QCheckBox

        assert widget.isVisible() and widget.isEnabled()
        if at is None:
            at = (
                QPoint(6, widget.height() // 2)
                if isinstance(widget, QCheckBox)
                else widget.rect().center()
            )
        at = QPointF(at).toPoint()
        self.qtbot.mouseClick(_surface(widget), Qt.MouseButton.LeftButton, pos=at)
        self.qtbot.wait(4)

    def point(self, widget, at):
        from PySide6.QtCore import QEvent, QPointF, Qt
        from PySide6.QtGui import QMouseEvent
        from PySide6.QtWidgets import QApplication

        none = Qt.MouseButton.NoButton
        at, keys = QPointF(at), Qt.KeyboardModifier.NoModifier
        move = QMouseEvent(QEvent.Type.MouseMove, at, widget.mapToGlobal(at), none, none, keys)
        QApplication.sendEvent(_surface(widget), move)
        self.settle()

    def drag(self, widget, start, end):
        from PySide6.QtCore import QPointF, Qt

        start, end, left = (
            QPointF(start).toPoint(),
            QPointF(end).toPoint(),
            Qt.MouseButton.LeftButton,
        )
        self.qtbot.mousePress(_surface(widget), left, pos=start)
        for at in ((start + end) / 2, end):
            self.qtbot.wait(15)
            self.qtbot.mouseMove(_surface(widget), at)
        self.qtbot.mouseRelease(_surface(widget), left, pos=end)
        self.settle()

    def drop(self, widget, at, data):
        from PySide6.QtCore import QPointF, Qt
        from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
        from PySide6.QtWidgets import QApplication

        rest = (
            Qt.DropAction.CopyAction,
            data,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
        for event in (
            QDragEnterEvent(QPointF(at), *rest),
            QDragMoveEvent(QPointF(at), *rest),
            QDropEvent(QPointF(at), *rest),
        ):
            QApplication.sendEvent(_surface(widget), event)
        self.settle()

    def menu(self, *path):
        entries = self.window.menuBar().actions()
        for title in path:
            entry = next(e for e in entries if e.text().replace("&", "").startswith(title))
            if submenu := entry.menu():
                submenu.aboutToShow.emit()
                entries = submenu.actions()
        entry.trigger()
        self.qtbot.wait(4)

    def dialog(self, kind):
        return next(found for found in self.window.findChildren(kind) if found.isVisible())

    def choose_file(self, path):
        from PySide6.QtWidgets import QFileDialog, QLineEdit

        dialog = self.dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.settle()

    def close(self):
        self.window.close()
        assert self.window.shut_down()


def _surface(widget):
    return widget.viewport() if hasattr(widget, "viewport") else widget


@pytest.fixture
def start(qtbot, tmp_path, tiny_folder):
    """Opens a window on the tiny model. Keywords are settings that an earlier start stored."""
    from PySide6.QtCore import QCoreApplication, QEvent

    from heedmap.ui.application import StartOptions, begin
    from heedmap.ui.window import Window
    from heedmap.ui.window_state import WindowState

    drivers = []
    path = tmp_path / "config" / "settings.json"

    def open_window(model=str(tiny_folder), asked=None, backend="cpu", size=(1440, 900), **stored):
        if not path.exists():
            path.parent.mkdir()
            defaults = {"format": 1, "draft": {"text": ""}, "max_tokens": 6}
            path.write_text(json.dumps(defaults | stored))
        window = Window(WindowState(path, **{"name": model, "backend": backend} if model else {}))
        drivers.append(Driver(qtbot, window))
        if size:
            window.resize(*size)
        window.show()
        begin(window, asked or StartOptions())
        return drivers[-1]

    open_window.settings = path
    gc.disable()  # as in the application, Qt objects are freed on the UI thread alone
    yield open_window
    for driver in drivers:
        driver.close()
        driver.window.deleteLater()
    drivers.clear()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.enable()


@pytest.fixture
def app(start):
    driver = start()
    driver.ask("Name the red fruit, please.")
    return driver
