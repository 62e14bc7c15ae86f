"""What is drawn on a conversation, given its results and what is pinned or pointed at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from heedmap.explain.answer_words import AnswerWord
from heedmap.explain.causes import Cause, Link
from heedmap.figures import of_finding
from heedmap.figures.of_comparison import answer_tints, change_tints
from heedmap.figures.of_finding import Attribution
from heedmap.figures.prose import Tint
from heedmap.text.conversation import Span
from heedmap.text.wording import quoted
from heedmap.ui.explore.answer_editor import AnswerEditor
from heedmap.ui.explore.shares import most_read, shares_on, whose_shares
from heedmap.ui.state.focus import Focus
from heedmap.ui.state.pane import Pane
from heedmap.ui.state.reading import Reading
from heedmap.ui.widgets.marks import Marks
from heedmap.ui.widgets.text_places import Stretch
from heedmap.ui.window_state import WindowState

_MOST_RIBBONS = 6
_UNDERLINED = "underlined: decided by your prompt"
_MOST_SOURCES = 3


@dataclass(frozen=True)
class Extras:
    """What the user has asked to see on the text."""

    tokens: bool = False
    template: bool = False
    attention: bool = False  # its shares, though nothing is pointed at


class Marking:
    """Works out the marks on one conversation.

    Made anew for each repaint of a run that is not stale.
    """

    def __init__(
        self,
        state: WindowState,
        pane: Pane,
        focus: Focus,
        reading: Reading | None,
        extras: Extras,
    ) -> None:
        assert pane.run
        self._state, self._pane, self._focus, self._extras = state, pane, focus, extras
        self.run, self.view = pane.run, focus.view
        self._pinned, self._comparison = state.selection.pinned, state.workspace.comparison
        # One meaning of the tints at a time.
        self._reading = None if extras.tokens or extras.attention else reading
        same_answer = focus.run.identity is self.run.identity
        self._token = self.view.answer_token(self.run) if same_answer else None
        self._same_answer = same_answer
        moving = not self.run.done or self.view.replaying
        pointed = bool({"row", "target"} & state.selection.pointed)
        self._shows_attention = moving or pointed or extras.attention
        self._read = most_read(focus, extras.template) if self._shows_attention else {}

    @cached_property
    def attributions(self) -> Sequence[Attribution]:
        """Those of what is pointed at, or else those of the finding."""
        reading, word = self._reading, self._answer_word
        if reading is None or (self.view.replaying and not word):
            return ()
        if self._decided:
            return of_finding.attributions_along(self._decided[:_MOST_RIBBONS])
        if word and set(word.tokens).isdisjoint(reading.finding.subject.point):
            return of_finding.attributions_along(reading.links[word])
        return reading.attributions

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
        tints = of_finding.tints(self.attributions, message)
        tints = _token_tints(tokens) if self._extras.tokens else tints
        unread = [span[1:] for span in self.run.unread if span.message == message]
        return Marks(tints, shares_on(tokens, self._read), outlines, struck=unread)

    def of_template(self, tokens: Mapping[int, Stretch]) -> Marks:
        marked = (self.view.row, self.view.column)
        outlines = [(tokens[at], "attention") for at in marked if at is not None and at in tokens]
        tints = _token_tints(tokens) if self._extras.tokens else ()
        return Marks(tints, shares_on(tokens, self._read), outlines)

    def of_answer(self, answer: AnswerEditor) -> Marks:
        view, first, tokens = self.view, self.run.prompt_length, answer.tokens
        written = self.unwritten_from(answer) or len(answer.text()) + 1
        asked = self._reading.finding.subject.point if self._reading else view.chosen
        chosen = [] if view.replaying else _stretches(tokens, [first + at for at in asked])
        outlines = [(stretch, "text") for stretch in chosen]
        marked = [view.column] if self._same_answer else []
        if self._token is not None and (self._shows_attention or self._token not in view.chosen):
            marked.append(first + self._token)
        outlines += [(tokens[at], "attention") for at in marked if at is not None and at in tokens]
        decisions = self._reading.decisions if self._reading else ()
        underlined = [answer.place(word.start, word.end) for word in decisions]
        tints = _token_tints(tokens) if self._extras.tokens else []
        tints += [Tint(*answer.place(*tint[:2]), *tint[2:]) for tint in self._differences]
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

    def sources(self) -> list[Span] | None:
        """What a long message should show when it is folded. None until that is known."""
        if self._comparison:
            return list(self._comparison.changed[self._pane.side])
        if self._reading is None or not self._reading.finding.why.complete:
            return None
        rows = (row for row in self._reading.rows if row.cause and not row.bar.faint)
        strongest = [row.cause.span for row in rows if row.cause][:_MOST_SOURCES]
        return [*self._reading.opened, *strongest, *(self._pinned.removal or ())]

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
        if word := self._pointed_word:
            return self._what_it_decided(word), "steering"
        if self._extras.tokens:
            return (
                f"{len(self.run.tokens):,} tokens with the template · dotted: a close choice",
                "hint",
            )
        if self.run.stop == "limit":
            return f"cut short: the model reads only {len(self.run.tokens):,} tokens", "hint"
        if self.run.unread:
            return "struck out: not read", "hint"
        return _UNDERLINED if self._reading and self._reading.decisions else "", "hint"

    def place_to_see(self, answer: AnswerEditor) -> Stretch | None:
        if self._token is not None:
            return answer.tokens.get(self.run.prompt_length + self._token)
        parting = [answer.place(*tint[:2]) for tint in self._differences[:1]]
        return parting[0] if parting else answer.tokens.get(self.run.prompt_length)

    def span_to_see(self) -> Span | None:
        """What is picked elsewhere, the first change, or the cause that the headline names."""
        if self._pinned.removal and self._pinned.side == self._pane.side:
            return self.view.removal[0] if self.view.removal else None
        if self._comparison:
            return next(iter(self._comparison.changed[self._pane.side]), None)
        lead = self._reading and (self._reading.finding.lead or self._reading.proof)
        return lead.span if lead else None

    @cached_property
    def _answer_word(self) -> AnswerWord | None:
        words = self._reading.links if self._reading else ()
        return next((word for word in words if self._token in word.tokens), None)

    @cached_property
    def _pointed_word(self) -> Cause | None:
        if not (self._reading and self.view.removal and "removal" in self._state.selection.pointed):
            return None
        words = self._reading.finding.words
        return next((word for word in words if word.part.spans == self.view.removal), None)

    @cached_property
    def _decided(self) -> list[Link]:
        """The words of the answer that hang on the word that is pointed at."""
        word = self._pointed_word
        if word is None or self._reading is None:
            return []
        links = (link for links in self._reading.links.values() for link in links)
        return [link for link in links if link.cause.edit == word.edit or link.cause.holds(word)]

    def _what_it_decided(self, word: Cause) -> str:
        name = quoted(word.text)
        if not self._decided:
            return f"{name} holds up no word" if word.outcome else f"click to check {name}"
        names = list(dict.fromkeys(quoted(link.word.text) for link in self._decided))[:3]
        listed = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
        return f"{name} holds up {listed}"

    @cached_property
    def _differences(self) -> list[Tint]:
        """Where the other wording's answer differs from this one."""
        if self._comparison is None:
            return []
        other = (self._comparison.b, self._comparison.a)[self._pane.side]
        return answer_tints(self.run.answer, other.answer, self._pane.side)


def _token_tints(tokens: Mapping[int, Stretch]) -> list[Tint]:
    return [Tint(*place, 0.3, ("attention", "muted")[index % 2]) for index, place in tokens.items()]


def _stretches(places: Mapping[int, Stretch], tokens: list[int]) -> list[Stretch]:
    """One for each unbroken row of these tokens."""
    joined: list[Stretch] = []
    for token in (token for token in tokens if token in places):
        start = joined.pop()[0] if token - 1 in tokens and joined else places[token][0]
        joined.append((start, places[token][1]))
    return joined
