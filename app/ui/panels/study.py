"""The Many prompts view: each head's mean over a table, and the prompts behind it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent

from heedmap.api.exports import Export
from heedmap.attention.maps import Target
from heedmap.explain.circuits.study import Ablation, Study, open_prompt, study_heads, study_patches
from heedmap.figures.bars import Bar, Bars
from heedmap.figures.of_study import mean_atlas
from heedmap.figures.text import drawable
from heedmap.files import resource
from heedmap.progress import Reporter
from heedmap.report.study import spread_text, summary, value_text
from heedmap.runs.prompts import PromptOptions
from heedmap.runs.run import DEFAULT_MAX_TOKENS
from heedmap.text.wording import shorten
from heedmap.ui.dialogs.files import ask_for_prompts, ask_to_write
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.worker import Task
from heedmap.ui.widgets.atlas_view import AtlasView
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.controls import STRETCH, Dropdown, Line, boxed, button, column, row, switch
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.window_state import WindowState

_TASK = "many prompts"
_EXAMPLE = "indirect-object.jsonl"
_LISTED = 100  # at either end
_PROMISE = (
    "Each head's part in the answer, as a mean over a table of prompts.\n"
    "A line of the file has a prompt, or a pair as a and b, and may have an answer and versus."
)
_MEASURES = {
    "direct": "Direct share: what a head writes into the output (direct logit attribution)",
    "zero": "Knocked out: its output is set to zero (zero ablation)",
    "mean": "Set to its mean: over all the prompts (mean ablation)",
    "patch": "Patched: B is run with its output from A (activation patching)",
}


class StudyPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Many prompts")
        self._table: tuple[Path, PromptOptions] | None = None
        self._studies: dict[Ablation | None, Study] = {}  # None is patching
        self._measure, self._target = "direct", Target()
        self._listed: list[int] = []
        self._drawn: object = None
        self.measure = Dropdown("What is measured", _MEASURES, self._choose, "chip")
        self.measure.show_value(self._measure)
        self.mlps = switch("MLPs", lambda _: self._pick(Target()), "In place of the heads")
        self.go = button("Measure again", self._start, "small")
        self.export = button("Export…", self._export, "quiet", "As a page, or as .csv or .json")
        choose = partial(ask_for_prompts, state, self, self.open_table)
        self.atlas = AtlasView(state.look, "Each head's mean")
        self.atlas.picked.connect(self._pick)
        self.summary, self.sentence = Line(kind="muted"), Line(kind="strong")
        self.prompts = BarList(state.look, "This head's prompts, from strongest to weakest")
        self.prompts.picked.connect(self._open_prompt)
        self.prompts.stepped.connect(self.prompts.select)
        above = row((self.summary, 1), self.go, self.export, spacing=2)
        body = column(above, (self.atlas, 3), self.sentence, (self.prompts, 2), spacing=4)
        self.placeholder = Placeholder(boxed(body))
        controls = row(self.measure, self.mlps, STRETCH, button("Open a table…", choose, "small"))
        boxed(column(controls, (self.placeholder, 1)), self)
        self.follow(state.worker.changed, state.worker.progressed)

    @property
    def shown(self) -> tuple[Study, str] | None:
        """The study in view, and the name of the values that are drawn."""
        study = self._studies.get(self._method)
        name = {"direct": "direct", "patch": "restored"}.get(self._measure, "effect")
        if study and name not in study.values:  # This model has no direct shares.
            name = "effect"
        return (study, f"mlp_{name}" if self.mlps.isChecked() else name) if study else None

    def open_table(self, path: Path, plain: bool = False) -> None:
        """Its prompts are read as Explore's is, or as `plain` text after a start token."""
        workspace = self.state.workspace
        own, (length, sampling) = workspace.main.conversation, workspace.answer_options
        options = PromptOptions(
            raw=plain or own.raw,
            start_token=plain or own.start_token,
            special_tokens=own.special_tokens,
            max_tokens=length or DEFAULT_MAX_TOKENS,
            sampling=sampling,
        )
        self._table, self._studies = (path, options), {}
        self._start()

    def refresh(self) -> None:
        working = self.state.worker.status(_TASK).state == "working"
        if self._table is None or self.shown is None:
            example = EmptyState(_PROMISE, ("Try 30 example pairs", self._try_example))
            idle = EmptyState("Not measured yet.", ("Measure", self._start))
            self.placeholder.explain(
                empty_states.of_task(self.state, _TASK, idle) if self._table else example
            )
            return
        study, name = self.shown
        self.placeholder.explain(None)
        is_old = study.model != self.state.worker.info or study.count < len(study.prompts)
        self.go.setVisible(is_old and not working)
        if self._drawn != (drawn := (study, name, self._target)):
            self._drawn = drawn
            self._draw(study, name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        entered = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.prompts.hasFocus()
        if entered and (chosen := self.prompts.bars.selected) is not None:
            self._open_prompt(chosen)
        else:
            event.ignore()

    @property
    def _method(self) -> Ablation | None:
        """Either ablation brings the direct shares with it."""
        if self._measure == "direct":
            return "mean" if "mean" in self._studies and "zero" not in self._studies else "zero"
        return None if self._measure == "patch" else "mean" if self._measure == "mean" else "zero"

    def _draw(self, study: Study, name: str) -> None:
        atlas, (layer, head) = mean_atlas(study, name), self._target
        assert atlas.values is not None
        if layer is None or head is None or layer >= atlas.layers or head >= atlas.heads:
            layer, head = divmod(int(np.abs(atlas.values).argmax()), atlas.heads)
        self.atlas.show_atlas(replace(atlas, selected=Target(layer, head)))
        place = (layer,) if self.mlps.isChecked() else (layer, head)
        what = f"MLP {layer}" if self.mlps.isChecked() else f"Head {layer}.{head}"
        self.summary.say(f"{study.model.short_name} · {summary(study)}")
        self.sentence.say(f"{what}: {atlas.scale.name} {spread_text(study, name, *place)}")
        ranked = study.ranked(name, *place)
        ranked = ranked[:_LISTED] + ranked[_LISTED:][-_LISTED:]
        self._listed = [at for at, _ in ranked]
        texts = (shorten(study.prompts[at].request.conversation.text, 90) for at in self._listed)
        bars = [
            Bar(drawable(text), value, (value_text(study, value),))
            for text, (_, value) in zip(texts, ranked, strict=True)
        ]
        self.prompts.show_bars(
            Bars(bars, headings=("strongest first; a click opens it", "for", ""))
        )

    def _export(self) -> None:
        def write(path: Path) -> None:
            if self.shown:
                self.state.documents.write(path, partial(Export(self.shown[0]).write, path))

        ask_to_write(self.state, self, "heads.html", "web page", write)

    def _try_example(self) -> None:
        self._table, self._measure = None, "patch"
        self.measure.show_value(self._measure)
        self.open_table(resource(_EXAMPLE), plain=True)

    def _choose(self, measure: str) -> None:
        self._measure, self._target = measure, Target()
        if self.shown is None:
            self._start()
        self.refresh()

    def _pick(self, target: Target) -> None:
        self._target = target
        self.refresh()

    def _start(self) -> None:
        if self._table is None:
            return
        (path, options), method, worker = self._table, self._method, self.state.worker
        heads_off, studies = self.state.workspace.heads_off, self._studies
        studies.pop(method, None)

        def work(reporter: Reporter) -> Iterator[Study]:
            model = worker.model
            starts = options.start_token and model.tokenizer.start_id is not None
            own = replace(options, model=model.info.name, heads_off=heads_off, start_token=starts)
            prompts = own.read_table(path, reporter)
            if method is None:
                return study_patches(model, prompts, reporter)
            return study_heads(model, prompts, method, reporter)

        def take(study: Study) -> None:
            studies[method] = study
            self.refresh_soon()

        worker.withdraw(_TASK)
        worker.add(Task(_TASK, "Measuring many prompts", work, take))

    def _open_prompt(self, index: int) -> None:
        if index < 0 or self.shown is None:
            return
        (study, _), state, at = self.shown, self.state, self._listed[index]
        self.prompts.select(index)
        state.worker.add(
            Task(
                ("open", study, at),
                "Opening the prompt",
                lambda reporter: [open_prompt(state.worker.model, study, at, reporter)],
                lambda subject: state.workspace.open(subject, keep_model=True),
                failed=lambda error: state.messages.error(str(error)),
            )
        )
