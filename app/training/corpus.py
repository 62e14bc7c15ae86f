"""Sources as tokens on disk: written once, then memory-mapped, with a part held out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from heedmap.arrays import Ints
from heedmap.errors import InputError, located
from heedmap.files import atomic_write
from heedmap.progress import Reporter
from heedmap.text.tokenizer import Tokenizer
from heedmap.text.wording import shorten, visible
from heedmap.training.chat_examples import chat_sequences, end_of_turn
from heedmap.training.recipe import Recipe
from heedmap.training.sources import NEXT_DOCUMENT, Source, SourceKind

TokenIds = Sequence[int] | NDArray[np.int32]
HELD_OUT = 10  # one part in so many
_MOST_HELD_TOKENS = 2**20


class StoredSource(msgspec.Struct, frozen=True):
    """A source's entry in data.json. Its files have its index for a name."""

    name: str
    kind: SourceKind
    weight: float
    number_type: Literal["<i2", "<i4"]


def store_source(
    source: Source, stem: Path, tokenizer: Tokenizer, recipe: Recipe, reporter: Reporter
) -> StoredSource:
    """Write STEM.tokens and, for examples, STEM.ends, which says where each one stops."""
    number_type: Literal["<i2", "<i4"] = "<i2" if tokenizer.size <= 2**15 else "<i4"
    is_text, context = source.kind == "text", recipe.context
    runs: Iterator[TokenIds]
    if is_text:
        encode: Callable[[str], TokenIds] = partial(tokenizer.encode, special=bool(recipe.base))
        if not recipe.merges_characters:
            encode = _CharacterTable(tokenizer).encode
        runs = _with_start_tokens(_text(source, tokenizer, encode, reporter), tokenizer)
    else:
        runs = _examples(source, tokenizer, context, reporter)
    tokens = count = 0
    with (
        atomic_write(stem.with_suffix(".tokens"), private=True) as tokens_path,
        atomic_write(stem.with_suffix(".ends"), private=True) as ends_path,
        tokens_path.open("wb") as tokens_file,
        ends_path.open("wb") as ends_file,
    ):
        for run in runs:
            reporter.check()
            tokens_file.write(np.array(run, number_type).tobytes())
            tokens, count = tokens + len(run), count + 1
            if not is_text:
                ends_file.write(tokens.to_bytes(8, "little"))
    if is_text and tokens - _held_tokens(tokens) <= context:
        raise InputError(
            f"{source.name} has only {tokens:,} tokens, and a tenth is held out, which leaves too "
            f"few for a context of {context:,}. Give more text, or lower the context (--context)."
        )
    rows = tokens / context if is_text else count
    return StoredSource(source.name, source.kind, source.weight or rows, number_type)


