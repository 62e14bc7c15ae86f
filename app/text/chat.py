"""From what the user typed to the tokens that the model reads."""

import re
import secrets
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from heedmap.errors import InputError
from heedmap.text.conversation import Conversation, Message, Span, Spans
from heedmap.text.reasoning import MARKS
from heedmap.text.spelling import Piece
from heedmap.text.template import ChatTemplate, advise_raw
from heedmap.text.tokenizer import LONGEST_TEXT, Token, Tokenizer
from heedmap.text.tracing import Placement, trace

_SAMPLE_CHARACTERS = 2**15
_BREAK = f"Y{secrets.token_hex(6).upper()}Y"  # splits a typed special token until it is safe
_REASONING_MARKS = {mark.removesuffix("thought") for marks in MARKS for mark in marks}


def prompt_ids(tokenizer: Tokenizer, conversation: Conversation) -> tuple[int, ...]:
    """The ids of `encode_prompt`, quickly and unchecked. An empty raw prompt may have none."""
    ids = tokenizer.encode(render(tokenizer, conversation), _reads_special(tokenizer, conversation))
    before, after = _frame(tokenizer, conversation, ids)
    return before + ids + after


def whole_prompt_ids(
    tokenizer: Tokenizer, conversation: Conversation, limit: int
) -> tuple[int, ...] | None:
    """The ids of `encode_prompt`, with no tracing. None if some text is changed or has no room."""
    require_readable_prompt(tokenizer, conversation, limit)
    text = render(tokenizer, conversation)
    ids = tokenizer.encode(text, _reads_special(tokenizer, conversation))
    before, after = _frame(tokenizer, conversation, ids)
    is_whole = all(message.content.strip() in text for message in conversation.messages)
    return before + ids + after if is_whole and len(before + ids + after) < limit else None


def render(tokenizer: Tokenizer, conversation: Conversation, prompting: bool = True) -> str:
    """The text to encode, in which only the template's own special tokens count."""
    template = _template(tokenizer, conversation)
    if template is None:
        return conversation.text
    messages = tuple(_disarmed(tokenizer, message) for message in conversation.messages)
    text = template.render(replace(conversation, messages=messages), prompting)
    return tokenizer.protect(text).replace(_BREAK, "")


def unread(conversation: Conversation, tokens: Sequence[Token]) -> Spans:
    """The stretches with words in them that the template dropped or rewrote."""
    if conversation.raw:
        return ()
    read = [bytearray(len(message.content)) for message in conversation.messages]
    for token in tokens:
        if token.message is not None:
            read[token.message][token.start : token.end] = b"\1" * (token.end - token.start)
    return tuple(
        Span(at, start, end)
        for at, message in enumerate(conversation.messages)
        for start, end in _gaps(message, read[at])
    )


def encode_prompt(
    tokenizer: Tokenizer, conversation: Conversation, limit: int
) -> tuple[Token, ...]:
    """Every token up to where the answer begins, or an error that says why there are none."""
    template = _template(tokenizer, conversation)
    require_readable_prompt(tokenizer, conversation, limit)
    text = render(tokenizer, conversation)
    special = _reads_special(tokenizer, conversation)
    ids, offsets = tokenizer.encode_with_offsets(text, special)
    before, after = _frame(tokenizer, conversation, ids)
    if (count := len(before) + len(ids) + len(after)) > limit:
        counted = " with its chat template" if template else ""
        raise InputError(
            f"The prompt is {count:,} tokens long{counted}, and the limit is {limit:,}. Shorten it."
        )
    placements = [Placement(conversation.last, 0, len(text), 0)]
    if template:
        placements = trace(partial(render, tokenizer), conversation, text)
    if not placements:
        raise InputError(f"The model's chat template leaves the prompt out. {advise_raw()}")

    # A special token that the user typed does a template's job, and is no word.
    marks = set(tokenizer.special_ids.values()) if special else set()
    body = zip(ids, tokenizer.spell(ids)[1], _close_gaps(offsets, len(text)), strict=True)
    return (
        *(Token(added, tokenizer.token_text(added), "template") for added in before),
        *(_place(at, piece, span, () if at in marks else placements) for at, piece, span in body),
        *(Token(added, tokenizer.token_text(added), "template") for added in after),
    )


