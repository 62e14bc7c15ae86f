"""Every kernel, forward and backward, with its source filled in for the model."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from heedmap.diagnostics.trace.source import kernel_source, list_kernels, usual_constants
from heedmap.model.config import Config
from heedmap.model.families import read_config
from heedmap.model.synthetic import SHAPES
from heedmap.ui.panels.panel import Panel
from heedmap.ui.panels.splitter import Splitter
from heedmap.ui.widgets.controls import Line, boxed, column
from heedmap.ui.widgets.source_view import SourceView
from heedmap.ui.window_state import WindowState

_HINT = "All that Heedmap runs on a GPU. Each kernel opens with what it does, and why it is fast."
_STAND_IN = "qwen2.5-0.5b"  # until a model has loaded
_FILE = Qt.ItemDataRole.UserRole


class KernelsPage(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "The kernels")
        self.kernels = QTreeWidget()
        self.kernels.setAccessibleName("Kernels")
        self.kernels.setHeaderHidden(True)
        for title, files in list_kernels().items():
            group = QTreeWidgetItem(self.kernels, [title])
            group.setFlags(Qt.ItemFlag.ItemIsEnabled)
            for file in files:
                item = QTreeWidgetItem(group, [file.rpartition("/")[2]])
                item.setData(0, _FILE, file)
                if file == "matmul.wgsl":
                    self.kernels.setCurrentItem(item)
        self.kernels.expandAll()
        self.kernels.currentItemChanged.connect(self.refresh_soon)
        self.source = SourceView(state.look)
        self._about = Line(kind="small")
        reader = boxed(column(self._about, (self.source, 1)))
        parts = Splitter(state.settings, "kernels", False, (self.kernels, 25), (reader, 75))
        boxed(column(Line(_HINT), (parts, 1)), self)
        self.follow(state.worker.changed)

    def refresh(self) -> None:
        item = self.kernels.currentItem()
        if file := item and item.data(0, _FILE):
            name, config = self._model()
            self._about.say(f"{file}, filled in for the shape of {name}")
            self.source.show_source(kernel_source(file, usual_constants(config)))

    def _model(self) -> tuple[str, Config]:
        worker = self.state.worker
        if worker.info and worker.config:
            return worker.info.short_name, worker.config
        return _STAND_IN, read_config(SHAPES[_STAND_IN])
