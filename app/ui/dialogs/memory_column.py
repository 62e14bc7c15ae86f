"""The model picker's column of memory, which fills in as another thread reads each header."""

from collections.abc import Iterator, Sequence

from PySide6.QtWidgets import QTreeWidget

from heedmap.engine.memory import installed_memory
from heedmap.model.choices import ModelChoice
from heedmap.progress import Reporter
from heedmap.runs.footprint import Footprint, footprint
from heedmap.ui.state.jobs import Job, JobThread
from heedmap.ui.window_state import WindowState

COLUMN = 2

_Footprints = tuple[Footprint | None, ...]


class MemoryColumn:
    def __init__(self, state: WindowState, tree: QTreeWidget, rows: Sequence[ModelChoice]) -> None:
        self._tree = tree
        self._found: _Footprints = ()
        self._on_numpy = False
        precision = state.worker.options.precision

        def measure(reporter: Reporter) -> Iterator[_Footprints]:
            found: _Footprints = ()
            for choice in rows:
                yield (found := (*found, footprint(choice, precision)))

        self.thread = JobThread(state.loop, "memory")
        self.thread.start(Job(measure, self._take))

    def choose(self, on_numpy: bool) -> None:
        self._on_numpy = on_numpy
        self._take(self._found)

    def _take(self, found: _Footprints) -> None:
        self._found, installed = found, installed_memory()
        for row, one in enumerate(found):
            if one and (item := self._tree.topLevelItem(row)):
                needed = one.on_numpy if self._on_numpy else one.on_kernels
                beyond = (
                    f", of {installed / 1e9:,.0f} here" if installed and needed > installed else ""
                )
                item.setText(COLUMN, f"{needed / 1e9:,.1f} GB{beyond}")
