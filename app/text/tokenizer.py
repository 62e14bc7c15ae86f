"""Text to ids and back, as the model's tokenizer defines it."""

import re
import secrets
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, Self

import tokenizers

from heedmap.errors import InputError
from heedmap.text.spelling import SENTENCEPIECE_SPACE, Piece, entry_spelling, spell
from heedmap.text.template import ChatTemplate
from heedmap.text.tokenizer_files import TokenizerParts, read_tokenizer_folder

LONGEST_TEXT = 2**18
"""Characters. No context holds this many, and tokenising many more would take seconds."""


@dataclass(frozen=True)
class Token:
    """One token, and where its text lies.

    `start` and `end` count code points: in `message` as typed, or in the answer.
    A `partial` token holds only some bytes of a character; its `text` has the whole character.
    """

    id: int
    text: str
    role: Literal["template", "prompt", "answer"] = "answer"
    start: int = 0
    end: int = 0
    message: int | None = None
    partial: bool = False


class Tokenizer:
    """Turns text into ids, and back.

    Reads all text as plain text: a special token counts only where `protect` marked it.
    """

    def __init__(self, parts: TokenizerParts) -> None:
        self._backend = backend = parts.backend
        self.size: int = backend.get_vocab_size()
        self.end_ids = parts.end_ids
        self.template = ChatTemplate(parts.template, parts.named) if parts.template else None
        self.start_id = parts.start_id
        self._vocabulary = parts.vocabulary
        self._added = backend.get_added_tokens_decoder()
        self.special_ids = {t.content: key for key, t in self._added.items() if t.special}
        # Such as Qwen3's </think>. They are not special, so they count wherever they are typed.
        self.markers = [
            t.content for t in self._added.values() if not t.special and t.content[:1] in "<["
        ]
        self._spelling = entry_spelling(backend)
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        self.raw_frame = self._find_raw_frame()
        # Post-processors also trim offsets, which would leave spaces without a token.
        backend.post_processor = None
        self._alias_targets: dict[int, int] = {}
        self._alias = cache(self._add_alias)
        self._bytes = cache(self._find_bytes)
        self._whole_text = cache(self._find_whole_text)
        self.can_read = cache(self._survives_encoding)

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        return cls(read_tokenizer_folder(folder))

    @property
    def has_template(self) -> bool:
        return self.template is not None

    @cached_property
    def joins_spaces(self) -> bool:
        """Whether a space is usually part of the next word's token, as it is not for characters."""
        ids = self._backend.encode("a b c the cold").ids
        words = (entry for entry in map(self._bytes, ids) if entry.strip())
        return not self._spelling.by_words and any(word.startswith(b" ") for word in words)

    def encode(self, text: str, special: bool = False) -> tuple[int, ...]:
        """The ids of `text` alone, unchecked. With `special`, typed special tokens count."""
        return self._real_ids(self._encoding(text, special).ids)

    def encode_with_offsets(
        self, text: str, special: bool = False
    ) -> tuple[tuple[int, ...], list[tuple[int, int]]]:
        encoding = self._encoding(text, special)
        return self._real_ids(encoding.ids), encoding.offsets

    def encode_answer(self, text: str) -> tuple[int, ...]:
        """The ids that continue a prompt with exactly `text`."""
        if len(text) > LONGEST_TEXT:
            raise InputError(f"The answer has {len(text):,} characters, more than a model reads.")
        self.require_readable(text, "answer")
        ids = self.encode(text)
        if self._joined_bytes(ids) == text.encode():
            return ids
        # SentencePiece puts a space before every text. Let a line end take it.
        continued = self.encode("\n" + text)[len(self.encode("\n")) :]
        return continued if self._joined_bytes(continued) == text.encode() else ids

    def decode_answer(
        self, ids: Sequence[int], final: bool, offset: int = 0
    ) -> tuple[str, tuple[Token, ...]]:
        """The answer so far, and one token for each id. End tokens are not part of the text.

        `offset` is the length of the text before these ids.
        """
        answer = ""
        tokens: list[Token] = []
        while (index := len(tokens)) < len(ids):
            token_id, start = ids[index], offset + len(answer)
            text = self._whole_text(token_id)
            if text is not None:
                if token_id not in self.end_ids:
                    answer += text
                tokens.append(Token(token_id, text, "answer", start, offset + len(answer)))
                continue
            stop = index + 1
            while stop < len(ids) and self._whole_text(ids[stop]) is None:
                stop += 1
            run = ids[index:stop]
            text, pieces = self.spell(run, final or stop < len(ids))
            answer += text
            for token_id, (text, first, last, partial) in zip(run, pieces, strict=True):
                span = start + first, start + last
                tokens.append(Token(token_id, text, "answer", *span, partial=partial))
        return answer, tuple(tokens)

    def starts_character(self, token_id: int) -> bool:
        """Whether it cannot go on with a character that the token before it began."""
        return not b"\x80" <= self._bytes(token_id)[:1] <= b"\xbf"

    def token_text(self, token_id: int) -> str:
        """One token out of context; the bytes of an incomplete character read like `<0xF0>`."""
        return self._whole_text(token_id) or self.spell([token_id])[0]

    def spell(self, ids: Sequence[int], final: bool = True) -> tuple[str, list[Piece]]:
        return spell([self._bytes(token_id) for token_id in ids], final)

    def require_readable(self, text: str, what: str) -> None:
        """Refuse a character that the model would never see; tokenizers drop some silently."""
        unreadable = [character for character in set(text) if not self.can_read(character)]
        if not unreadable:
            self._require_known_words(text, what)
            return
        position = min(text.index(character) for character in unreadable)
        character = text[position]
        kind = unicodedata.category(character)
        if kind == "Cs":
            cause = "a lone surrogate, which is not valid Unicode"
        else:
            name = "a control character" if kind == "Cc" else "a character"
            cause = f"{name} that this model's tokenizer drops"
        raise InputError(
            f"Character {position + 1:,} of the {what} is U+{ord(character):04X}, {cause}. "
            "Remove it."
        )

    def _require_known_words(self, text: str, what: str) -> None:
        """A vocabulary of words may have each letter of a word, and yet no way to spell it."""
        if not self._spelling.by_words:
            return
        unknown = self._backend.token_to_id(getattr(self._backend.model, "unk_token", None) or "")
        for token_id, (start, end) in zip(*self.encode_with_offsets(text), strict=True):
            if token_id == unknown:
                raise InputError(
                    f"“{text[start:end][:40]}”, at character {start + 1:,} of the {what}, is not "
                    "in this model's vocabulary. Reword it."
                )

    def protect(self, template_text: str) -> str:
        """Replace each special token with a secret alias that `encode` turns into its id.

        The user cannot type an alias, so template and prompt can be encoded as one text.
        That matters: tokens merge across the seam, and SentencePiece marks where a text starts.
        """
        return self.special_pattern.sub(
            lambda found: self._alias(self.special_ids[found[0]]), template_text
        )

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.special_ids, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def _add_alias(self, token_id: int) -> str:
        alias = f"\ue000{secrets.token_hex(12)}"
        real = self._added[token_id]
        self._backend.add_tokens(
            [tokenizers.AddedToken(alias, lstrip=real.lstrip, rstrip=real.rstrip, normalized=False)]
        )
        self._alias_targets[self._backend.encode(alias).ids[0]] = token_id
        return alias

    def _encoding(self, text: str, special: bool) -> tokenizers.Encoding:
        self._backend.encode_special_tokens = not special
        return self._backend.encode(text)

    def _real_ids(self, ids: Sequence[int]) -> tuple[int, ...]:
        real = tuple(map(self._alias_targets.get, ids, ids))
        if self._vocabulary and (highest := max(real, default=0)) >= self._vocabulary:
            raise InputError(
                f"The text uses {self.token_text(highest)}, which was added to the tokenizer as "
                f"id {highest:,}, but the model's embedding has only {self._vocabulary:,} rows. "
                "Remove it, or resize the embedding."
            )
        return real

    def _find_raw_frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that tokenizer.json adds before and after a text, such as a start token."""
        sample = self._backend.encode("a")
        own = [index for index, added in enumerate(sample.special_tokens_mask) if not added]
        if not own:
            return tuple(sample.ids), ()
        return tuple(sample.ids[: own[0]]), tuple(sample.ids[own[-1] + 1 :])

    def _find_bytes(self, token_id: int) -> bytes:
        if token_id in self._added:
            text = str(self._added[token_id].content)  # Gemma's runs of spaces are added tokens.
            return (
                text if self._spelling.byte_level else text.replace(SENTENCEPIECE_SPACE, " ")
            ).encode()
        known = 0 <= token_id < 2**32 and token_id not in self._alias_targets
        entry = self._backend.id_to_token(token_id) if known else None
        if entry is None:
            return f"<id {token_id}>".encode()
        return self._spelling.to_bytes(entry)

    def _joined_bytes(self, ids: Sequence[int]) -> bytes:
        return b"".join(map(self._bytes, ids))

    def _find_whole_text(self, token_id: int) -> str | None:
        try:
            return self._bytes(token_id).decode()
        except UnicodeDecodeError:
            return None

    def _survives_encoding(self, character: str) -> bool:
        if unicodedata.category(character) == "Cs":
            return False
        normalizer = self._backend.normalizer
        wanted: str = normalizer.normalize_str(character) if normalizer else character
        if not wanted:
            return character.isspace()
        if self._spelling.by_words:
            return True  # `_require_known_words` decides
        if not self._spelling.byte_level:
            wanted = wanted.replace(SENTENCEPIECE_SPACE, " ")
        return wanted.strip(" ").encode() in self._joined_bytes(self.encode(character))
