"""Telling the user where the model reads something other than they probably meant."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from heedmap.progress import Reporter
from heedmap.runs.model import Model
from heedmap.text.chat import unread
from heedmap.text.conversation import Conversation
from heedmap.text.reasoning import split_reasoning
from heedmap.text.tokenizer import Token, Tokenizer
from heedmap.text.wording import quoted, shorten, visible

_MOST_NAMED = 3
_ENDS_OF_WORDS = frozenset(".,;:!?)")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def as_read(model: Model, given: Conversation, reporter: Reporter) -> Conversation:
    """The conversation as this model will read it, with a notice for each difference."""
    tokenizer = model.tokenizer
    template = None if given.raw else tokenizer.template
    if given.thinking and not (
        template and (template.has_thinking_switch or template.reasoning_marks)
    ):
        where = "Plain completion" if given.raw else f"The template of {model.info.short_name}"
        reporter.notice(f"{where} has no switch for reasoning (--thinking), so it reads the same.")
    if template:
        if given.start_token or given.special_tokens:
            reporter.notice(
                "The chat template writes its own start and special tokens. Yours count only "
                "with plain completion (--raw)."
            )
        read = replace(given, start_token=False, special_tokens=False)
    elif given.has_turns:
        return given  # it is refused when it is encoded
    else:
        if not given.raw:
            name = model.info.short_name
            reporter.notice(f"{name} has no chat template, so it continues the text.")
        if given.system is not None:
            reporter.notice("A plain completion has no system prompt, so yours is left out.")
        read = replace(given.with_system(None), raw=True)
        _notice_ending(tokenizer, read.text, reporter)
    _notice_typed_tokens(tokenizer, read, reporter)
    return read


def notice_unread(read: Conversation, tokens: Sequence[Token], reporter: Reporter) -> None:
    spans = unread(read, tokens)
    names = [
        read.label(span.message)
        if span == read.whole(span.message)
        else f"{quoted(read.quote(span))} in {read.label(span.message)}"
        for span in spans[:_MOST_NAMED]
    ]
    more = f" and {len(spans) - len(names):,} more" if len(spans) > len(names) else ""
    if names:
        reporter.notice(
            f"The chat template drops or rewrites some text, so the model does not read it: "
            f"{'; '.join(names)}{more}."
        )


def notice_answer(tokenizer: Tokenizer, read: Conversation, text: str, reporter: Reporter) -> None:
    """Give a notice where a given answer is read otherwise than it looks.

    For an answer that the user gives, which follows the prompt directly.
    """
    if not split_reasoning("", text):
        _notice_marker(tokenizer, [text], reporter)
    first, last = text[:1], read.text[-1:]
    if not tokenizer.joins_spaces or not first:
        return
    shown = visible(shorten(text))
    if not read.raw:
        if first == " ":
            reporter.notice(
                f"The answer “{shown}” starts with a space, which a chat model seldom writes first."
            )
    elif _is_spaced_letter(first) and (_is_spaced_letter(last) or last in _ENDS_OF_WORDS):
        reporter.notice(
            f"The answer starts with no space, so the model reads "
            f"“{visible(read.text.split()[-1][-20:])}{shown}”. For a new word, give “ {shown}”."
        )


def _notice_ending(tokenizer: Tokenizer, text: str, reporter: Reporter) -> None:
    if appended := tokenizer.raw_frame[1]:
        names = "".join(map(tokenizer.token_text, appended))
        reporter.notice(
            f"This model's tokenizer appends {names} to every text, so the answer follows that "
            "token, and not your last word."
        )
    elif text.endswith(" ") and text.strip() and tokenizer.joins_spaces:
        reporter.notice(
            "The prompt ends in a space. This model writes a space as the start of the next word, "
            "so a lone one makes it answer oddly. Remove it, unless you mean it."
        )


def _notice_typed_tokens(tokenizer: Tokenizer, read: Conversation, reporter: Reporter) -> None:
    # In the assistant's own turns, marks such as </think> are meant as control tokens.
    texts = [message.content for message in read.messages]
    typed_by_hand = [one.content for one in read.messages if one.role != "assistant"]
    _notice_marker(tokenizer, typed_by_hand, reporter)
    if not read.special_tokens and (typed := _first_typed(tokenizer.special_ids, texts)):
        way = "Options ▸ Tokens in plain text (--special-tokens)"
        if not read.raw:
            way = f"plain completion (--raw) and {way}"
        reporter.notice(f"{typed} is spelt out as text. To read it as one token, use {way}.")


def _notice_marker(tokenizer: Tokenizer, texts: list[str], reporter: Reporter) -> None:
    if typed := _first_typed(tokenizer.markers, texts):
        reporter.notice(
            f"{typed} is read as one control token, and not as text: this model's tokenizer does "
            "so wherever it is typed."
        )


def _first_typed(tokens: Iterable[str], texts: list[str]) -> str | None:
    whole = "\0".join(texts)
    return min((token for token in tokens if token in whole), key=whole.index, default=None)


def _is_spaced_letter(character: str) -> bool:
    """A letter or digit of a script that puts spaces between its words."""
    return character.isalnum() and not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
