"""What is drawn on a conversation, given its results and what is pinned or pointed at."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from heedmap.explain.answer_words import AnswerWord
from heedmap.explain.what_if import WHAT_IFS
from heedmap.explain.why.decisions import Link
from heedmap.figures import of_steering
from heedmap.figures.of_comparison import change_tints, parting_tints
from heedmap.figures.of_finding import Attributions, attributions_along, attributions_of
from heedmap.figures.prose import Tint
from heedmap.text.conversation import Span
from heedmap.text.wording import quoted
from heedmap.ui.explore.answer_editor import AnswerEditor
from heedmap.ui.explore.shares import most_read, shares_on, whose_shares
from heedmap.ui.state.findings import INSTRUCTIONS, Findings
from heedmap.ui.state.focus import Focus
from heedmap.ui.state.pane import Pane
from heedmap.ui.widgets.marks import Marks
from heedmap.ui.widgets.text_places import Stretch
from heedmap.ui.window_state import WindowState

_MOST_RIBBONS = 6
_UNDERLINED = "underlined: decided by your prompt"
_ENDINGS = {
    "max_tokens": "cut short (see Options)",
    "limit": "cut short: the model reads only {:,} tokens",
}


@dataclass(frozen=True)
class Extras:
    """What the user, or an open view, has asked to see on the text."""

    tokens: bool = False
    template: bool = False
    attention: bool = False  # its shares, though nothing is pointed at
    steering: bool = False  # its tints, in place of the finding's
    instructions: bool = False  # each sentence's tint


class Marking:
    """Works out the marks on one conversation.

    Made anew for each repaint of a run that is not stale.
    """

    def __init__(
        self,
        state: WindowState,
        pane: Pane,
        focus: Focus,
        findings: Findings | None,
        extras: Extras,
    ) -> None:
        assert pane.run
        self._state, self._pane, self._focus, self._extras = state, pane, focus, extras
        self.run, self.view = pane.run, focus.view
        self._pinned, self._comparison = state.selection.pinned, state.workspace.comparison
        self._report = self.run.result(INSTRUCTIONS) if extras.instructions else None
        # One meaning of the tints at a time.
        other_marks = self._report or extras.steering or extras.tokens or extras.attention
        self._finding = findings.chosen if findings and not other_marks else None
        self._fullest = findings.fullest if findings and not other_marks else None
        same_answer = focus.run.identity is self.run.identity
        self._token = self.view.answer_token(self.run) if same_answer else None
        self._same_answer = same_answer
        moving = not self.run.done or self.view.replaying
        pointed = bool({"row", "target"} & state.selection.pointed)
        self._shows_attention = moving or pointed or extras.attention
        self._read = most_read(focus, extras.template) if self._shows_attention else {}

    @cached_property
    def attributions(self) -> Attributions:
        """Those of what is pointed at, or else those of the finding."""
        finding, fullest = self._finding, self._fullest
        if fullest and self._decided:
            return attributions_along(fullest, self._decided[:_MOST_RIBBONS])
        word = self._answer_word
        if fullest and word and not (finding and set(word.tokens) & set(self.view.chosen)):
            return attributions_along(fullest, fullest.causes_of(word))
        if self.view.replaying and not word:
            return Attributions()
        return attributions_of(finding) if finding else Attributions()

    def of_message(self, message: int, tokens: Mapping[int, Stretch]) -> Marks:
        view = self.view
        outlines = [(span[1:], "text") for span in view.removal or () if span.message == message]
        marked = [view.column] if view.column in tokens else []
        marked += (
            [view.row] if view.row in tokens and view.answer_token(self._focus.run) is None else []
        )
        outlines += [(tokens[token], "attention") for token in marked if token is not None]
        if self._comparison:
            changes = change_tints(self._comparison, self._pane.side, message)
            outlines = [((tint.start, tint.end), tint.colour) for tint in changes] + outlines
        tints = _token_tints(tokens) if self._extras.tokens else self._tints(message)
        return Marks(tints, shares_on(tokens, self._read), outlines)

    def of_template(self, tokens: Mapping[int, Stretch]) -> Marks:
        marked = (self.view.row, self.view.column)
        outlines = [(tokens[at], "attention") for at in marked if at is not None and at in tokens]
        tints = _token_tints(tokens) if self._extras.tokens else ()
        return Marks(tints, shares_on(tokens, self._read), outlines)

    def of_answer(self, answer: AnswerEditor) -> Marks:
        view, first, tokens = self.view, self.run.prompt_length, answer.tokens
        written = self.unwritten_from(answer) or len(answer.text()) + 1
        chosen = [] if view.replaying else _stretches(tokens, [first + at for at in view.chosen])
        outlines = [(stretch, "text") for stretch in chosen]
        marked = [view.column] if self._same_answer else []
        if self._token is not None and (self._shows_attention or self._token not in view.chosen):
            marked.append(first + self._token)
        outlines += [(tokens[at], "attention") for at in marked if at is not None and at in tokens]
        decisions = self._fullest.decisions if self._fullest else ()
        underlined = [answer.place(d.word.start, d.word.end) for d in decisions]
        tints = _token_tints(tokens) if self._extras.tokens else []
        if self._comparison and (parting := self._parting(answer)):
            tints += parting_tints(parting, len(answer.text()), self._pane.side)
        by_token = self._extras.tokens or view.replaying
        near_ties = (at for at in tokens if by_token and self.run.predictions[at - first].near_tie)
        ties = (tokens[at] for at in near_ties)
        return Marks(
            [tint for tint in tints if tint.end <= written],
            shares_on(tokens, self._read) if self._token is not None else (),
            outlines,
            [place for place in underlined if place[1] <= written and place not in chosen],
            [place for place in ties if place[1] <= written and place not in underlined],
        )

    def unwritten_from(self, answer: AnswerEditor) -> int | None:
        """Where the words begin that a replay has not reached."""
        token = self._pinned.answer_token(self.run) if self.view.replaying else None
        place = None if token is None else answer.tokens.get(self.run.prompt_length + token)
        return place[1] if place else None

    def legend(self) -> tuple[str, str]:
        """What the marks mean just now, and the kind of label that says it."""
        if self._shows_attention and self._focus.weights is not None:
            stopped = not self.run.done and self._state.worker.current is None
            return (
                ("stopped before its end", "hint")
                if stopped
                else (
                    whose_shares(self._focus),
                    "attention",
                )
            )
        if self._fullest and (index := self._pointed_word) is not None:
            return self._what_it_decided(index), "steering"
        if self._extras.tokens:
            return f"{len(self.run.tokens):,} tokens with the template · dotted: a near tie", "hint"
        decided = self._fullest and self._fullest.decisions
        ending = _ENDINGS.get(self.run.stop or "", "").format(len(self.run.tokens))
        return " · ".join(filter(None, (_UNDERLINED if decided else "", ending))), "hint"

    def place_to_see(self, answer: AnswerEditor) -> Stretch | None:
        if self._token is not None:
            return answer.tokens.get(self.run.prompt_length + self._token)
        return self._parting(answer) or answer.tokens.get(self.run.prompt_length)

    def span_to_see(self) -> Span | None:
        """What is picked elsewhere, the first change, or the chosen word's strongest cause."""
        if self.view.removal:
            return self.view.removal[0]
        if self._comparison:
            return next(iter(self._comparison.changed[self._pane.side]), None)
        if self._finding and self._finding.subject and self._finding.checked:
            return self._finding.ranked[0].word.span
        pointing = self._state.selection.pointed
        return None if pointing else next((cause for cause, *_ in self.attributions.ribbons), None)

    @cached_property
    def _answer_word(self) -> AnswerWord | None:
        words = self._fullest.answer_words if self._fullest else ()
        return next((word for word in words if self._token in word.tokens), None)

    @cached_property
    def _pointed_word(self) -> int | None:
        """An index into the finding's words."""
        if not (self._fullest and self.view.removal and "removal" in self._state.selection.pointed):
            return None
        spans = enumerate(word.span for word in self._fullest.why.words)
        return next((index for index, span in spans if (span,) == self.view.removal), None)

    @cached_property
    def _decided(self) -> list[Link]:
        index = self._pointed_word
        return self._fullest.decided_by(index) if self._fullest and index is not None else []

    def _what_it_decided(self, index: int) -> str:
        assert self._fullest
        found = self._fullest.words[index]
        name = quoted(found.word.text)
        if not self._decided:
            return f"{name} decides no word" if found.outcome else f"{name} is not checked yet"
        strong = [link for link in self._decided if link.verdict == "strong"]
        names = list(
            dict.fromkeys(quoted(link.effect_on.text) for link in strong or self._decided)
        )[:3]
        listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
        return f"{name} {'decides' if strong else 'nudges'} {listed}"

    def _tints(self, message: int) -> list[Tint]:
        if report := self._report:
            return [
                Tint(sentence.start, sentence.end, 0.6 * report.share(sentence))
                for sentence in report.sentences
                if sentence.message == message and report.verdict(sentence) in ("strong", "weak")
            ]
        if self._fullest is None and self.run.steering and not self._extras.attention:
            return of_steering.tints(self._pane.ranking(self.view.chosen), message)
        return self.attributions.tints(message)

    def _parting(self, answer: AnswerEditor) -> Stretch | None:
        """The first token at which the other wording's answer, or a fresh one, differs."""
        other = self._comparison or next(reversed(self.run.result(WHAT_IFS) or ()), None)
        if other is None or other.parts_at is None:
            return None
        return answer.tokens.get(self.run.prompt_length + other.parts_at)


def _token_tints(tokens: Mapping[int, Stretch]) -> list[Tint]:
    return [Tint(*place, 0.3, ("attention", "muted")[index % 2]) for index, place in tokens.items()]


def _stretches(places: Mapping[int, Stretch], tokens: list[int]) -> list[Stretch]:
    """One for each unbroken row of these tokens."""
    joined: list[Stretch] = []
    for token in (token for token in tokens if token in places):
        start = joined.pop()[0] if token - 1 in tokens and joined else places[token][0]
        joined.append((start, places[token][1]))
    return joined
