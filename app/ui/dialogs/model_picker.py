"""Choosing a model: a suggested one, any hub name, or a folder."""

from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QFileDialog,
    QHeaderView,
    QLineEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from app.engine.backends import BackendChoice
from app.model import hub
from app.ui.widgets.controls import STRETCH, boxed, button, column, label, row
from app.ui.window_state import WindowState

_BACKENDS: dict[BackendChoice, str] = {
    "auto": "GPU if there is one",
    "wgsl": "WGSL, on any adapter",
    "cpu": "CPU",
    "numpy": "CPU, with NumPy (the slower reference)",
}
_PRIVACY = (
    "A model is downloaded once, into the Hugging Face cache. Prompts never leave this machine."
)


class ModelPicker(QDialog):
    def __init__(self, state: WindowState, parent: QWidget) -> None:
        super().__init__(parent)
        self._state = state
        worker = state.worker
        self.setWindowTitle("Choose a model")
        self.suggested = QTreeWidget()
        self.suggested.setRootIsDecorated(False)
        self.suggested.setAccessibleName("Suggested models")
        self.suggested.setHeaderLabels(["model", "size", "cached", ""])
        self.suggested.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.name = QLineEdit(worker.model_name or "")
        self.name.setAccessibleName("Hub name or folder")
        self.name.setPlaceholderText("A hub name, such as distilbert/distilgpt2, or a folder")
        for model in hub.SUGGESTED:
            cached = "yes" if hub.is_cached(model.name) else "no"
            item = QTreeWidgetItem([model.name, f"{model.megabytes:,} MB", cached, model.note])
            item.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            self.suggested.addTopLevelItem(item)
            if model.name == self.name.text():
                self.suggested.setCurrentItem(item)
        self.suggested.itemSelectionChanged.connect(self._take_suggestion)
        self.suggested.itemDoubleClicked.connect(self.accept)
        self.backend = QComboBox()
        self.backend.setAccessibleName("Back end")
        self.backend.addItems(list(_BACKENDS.values()))
        self.backend.setCurrentText(_BACKENDS[worker.options.backend])
        self.load = button("Load", self.accept, "primary")
        self.load.setDefault(True)
        actions = row(
            label("Run on", "muted"),
            self.backend,
            STRETCH,
            button("Cancel", self.reject),
            self.load,
        )
        source = row((self.name, 1), button("Folder…", self._browse))
        boxed(
            column(self.suggested, source, label(_PRIVACY, "hint"), actions, spacing=10), self, 14
        )
        self.resize(780, 310)
        self.name.setFocus()

    def accept(self) -> None:
        backend = list(_BACKENDS)[self.backend.currentIndex()]
        name = self.name.text().strip() or None
        super().accept()
        self._state.workspace.pick_model(
            replace(self._state.worker.options, name=name, backend=backend)
        )

    def _take_suggestion(self) -> None:
        for item in self.suggested.selectedItems():
            self.name.setText(item.text(0))

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(
            self, "A folder with config.json and weights"
        ):
            self.name.setText(folder)
