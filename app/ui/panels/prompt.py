"""The prompt card: the editor, the chat template around it, and the Run button."""

from app.figures.text import drawable
from app.runs.run import Run
from app.ui.panels.lights import lights, peak, token_at
from app.ui.panels.panel import Panel
from app.ui.panels.prompt_text import WordingEditor
from app.ui.widgets.controls import STRETCH, Line, button, column, label, row, set_tip, switch
from app.ui.widgets.marked_text import MarkedText
from app.ui.widgets.marks import Marks
from app.ui.widgets.text_places import Span
from app.ui.window_state import WindowState


class PromptPanel(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Prompt panel")
        workspace, settings = state.workspace, state.settings
        self.wording = WordingEditor(state, workspace.main, "Prompt")
        self._template = MarkedText(state.look, "Chat template", (12, 12))
        self._template.setReadOnly(True)
        self._template.setUndoRedoEnabled(False)
        self._template.pointed.connect(self._point_at_template)
        self._spans: dict[int, Span] = {}
        self._attention = Line(kind="attention", right=True)
        steering = label("■ steering", "steering")
        set_tip(steering, "The more orange a word, the more the answer changes without it.")
        self.disclosure = button("Template", self.refresh, "quiet", "What the model reads besides")
        self.disclosure.setCheckable(True)
        self.remove = button(
            "Remove phrase", self.remove_phrase, "small", "Measure the answer without the selection"
        )
        self.live = switch("Live", workspace.set_live, "Rerun after every edit")
        self.run = button("Run ↵", workspace.run, "primary")
        self.as_card(
            column(
                row(label("PROMPT", "heading"), (self._attention, 1), steering, spacing=12),
                (self.wording, 1),
                (self._template, 1),
                row(self.disclosure, STRETCH, self.remove, self.live, self.run),
                spacing=3,
            )
        )
        editors = (text.editor for text in (self.wording.prompt, self.wording.system))
        self.follow(workspace.main.changed, state.selection.changed, settings.changed)
        self.follow(*(editor.selectionChanged for editor in editors))

    def remove_phrase(self) -> None:
        if text := self.wording.with_phrase:
            text.remove_phrase()

    def refresh(self) -> None:
        focus = self.state.focus.of(self.state.workspace.main)
        self.live.setChecked(self.state.settings.values.live)
        self.remove.setVisible(self.wording.with_phrase is not None)
        self._attention.say(f"▬ attention · {str(focus.view.target).lower()}" if focus else "")
        count = sum(token.role == "template" for token in focus.run.tokens) if focus else 0
        is_open = self.disclosure.isChecked() and count > 0
        self.disclosure.setVisible(count > 0)
        self.disclosure.setText(
            f"{'▾' if is_open else '▸'} template, {count} token{'s' * (count > 1)}"
        )
        self._template.setVisible(is_open)
        if focus and is_open:
            text, self._spans = _template_text(focus.run)
            self._template.set_text(text)
            marked = (focus.view.row, focus.view.column)
            outlines = [(self._spans[at], "attention") for at in marked if at in self._spans]
            self._template.show_marks(Marks((), lights(focus, self._spans), peak(focus), outlines))

    def _point_at_template(self, point: int) -> None:
        token = token_at(self._spans, point)
        self.state.selection.point(**{} if token is None else {"column": token})


def _template_text(run: Run) -> tuple[str, dict[int, Span]]:
    """The template's tokens, with a stand-in wherever the user's text goes."""
    text, spans = "", {}
    for index, token in enumerate(run.tokens[: run.prompt_length]):
        if token.role == "template":
            piece = drawable(token.text)
            spans[index] = (
                len(text) + len(piece) - len(piece.lstrip(" ") or piece),
                len(text + piece),
            )
            text += piece + "\u200b"  # lets a line break after any token
        elif index == 0 or run.tokens[index - 1].role == "template":
            text += " [your text] "
    return text, spans
