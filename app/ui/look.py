"""The theme in use, as Qt's palette and style sheet. It follows the system unless one is chosen."""

import re
from dataclasses import asdict, replace
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

from heedmap.figures.text import font
from heedmap.figures.theme import DARK, LIGHT, Theme, faded
from heedmap.files import resource
from heedmap.ui.state.stored import ThemeChoice

TEXT_SIZES = (100, 115, 130, 150, 175)  # percent
_FONT_SIZE = re.compile(r"(?<=font-size: )\d+")


class Look(QObject):
    changed = Signal()

    def __init__(self, choice: ThemeChoice) -> None:
        super().__init__()
        self._choice, self._viridis = choice, False
        self._text_size = self._least_text_size = 100
        self.theme = self._wanted()
        self.scale = 1.0  # of all text, and of the maps' lettering
        QApplication.setStyle("Fusion")
        self._apply()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow)

    def choose(self, choice: ThemeChoice, text_size: int = 100, viridis: bool = False) -> None:
        """`text_size` is in percent."""
        self._choice, self._text_size, self._viridis = choice, text_size, viridis
        self._follow()

    def enlarge_to(self, text_size: int) -> None:
        """For as long as the window presents, whatever size is chosen."""
        self._least_text_size = text_size
        self._follow()

    def pixels(self, size: float) -> int:
        """A length that goes with the text's size."""
        return round(size * self.scale)

    def _wanted(self) -> Theme:
        light = self._choice == "light"
        if self._choice == "system":
            light = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Light
        return replace(LIGHT if light else DARK, viridis=self._viridis)

    def _follow(self) -> None:
        scale = min(max(self._text_size, self._least_text_size), TEXT_SIZES[-1]) / 100
        if (self._wanted(), scale) != (self.theme, self.scale):
            self.theme, self.scale = self._wanted(), scale
            self._apply()
            self.changed.emit()

    def _apply(self) -> None:
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.setPalette(_palette(self.theme))
        sheet = Template(resource("style/window.qss").read_text("utf-8"))
        names = asdict(self.theme) | {"folder": resource("style").as_posix()}
        filled = sheet.substitute(names, shade="dark" if self.theme.dark else "light")
        application.setFont(font(self.pixels(13)))
        application.setStyleSheet(_FONT_SIZE.sub(lambda px: str(self.pixels(int(px[0]))), filled))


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
