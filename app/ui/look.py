"""The theme in use, as Qt's palette and style sheet. It follows the system unless one is chosen."""

from dataclasses import asdict
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

from app.figures.text import font
from app.figures.theme import DARK, LIGHT, Theme, faded
from app.files import resource
from app.ui.state.stored import ThemeChoice


class Look(QObject):
    changed = Signal()

    def __init__(self, choice: ThemeChoice) -> None:
        super().__init__()
        self._choice = choice
        self.theme = self._wanted()
        QApplication.setStyle("Fusion")
        QApplication.setFont(font(13))
        self._apply()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow)

    def choose(self, choice: ThemeChoice) -> None:
        self._choice = choice
        self._follow()

    def _wanted(self) -> Theme:
        if self._choice == "system":
            light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
            return LIGHT if light else DARK
        return LIGHT if self._choice == "light" else DARK

    def _follow(self) -> None:
        if (theme := self._wanted()) != self.theme:
            self.theme = theme
            self._apply()
            self.changed.emit()

    def _apply(self) -> None:
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.setPalette(_palette(self.theme))
        sheet = Template(resource("style/window.qss").read_text("utf-8"))
        names = asdict(self.theme) | {"folder": resource("style").as_posix()}
        application.setStyleSheet(
            sheet.substitute(names, shade="dark" if self.theme.dark else "light")
        )


def _palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.control), QColor(theme.window))
    texts = (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText)
    colours = {
        **dict.fromkeys(texts, QColor(theme.text)),
        **dict.fromkeys((role.Base, role.ToolTipBase), QColor(theme.panel)),
        role.AlternateBase: QColor(theme.window),
        role.PlaceholderText: QColor(theme.muted),
        role.Highlight: faded(theme.muted, 0.4),
        role.Link: QColor(theme.attention),
    }
    for name, colour in colours.items():
        palette.setColor(name, colour)
    for name in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, name, faded(theme.muted, 0.6))
    return palette
