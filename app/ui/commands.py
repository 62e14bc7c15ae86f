"""What the menus and the top bar ask for that involves a dialog, a file or the view on screen."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from heedmap.api.exports import Export
from heedmap.attention.maps import shown_tokens
from heedmap.explain.comparison import Pair
from heedmap.explain.steering import steering_of
from heedmap.explain.why import WhyQuestion
from heedmap.figures import of_comparison
from heedmap.figures.pages import Figure
from heedmap.figures.view import PageName
from heedmap.runs.run import Run
from heedmap.storage.saved import Saved
from heedmap.ui.dialogs.export import ExportDialog, copy_figure
from heedmap.ui.dialogs.files import ask_to_open, ask_to_write
from heedmap.ui.dialogs.help import HelpDialog
from heedmap.ui.dialogs.model_picker import ModelPicker
from heedmap.ui.dialogs.options import OptionsDialog
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.grid_view import GridView
from heedmap.ui.window_state import WindowState


class Commands:
    def __init__(self, state: WindowState, window: QWidget) -> None:
        self._state, self._window = state, window

    def choose_model(self) -> None:
        open_dialog(ModelPicker(self._state, self._window))

    def options(self) -> None:
        open_dialog(OptionsDialog(self._state, self._window))

    def help(self) -> None:
        open_dialog(HelpDialog(self._window))

    def exports(self) -> dict[str, Callable[[], object]]:
        """The Export menu of a page that shows a run or a comparison."""
        return {
            "Figure…": self.export_image,
            "Copy the figure": self.copy_image,
            "Save the run, to open it again…": self.save,
            **self.data_exports(),
        }

    def data_exports(self) -> dict[str, Callable[[], object]]:
        """Only what there is to write."""
        subject = self._state.workspace.subject
        runs = (subject.a, subject.b) if isinstance(subject, Pair) else (subject,)
        has_words = all(run and steering_of(run) for run in runs) or _has_causes(subject)
        words = {"Causes as .csv…": partial(self.export_data, "causes.csv", "table of causes")}
        return {
            "A page to share, as .html…": partial(self.export_data, "heedmap.html", "web page"),
            "Attention as .npy…": partial(self.export_data, "attention.npy", "attention array"),
            **(words if has_words else {}),
            "The run as .json…": partial(self.export_data, "run.json", "run as JSON"),
        }

    def escape(self) -> None:
        """Stops work if there is any, and otherwise lets go of what is pinned."""
        state = self._state
        if state.worker.current or state.workspace.pausing:
            state.workspace.stop()
        else:
            state.messages.dismiss_errors()
            state.selection.release()

    def zoom(self, factor: float | None) -> None:
        for view in [v for v in self._window.findChildren(GridView) if v.isVisible()][:1]:
            view.zoom(factor)

    def open(self) -> None:
        ask_to_open(self._state, self._window, self.open_path)

    def open_path(self, path: Path) -> None:
        self._state.documents.open(path, self._state.workspace.open)

    def save(self) -> None:
        if subject := self._finished():
            save = partial(self._state.documents.save, subject)
            ask_to_write(self._state, self._window, "run.heed", "saved run", save)

    def export_image(self) -> None:
        if figure := self.figure():
            open_dialog(ExportDialog(self._state, figure, self._window))

    def copy_image(self) -> None:
        if figure := self.figure():
            stored = self._state.settings.values
            copy_figure(self._state, figure, replace(stored.paper, colours=stored.colours))

    def export_data(self, name: str, kind: str) -> None:
        if not (subject := self._finished()):
            return
        view = self._state.selection.pinned
        if isinstance(subject, Pair) and name.endswith(".npy"):
            name, kind = f"attention-{'ab'[view.side]}.npy", f"{kind} of {'AB'[view.side]}"
        export = Export(subject, view.chosen if isinstance(subject, Run) else (), view.side)

        def write(path: Path) -> None:
            self._state.documents.write(path, partial(export.write, path, kind=Path(name).suffix))

        ask_to_write(self._state, self._window, name, kind, write)

    def figure(self) -> Figure | None:
        """What is on screen, with all that is pinned."""
        state, view = self._state, self._state.selection.pinned
        subject = self._finished()
        if isinstance(subject, Pair):
            return Figure(
                subject, self._wished_page() or "compare", of_comparison.on_maps(subject, view)
            )
        if subject is None:
            return None
        name = self._page_in_view(subject)
        thumbnails = state.pictures.thumbnails(subject, view)
        whole = thumbnails and thumbnails.tokens == len(shown_tokens(subject, view.fold))
        return Figure(subject, name, view, thumbnails if whole and state.pictures.idle else None)

    def _wished_page(self) -> PageName | None:
        panels = (panel for panel in self._window.findChildren(Panel) if panel.isVisible())
        return next(filter(None, (panel.exported_page() for panel in panels)), None)

    def _page_in_view(self, run: Run) -> PageName:
        if wished := self._wished_page():
            return wished
        zoomed = self._state.selection.pinned.window is not None
        return "why" if self._state.findings.current and _has_causes(run) and not zoomed else "head"

    def _finished(self) -> Saved | None:
        subject = self._state.workspace.subject
        if subject is None or (isinstance(subject, Run) and not subject.done):
            self._state.messages.notice("There is no finished answer yet. Run a prompt first.")
            return None
        if any(pane.stale for pane in self._state.workspace.active):
            self._state.messages.notice(
                "This is the last result, from before your latest change. Run gives the new one."
            )
        question = self._state.findings.question
        if isinstance(subject, Run) and question in subject.results:
            return subject.showing(question)  # Files and figures take a run's newest finding.
        return subject


def _has_causes(subject: Saved | None) -> bool:
    return isinstance(subject, Run) and subject.newest(WhyQuestion.name) is not None


def open_dialog(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()