def _template(tokenizer: Tokenizer, conversation: Conversation) -> ChatTemplate | None:
    return None if conversation.raw else tokenizer.template


def _reads_special(tokenizer: Tokenizer, conversation: Conversation) -> bool:
    return conversation.special_tokens and not _template(tokenizer, conversation)


def _frame(
    tokenizer: Tokenizer, conversation: Conversation, ids: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The tokens around a raw prompt's `ids`. A template writes its own."""
    if _template(tokenizer, conversation):
        return (), ()
    before, after = tokenizer.raw_frame
    if conversation.special_tokens and ids[: len(before)] == before:
        before = ()
    if conversation.start_token:
        if tokenizer.start_id is None:
            raise InputError("This model names no start token. Ask for none.")
        if (before + ids)[:1] != (tokenizer.start_id,):
            before = (tokenizer.start_id, *before)
    return before, after


def require_readable_prompt(tokenizer: Tokenizer, conversation: Conversation, limit: int) -> None:
    if conversation.is_blank:
        raise InputError("The prompt is empty or blank. Type some text for the model to read.")
    read = dict(enumerate(message.content for message in conversation.messages))
    if not _template(tokenizer, conversation):
        if conversation.has_turns:
            raise InputError(
                "Tools and several turns need a chat template, and plain completion has none. "
                "Choose a chat model with its template, or write the turns as one text."
            )
        read = {conversation.last: conversation.text}
    if sum(map(len, read.values())) > LONGEST_TEXT:
        raise _far_too_long(tokenizer, max(read.values(), key=len), limit)
    names = {"prompt": "prompt", "system": "system prompt"}
    for at, text in reversed(read.items()):
        source = conversation.source(at)
        tokenizer.require_readable(
            text, names.get(source, f"{source.replace('_', ' ')}'s message {at}")
        )


def _disarmed(tokenizer: Tokenizer, message: Message) -> Message:
    """With its special tokens broken up, apart from those around the assistant's reasoning."""

    def split(found: re.Match[str]) -> str:
        own = message.role == "assistant" and found[0] in _REASONING_MARKS
        return found[0] if own else found[0][0] + _BREAK + found[0][1:]

    content, name, call_id = (
        text and tokenizer.special_pattern.sub(split, text)
        for text in (message.content, message.name, message.call_id)
    )
    return Message(message.role, content or "", name, call_id)


def _gaps(message: Message, read: bytearray) -> Iterator[tuple[int, int]]:
    text = message.content
    if text.strip() and not any(read):
        yield 0, len(text)
        return
    # Templates write a definition's or a call's JSON in their own syntax, which loses nothing.
    for first, last in message.text_spans():
        for gap in re.finditer(b"\0+", read[first:last]):
            lost = text[first + gap.start() : first + gap.end()]
            if any(map(str.isalnum, re.sub(r"\\.", "", lost))):
                start = first + gap.end() - len(lost.lstrip())
                yield start, start + len(lost.strip())


def _close_gaps(offsets: Sequence[tuple[int, int]], length: int) -> list[tuple[int, int]]:
    """A normaliser that folds an accent into its letter leaves the accent without a token."""
    spans = []
    next_start = length
    for start, end in reversed(offsets):
        spans.append((start, max(end, next_start)))
        next_start = start
    return spans[::-1]


def _place(
    token_id: int, piece: Piece, span: tuple[int, int], placements: Sequence[Placement]
) -> Token:
    """A token that holds any typed text is the user's, even if it starts in the template."""
    at = bisect_right(placements, span[0], key=lambda placement: placement.end)
    for message, first, last, shift in placements[at : at + 1]:
        start, end = max(span[0], first), min(span[1], last)
        if start < end:
            return Token(
                token_id, piece.text, "prompt", start + shift, end + shift, message, piece.partial
            )
    return Token(token_id, piece.text, "template", partial=piece.partial)


def _far_too_long(tokenizer: Tokenizer, text: str, limit: int) -> InputError:
    sample = text[:_SAMPLE_CHARACTERS].encode(errors="replace").decode()
    estimate = int(float(f"{len(tokenizer.encode(sample)) * len(text) / len(sample):.2g}"))
    return InputError(
        f"The prompt is about {estimate:,} tokens long ({len(text):,} characters), and the limit "
        f"is {limit:,} tokens or {LONGEST_TEXT:,} characters. Shorten it."
    )
