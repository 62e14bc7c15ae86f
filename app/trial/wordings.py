"""A wording is text. This reads it as messages, fills in its variables, and writes it back.

Plain text with `{input}` is the user's message, and other plain text is the system prompt. Example
turns are written under lines `[system]`, `[user]` and `[assistant]`, or as messages in JSON.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import cast

import regex

from heedmap.errors import InputError
from heedmap.text.chat_files import parse_conversation, to_openai
from heedmap.text.conversation import Conversation, Message, Role

INPUT = "input"
PLACEHOLDER = "{input}"
Names = tuple[str, ...]  # of the inputs' columns

_VARIABLE = regex.compile(r"\{\{\s*([^{}\n]{1,60}?)\s*\}\}|\{([^{}\n]{1,60})\}")
_HEADING = regex.compile(r"(?:\A|\n)\[(system|user|assistant)\] *(?:\n|\Z)")
# Also under a fence or a comment, so that such a file is refused and not sent as text.
_MESSAGES = regex.compile(
    r'\s*(?:(?:```|//)[^\n]*\n\s*)?(?:\[\s*)?\{\s*(?=")(?=.*"(?:role|from)"\s*:).*[\]}`]\s*\Z',
    regex.S,
)
_DIVIDER = regex.compile(r"\n\s*---\s*\n")


def variables(text: str, names: Collection[str]) -> list[regex.Match[str]]:
    """The places in `text` that an input fills. Other braces are text."""
    return [found for found in _VARIABLE.finditer(text) if _name(found) in (INPUT, *names)]


def unfilled(wording: str, names: Names) -> Iterator[str]:
    """What looks like a variable, but is no column."""
    for found in _VARIABLE.finditer(wording):
        if _name(found) not in (INPUT, *names) and _name(found).isidentifier():
            yield found[0]


def wanted_columns(wordings: Iterable[str]) -> set[str]:
    return {_name(found) for wording in wordings for found in _VARIABLE.finditer(wording)}


def fill(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in an input stay as they are."""
    if "{" not in text:
        return text
    return _VARIABLE.sub(lambda found: values.get(_name(found), found[0]), text)


def places_input(text: str, names: Names) -> bool:
    """Whether the text says where the input goes. Beside a column `input`, no other does that."""
    return bool(variables(text, () if INPUT in names else names))


@lru_cache(maxsize=1 << 10)
def read_wording(wording: str, names: Names) -> Conversation:
    """Its messages, which end with the user's, with their variables still in them."""
    if _HEADING.match(wording):
        parts = _HEADING.split(wording)[1:]
        turns = zip(parts[::2], parts[1::2], strict=True)
        messages = tuple(Message(cast(Role, role), text.strip()) for role, text in turns)
    elif _MESSAGES.match(wording):
        messages = parse_conversation(wording, "The wording").messages
    else:
        messages = (Message("user" if places_input(wording, names) else "system", wording),)
    placing = {message.role for message in messages if places_input(message.content, names)}
    if messages[-1].role == "user" and not placing:
        raise InputError(f"No message of the wording has {PLACEHOLDER}. Say where it goes.")
    if messages[-1].role != "user":
        if "user" in placing:
            raise InputError("The messages must end with the user's, for the model to answer.")
        messages += (Message("user", PLACEHOLDER),)
    return Conversation(messages)


def write_wording(template: Conversation, names: Names) -> str:
    """The plainest text that `read_wording` reads as these messages."""
    messages = template.messages
    headed = "\n\n".join(f"[{message.role}]\n{message.content}" for message in messages)
    for text in (messages[0].content, headed):
        if text.strip() and _reads_as(text, template, names):
            return text
    body = to_openai(template)
    return json.dumps(body if body.get("tools") else body["messages"], indent=1, ensure_ascii=False)


def filled(template: Conversation, values: Mapping[str, str]) -> tuple[Message, ...]:
    return tuple(
        message if message.is_json else replace(message, content=fill(message.content, values))
        for message in template.messages
    )


def split_wordings(text: str, names: Names) -> list[str]:
    """A file may hold several between lines of ---, as promptfoo's do, if each takes the input."""
    parts = [part.strip() for part in _DIVIDER.split(f"\n{text}\n") if part.strip()]
    return parts if len(parts) > 1 and all(places_input(part, names) for part in parts) else [text]


def is_divided(text: str) -> bool:
    return bool(_DIVIDER.search(text))


def _name(found: regex.Match[str]) -> str:
    return (found[1] or found[2]).casefold()


def _reads_as(text: str, template: Conversation, names: Names) -> bool:
    try:
        return read_wording(text, names).messages == template.messages
    except InputError:
        return False
