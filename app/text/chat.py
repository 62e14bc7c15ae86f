"""From what the user typed to the tokens that the model reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import InputError
from app.text.spelling import Piece
from app.text.template import ChatTemplate, Layout, Slot, Source
from app.text.tokenizer import LONGEST_TEXT, Token, Tokenizer

_RAW_LAYOUT: Layout = (Slot("prompt"),)
_SAMPLE_CHARACTERS = 2**15


@dataclass(frozen=True)
class Prompt:
    """A `raw` prompt goes without the chat template, and so without `system`."""

    text: str
    raw: bool = False
    system: str | None = None


class _Placement(NamedTuple):
    """Where typed text lies in the text that is encoded."""

    source: Source
    start: int
    end: int
    shift: int  # add it to an offset in the encoded text to get one in the typed text


def prompt_ids(tokenizer: Tokenizer, prompt: Prompt) -> tuple[int, ...]:
    """The ids of `encode_prompt`, quickly and unchecked. An empty raw prompt may have none."""
    before, after = _frame(tokenizer, prompt)
    return before + tokenizer.encode(_assemble(tokenizer, prompt)[0]) + after


def encode_prompt(tokenizer: Tokenizer, prompt: Prompt, limit: int) -> tuple[Token, ...]:
    """Every token up to where the answer begins, or an error that says why there are none."""
    template = _template(tokenizer, prompt)
    system = (prompt.system or "") if template else ""
    if not prompt.text or prompt.text.isspace():
        raise InputError("The prompt is empty or blank. Type some text for the model to read.")
    if len(prompt.text) + len(system) > LONGEST_TEXT:
        raise _far_too_long(tokenizer, max(prompt.text, system, key=len), limit)
    tokenizer.require_readable(prompt.text, "prompt")
    tokenizer.require_readable(system, "system prompt")

    text, placements = _assemble(tokenizer, prompt)
    ids, offsets = tokenizer.encode_with_offsets(text)
    before, after = _frame(tokenizer, prompt)
    if (count := len(before) + len(ids) + len(after)) > limit:
        counted = " with its chat template" if template else ""
        raise InputError(
            f"The prompt is {count:,} tokens long{counted}, and the limit is {limit:,}. Shorten it."
        )
    if template:
        _require_verbatim(template, prompt)

    spans = _close_gaps(offsets, len(text))
    body = zip(ids, tokenizer.spell(ids)[1], spans, strict=True)
    return (
        *(Token(added, tokenizer.token_text(added), "template") for added in before),
        *(_place(token_id, piece, span, placements) for token_id, piece, span in body),
        *(Token(added, tokenizer.token_text(added), "template") for added in after),
    )


def _template(tokenizer: Tokenizer, prompt: Prompt) -> ChatTemplate | None:
    return None if prompt.raw else tokenizer.template


def _frame(tokenizer: Tokenizer, prompt: Prompt) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A template writes its own start token, so only raw prompts get the tokenizer's."""
    return ((), ()) if _template(tokenizer, prompt) else tokenizer.raw_frame


def _typed(prompt: Prompt, slot: Slot) -> str:
    return prompt.text if slot.source == "prompt" else prompt.system or ""


def _assemble(tokenizer: Tokenizer, prompt: Prompt) -> tuple[str, list[_Placement]]:
    template = _template(tokenizer, prompt)
    text = ""
    placements = []
    for part in template.layout(prompt.system is not None) if template else _RAW_LAYOUT:
        if isinstance(part, str):
            text += tokenizer.protect(part)
            continue
        kept, skipped = part.fill(_typed(prompt, part))
        start = len(text)
        text += kept
        placements.append(_Placement(part.source, start, len(text), skipped - start))
    return text, placements


def _require_verbatim(template: ChatTemplate, prompt: Prompt) -> None:
    """The layout was found with other text. Never let it differ from the real rendering."""
    layout = template.layout(prompt.system is not None)
    filled = (
        part if isinstance(part, str) else part.fill(_typed(prompt, part))[0] for part in layout
    )
    if "".join(filled) != template.render(prompt.text, prompt.system):
        raise InputError(
            "The model's chat template rewrites this prompt, so its words cannot be traced. "
            "Reword it, change the system prompt, or use --raw."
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
    for source, first, last, shift in placements:
        start, end = max(span[0], first), min(span[1], last)
        if start < end:
            return Token(
                token_id, piece.text, "prompt", start + shift, end + shift, source, piece.partial
            )
    return Token(token_id, piece.text, "template", partial=piece.partial)


def _far_too_long(tokenizer: Tokenizer, text: str, limit: int) -> InputError:
    sample = text[:_SAMPLE_CHARACTERS].encode(errors="replace").decode()
    estimate = int(float(f"{len(tokenizer.encode(sample)) * len(text) / len(sample):.2g}"))
    return InputError(
        f"The prompt is about {estimate:,} tokens long ({len(text):,} characters), and the limit "
        f"is {limit:,} tokens or {LONGEST_TEXT:,} characters. Shorten it."
    )
