"""The finding: one sentence, the words that the model nearly wrote, and a few signed bars."""

import math

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtWidgets import QSizePolicy

from app.figures.of_attention import token_label
from app.figures.of_finding import span_of
from app.figures.text import drawable
from app.measurements.what_if import AnswerAfresh
from app.measurements.why import sentences
from app.measurements.why.answer_words import answer_words, subjects_of
from app.measurements.why.finding import Finding, WordFinding
from app.measurements.why.margin import as_rival
from app.runs.removals import Parts
from app.runs.run import Run
from app.text.conversation import Spans
from app.text.wording import chance, shorten
from app.text.wording import label as as_label
from app.ui.explore.cause_list import CauseList
from app.ui.explore.what_if import WhatIfPanel
from app.ui.panels import absences
from app.ui.panels.panel import Panel
from app.ui.widgets.card import card
from app.ui.widgets.chips import Chips
from app.ui.widgets.controls import (
    STRETCH,
    Line,
    boxed,
    button,
    column,
    label,
    literal,
    row,
)
from app.ui.widgets.placeholder import Absence, Placeholder
from app.ui.widgets.sentence import Sentence
from app.ui.widgets.stale_overlay import StaleOverlay
from app.ui.widgets.word_field import WordField
from app.ui.window_state import WindowState

PROMISE = "Heedmap reruns the prompt without each word, to find what caused the answer."
_MOST_BARS, _MOST_DECISIONS = 6, 6
Question = tuple[tuple[int, ...], str | None]  # tokens of the answer, and their rival


