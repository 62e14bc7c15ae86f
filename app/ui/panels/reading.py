"""Beside the large map: what the chosen token read, in exact shares, and what the head is like."""

import math

import numpy as np
from PySide6.QtGui import QResizeEvent

from heedmap.attention.gradient import AttentionGradient
from heedmap.attention.maps import weighed_rows
from heedmap.errors import never_cancel
from heedmap.explain.heads import HEADS, ROLES, badges
from heedmap.figures import of_attention
from heedmap.figures.bars import ROW_HEIGHT
from heedmap.figures.of_attention import token_in_word, token_label
from heedmap.figures.text import drawable
from heedmap.model.config import Head
from heedmap.text.wording import label as as_label
from heedmap.text.wording import nats, shorten, signed
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.focus import Focus
from heedmap.ui.widgets.bar_list import BarList
from heedmap.ui.widgets.controls import STRETCH, Line, boxed, button, column, label, row, styled
from heedmap.ui.window_state import WindowState

_ROLES = {
    "previous-token": "P: it reads the token just before.",
    "duplicate-token": "D: it reads earlier copies of a token.",
    "induction": "I: it reads what followed an earlier copy.",
    "sink": "S: it mostly rests on the first token.",
}


class ReadingPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Reading panel")
        self._tokens: list[int] = []
        self._listed: object = None
        self._listing = (False, 0)
        self.title = Line(kind="strong")
        self.list = BarList(state.look, "Tokens read most")
        self.list.pointed.connect(lambda at: state.selection.point(**self._choice(at)))
        self.list.picked.connect(lambda at: state.selection.toggle(**self._choice(at)))
        self.list.stepped.connect(lambda at: state.selection.pin(**self._choice(at)))
        self.cell = Line(kind="attention")
        self.about = label(kind="hint", wrap=True)
        self.about.setFixedHeight(42)
        self.knock = button("Knock this head out", self.toggle_head, "small", "Zero ablation")
        self.setFixedWidth(210)
        parts = self.title, (self.list, 1), self.cell, self.about, row(self.knock, STRETCH)
        boxed(column(*parts, spacing=3), styled(self, "inset"), 8)
        self.follow(state.workspace.main.changed, state.selection.changed, state.workspace.changed)

    def toggle_head(self) -> None:
        self.state.workspace.toggle_head(self.state.selection.view.target)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh_soon()

    def refresh(self) -> None:
        focus, head = self.state.focus.of(self.state.workspace.main), self._head()
        if focus is None or focus.weights is None:
            return
        run, view, weights = focus.run, focus.view, focus.weights
        count = min(max(self.list.height() // ROW_HEIGHT - 2, 3), 12)  # two rows hold the sums
        if self._listed is not weights or self._listing != (view.fold, count):
            self._listed, self._listing = weights, (view.fold, count)
            self._tokens = of_attention.most_read(run, view, weights, count)
            self.list.show_bars(of_attention.reading_bars(run, view, weights, count))
        self.title.say(drawable(of_attention.reading_title(run, view)))
        self.list.select(self._tokens.index(view.column) if view.column in self._tokens else None)
        read = [at for at in of_attention.marked_columns(run, view) if at < len(weights)]
        word = drawable("".join(token_label(run, at) for at in read[:4]))
        given = of_attention.reading_text(run, view, float(weights[read].sum()))
        self.cell.say(f"{given} to “{word}”" if read else "")
        self.about.setText(_about(focus, head))
        self.knock.setEnabled(head is not None)
        off = head in self.state.workspace.heads_off
        self.knock.setText("Turn this head on again" if off else "Knock this head out")

    def _head(self) -> Head | None:
        focus = self.state.focus.of(self.state.workspace.main)
        layer, head = focus.view.target if focus else (None, None)
        return None if layer is None or head is None else (layer, head)

    def _choice(self, index: int) -> dict[str, int]:
        return {"column": self._tokens[index]} if 0 <= index < len(self._tokens) else {}


def reading_sentence(focus: Focus) -> str:
    """Where most of one row's attention goes, among the tokens that the map shows."""
    run, view, weights = focus.run, focus.view, focus.weights
    strongest = of_attention.most_read(run, view, weights, 1) if weights is not None else []
    if weights is None or not strongest:
        return ""
    read = of_attention.marked_columns(run, view) or strongest
    share = of_attention.reading_text(
        run, view, float(weights[[at for at in read if at < len(weights)]].sum())
    )
    word = shorten(as_label("".join(dict.fromkeys(run.tokens[at].text for at in read))), 20)
    if len(read) == 1:
        word = token_in_word(run, read[0])
    if view.row is None:
        when = "Over the answer"
    elif view.answer_token(run) is None or view.row + 1 >= len(run.tokens):
        when = f"At “{token_in_word(run, view.row)}”"
    else:
        when = f"To write “{token_in_word(run, view.row + 1)}”"
    if view.target.is_signed(run.activations):
        return f"{when}, “{word}” has a weight of {share}. Negative weights subtract its value."
    gives = "they give {} of their" if view.target.head is None else "it gives {} of its"
    return f"{when}, {gives.format(share)} attention to “{word}”."


def mattered_sentence(focus: Focus, gradient: AttentionGradient) -> str:
    """What one read did for the margin: the chosen cell, or else the row's strongest."""
    run, view = focus.run, focus.view
    if view.row is None or view.target.layer is None:
        return "Orange reads push for the answer, and violet ones against it."
    rows = np.array([view.row])
    cells = weighed_rows(run.activations, gradient, view.target, rows, never_cancel)[0]
    key = int(np.abs(cells).argmax()) if view.column is None else min(view.column, view.row)
    reader, read = (shorten(token_label(run, at), 16) for at in (view.row, key))
    return f"“{reader}” reading “{read}” moves the margin by about {signed(cells[key])}."


def _about(focus: Focus, head: Head | None) -> str:
    run = focus.run
    roles, effects = run.result(ROLES), run.result(HEADS)
    facts = [_ROLES[role] for role in badges(roles, head)] if roles and head else []
    if effects and head and not math.isnan(kl := float(effects.kl[head])):
        facts.append(f"Without it the answer shifts by {nats(kl)} nats.")
    return " ".join(facts) or (
        "Each row of the map is a token, and its strong cells are the earlier tokens that it read."
    )
