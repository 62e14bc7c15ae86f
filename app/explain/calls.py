"""Telling that an answer calls a tool, in whichever syntax its model was taught."""

from typing import NamedTuple

import regex

from heedmap.runs.run import Run

# As JSON, as a tag, after a keyword or a control token, or as a call in Python.
_BEFORE_NAME = r"""["']name["']\s*:\s*["']|<function=|\bcall:|\[TOOL_CALLS\]|<tool_call>\s*"""
_CALL = r"(?:{before})(?P<name>\L<names>)(?![\w-])|(?<![\w-])(?P<name>\L<names>)\("
_OPENING = regex.compile(r"[<\[{]|```|$")


class Call(NamedTuple):
    tool: str
    opening: int  # the answer token with which the model chose to call something
    name: tuple[int, ...]  # the tokens of the tool's name


def find_call(run: Run) -> Call | None:
    """The reply's first call of a tool that the conversation defines."""
    conversation, tokens = run.request.conversation, run.answer_tokens
    defined = (at for at, one in enumerate(conversation.messages) if one.role == "tool_definition")
    names = list(filter(None, map(conversation.tool_name, defined)))
    start = len(run.answer) - len(run.reply)
    pattern = _CALL.format(before=_BEFORE_NAME)
    if not names or not (found := regex.search(pattern, run.answer, pos=start, names=names)):
        return None
    first, last = found.span("name")
    opening = _OPENING.search(run.answer, start, first)
    assert opening
    name = tuple(at for at, token in enumerate(tokens) if token.start < last and first < token.end)
    return Call(found["name"], sum(token.end <= opening.start() for token in tokens), name)
