"""From what the user typed to the tokens that the model reads."""

from collections.abc import Sequence
from typing import NamedTuple

from heedmap.errors import InputError
from heedmap.text.conversation import Conversation
from heedmap.text.spelling import Piece
from heedmap.text.template import ChatTemplate, Layout, MessagePlace, advise_raw, fill_layout
from heedmap.text.tokenizer import LONGEST_TEXT, Token, Tokenizer
from heedmap.text.wording import quoted

_SAMPLE_CHARACTERS = 2**15


class _Placement(NamedTuple):
    """Where typed text lies in the text that is encoded."""

    message: int
    start: int
    end: int
    shift: int  # add it to an offset in the encoded text to get one in the typed text


def prompt_ids(tokenizer: Tokenizer, conversation: Conversation) -> tuple[int, ...]:
    """The ids of `encode_prompt`, quickly and unchecked. An empty raw prompt may have none."""
    text = _assemble(tokenizer, conversation)[0]
    ids = tokenizer.encode(text, _reads_special(tokenizer, conversation))
    before, after = _frame(tokenizer, conversation, ids)
    return before + ids + after


def encode_prompt(
    tokenizer: Tokenizer, conversation: Conversation, limit: int
) -> tuple[Token, ...]:
    """Every token up to where the answer begins, or an error that says why there are none."""
    template = _template(tokenizer, conversation)
    _require_readable(tokenizer, conversation, limit)
    text, placements = _assemble(tokenizer, conversation)
    special = _reads_special(tokenizer, conversation)
    ids, offsets = tokenizer.encode_with_offsets(text, special)
    before, after = _frame(tokenizer, conversation, ids)
    if (count := len(before) + len(ids) + len(after)) > limit:
        counted = " with its chat template" if template else ""
        raise InputError(
            f"The prompt is {count:,} tokens long{counted}, and the limit is {limit:,}. Shorten it."
        )
    if template:
        _require_verbatim(template, conversation)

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


def _require_readable(tokenizer: Tokenizer, conversation: Conversation, limit: int) -> None:
    if not conversation.text or conversation.text.isspace():
        raise InputError("The prompt is empty or blank. Type some text for the model to read.")
    read = dict(enumerate(message.content for message in conversation.messages))
    if not _template(tokenizer, conversation):
        if conversation.has_turns:
            raise InputError(
                "Several turns need a chat template, and plain completion has none. Choose a chat "
                "model with its template, or write the turns as one text."
            )
        read = {conversation.last: conversation.text}
    if sum(map(len, read.values())) > LONGEST_TEXT:
        raise _far_too_long(tokenizer, max(read.values(), key=len), limit)
    names = {"prompt": "prompt", "system": "system prompt"}
    for at, text in reversed(read.items()):
        source = conversation.source(at)
        tokenizer.require_readable(text, names.get(source, f"{source}'s message {at}"))


def _assemble(tokenizer: Tokenizer, conversation: Conversation) -> tuple[str, list[_Placement]]:
    """The text to encode, and where each message lies in it."""
    layout: Layout = (MessagePlace(conversation.last),)
    if template := _template(tokenizer, conversation):
        layout = template.layout(conversation.messages)
    text = ""
    placements = []
    for part in layout:
        if isinstance(part, str):
            text += tokenizer.protect(part)
            continue
        kept, skipped = part.fill(conversation.messages[part.message].content)
        start = len(text)
        text += kept
        placements.append(_Placement(part.message, start, len(text), skipped - start))
    return text, placements


def _require_verbatim(template: ChatTemplate, conversation: Conversation) -> None:
    """The layout was found with other text. Never let it differ from the real rendering."""
    messages = conversation.messages
    rendered = template.render(messages)
    if fill_layout(template.layout(messages), messages) == rendered:
        return
    changed = (quoted(one.content) for one in messages if one.content.strip() not in rendered)
    way_out = "Reword it." if conversation.has_turns else f"Reword it. {advise_raw()}"
    raise InputError(
        f"The model's chat template rewrites {next(changed, 'a message')}, so its words cannot be "
        f"traced. {way_out}"
    )


def _close_gaps(offsets: Sequence[tuple[int, int]], length: int) -> list[tuple[int, int]]:
    """A normaliser that folds an accent into its letter leaves the accent without a token."""
    spans = []
    next_start = length
    for start, end in reversed(offsets):
        spans.append((start, max(end, next_start)))
        next_start = start
    return spans[::-1]


def _place(
    token_id: int, piece: Piece, span: tuple[int, int], placements: Sequence[_Placement]
) -> Token:
    """A token that holds any typed text is the user's, even if it starts in the template."""
    for message, first, last, shift in placements:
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
