"""The newest answer that was written afresh after a change, marked from where it parts."""

from heedmap.explain.what_if import WHAT_IFS, WhatIf
from heedmap.figures.of_comparison import parting_tints
from heedmap.figures.text import drawable
from heedmap.text.conversation import Conversation
from heedmap.ui.explore.shares import trimmed
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.controls import Line, button, column, row, styled
from heedmap.ui.widgets.marked_text import MarkedText
from heedmap.ui.widgets.marks import Marks
from heedmap.ui.window_state import WindowState

_TALLEST = 48


class WhatIfPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Answer after a change")
        self._dismissed: WhatIf | None = None
        self.title = Line(kind="hint")
        self.text = MarkedText(state.look, "Answer after the change", 14, spaced=False)
        self.text.setReadOnly(True)
        self.text.setUndoRedoEnabled(False)
        self.text.document().documentLayout().documentSizeChanged.connect(
            lambda size: self.text.setFixedHeight(
                min(round(size.height()), state.look.pixels(_TALLEST))
            )
        )
        self.compare = button("Compare ▸", self._open_comparison, "quiet", "Compare the wordings")
        self.dismiss = button("✕", self._dismiss, "quiet", "Close")
        heading = row((self.title, 1), self.compare, self.dismiss, spacing=2)
        heading.setContentsMargins(4, 0, 0, 0)
        layout = column(heading, self.text, spacing=0)
        styled(self, "inset").setLayout(layout)
        layout.setContentsMargins(8, 5, 5, 6)
        self.follow(state.workspace.main.changed)

    @property
    def current(self) -> WhatIf | None:
        run = self.state.workspace.main.ready
        newest = next(reversed(run.result(WHAT_IFS) or ()), None) if run else None
        return None if newest is self._dismissed else newest

    def refresh(self) -> None:
        if what_if := self.current:
            at, tokens = what_if.parts_at, what_if.answer_tokens
            outcome = "the answer is the same" if at is None else "the model answers"
            self.title.say(drawable(f"{what_if.change}, {outcome}:"))
            self.compare.setVisible(
                self._changed(what_if) != self.state.workspace.main.conversation
            )
            self.text.set_text(what_if.answer)
            tints = []
            if at is not None and at < len(tokens):
                seen = next((token for token in tokens[at:] if token.text.strip()), tokens[at])
                first = trimmed(what_if.answer, tokens[at].start, seen.end)
                tints = parting_tints(first, len(what_if.answer), 1)
                self.text.reveal(first)
            self.text.show_marks(Marks(tints))

    def _changed(self, what_if: WhatIf) -> Conversation:
        asked = self.state.workspace.main.conversation
        return what_if.conversation or asked.with_text(what_if.prompt)

    def _dismiss(self) -> None:
        self._dismissed = self.current
        self.hide()

    def _open_comparison(self) -> None:
        if what_if := self.current:
            workspace = self.state.workspace
            workspace.compare(workspace.main.conversation, self._changed(what_if))
