"""Making a new model's tokenizer: characters, bytes, or a byte-level BPE."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from heedmap.errors import Check
from heedmap.text.conversation import Message
from heedmap.text.tokenizer_files import plain_settings
from heedmap.training.sources import Source
from heedmap.training.templates import ADDED_TEXT, NEW_MODEL_TEMPLATE

END = "<|end|>"
ROLE_TOKENS = ("<|system|>", "<|user|>", "<|assistant|>")

_BPE_SAMPLE = 2**25  # characters of each source; the trainer keeps every distinct word in memory


def make_tokenizer(kind: str, sources: Sequence[Source], check: Check) -> Tokenizer:
    """Make a tokenizer of this kind for these sources.

    Characters of plain text come with no special token, so the vocabulary is the text's own.
    """
    chats = any(source.has_conversations for source in sources)
    ends = kind != "chars" or any(source.has_documents for source in sources)
    special = [END, *ROLE_TOKENS] if chats else [END] if ends else []
    if kind == "chars":
        seen: set[str] = set()
        for text in _texts(sources, sys.maxsize, check):
            seen.update(text)
        tokenizer = _without_merges([*special, *sorted(seen)])
        tokenizer.decoder = decoders.Fuse()
    else:
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = _without_merges([*special, *alphabet])
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        if kind != "bytes":
            trainer = trainers.BpeTrainer(
                vocab_size=int(kind.removeprefix("bpe:")),
                special_tokens=special,
                initial_alphabet=alphabet,
                max_token_length=32,
                show_progress=False,
            )
            tokenizer.train_from_iterator(_texts(sources, _BPE_SAMPLE, check), trainer)
    tokenizer.add_special_tokens(special)
    return tokenizer


def tokenizer_settings(tokenizer: Tokenizer, token_limit: int) -> dict[str, Any]:
    """A new model's tokenizer_config.json, with its end token and its chat template."""
    settings = plain_settings(token_limit)
    if tokenizer.token_to_id(END) is not None:
        settings["eos_token"] = END
    if tokenizer.token_to_id(ROLE_TOKENS[0]) is not None:
        settings["chat_template"] = NEW_MODEL_TEMPLATE
    return settings


def _without_merges(tokens: Sequence[str]) -> Tokenizer:
    return Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))


def _said(messages: Sequence[Message]) -> list[str]:
    plain = all(one.role in ("system", "user", "assistant") for one in messages)
    return [one.content for one in messages] + ([] if plain else [ADDED_TEXT])


def _texts(sources: Sequence[Source], most: int, check: Check) -> Iterator[str]:
    for source in sources:
        left = most
        for item in source.read():
            check()
            texts = [item] if isinstance(item, str) else _said(item.conversation.messages)
            yield from texts
            left -= sum(map(len, texts))
            if left <= 0:
                break
