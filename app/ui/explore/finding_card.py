"""The finding: the point and its source, the list of causes, and the answer without one."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy

from heedmap.explain.continuations import END_OF_ANSWER
from heedmap.explain.finding import Finding
from heedmap.explain.why import as_rival
from heedmap.figures.text import drawable
from heedmap.report import sentences
from heedmap.text.wording import label as as_label
from heedmap.text.wording import quoted, short_chance, shorten
from heedmap.ui.explore.cause_list import CauseList
from heedmap.ui.explore.fresh_answer import FreshAnswer
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.state.reading import Reading
from heedmap.ui.widgets.chips import Chips
from heedmap.ui.widgets.controls import STRETCH, Dropdown, Line, boxed, column, label, row, set_tip
from heedmap.ui.widgets.enlarge import Enlarge
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.sentence import Sentence
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.widgets.word_field import WordField
from heedmap.ui.window_state import WindowState

PROMISE = "Heedmap reruns the prompt without each part, to find what caused the answer."
_VIEWS = {
    "causes": "Causes: what the chance falls to without each",
    "details": "Details: also each one's verdict, and its effect in log-odds",
    "tokens": "By token: how far each moves every token of the answer",
}
_METHOD = (
    "Each row is an ablation: that text is deleted, and the model is run again. Its bar is the "
    "fall in log-odds, with the answer's opening held (teacher forcing). A pale row is a grammar "
    "word, or does no more than a cosmetic edit. ×2 means that both mentions went together."
)
_BY_TOKEN = "Each token is read with the answer held up to it."
_MOST_RIVALS = 3


class FindingCard(Panel):
    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Finding")
        self._findings, self._view = state.findings, "causes"
        self.title = label("Why this answer?", "headline")
        self._rather = label("rather than", "muted")
        self.chips = Chips[str]("Rather than", {}, self._ask_against)
        self.rival = WordField("another…", "Rather than another word")
        set_tip(self.rival, "Type a word to ask why it lost (the logit difference against a foil)")
        self.rival.returnPressed.connect(self._ask_against_typed)
        self.views = Dropdown("How the causes are shown", _VIEWS, self._show_view)
        self.views.show_value(self._view)
        self.enlarge = Enlarge("the causes")
        self.sentence, self.causes = Sentence(state.look), CauseList(state)
        self.note, self.fresh = Line(), FreshAnswer(state)
        asking = row(self.title, self._rather, self.chips, self.rival, STRETCH, spacing=7)
        footer = row((self.note, 1), self.views, self.enlarge, spacing=2)
        body = column(asking, self.sentence, (self.causes, 1), footer, self.fresh, spacing=5)
        content = boxed(body)
        self.placeholder, self.overlay = Placeholder(content), StaleOverlay(state.look, content)
        boxed(column(self.placeholder), self)
        self.causes.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        set_tip(self.causes.list.header, _METHOD)
        self.follow(state.findings.changed, state.workspace.main.changed, state.selection.changed)
        self.follow(state.worker.changed, state.worker.progressed, state.settings.changed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fresh.limit_to(max(2, self.height() // self.state.look.pixels(120)))

    def refresh(self) -> None:
        """Until the next finding comes the last one stays, greyed, so that nothing jumps."""
        reading, pane = self._findings.current, self.state.workspace.main
        self.overlay.cover(None if reading else "")
        if reading:
            self.placeholder.explain(None)
            self._show(reading)
            return
        empty = empty_states.of_measurement(self.state, pane, self._findings.wanted, PROMISE)
        if empty.way_out and empty.text == PROMISE:
            empty = EmptyState(PROMISE, ("Ask why", self._findings.ask))
        answering = not pane.ready and bool(pane.conversation.text.strip())
        coming = empty.busy or answering or self._findings.busy
        stays = coming and self.sentence.text() and self.placeholder.empty_state is None
        self.placeholder.explain(None if stays else empty)

    def _show(self, reading: Reading) -> None:
        finding = reading.finding
        self.title.setText(drawable(_title(finding)))
        rivals = _rivals(finding)
        self.chips.offer(rivals)
        self.chips.show_value(finding.subject.versus)
        can_lose = bool(finding.why.runners_up or finding.subject.versus)
        for part in (self._rather, self.chips, self.rival):
            part.setVisible(can_lose)
        self.sentence.say(reading.claim, muted=not finding.why.complete)
        self.causes.show_reading(reading, self._view)
        self.note.say(_BY_TOKEN if self._view == "tokens" else drawable(_held_note(finding)))

    def _show_view(self, view: str) -> None:
        self._view = view
        self.refresh()

    def _ask_against(self, rival: str) -> None:
        """A second click lets go of the rival."""
        if reading := self._findings.current:
            subject = reading.finding.subject
            self._findings.choose(subject.tokens, None if rival == subject.versus else rival)
        self.refresh_soon()

    def _ask_against_typed(self) -> None:
        if (reading := self._findings.current) and (word := self.rival.text().strip()):
            tokens = reading.finding.subject.tokens
            self._findings.choose(tokens, as_rival(reading.run, tokens[0], word))
            self.rival.clear()


def _title(finding: Finding) -> str:
    if not finding.has_point:
        return "Why this answer?"
    name = quoted(finding.text, 22) if finding.text else "stop here"
    return f"Why {name}" + ("" if finding.why.runners_up or finding.subject.versus else "?")


def _rivals(finding: Finding) -> dict[str, str]:
    """Each chip's text and, after a tab, its tool tip. The rival in use comes first."""
    chances = {each.text: each.chance for each in finding.why.runners_up if not each.is_answer}
    chances.pop(END_OF_ANSWER, None)
    versus, likeliest = finding.subject.versus, list(chances)[:_MOST_RIVALS]
    texts = likeliest if versus in (None, *likeliest) else [versus or "", *likeliest[:-1]]
    return {
        text: drawable(shorten(as_label(text), 14))
        + (f" · {short_chance(chances[text])}" if text in chances else "")
        + f"\tWhy not {drawable(quoted(text))}? (the logit difference against it)"
        for text in texts
    }


def _held_note(finding: Finding) -> str:
    how = "Masked, not deleted. " if finding.why.method == "hide" else ""
    if not finding.has_point:
        return f"{how}Chances are those of this answer’s average token, with the answer held."
    opening = finding.run.answer[: finding.run.answer_tokens[finding.subject.tokens[0]].start]
    name = sentences.subject_name(finding.judge)
    if finding.subject.versus:
        name += f" against {quoted(finding.subject.versus, 20)}"
    if finding.run.reply_start:
        return f"{how}Chances of {name}, with the reasoning and the answer’s opening held."
    words = opening.split()
    held = quoted(("…" if len(words) > 3 else "") + " ".join(words[-3:]))
    return f"{how}Chances of {name}" + (f", with the opening {held} held." if words else ".")
