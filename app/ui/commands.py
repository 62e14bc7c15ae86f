"""What the menus and the top bar ask for that involves a dialog, a file or the view on screen."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from app.attention.maps import shown_tokens
from app.figures import of_comparison
from app.figures.pages import Figure
from app.figures.view import PageName
from app.runs.comparison import Comparison
from app.runs.run import Run
from app.storage import data_files
from app.ui.dialogs.export import ExportDialog, copy_figure
from app.ui.dialogs.files import ask_to_open, ask_to_write
from app.ui.dialogs.help import HelpDialog
from app.ui.dialogs.model_picker import ModelPicker
from app.ui.dialogs.options import OptionsDialog
from app.ui.state.shared import Shared
from app.ui.widgets.grid_view import GridView

_PAGE_OF_TAB: dict[int, PageName] = {1: "steering", 2: "layers"}


class Commands:
    def __init__(self, shared: Shared, window: QWidget) -> None:
        self._shared, self._window = shared, window

    def choose_model(self) -> None:
        _open(ModelPicker(self._shared, self._window))

    def options(self) -> None:
        _open(OptionsDialog(self._shared, self._window))

    def help(self) -> None:
        _open(HelpDialog(self._window))

    def toggle_comparison(self) -> None:
        session = self._shared.session
        prompt = session.main.prompt
        if session.comparing:
            session.use(prompt if prompt.text.strip() else session.sides[0].prompt)
        else:
            session.compare(prompt, session.wordings.other_than(prompt) or prompt)

    def escape(self) -> None:
        """Stops work if there is any, and otherwise lets go of what is pinned."""
        shared = self._shared
        if shared.worker.current or shared.session.pausing:
            shared.session.stop()
        else:
            shared.messages.dismiss_errors()
            shared.selection.release()

    def zoom(self, factor: float | None) -> None:
        for view in [v for v in self._window.findChildren(GridView) if v.isVisible()][:1]:
            view.zoom(factor)

    def open(self) -> None:
        ask_to_open(self._shared, self._window, self.open_path)

    def open_path(self, path: Path) -> None:
        self._shared.documents.open(path, self._shared.session.open)

    def save(self) -> None:
        if subject := self._finished():
            save = partial(self._shared.documents.save, subject)
            ask_to_write(self._shared, self._window, "run.heed", "saved run", save)

    def export_image(self) -> None:
        if figure := self.figure():
            _open(ExportDialog(self._shared, figure, self._window))

    def copy_image(self) -> None:
        if figure := self.figure():
            copy_figure(self._shared, figure, self._shared.settings.values.paper)

    def export_data(self, name: str, kind: str) -> None:
        if not (subject := self._finished()):
            return
        view = self._shared.selection.pinned
        if isinstance(subject, Comparison) and name.endswith(".npy"):
            name, kind = f"attention-{'ab'[view.side]}.npy", f"{kind} of {'AB'[view.side]}"
        run = Figure(subject, "heads", view).run
        chosen = view.chosen if isinstance(subject, Run) else ()

        def write(path: Path) -> None:
            writers = {
                ".npy": lambda reporter: data_files.write_attention(run, path, reporter),
                ".csv": lambda _: data_files.write_steering(subject, path, chosen),
                ".json": lambda _: data_files.write_json(subject, path, chosen),
            }
            self._shared.documents.write(path, writers[Path(name).suffix])

        ask_to_write(self._shared, self._window, name, kind, write)

    def figure(self) -> Figure | None:
        """What is on screen, with all that is pinned."""
        shared, view = self._shared, self._shared.selection.pinned
        subject = self._finished()
        if isinstance(subject, Comparison):
            return Figure(subject, "compare", of_comparison.on_maps(subject, view))
        if subject is None:
            return None
        name = _PAGE_OF_TAB.get(shared.settings.values.tab, "head")
        thumbnails = shared.pictures.thumbnails(subject, view)
        whole = thumbnails and thumbnails.tokens == len(shown_tokens(subject, view.fold))
        return Figure(subject, name, view, thumbnails if whole and shared.pictures.idle else None)

    def _finished(self) -> Run | Comparison | None:
        subject = self._shared.session.subject
        if subject is None or (isinstance(subject, Run) and not subject.done):
            self._shared.messages.notice("There is no finished answer yet. Run a prompt first.")
            return None
        if any(slot.stale for slot in self._shared.session.active):
            self._shared.messages.notice(
                "This is the last result, from before your latest change. Run gives the new one."
            )
        return subject


def _open(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()
