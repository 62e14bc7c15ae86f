"""Asking for a file or a folder."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from heedmap.ui.window_state import WindowState


def ask_to_write(
    state: WindowState, parent: QWidget, name: str, kind: str, then: Callable[[Path], None]
) -> None:
    """Ask where to write a file.

    `name` is offered, and its suffix is added to a name that has none.
    """
    suffix = Path(name).suffix
    dialog = _dialog(state, parent, f"Save as {suffix}", then)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilter(f"{kind[0].upper()}{kind[1:]} (*{suffix})")
    dialog.setDefaultSuffix(suffix[1:])
    dialog.selectFile(name)
    dialog.open()


def ask_to_open(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    _ask_to_read(_dialog(state, parent, "Open a saved run", then), "Saved runs (*.heed)")


def ask_for_gguf(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    _ask_to_read(
        _dialog(state, parent, "Choose a GGUF file", then), "GGUF models (*.gguf sha256-*)"
    )


def ask_for_inputs(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    kinds = "Tables and text (*.csv *.tsv *.txt *.json *.jsonl)"
    _ask_to_read(_dialog(state, parent, "Add inputs", then), kinds)


def ask_for_table(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    _ask_to_read(_dialog(state, parent, "Open a saved table", then), "Saved tables (*.json)")


def ask_for_prompts(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    kinds = "Prompts or pairs (*.jsonl *.ndjson *.json)"
    _ask_to_read(_dialog(state, parent, "Open a table of prompts", then), kinds)


def ask_for_folder(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    dialog = _dialog(state, parent, "Choose a folder", then)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.open()


def ask_for_text(state: WindowState, parent: QWidget, then: Callable[[Path], None]) -> None:
    _ask_to_read(
        _dialog(state, parent, "Choose a text to learn from", then),
        "Text and conversations (*.txt *.md *.log *.jsonl)",
    )


def _ask_to_read(dialog: QFileDialog, kinds: str) -> None:
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.setNameFilters([kinds, "All files (*)"])
    dialog.open()


def _dialog(
    state: WindowState, parent: QWidget, title: str, then: Callable[[Path], None]
) -> QFileDialog:
    dialog = QFileDialog(parent, title, state.settings.values.folder)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    return dialog