class FindingCard(Panel):
    details_wanted = Signal()

    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Finding")
        self._findings = state.findings
        self._shown_for: object = None  # the answer whose tokens the chips count
        self.title, self.rather = label("Why this answer?", "headline"), Line(kind="aside")
        details = button("Details ▸", self.details_wanted.emit, "quiet", "Every word, with numbers")
        self.chips = Chips[Question]("Ask about", {}, self._ask)
        self.rival = WordField("another word…", "Rather than another word")
        self.rival.returnPressed.connect(self._ask_rival)
        self.sentence = Sentence(state.look)
        self.causes = CauseList(state, "Strongest causes", detailed=False)
        self.causes.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.causes.setMinimumHeight(1)
        self.causes.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.without = button("Answer without it", lambda: self.answer_afresh(None), "small")
        self.other = WordField("Try another word…", "Try another word in its place")
        self.other.returnPressed.connect(lambda: self.answer_afresh(self.other.text().strip()))
        self.more = button("", self.details_wanted.emit, "quiet", "Every word, with numbers")
        body = boxed(
            column(
                row(self.chips, self.rival, STRETCH, spacing=6),
                self.sentence,
                (self.causes, 1),
                row(self.without, self.other, STRETCH, self.more, spacing=6),
                spacing=5,
            )
        )
        self.placeholder, self.veil = Placeholder(body), StaleOverlay(state.look, body)
        self.what_if = WhatIfPanel(state)
        heading = row(self.title, (self.rather, 1), details)
        layout = column(heading, (self.placeholder, 1), self.what_if)
        card(layout, self)
        layout.setContentsMargins(20, 11, 14, 11)
        self.causes.installEventFilter(self)
        self.follow(state.workspace.main.changed, state.selection.changed, state.look.changed)
        self.follow(state.worker.changed, state.worker.progressed, state.settings.changed)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:  # as many bars are shown as fit
            self.refresh_soon()
        return False

    def refresh(self) -> None:
        run, finding = self.state.workspace.main.ready, self._findings.chosen
        self.what_if.setVisible(self.what_if.current is not None)
        if run and self.state.selection.pinned.replaying:
            self._show_moment(run)
            return
        if run:
            self._show_question(run)
        if run and finding:
            self.placeholder.explain(None)
            self.veil.cover(None)
            self._show_finding(finding)
        else:
            self._show_absence()

    def _show_question(self, run: Run) -> None:
        question = self._findings.question
        touched = [word for word in answer_words(run) if set(word.tokens) & set(question.tokens)]
        if len(touched) > 1 and question.versus is None:
            words = run.answer[touched[0].start : touched[-1].end]
        else:
            words = subjects_of(run, touched, question.tokens)[0].text if question.tokens else ""
        named = "it ends here" if question.tokens and not words.strip("␣") else _short(words)
        self.title.setText(drawable(f"Why {named}" if question.tokens else "Why this answer?"))
        rival = _short(question.versus) if question.versus else "anything else"
        self.rather.say(drawable(f"rather than {rival}?") if question.tokens else "")

    def _show_finding(self, finding: Finding) -> None:
        question, pointed = self._findings.question, self._pointed(finding)
        self._shown_for = finding.run.identity
        self.chips.offer(self._rivals(finding) if question.tokens else self._decisions())
        self.chips.show_value((question.tokens, question.versus))
        self.rival.setVisible(bool(question.tokens))
        told = sentences.explanation(finding, pointed) if pointed else sentences.headline(finding)
        self.sentence.say(told)
        self.causes.show_finding(finding, min(self.causes.rows_that_fit, _MOST_BARS))
        rest = len(finding.words) - len(self.causes.words)
        self.more.setText(f"{rest:,} more {'word' if rest == 1 else 'words'} ▸" if rest else "")
        spans = self._spans_to_change(finding)
        quote = finding.run.request.conversation.quote(spans[0]) if spans else ""
        self.without.setText(
            literal(drawable(f"Answer without {_short(quote) if spans else 'it'}"))
        )
        for control in (self.causes, self.without, self.other, self.more):
            control.setVisible(bool(spans))

    def _show_moment(self, run: Run) -> None:
        """In a replay: the chances that the model had for the token that it has just written."""
        token = self.state.selection.pinned.answer_token(run) or 0
        prediction = run.predictions[token]
        choice, name = prediction.choice, token_label(run, run.prompt_length + token)
        likeliest = zip(prediction.top_texts, choice.top_logprobs, choice.top_ids, strict=True)
        self.placeholder.explain(None)
        self.veil.cover(None)
        self.title.setText(f"Token {token + 1:,}")
        self.rather.say("and the likeliest in its place")
        self.chips.offer(
            {
                ((token,), None if other == choice.id else text): _chip(text, math.exp(logprob))
                for text, logprob, other in likeliest
            }
        )
        self.chips.show_value(((token,), None))
        tie = ", in a near tie" if prediction.near_tie else ""
        self.sentence.say(
            f"It wrote “{name}”, with a chance of {chance(math.exp(choice.logprob))}{tie}."
        )
        for control in (self.rival, self.causes, self.without, self.other, self.more):
            control.hide()

    def _show_absence(self) -> None:
        """Until the next finding comes the last one stays, dimmed, so that nothing jumps."""
        state, pane = self.state, self.state.workspace.main
        absence = absences.of_measurement(state, pane, self._findings.question, PROMISE)
        coming = absence.busy or (pane.run and not pane.ready)
        self.causes.let_go()
        if coming and self.placeholder.absence is None and self.sentence.text():
            self.veil.cover("")
            return
        if not pane.ready:
            self.title.setText("Why this answer?")
            self.rather.say("")
        if absence.way_out and absence.text == PROMISE:
            absence = Absence(PROMISE, ("Ask why", self._findings.ask))
        self.placeholder.explain(absence)

    def _rivals(self, finding: Finding) -> dict[Question, str]:
        tokens, versus = finding.why.tokens, finding.why.versus
        chips: dict[Question, str] = {}
        for runner in finding.why.runners_up:
            if runner.is_answer:
                written = _chance_of_word(finding, runner.chance)
                chips[tokens, None] = f"{_chip(runner.text, written)}\tWhat the model wrote"
            elif runner.text != sentences.END_OF_ANSWER:
                tip = f"Why not {_short(runner.text)}? This is the chance that it begins so."
                chips[tokens, runner.text] = f"{_chip(runner.text, runner.chance)}\t{tip}"
        if versus and (tokens, versus) not in chips:
            chips = dict(list(chips.items())[:3]) | {(tokens, versus): _chip(versus)}
        return chips

    def _decisions(self) -> dict[Question, str]:
        fullest = self._findings.fullest
        words = [d.word for d in fullest.decisions[:_MOST_DECISIONS]] if fullest else []
        words = words or [w for w in (fullest.answer_words if fullest else ()) if w.is_content][:3]
        return {(word.tokens, None): drawable(f"Why {_short(word.text)}?") for word in words}

    def _pointed(self, finding: Finding) -> WordFinding | None:
        selection = self.state.selection
        spans = selection.view.removal if "removal" in selection.pointed else None
        return next((w for w in finding.words if (span_of(w.word),) == spans), None)

    def _spans_to_change(self, finding: Finding) -> Spans:
        """The pinned words or, with none, the strongest cause."""
        strongest = tuple(span_of(found.word) for found in finding.ranked[:1])
        return self.state.selection.pinned.removal or strongest

    def answer_afresh(self, other: str | None) -> None:
        workspace, finding = self.state.workspace, self._findings.chosen
        if finding and other != "" and (run := workspace.main.ready):
            removal = Parts(run).removal(self._spans_to_change(finding))
            afresh = (
                AnswerAfresh.swapping(run, removal, other)
                if other
                else AnswerAfresh.without(run, removal)
            )
            workspace.ask(workspace.main, afresh)

    def _ask(self, question: Question) -> None:
        run, replaying = self.state.workspace.main.ready, self.state.selection.pinned.replaying
        if run and (replaying or run.identity is self._shown_for):
            self.state.selection.pin(replaying=False)
            self._findings.choose(*question)

    def _ask_rival(self) -> None:
        run, tokens = self.state.workspace.main.ready, self._findings.question.tokens
        if run and tokens and (word := self.rival.text().strip()):
            self._findings.choose(tokens, as_rival(run, tokens[0], word))
            self.rival.clear()


def _chance_of_word(finding: Finding, of_first_token: float) -> float:
    """That of all its tokens, as the bars give it."""
    later = list(finding.why.tokens[1:])
    return of_first_token * math.exp(float(finding.run.logprobs[later].sum()))


def _short(text: str) -> str:
    return f"“{shorten(as_label(text), 22)}”"


def _chip(text: str, probability: float | None = None) -> str:
    name = drawable(shorten(as_label(text), 16))
    return name if probability is None else f"{name}  {chance(probability).replace('under ', '<')}"
