"""Text to ids and back, as the model's tokenizer.json defines it."""

import re
import secrets
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import tokenizers

from app.errors import InputError
from app.model.text_files import read_settings, read_text
from app.text.spelling import (
    SENTENCEPIECE_SPACE,
    Piece,
    byte_level_bytes,
    sentencepiece_bytes,
    spell,
)
from app.text.template import ChatTemplate, find_template_source

LONGEST_TEXT = 2**18
"""Characters. No context holds this many, and tokenising many more would take seconds."""


@dataclass(frozen=True)
class Token:
    """`start` and `end` count code points: in `message` as typed, or in the answer.

    A `partial` token holds only some bytes of a character; its `text` has the whole character.
    """

    id: int
    text: str
    role: Literal["template", "prompt", "answer"] = "answer"
    start: int = 0
    end: int = 0
    message: int | None = None
    partial: bool = False


# Streaming asks for the same tokens again after every step.
@lru_cache(maxsize=2**14)
def _answer_token(token_id: int, text: str, start: int, end: int, partial: bool) -> Token:
    return Token(token_id, text, "answer", start, end, partial=partial)


class Tokenizer:
    """Reads all text as plain text: a special token counts only where `protect` marked it."""

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        end_ids: frozenset[int] = frozenset(),
        template: ChatTemplate | None = None,
        start_id: int | None = None,
    ) -> None:
        self.size: int = backend.get_vocab_size()
        self.end_ids = end_ids
        self.template = template
        self.start_id = start_id
        self._backend = backend
        self._added = backend.get_added_tokens_decoder()
        self.special_ids = {t.content: key for key, t in self._added.items() if t.special}
        self._byte_level = "ByteLevel" in f"{backend.pre_tokenizer!r}{backend.decoder!r}"
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True
        self.raw_frame = self._find_raw_frame()
        # Post-processors also trim offsets, which would leave spaces without a token.
        backend.post_processor = None
        self._alias_targets: dict[int, int] = {}
        self._alias = cache(self._add_alias)
        self.protect = cache(self._protect)
        self._bytes = cache(self._find_bytes)
        self._whole_text = cache(self._find_whole_text)
        self._spell_run = lru_cache(maxsize=1024)(self.spell)
        self.can_read = cache(self._survives_encoding)

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        backend = _load_backend(folder / "tokenizer.json")
        settings = read_settings(folder / "tokenizer_config.json")
        named = _named_tokens(read_settings(folder / "special_tokens_map.json"))
        named |= _named_tokens(settings)
        end_ids = [backend.token_to_id(named["eos_token"])] if "eos_token" in named else []
        for name in ("generation_config.json", "config.json"):
            listed = read_settings(folder / name).get("eos_token_id")
            end_ids += listed if isinstance(listed, list) else [listed]
        start_id = read_settings(folder / "config.json").get("bos_token_id")
        if "bos_token" in named:
            start_id = backend.token_to_id(named["bos_token"])
        source = find_template_source(folder, settings)
        return cls(
            backend,
            frozenset(end_id for end_id in end_ids if isinstance(end_id, int) and end_id >= 0),
            ChatTemplate(source, named) if source else None,
            start_id if start_id in range(backend.get_vocab_size()) else None,
        )

    @property
    def has_template(self) -> bool:
        return self.template is not None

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

    def decode_answer(self, ids: Sequence[int], final: bool) -> tuple[str, tuple[Token, ...]]:
        """The answer so far, and one token for each id. End tokens are not part of the text."""
        answer = ""
        tokens: list[Token] = []
        while (index := len(tokens)) < len(ids):
            token_id, start = ids[index], len(answer)
            text = self._whole_text(token_id)
            if text is not None:
                if token_id not in self.end_ids:
                    answer += text
                tokens.append(_answer_token(token_id, text, start, len(answer), False))
                continue
            stop = index + 1
            while stop < len(ids) and self._whole_text(ids[stop]) is None:
                stop += 1
            run = tuple(ids[index:stop])
            text, pieces = self._spell_run(run, final or stop < len(ids))
            answer += text
            for token_id, (text, first, last, partial) in zip(run, pieces, strict=True):
                tokens.append(_answer_token(token_id, text, start + first, start + last, partial))
        return answer, tuple(tokens)

    def token_text(self, token_id: int) -> str:
        """One token out of context; the bytes of an incomplete character read like `<0xF0>`."""
        return self._whole_text(token_id) or self.spell([token_id])[0]

    def spell(self, ids: Sequence[int], final: bool = True) -> tuple[str, list[Piece]]:
        return spell([self._bytes(token_id) for token_id in ids], final)

    def require_readable(self, text: str, what: str) -> None:
        """Refuse a character that the model would never see; tokenizers drop some silently."""
        unreadable = [character for character in set(text) if not self.can_read(character)]
        if not unreadable:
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

    def _protect(self, template_text: str) -> str:
        """Replace each special token with a secret alias that `encode` turns into its id.

        The user cannot type an alias, so template and prompt can be encoded as one text.
        That matters: tokens merge across the seam, and SentencePiece marks where a text starts.
        """
        special = self.special_ids
        if not special:
            return template_text
        pattern = "|".join(map(re.escape, sorted(special, key=len, reverse=True)))
        return re.sub(pattern, lambda found: self._alias(special[found[0]]), template_text)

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
        return tuple(map(self._alias_targets.get, ids, ids))

    def _find_raw_frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that tokenizer.json adds before and after a text, such as a start token."""
        sample = self._backend.encode("a")
        own = [index for index, added in enumerate(sample.special_tokens_mask) if not added]
        if not own:
            return tuple(sample.ids), ()
        return tuple(sample.ids[: own[0]]), tuple(sample.ids[own[-1] + 1 :])

    def _find_bytes(self, token_id: int) -> bytes:
        if token_id in self._added:
            return str(self._added[token_id].content).encode()
        known = 0 <= token_id < 2**32 and token_id not in self._alias_targets
        entry = self._backend.id_to_token(token_id) if known else None
        if entry is None:
            return f"<id {token_id}>".encode()
        return byte_level_bytes(entry) if self._byte_level else sentencepiece_bytes(entry)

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
        if not self._byte_level:
            wanted = wanted.replace(SENTENCEPIECE_SPACE, " ")
        return wanted.strip(" ").encode() in self._joined_bytes(self.encode(character))


def _load_backend(path: Path) -> tokenizers.Tokenizer:
    if not path.exists():
        raise InputError(f"{path.parent} has no tokenizer.json. Choose a model that has one.")
    text = read_text(path)
    try:
        return tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(
            f"{path} is cut off or damaged ({error}). Download the model again."
        ) from error


def _named_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    """`bos_token` and its kin, which older files write as objects."""
    contents = {
        name: value.get("content") if isinstance(value, dict) else value
        for name, value in settings.items()
        if name.endswith("_token")
    }
    return {name: content for name, content in contents.items() if isinstance(content, str)}
