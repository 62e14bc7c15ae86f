"""From a vocabulary's entries to bytes, and from tokens' bytes to text that a person can read."""

import codecs
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from tokenizers import Tokenizer, models

SENTENCEPIECE_SPACE = "▁"
_BYTE_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")


class Piece(NamedTuple):
    """One token's share of a text, in code points."""

    text: str
    start: int
    end: int
    partial: bool


class EntrySpelling(NamedTuple):
    """How a vocabulary writes its entries."""

    to_bytes: Callable[[str], bytes]
    byte_level: bool = False
    by_words: bool = False  # the spaces between words are in no entry


def entry_spelling(backend: Tokenizer) -> EntrySpelling:
    if "ByteLevel" in f"{backend.pre_tokenizer!r}{backend.decoder!r}":
        return EntrySpelling(_byte_level_bytes, byte_level=True)
    model, splitter = backend.model, backend.pre_tokenizer
    if suffix := getattr(model, "end_of_word_suffix", None):
        return EntrySpelling(lambda entry: entry.replace(suffix, " ").encode(), by_words=True)
    prefix = getattr(model, "continuing_subword_prefix", None)
    words = [word for word, _ in splitter.pre_tokenize_str("a b")] if splitter else []
    if prefix or (isinstance(model, models.WordLevel) and words == ["a", "b"]):
        return EntrySpelling(partial(_word_piece_bytes, prefix), by_words=True)
    return EntrySpelling(_sentencepiece_bytes)


def _byte_level_alphabet() -> dict[str, bytes]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and numbers the rest from U+0100."""
    hidden = [byte for byte in range(256) if byte == 0x20 or not chr(byte).isprintable()]
    stand_ins = {byte: 0x100 + rank for rank, byte in enumerate(hidden)}
    return {chr(stand_ins.get(byte, byte)): bytes([byte]) for byte in range(256)}


_BYTE_LEVEL = _byte_level_alphabet()


def _byte_level_bytes(entry: str) -> bytes:
    return b"".join(_BYTE_LEVEL.get(letter) or letter.encode() for letter in entry)


def _word_piece_bytes(prefix: str | None, entry: str) -> bytes:
    if prefix and entry.startswith(prefix) and entry != prefix:
        return entry.removeprefix(prefix).encode()
    return (entry if entry in (".", ",", "?", "!") else f" {entry}").encode()


def _sentencepiece_bytes(entry: str) -> bytes:
    if fallback := _BYTE_FALLBACK.fullmatch(entry):
        return bytes.fromhex(fallback[1])
    return entry.replace(SENTENCEPIECE_SPACE, " ").encode()


def spell(chunks: Sequence[bytes], final: bool = True) -> tuple[str, list[Piece]]:
    """Decode consecutive tokens' bytes, and give each token every character that it touches.

    A byte that belongs to no character is written like `<0xF0>`. Unless `final`, bytes at the
    end that may yet become a character stay out of the text.
    """
    data = b"".join(chunks)
    if data.isascii():  # The usual case, and several times quicker: a byte is a character.
        text, spans = data.decode(), pairwise(accumulate(map(len, chunks), initial=0))
        return text, [Piece(text[start:end], start, end, False) for start, end in spans]
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    labels: list[str] = []  # one for each character or stray byte
    owners: list[int] = []  # for each byte, its index in `labels`
    offsets = [0]  # where each label starts in the text
    settled = decoder.decode(data, final)
    for index, character in enumerate(settled + decoder.decode(b"", True)):
        encoded = character.encode(errors="surrogateescape")
        stray = len(encoded) == 1 and not character.isascii()
        labels.append(f"<0x{encoded[0]:02X}>" if stray else character)
        owners += [index] * len(encoded)
        offsets.append(offsets[-1] + (len(labels[-1]) if index < len(settled) else 0))
    owners.append(len(labels))

    pieces = []
    position = 0
    for chunk in chunks:
        first = owners[position]
        position += len(chunk)
        stop = owners[position - 1] + 1 if chunk else first
        text = "".join(labels[first:stop])
        pieces.append(Piece(text, offsets[first], offsets[stop], text.encode() != chunk))
    return "".join(labels[: len(settled)]), pieces
