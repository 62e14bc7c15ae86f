"""A splitter whose place is kept between starts, however late its page is first opened."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QWidget

from heedmap.ui.state.settings import Settings
from heedmap.ui.widgets.card import CARD_GAP


class Splitter(QSplitter):
    def __init__(
        self, settings: Settings, name: str, vertical: bool, *parts: tuple[QWidget, int]
    ) -> None:
        """Each part comes with its first size."""
        super().__init__(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
        self._settings = settings
        # Sizes past the room that there is are shared out in proportion.
        self._first_sizes = [100 * size for _, size in parts]
        self.setObjectName(name)
        self.setChildrenCollapsible(False)
        self.setHandleWidth(CARD_GAP)
        for index, (part, _) in enumerate(parts):
            self.addWidget(part)
            self.setStretchFactor(index, 1)
        self.reset()
        self.restoreState(settings.place(name))
        self.splitterMoved.connect(self._keep)

    def suggest(self, *sizes: int) -> None:
        """Other first sizes. They apply unless the user has moved the handle."""
        if (scaled := [100 * size for size in sizes]) != self._first_sizes:
            self._first_sizes = scaled
            if not self._settings.place(self.objectName()):
                self.reset()

    def reset(self) -> None:
        self.setSizes(self._first_sizes)

    def _keep(self) -> None:
        self._settings.keep_place(self.objectName(), self.saveState().data())
