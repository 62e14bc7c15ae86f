"""Turning parts of a prompt into removals, and removals into shorter prompts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import get_args

from app.errors import InputError
from app.runs.results import Removal, Spans, Unit
from app.runs.run import Run
from app.text.chat import Prompt
from app.text.template import Source
from app.text.words import (
    Span,
    find_groups,
    find_sentences,
    find_token_units,
    find_words,
    remove_spans,
)

_LONGEST_SENTENCE = 60  # words; a longer one is measured in pieces of half that


def source_text(prompt: Prompt, source: Source) -> str:
    return prompt.text if source == "prompt" else prompt.system or ""


def with_text(prompt: Prompt, source: Source, text: str) -> Prompt:
    return replace(prompt, text=text) if source == "prompt" else replace(prompt, system=text)


def without(prompt: Prompt, removals: Sequence[Removal]) -> Prompt:
    for source in get_args(Source):
        if spans := [span for part in removals if part.source == source for span in part.spans]:
            prompt = with_text(prompt, source, remove_spans(source_text(prompt, source), spans))
    return prompt


def require_in_prompt(prompt: Prompt, text: str) -> None:
    if not text.strip():
        raise InputError("The phrase is blank. Give some words of the prompt.")
    if not any(text in source_text(prompt, source) for source in get_args(Source)):
        raise InputError(f"The prompt does not contain “{text}”. Copy it exactly, with its case.")


def tokens_of(run: Run, *removals: Removal) -> list[int]:
    """Every token that holds some of their text."""
    held: dict[Source | None, set[int]] = {"system": set(), "prompt": set(), None: set()}
    for removal in removals:
        held[removal.source].update(*(range(*span) for span in removal.spans))
    return [
        index
        for index, token in enumerate(run.tokens[: run.prompt_length])
        if not held[token.source].isdisjoint(range(token.start, token.end))
    ]


class Parts:
    """The removable parts of a finished run's prompt, and of a system prompt the user wrote."""

    def __init__(self, run: Run) -> None:
        assert run.answer_read is not None
        self._prompt = run.request.prompt
        self._read = run.answer_read.mean(axis=(0, 1))
        self._sources: list[Source] = ["system", "prompt"] if self._prompt.system else ["prompt"]
        self._token_spans: dict[Source, list[tuple[int, int]]] = {"system": [], "prompt": []}
        self._tokens_at: dict[tuple[Source, int], list[int]] = {}
        for index, token in enumerate(run.tokens[: run.prompt_length]):
            if token.source:
                self._token_spans[token.source].append((token.start, token.end))
                for offset in range(token.start, token.end):
                    self._tokens_at.setdefault((token.source, offset), []).append(index)

    def units(self, unit: Unit) -> tuple[Removal, ...]:
        return tuple(
            self._removal(span.text, source, ((span.start, span.end),))
            for source in self._sources
            for span in self._spans(unit, source)
        )

    def groups(self, words: Iterable[Removal]) -> tuple[Removal, ...]:
        """Every occurrence of each of these words that is repeated."""
        wanted = {word.key for word in words}
        return tuple(
            self._removal(group[0].text, source, tuple((s.start, s.end) for s in group))
            for source in self._sources
            for group in find_groups(self._spans("word", source))
            if any((source, ((s.start, s.end),)) in wanted for s in group)
        )

    def phrase(self, source: Source, start: int, end: int) -> Removal:
        selected = source_text(self._prompt, source)[start:end]
        if not (text := selected.strip()):
            raise InputError("The phrase is blank. Select some words of the prompt.")
        start += selected.index(text)
        return self._removal(text, source, ((start, start + len(text)),))

    def find(self, text: str) -> Removal:
        """Every place where `text` stands as whole words or, failing that, at all."""
        require_in_prompt(self._prompt, text)
        anywhere: list[Removal] = []
        for source in reversed(self._sources):
            typed = source_text(self._prompt, source)
            inner = {at for w in self._spans("word", source) for at in range(w.start + 1, w.end)}
            places = [
                (at, at + len(text)) for at in range(len(typed)) if typed.startswith(text, at)
            ]
            if whole := [place for place in places if inner.isdisjoint(place)]:
                return self._removal(text, source, _apart(whole))
            if places:
                anywhere.append(self._removal(text, source, _apart(places)))
        return anywhere[0]

    def _spans(self, unit: Unit, source: Source) -> list[Span]:
        text = source_text(self._prompt, source)
        if unit == "token":
            return find_token_units(text, self._token_spans[source])
        words = find_words(text, self._token_spans[source])
        if unit == "word":
            return words
        return [piece for whole in find_sentences(text) for piece in _pieces(text, whole, words)]

    def _removal(self, text: str, source: Source, spans: Spans) -> Removal:
        offsets = (offset for start, end in spans for offset in range(start, end))
        tokens = {index for at in offsets for index in self._tokens_at.get((source, at), ())}
        attention = float(self._read[sorted(tokens)].sum())
        return Removal(text, spans, source, attention, moves_sink=0 in tokens)


def _pieces(text: str, sentence: Span, words: Sequence[Span]) -> list[Span]:
    inside = [word for word in words if sentence.start <= word.start < sentence.end]
    if len(inside) <= _LONGEST_SENTENCE:
        return [sentence]
    step = _LONGEST_SENTENCE // 2
    starts = [sentence.start, *(word.start for word in inside[step::step])]
    pieces = (text[a:b].rstrip() for a, b in zip(starts, [*starts[1:], sentence.end], strict=True))
    return [Span(piece, at, at + len(piece)) for piece, at in zip(pieces, starts, strict=True)]


def _apart(places: Sequence[tuple[int, int]]) -> Spans:
    kept: list[tuple[int, int]] = []
    for place in places:
        if not kept or place[0] >= kept[-1][1]:
            kept.append(place)
    return tuple(kept)
