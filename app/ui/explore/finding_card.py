"""The finding: one sentence, the words that the model nearly wrote, and a few signed bars."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy

from heedmap.explain.parts import Parts
from heedmap.explain.what_if import AnswerAfresh
from heedmap.explain.why import sentences
from heedmap.explain.why.decisions import Link
from heedmap.explain.why.finding import Finding
from heedmap.explain.why.margin import as_rival
from heedmap.explain.why.question import WhyQuestion
from heedmap.text.conversation import Spans
from heedmap.text.wording import counted
from heedmap.ui.explore import questions
from heedmap.ui.explore.cause_list import CauseList
from heedmap.ui.explore.what_if import WhatIfPanel
from heedmap.ui.panels import empty_states
from heedmap.ui.panels.panel import Panel
from heedmap.ui.widgets.card import card
from heedmap.ui.widgets.chips import Chips
from heedmap.ui.widgets.controls import STRETCH, Line, boxed, button, column, label, literal, row
from heedmap.ui.widgets.placeholder import EmptyState, Placeholder
from heedmap.ui.widgets.sentence import Sentence
from heedmap.ui.widgets.stale_overlay import StaleOverlay
from heedmap.ui.widgets.word_field import WordField
from heedmap.ui.window_state import WindowState

PROMISE = "Heedmap reruns the prompt without each word, to find what caused the answer."
_MOST_BARS = 5
_ROOMY_HEIGHT = 310  # from which its rows stand further apart


class FindingCard(Panel):
    details_wanted = Signal()

    def __init__(self, state: WindowState) -> None:
        super().__init__(state, "Finding")
        self._findings = state.findings
        self._shown_for: object = None  # the answer whose tokens the chips count
        self._told: object = None  # what the sentence is about
        self._strongest: Spans = ()  # the cause that is tried out, unless other words are pinned
        self.title, self.rather = label("Why this answer?", "headline"), Line(kind="aside")
        self.details = button("Details ▸", self.details_wanted.emit, "quiet", "Every word")
        self.chips = Chips[WhyQuestion]("Ask about", {}, self._ask)
        self.rival = WordField("another word…", "Rather than another word")
        self.rival.returnPressed.connect(self._ask_rival)
        self.sentence = Sentence(state.look)
        self.causes = CauseList(state, "Strongest causes", detailed=False)
        self.causes.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.causes.setMinimumHeight(1)
        self.causes.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.causes.installEventFilter(self)
        self.without = button("Answer without it", lambda: self.answer_afresh(None), "small")
        self.other = WordField("Try another word…", "Try another word in its place")
        self.other.returnPressed.connect(lambda: self.answer_afresh(self.other.text().strip()))
        self.more = button("More words", self.details_wanted.emit, "quiet", "Every word")
        asking = row(self.chips, self.rival, STRETCH, spacing=6)
        trying = row(self.without, self.other, STRETCH, self.more, spacing=6)
        self._rows = column(asking, self.sentence, (self.causes, 1), trying)
        body = boxed(self._rows)
        self.placeholder, self.overlay = Placeholder(body), StaleOverlay(state.look, body)
        self.what_if = WhatIfPanel(state)
        heading = row(self.title, (self.rather, 1), self.details)
        self._layout = column(heading, (self.placeholder, 1), self.what_if)
        card(self._layout, self)
        self.follow(state.workspace.main.changed, state.selection.changed, state.look.changed)
        self.follow(state.worker.changed, state.worker.progressed, state.settings.changed)

    def resizeEvent(self, event: QResizeEvent) -> None:
        roomy = self.height() >= self.state.look.pixels(_ROOMY_HEIGHT)
        spacing, margin = (11, 16) if roomy else (5, 10)
        self._rows.setSpacing(spacing)
        self._layout.setSpacing(spacing)
        self._layout.setContentsMargins(20, margin, 14, margin)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:  # as many bars are shown as fit
            self.refresh_soon()
        return False

    def answer_afresh(self, other: str | None) -> None:
        """Without the word that the button names, or with `other` in its place."""
        workspace, run = self.state.workspace, self.state.workspace.main.ready
        spans = self.state.selection.pinned.removal or self._strongest
        if run and run.identity is self._shown_for and spans and other != "":
            removal = Parts(run).removal(spans)
            afresh = (
                AnswerAfresh.swapping(run, removal, other)
                if other
                else AnswerAfresh.without(run, removal)
            )
            workspace.ask(workspace.main, afresh)

    def refresh(self) -> None:
        run, fullest = self.state.workspace.main.ready, self._findings.fullest
        self.what_if.setVisible(self.what_if.current is not None)
        if run:
            title, rather = questions.heading(run, self._findings.question)
            self.title.setText(title)
            self.rather.say(rather)
        if finding := self._findings.chosen:
            self._show_finding(finding)
        elif fullest and (links := self._known_causes(fullest)):
            self._show_known_causes(fullest, links)
        else:
            self._show_empty_state()

    @property
    def _room(self) -> int:
        return min(self.causes.rows_that_fit, _MOST_BARS)

    def _known_causes(self, fullest: Finding) -> Sequence[Link]:
        """What reruns for another question have found out about the chosen word."""
        question = self._findings.question
        if question.versus or fullest.why.versus:
            return ()
        word = next((w for w in fullest.answer_words if w.tokens == question.tokens), None)
        firsts: dict[int, Link] = {}  # Mentions that were taken away together stand once.
        for link in fullest.causes_of(word) if word else ():
            firsts.setdefault(link.rerun, link)
        return list(firsts.values())

    def _show_finding(self, finding: Finding) -> None:
        question, selection = self._findings.question, self.state.selection
        if question.tokens:
            self.chips.offer(questions.rivals(finding.run, question, finding.why.runners_up))
        else:
            self.chips.offer(questions.decisions(self._findings.fullest or finding))
        spans = selection.view.removal if "removal" in selection.pointed else None
        pointed = spans and next((w for w in finding.words if (w.word.span,) == spans), None)
        if self._told != (finding, pointed):  # every move of the pointer comes here
            self._told = finding, pointed
            self.sentence.say(
                sentences.explanation(finding, pointed) if pointed else sentences.headline(finding)
            )
        self.causes.show_finding(finding, self._room)
        lead = sentences.lead_cause(finding)
        strongest = [lead[0]] if lead else [found.word for found in finding.ranked[:1]]
        self._show_actions(finding, tuple(word.span for word in strongest))

    def _show_known_causes(self, fullest: Finding, links: Sequence[Link]) -> None:
        self._told = None
        self.chips.offer({})
        self.sentence.say(sentences.about_link(fullest, links[0]))
        self.causes.show_links(fullest, links[: self._room])
        self._show_actions(fullest, (fullest.why.words[links[0].cause].span,))

    def _show_actions(self, finding: Finding, strongest: Spans) -> None:
        self.placeholder.explain(None)
        self.overlay.cover(None)
        self._shown_for, self._strongest = finding.run.identity, strongest
        spans = self.state.selection.pinned.removal or strongest
        self.chips.show_value(self._findings.question)
        self.rival.setVisible(bool(self._findings.question.tokens))
        if spans:
            quote = questions.short_quote(finding.run.request.conversation.quote(spans[0]))
            self.without.setText(literal(f"Answer without {quote}"))
        rest = len(finding.words) - len(self.causes.bars.bars)
        self.more.setText(f"{counted(rest, 'more word')} ▸")
        self.more.setVisible(rest > 0)
        for control in (self.without, self.other):
            control.setVisible(bool(spans))

    def _show_empty_state(self) -> None:
        """Until the next finding comes the last one stays, dimmed, so that nothing jumps."""
        pane = self.state.workspace.main
        empty_state = why_no_finding(self.state)
        coming = empty_state.busy or (pane.run and not pane.ready)
        self.causes.let_go()
        if coming and self.placeholder.empty_state is None and self.sentence.text():
            self.overlay.cover("")
            return
        if not pane.ready:
            self.title.setText("Why this answer?")
            self.rather.say("")
        self.placeholder.explain(empty_state)

    def _ask(self, question: WhyQuestion) -> None:
        run = self.state.workspace.main.ready
        if run and run.identity is self._shown_for:
            self._findings.choose(question.tokens, question.versus)

    def _ask_rival(self) -> None:
        run, tokens = self.state.workspace.main.ready, self._findings.question.tokens
        if run and tokens and (word := self.rival.text().strip()):
            self._findings.choose(tokens, as_rival(run, tokens[0], word))
            self.rival.clear()


def why_no_finding(state: WindowState) -> EmptyState:
    findings = state.findings
    usual = empty_states.of_measurement(state, state.workspace.main, findings.question, PROMISE)
    unasked = usual.way_out and usual.text == PROMISE
    return EmptyState(PROMISE, ("Ask why", findings.ask)) if unasked else usual
