"""Finding each message's text in what a chat template writes.

A template is a program: it may trim, repeat, escape, reorder or drop what it is given. So it is
run once more with a numbered mark after each word. Each mark that comes out ties a place in the
result to a place in a message, and the text around it is the message's for as far as both agree.
"""

import re
import secrets
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from heedmap.errors import InputError
from heedmap.text.conversation import Conversation, Message

# Capitals and digits pass unchanged through tojson, repr and upper.
_NONCE = f"Z{secrets.token_hex(4).upper()}Z"
_MARK = re.compile(f"{_NONCE}([0-9]+)X([0-9]+)Z")
# Templates look for tags such as </think>, and switches such as /no_think. Those get no mark.
_WORD = re.compile(r'<[^\s<>]*>|\[[/A-Z_]+\]|/\w+|\\u....|([^\s<>"\\/\[]+)')
_DIFF_UNIT = re.compile(r"\w+|\W")


class Placement(NamedTuple):
    """Where some of a message's text lies in the text that is encoded."""

    message: int
    start: int
    end: int
    shift: int  # add it to an offset in the encoded text to get one in the message


class _Anchor(NamedTuple):
    position: int  # in the rendered text, just after a character of the message
    message: int
    offset: int  # in the message, just after the same character


def trace(
    render: Callable[[Conversation], str], conversation: Conversation, text: str
) -> list[Placement]:
    """The stretches of `text`, which is `render(conversation)`, that messages wrote. In order."""
    contents = [message.content for message in conversation.messages]
    bounds = [(0, len(content)) for content in contents]
    if _trims(render, conversation, text):  # or the template's own line ends would be claimed
        bounds = [(len(one) - len(one.lstrip()), len(one.rstrip())) for one in contents]
    placements: list[Placement] = []
    for position, message, offset in _anchors(render, conversation, text):
        content, shift = contents[message], offset - position
        taken = placements[-1].end if placements else 0
        if position <= taken or text[position - 1] != content[offset - 1]:
            continue
        first, last = bounds[message]
        start = end = position
        while start > max(taken, first - shift) and text[start - 1] == content[start - 1 + shift]:
            start -= 1
        while end < min(len(text), last - shift) and text[end] == content[end + shift]:
            end += 1
        placements.append(Placement(message, start, end, shift))
    return placements


def _trims(render: Callable[[Conversation], str], conversation: Conversation, text: str) -> bool:
    trimmed = tuple(replace(one, content=one.content.strip()) for one in conversation.messages)
    if trimmed == conversation.messages:
        return False
    try:
        return render(replace(conversation, messages=trimmed)) == text
    except InputError:
        return False


def _anchors(
    render: Callable[[Conversation], str], conversation: Conversation, text: str
) -> list[_Anchor]:
    marked = tuple(_marked(at, message) for at, message in enumerate(conversation.messages))
    parts = _MARK.split(render(replace(conversation, messages=marked)))
    positions = accumulate(map(len, parts[::3]))
    anchors = list(map(_Anchor, positions, map(int, parts[1::3]), map(int, parts[2::3])))
    unmarked = "".join(parts[::3])
    # The marks can sway a template, as when it looks for a name among the required parameters.
    return anchors if unmarked == text else list(_moved(anchors, unmarked, text))


def _marked(index: int, message: Message) -> Message:
    content = message.content
    ends = [
        word.end()
        for span in message.text_spans()
        for word in _WORD.finditer(content, *span)
        if word[1]
    ]
    if not ends and content.strip() and not message.is_json:
        ends = [len(content.rstrip())]
    pieces = (
        f"{content[start:end]}{_NONCE}{index}X{end}Z"
        for start, end in zip([0, *ends], ends, strict=False)
    )
    return replace(message, content="".join(pieces) + content[max(ends, default=0) :])


def _moved(anchors: list[_Anchor], old: str, new: str) -> Iterator[_Anchor]:
    """The anchors of `old` that lie in text which `new` has too, at their places there."""
    units = _DIFF_UNIT.findall(old), _DIFF_UNIT.findall(new)
    before, after = ([0, *accumulate(map(len, some))] for some in units)
    positions = [anchor.position for anchor in anchors]
    for here, there, size in SequenceMatcher(None, *units).get_matching_blocks():
        first, last = (bisect_left(positions, before[at] + 1) for at in (here, here + size))
        for anchor in anchors[first:last]:
            yield anchor._replace(position=anchor.position - before[here] + after[there])
