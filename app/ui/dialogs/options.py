"""How long the answer is, and how its tokens are chosen."""

from dataclasses import asdict, replace
from typing import Any

from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QFormLayout, QWidget

from heedmap.engine.sampling import Sampling
from heedmap.model.config import TOKEN_LIMIT
from heedmap.ui.state.stored import Stored
from heedmap.ui.widgets.controls import STRETCH, boxed, button, column, label, number_box, row
from heedmap.ui.window_state import WindowState

# A field, its label, its least and greatest values, its decimals, and what it does.
_NUMBERS = (
    ("max_tokens", "Longest answer", 0, TOKEN_LIMIT, 0, "tokens"),
    ("temperature", "Temperature", 0, 10, 2, "0 always takes the likeliest token"),
    ("top_k", "Top-k", 0, 10**6, 0, "with a temperature; 0 keeps every token"),
    ("top_p", "Top-p", 0.01, 1, 2, "with a temperature; 1 keeps every token"),
    ("repetition_penalty", "Repetition penalty", 0.1, 10, 2, "1 is none"),
    ("no_repeat_ngram", "No repeated n-gram", 0, 100, 0, "0 allows any"),
    ("seed", "Seed", 0, 10**15, 0, "the same seed gives the same answer"),
)


class OptionsDialog(QDialog):
    def __init__(self, state: WindowState, parent: QWidget) -> None:
        super().__init__(parent)
        self._state = state
        self.setWindowTitle("Options")
        form = QFormLayout(verticalSpacing=8, horizontalSpacing=12)
        self.numbers: dict[str, QDoubleSpinBox] = {}
        for field, name, least, greatest, decimals, hint in _NUMBERS:
            self.numbers[field] = box = number_box(name, least, greatest, decimals)
            form.addRow(name, row(box, (label(hint, "hint"), 1)))
        self.numbers["max_tokens"].setSpecialValueText("automatic")
        note = label("The chances shown are always the model's own, before any of these.", "hint")
        apply = button("Apply", self.accept, "primary")
        apply.setDefault(True)
        defaults = button("Defaults", lambda: self._fill(Stored()))
        actions = row(defaults, STRETCH, button("Cancel", self.reject), apply)
        boxed(column(form, note, actions, spacing=12), self, 16)
        length, sampling = state.workspace.answer_options
        self._fill(replace(state.settings.values, max_tokens=length, sampling=sampling))

    def accept(self) -> None:
        values: dict[str, Any] = {
            field: box.value() if box.decimals() else round(box.value())
            for field, box in self.numbers.items()
        }
        super().accept()
        length = values.pop("max_tokens")
        self._state.workspace.configure(max_tokens=length, sampling=Sampling(**values))

    def _fill(self, stored: Stored) -> None:
        for field, value in (asdict(stored.sampling) | {"max_tokens": stored.max_tokens}).items():
            self.numbers[field].setValue(value)
