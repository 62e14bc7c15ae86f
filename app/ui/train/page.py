"""The Train page: its three cards, its exports, and what can be dropped on it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint

from heedmap.figures.of_training import curves_page
from heedmap.figures.output import write_image
from heedmap.training.history import History, write_csv
from heedmap.training.run_folder import RunFolder
from heedmap.training.watching import TrainingFrame
from heedmap.training.wording import describe_status
from heedmap.ui.dialogs.files import ask_to_write
from heedmap.ui.drops import is_saved_run
from heedmap.ui.mode import Drop, ModePage
from heedmap.ui.train.controls import TrainControls
from heedmap.ui.train.heads import LearningHeads
from heedmap.ui.train.progress import LearningProgress
from heedmap.ui.train.session import TrainSession
from heedmap.ui.widgets.card import CARD_GAP
from heedmap.ui.widgets.controls import boxed, column, row
from heedmap.ui.window_state import WindowState
from heedmap.web.lesson import lesson_page

_FORMATS = {".png": "PNG image", ".svg": "SVG image", ".pdf": "PDF file", ".csv": "CSV table"}


class TrainPage(ModePage):
    def __init__(self, state: WindowState) -> None:
        super().__init__()
        self._state = state
        self.session = TrainSession(state.loop, state.messages)
        self.controls = TrainControls(state, self.session)
        self.progress = LearningProgress(state, self.session)
        self.heads = LearningHeads(state, self.session)
        left = column(self.controls, (self.progress, 1), spacing=CARD_GAP)
        boxed(row((left, 56), (self.heads, 44), spacing=CARD_GAP), self)
        self.session.changed.connect(self._report)

    def focus_first(self) -> None:
        self.controls.go.setFocus()

    def exports(self) -> dict[str, Callable[[], object]]:
        frame = self.session.frame
        if not (frame and frame.status.step):
            return {}
        return {
            f"Curves as {suffix[1:].upper()}…": partial(self._ask_to_export, frame.history, suffix)
            for suffix in _FORMATS
        } | {"A page to share, as HTML…": partial(self._ask_for_page, frame)}

    def export(self, history: History, path: Path) -> None:
        paper = self._state.settings.values.paper
        if path.suffix.lower() == ".csv":
            self._state.documents.write(path, lambda _: write_csv(history, path))
        else:
            self._state.documents.write(
                path, lambda _: write_image(curves_page(history), path, paper)
            )

    def drop_at(self, data: QMimeData, position: QPoint) -> Drop | None:
        paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
        if len(paths) == 1 and RunFolder(paths[0]).holds_run:
            open_run = partial(self.controls.open_run, paths[0])
            return Drop("Drop to open this run", self, open_run, takes_model=True)
        if not paths or any(map(is_saved_run, paths)):
            return None
        return Drop("Drop to learn from this text", self, partial(self.session.choose, paths))

    def escape(self) -> bool:
        busy = self.session.busy
        self.session.pause()
        return busy

    def shut_down(self) -> None:
        self.session.close()

    def _ask_to_export(self, history: History, suffix: str) -> None:
        then = partial(self.export, history)
        ask_to_write(self._state, self, f"heedmap-training{suffix}", _FORMATS[suffix], then)

    def _ask_for_page(self, frame: TrainingFrame) -> None:
        def write(path: Path) -> None:
            self._state.documents.write(path, lambda _: lesson_page(frame).write(path))

        ask_to_write(self._state, self, "heedmap-training.html", "web page", write)

    def _report(self) -> None:
        session = self.session
        if session.phase == "opening":
            self.status.emit(session.activity)
        elif session.frame is None:
            self.status.emit("")
        elif session.busy:
            self.status.emit(describe_status(session.frame.status).capitalize())
        else:
            step = session.frame.status.step
            self.status.emit(f"{session.phase.capitalize()} at step {step:,}, and saved")
