"""The parts of a conversation that can be removed: words, groups, sentences and phrases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from heedmap.errors import InputError
from heedmap.explain.answer_words import is_spelt_out
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation, Span, Spans
from heedmap.text.words import Segment, find_groups, find_sentences, find_token_units, find_words

Unit = Literal["word", "sentence", "token"]
_LONGEST_SENTENCE = 60  # words; a longer one is measured in pieces of half that


@dataclass(frozen=True)
class Part:
    """Some text of the prompt. A repeated word's group has several spans."""

    text: str
    spans: Spans
    attention: float  # the share that the answer gave it
    moves_sink: bool = False  # it holds the first token, whose role passes to the next
    name: str = ""  # of a whole definition or call, whose text is JSON

    @property
    def span(self) -> Span:
        return self.spans[0]

    @property
    def message(self) -> int:
        return self.spans[0].message

    def overlaps(self, message: int | None, start: int, end: int) -> bool:
        return any(at == message and start < b and a < end for at, a, b in self.spans)


def require_in_prompt(conversation: Conversation, text: str) -> None:
    if not text.strip():
        raise InputError("The phrase is blank. Give some words of the prompt.")
    if not any(text in message.content for message in conversation.messages):
        raise InputError(f"The prompt does not contain “{text}”. Copy it exactly, with its case.")


def tokens_of(run: Run, spans: Iterable[Span]) -> list[int]:
    """Every token that holds some of their text."""
    prompt = list(enumerate(run.tokens[: run.prompt_length]))
    return sorted(
        {
            index
            for message, start, end in spans
            for index, token in prompt
            if token.message == message and start < token.end and token.start < end
        }
    )


class Parts:
    """The removable parts of every message of a finished run."""

    def __init__(self, run: Run) -> None:
        assert run.answer_read is not None
        self._conversation = run.request.conversation
        self._read = run.answer_read.mean(axis=(0, 1))
        self._unread, self._by_letters = run.unread, is_spelt_out(run)
        self._messages = range(len(self._conversation.messages))
        self._token_spans: list[list[tuple[int, int]]] = [[] for _ in self._messages]
        self._tokens_at: dict[tuple[int, int], list[int]] = {}
        for index, token in enumerate(run.tokens[: run.prompt_length]):
            if token.message is not None:
                self._token_spans[token.message].append((token.start, token.end))
                for offset in range(token.start, token.end):
                    self._tokens_at.setdefault((token.message, offset), []).append(index)

    def units(self, unit: Unit) -> tuple[Part, ...]:
        return tuple(
            self.part((Span(message, segment.start, segment.end),))
            for message in self._messages
            for segment in self._segments(unit, message)
        )

    def groups(self, words: Iterable[Part]) -> tuple[Part, ...]:
        """Every occurrence of each of these words that its message repeats."""
        wanted = {word.spans[0] for word in words}
        repeats = (
            tuple(Span(message, word.start, word.end) for word in group)
            for message in self._messages
            for group in find_groups(self._segments("word", message))
        )
        return tuple(self.part(spans) for spans in repeats if not wanted.isdisjoint(spans))

    def find(self, text: str) -> Part:
        """Every place where `text` stands as whole words or, failing that, at all.

        Of several messages that hold it, the latest is meant.
        """
        require_in_prompt(self._conversation, text)
        anywhere: list[Spans] = []
        for message in reversed(self._messages):
            typed = self._conversation.messages[message].content
            words = self._segments("word", message)
            inner = {at for word in words for at in range(word.start + 1, word.end)}
            starts = (at for at in range(len(typed)) if typed.startswith(text, at))
            places = [Span(message, at, at + len(text)) for at in starts]
            if whole := [place for place in places if inner.isdisjoint(place[1:])]:
                return self.part(_apart(whole))
            if places:
                anywhere.append(_apart(places))
        return self.part(anywhere[0])

    def tokens(self, spans: Iterable[Span]) -> list[int]:
        """As `tokens_of`, and quicker for many parts."""
        offsets = ((message, at) for message, start, end in spans for at in range(start, end))
        return sorted({index for offset in offsets for index in self._tokens_at.get(offset, ())})

    def part(self, spans: Spans) -> Part:
        tokens = self.tokens(spans)
        attention = float(self._read[tokens].sum())
        conversation, at = self._conversation, spans[0].message
        is_whole = conversation.messages[at].is_json and spans[0] == conversation.whole(at)
        name = conversation.label(at) if is_whole else ""
        return Part(conversation.quote(spans[0]), spans, attention, 0 in tokens, name)

    def _segments(self, unit: Unit, message: int) -> list[Segment]:
        own, tokens = self._conversation.messages[message], self._token_spans[message]
        text = own.prose()
        split = find_token_units if unit == "token" or self._by_letters else find_words
        if own.is_json and unit == "sentence":
            return [Segment(own.content, 0, len(text))] if tokens else []
        for at, start, end in self._unread:
            if at == message:
                text = text[:start] + "\n" * (end - start) + text[end:]
        found = split(text, tokens)
        if unit == "sentence":
            return [part for whole in find_sentences(text) for part in _pieces(text, whole, found)]
        # The letters of a special token that was typed are in no token of the message.
        return [part for part in found if (message, part.start) in self._tokens_at]


def _pieces(text: str, sentence: Segment, words: Sequence[Segment]) -> list[Segment]:
    inside = [word for word in words if sentence.start <= word.start < sentence.end]
    if len(inside) <= _LONGEST_SENTENCE:
        return [sentence]
    step = _LONGEST_SENTENCE // 2
    starts = [sentence.start, *(word.start for word in inside[step::step])]
    pieces = (text[a:b].rstrip() for a, b in zip(starts, [*starts[1:], sentence.end], strict=True))
    return [Segment(part, at, at + len(part)) for part, at in zip(pieces, starts, strict=True)]


def _apart(places: Sequence[Span]) -> Spans:
    kept: list[Span] = []
    for place in places:
        if not kept or place.start >= kept[-1].end:
            kept.append(place)
    return tuple(kept)
