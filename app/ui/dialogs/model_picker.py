"""Choosing a model: a suggested one, one that is on this machine, a hub name, or a path."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QHeaderView,
    QLineEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from heedmap.engine.backends import BackendChoice
from heedmap.model.choices import ModelChoice, other_models, suggested_models
from heedmap.runs.model import short_name
from heedmap.ui.dialogs.files import ask_for_folder, ask_for_gguf
from heedmap.ui.dialogs.memory_column import COLUMN, MemoryColumn
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, row
from heedmap.ui.window_state import WindowState

_BACKENDS: dict[BackendChoice, str] = {
    "auto": "GPU if there is one",
    "wgsl": "WGSL, on any adapter",
    "cpu": "CPU",
    "numpy": "CPU, with NumPy (the slower reference)",
}
_HINT = (
    "You can also drop a model’s folder, a LoRA adapter or a GGUF file on the window. "
    "Prompts never leave this machine."
)
_NAME = Qt.ItemDataRole.UserRole


class ModelPicker(QDialog):
    def __init__(self, state: WindowState, parent: QWidget, for_side_b: bool = False) -> None:
        super().__init__(parent)
        self._state, self._for_side_b = state, for_side_b
        worker = state.worker
        self.setWindowTitle("Choose B’s model" if for_side_b else "Choose a model")
        self.name = QLineEdit((worker.against if for_side_b else worker.model_name) or "")
        self.name.setAccessibleName("Hub name or path")
        self.name.setPlaceholderText("A hub name or address, such as distilbert/distilgpt2")
        self.models = QTreeWidget()
        self.models.setAccessibleName("Models")
        self.models.setRootIsDecorated(False)
        self.models.setHeaderLabels(["Model", "File", "Memory", "", ""])
        self.models.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        choices = (*suggested_models(), *other_models())
        for choice in choices:
            self._list(choice)
        self.memory = MemoryColumn(state, self.models, choices)
        self.models.itemSelectionChanged.connect(self._take_selected)
        self.models.itemDoubleClicked.connect(self.accept)
        self.backend = QComboBox()
        self.backend.setAccessibleName("Back end")
        self.backend.addItems(list(_BACKENDS.values()))
        self.backend.currentTextChanged.connect(self._take_backend)
        self.backend.setCurrentText(_BACKENDS[worker.options.backend])
        self.backend.setEnabled(not for_side_b)
        self.load = button("Load", self.accept, "primary")
        self.load.setDefault(True)
        actions = row(
            label("Run on", "muted"),
            self.backend,
            STRETCH,
            button("Cancel", self.reject),
            self.load,
        )
        source = row(
            (self.name, 1),
            button("Folder…", lambda: ask_for_folder(state, self, self._take_path)),
            button("GGUF file…", lambda: ask_for_gguf(state, self, self._take_path)),
        )
        hint = label(_HINT, "hint", wrap=True)
        boxed(column(self.models, source, hint, actions, spacing=10), self, 14)
        self.resize(state.look.pixels(840), state.look.pixels(400))
        self.name.setFocus()

    def accept(self) -> None:
        backend = list(_BACKENDS)[self.backend.currentIndex()]
        name = self.name.text().strip() or None
        super().accept()
        if self._for_side_b:
            self._state.workspace.compare_against(name)
            self._state.selection.pin(compare="difference")
            return
        self._state.workspace.pick_model(
            replace(self._state.worker.options, name=name, backend=backend)
        )

    def done(self, result: int) -> None:
        self.memory.thread.close(patience=0)
        super().done(result)

    def _take_backend(self, text: str) -> None:
        self.memory.choose(on_numpy=text == _BACKENDS["numpy"])

    def _list(self, choice: ModelChoice) -> None:
        size = f"{max(choice.megabytes, 1):,.0f} MB"
        where = "ready" if choice.path else "to download"
        item = QTreeWidgetItem([short_name(choice.name), size, "", where, choice.note])
        item.setData(0, _NAME, choice.name)
        for figures in (1, COLUMN):
            right = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            item.setTextAlignment(figures, right)
        self.models.addTopLevelItem(item)
        if choice.name == self.name.text():
            self.models.setCurrentItem(item)

    def _take_selected(self) -> None:
        for item in self.models.selectedItems():
            self.name.setText(item.data(0, _NAME))

    def _take_path(self, path: Path) -> None:
        self.models.clearSelection()
        self.name.setText(str(path))