class Windows:
    """A text cut into windows that overlap by one token. Its last tenth is held out."""

    def __init__(self, stem: Path, stored: StoredSource, context: int) -> None:
        self.tokens = np.memmap(stem.with_suffix(".tokens"), stored.number_type, "r")
        self._context = context
        held = _held_tokens(len(self.tokens))
        self._split = len(self.tokens) - held
        # One window fewer than would fit leaves room to cut each epoch at other places.
        self.count = max(1, (self._split - 1) // context - 1)
        self.held_count = -(-(held - 1) // context)
        self._slack = self._split - 1 - self.count * context

    def row(self, index: int, shift: int) -> Ints:
        start = index * self._context + shift % (self._slack + 1)
        return np.array(self.tokens[start : start + self._context + 1], np.int64)

    def held_row(self, index: int) -> Ints:
        start = self._split + index * self._context
        return np.array(self.tokens[start : start + self._context + 1], np.int64)


class Sequences:
    """Examples of any length. Every tenth is held out, so a sorted file is no trouble."""

    def __init__(self, stem: Path, stored: StoredSource) -> None:
        self.tokens = np.memmap(stem.with_suffix(".tokens"), stored.number_type, "r")
        self._ends = np.memmap(stem.with_suffix(".ends"), "<i8", "r")
        self.held_count = len(self._ends) // HELD_OUT
        self.count = len(self._ends) - self.held_count

    def row(self, index: int, shift: int) -> Ints:
        return self._sequence(index + index // (HELD_OUT - 1))

    def held_row(self, index: int) -> Ints:
        return self._sequence((index + 1) * HELD_OUT - 1)

    def _sequence(self, index: int) -> Ints:
        start = self._ends[index - 1] if index else 0
        return np.array(self.tokens[start : self._ends[index]], np.int64)


Corpus = Windows | Sequences


def open_corpus(stem: Path, stored: StoredSource, context: int) -> Corpus:
    return Windows(stem, stored, context) if stored.kind == "text" else Sequences(stem, stored)


def _held_tokens(tokens: int) -> int:
    return min(max(tokens // HELD_OUT, 2), _MOST_HELD_TOKENS)


class _CharacterTable(dict[int, str]):
    """Where no token spans two characters, a table is far quicker than the tokenizer.

    It holds each character's ids as code points, so that `str.translate` does the work.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, "".join(map(chr, self._tokenizer.encode(chr(code)))))

    def encode(self, text: str) -> TokenIds:
        return np.frombuffer(text.translate(self).encode("utf-32-le", "surrogatepass"), "<i4")


def _text(
    source: Source, tokenizer: Tokenizer, encode: Callable[[str], TokenIds], reporter: Reporter
) -> Iterator[TokenIds]:
    between, characters = sorted(tokenizer.end_ids)[:1], set[str]()
    for piece in source.read():
        assert isinstance(piece, str)
        characters.update(piece)
        yield between if piece == NEXT_DOCUMENT else encode(piece)
    if dropped := "".join(sorted(one for one in characters if not tokenizer.can_read(one))):
        reporter.notice(
            f"The model's tokenizer lacks {len(dropped):,} of the characters in {source.name}, "
            f"which are left out: {visible(shorten(dropped, 30))}"
        )


def _with_start_tokens(runs: Iterator[TokenIds], tokenizer: Tokenizer) -> Iterator[TokenIds]:
    """Open each document as the tokenizer opens a text, if it does: first, and after each end."""
    start = tokenizer.raw_frame[0]
    if not start:
        yield from runs
        return
    due = True
    for run in runs:
        opened: list[int] = []
        for token in run:
            if due and token != start[0] and token not in tokenizer.end_ids:
                opened += start
            opened.append(token)
            due = token in tokenizer.end_ids and token != start[0]
        yield opened


def _examples(
    source: Source, tokenizer: Tokenizer, context: int, reporter: Reporter
) -> Iterator[list[int]]:
    end = cache(partial(end_of_turn, tokenizer))
    total = cut = unused = 0
    for total, item in enumerate(source.read(), 1):
        with located(f"{source.name}, conversation {total:,}"):
            if isinstance(item, str):
                whole = [[*tokenizer.encode(item), *sorted(tokenizer.end_ids)[:1]]]
            else:
                whole = list(chat_sequences(tokenizer, item, end()))
        kept = [run[: context + 1] for run in whole if max(run[1 : context + 1], default=-1) >= 0]
        if not kept:
            unused += 1
        elif any(len(run) > context + 1 for run in whole):
            cut += 1
        yield from kept
    longer = "Raise the context (--context)"
    if unused == total:
        raise InputError(
            f"No conversation in {source.name} has an answer by the assistant within its first "
            f"{context:,} tokens. {longer}, or add answers."
        )
    if unused:
        reporter.notice(
            f"Left out of {source.name}, with no answer by the assistant in the first {context:,} "
            f"tokens: {unused:,} of {total:,} conversations."
        )
    if cut and source.has_conversations:
        reporter.notice(
            f"Cut off after {context:,} tokens: {cut:,} of the {total:,} conversations in "
            f"{source.name}. {longer} to keep them whole."
        )
