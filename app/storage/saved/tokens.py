"""The tokens in a version 1 document."""

from typing import Literal

from app.runs.removals import source_text
from app.storage.saved.fields import Fields
from app.text.chat import Prompt
from app.text.template import Source
from app.text.tokenizer import Token

ID_RANGE = range(2**31)
SOURCES: tuple[Source, ...] = ("prompt", "system")


def prompt_tokens(run: Fields, prompt: Prompt) -> tuple[Token, ...]:
    tokens = []
    for fields in run.sections("prompt_tokens"):
        if fields.has("source"):
            source = fields.one_of("source", SOURCES)
            tokens.append(_token(fields, "prompt", source_text(prompt, source), source))
        else:
            tokens.append(_token(fields, "template", ""))
    run.require(bool(tokens), "has no prompt tokens")
    return tuple(tokens)


def answer_tokens(owner: Fields) -> tuple[Token, ...]:
    answer = owner.text("answer")
    tokens = tuple(_token(fields, "answer", answer) for fields in owner.sections("answer_tokens"))
    owner.require(bool(tokens), "has no answer tokens")
    return tokens


def _token(
    fields: Fields,
    role: Literal["template", "prompt", "answer"],
    whole: str,
    source: Source | None = None,
) -> Token:
    start = fields.integer("start", range(len(whole) + 1))
    return Token(
        id=fields.integer("id", ID_RANGE),
        text=fields.text("text"),
        role=role,
        start=start,
        end=fields.integer("end", range(start, len(whole) + 1)),
        source=source,
        partial=fields.flag("partial"),
    )
