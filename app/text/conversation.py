"""What the user gives the model to read: a conversation of messages."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from heedmap.errors import InputError
from heedmap.text.wording import shorten, visible
from heedmap.text.words import remove_spans

Role = Literal["system", "tool_definition", "user", "reasoning", "assistant", "tool_call", "tool"]
ASSISTANT_ROLES = ("reasoning", "assistant", "tool_call")
"""The parts of one turn of the assistant, in their order. Only its text is always there."""

_JSON_PART = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?|[\[\]{}]')
_JSON_OPENING = re.compile(r'[\s\[]*\{\s*"|\s*\[\s*"')
_JSON_FIELD = re.compile(r'(?:"(?P<string>(?:[^"\\]|\\.)*+)"|[^"{}\[\],])++')
_SENTENCE_WORDS = 4
_JSON_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.")


@dataclass(frozen=True)
class Message:
    """A text with its role. "tool" is a tool's result. A definition or a call is JSON."""

    role: Role
    content: str
    name: str | None = None
    call_id: str | None = None  # joins a result to its call

    @property
    def is_json(self) -> bool:
        return self.role in ("tool_definition", "tool_call")

    def parsed(self) -> dict[str, Any]:
        what = "definition" if self.role == "tool_definition" else "call"
        try:
            value = json.loads(self.content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"A tool's {what} is not valid JSON: {error}.") from error
        if not isinstance(value, dict):
            raise InputError(f"A tool's {what} must be a JSON object.")
        return value

    def text_spans(self) -> list[tuple[int, int]]:
        """Where its own words are. In JSON, those are its strings, apart from the schema's."""
        return list(_json_strings(self.content)) if self.is_json else [(0, len(self.content))]

    def prose(self) -> str:
        """Its text at the same offsets, with line ends in place of JSON's syntax and escapes.

        A result may be JSON too. Its fields stay whole, apart from those that hold sentences.
        """
        if self.is_json:
            spans = self.text_spans()
        elif self.role == "tool" and _JSON_OPENING.match(self.content):
            spans = list(_json_fields(self.content))
        else:
            return self.content
        kept = ["\n"] * len(self.content)
        for start, end in spans:
            text = self.content[start:end]
            kept[start:end] = _JSON_ESCAPE.sub(lambda escape: "\n" * len(escape[0]), text)
        return "".join(kept)

    def without(self, cuts: list[tuple[int, int]]) -> Self:
        """JSON stays valid: it loses only text inside its strings, unless all of it is cut."""
        if not self.is_json or (0, len(self.content)) in cuts:
            return replace(self, content=remove_spans(self.content, cuts))
        content = self.content
        for first, last in reversed(self.text_spans()):
            text = content[first:last]
            inside = [(max(start, first) - first, min(end, last) - first) for start, end in cuts]
            own = [_whole_escapes(text, start, end) for start, end in inside if start < end]
            content = content[:first] + remove_spans(text, own) + content[last:]
        return replace(self, content=content)


class Span(NamedTuple):
    """A part of one message. Offsets count code points."""

    message: int
    start: int
    end: int


Spans = tuple[Span, ...]


@dataclass(frozen=True)
class Conversation:
    """The model answers the last message. A `raw` one is continued, with no chat template.

    Tool definitions follow the system prompt. A definition, a call or reasoning that is blank is
    left out of what the model reads, so that deleting one shifts no other message's index.
    """

    messages: tuple[Message, ...]
    raw: bool = False
    start_token: bool = False  # a raw prompt opens with the model's start token
    special_tokens: bool = False  # those typed in a raw prompt are read as tokens, not as text
    thinking: bool = False  # the template's switch for reasoning

    @classmethod
    def of(cls, text: str, raw: bool = False, system: str | None = None) -> Self:
        """One question, after a system prompt if there is one."""
        return cls((Message("user", text),), raw).with_system(system)

    @property
    def last(self) -> int:
        return len(self.messages) - 1

    @property
    def text(self) -> str:
        return self.messages[-1].content

    @property
    def is_blank(self) -> bool:
        """A tool's result may be empty. `strip` would copy a huge text."""
        return self.messages[-1].role != "tool" and (not self.text or self.text.isspace())

    @property
    def system(self) -> str | None:
        first = self.messages[0]
        return first.content if first.role == "system" else None

    @property
    def has_turns(self) -> bool:
        """Whether it holds more than one question and its system prompt."""
        return len(self.messages) > (1 if self.system is None else 2)

    def source(self, message: int) -> str:
        """What files and tables call a message: its role, or "prompt" for a last question."""
        role = self.messages[message].role
        return "prompt" if message == self.last and role == "user" else role

    def label(self, message: int) -> str:
        """What a sentence calls a message, such as "the result of ferry_status"."""
        role = self.messages[message].role
        if role == "user":
            later = any(one.role == "user" for one in self.messages[message + 1 :])
            return "your earlier message" if later else "your message"
        name = self.tool_name(message)
        tool = visible(shorten(name)) if name else "a tool"
        return {
            "system": "the system prompt",
            "assistant": "its earlier answer",
            "reasoning": "its earlier reasoning",
            "tool_definition": f"the definition of {tool}",
            "tool_call": f"its call of {tool}",
            "tool": f"the result of {tool}",
        }[role]

    def tool_name(self, message: int) -> str | None:
        """The tool that a definition, a call or a result is about, if that is known."""
        own = self.messages[message]
        if own.role == "tool":
            call = self._call_answered_by(message)
            return own.name or (None if call is None else self.tool_name(call))
        try:
            value = own.parsed() if own.is_json else {}
        except InputError:  # It is being typed.
            return None
        function = value.get("function", value)
        name = function.get("name") if isinstance(function, dict) else None
        return name if isinstance(name, str) else None

    def quote(self, span: Span) -> str:
        return self.messages[span.message].content[span.start : span.end]

    def whole(self, message: int) -> Span:
        return Span(message, 0, len(self.messages[message].content))

    def with_content(self, message: int, content: str) -> Self:
        messages = list(self.messages)
        messages[message] = replace(messages[message], content=content)
        return replace(self, messages=tuple(messages))

    def with_text(self, text: str) -> Self:
        return self.with_content(self.last, text)

    def with_system(self, system: str | None) -> Self:
        own = () if system is None else (Message("system", system),)
        others = self.messages if self.system is None else self.messages[1:]
        return replace(self, messages=own + others)

    def with_tools(self, definitions: tuple[Message, ...]) -> Self:
        """With these definitions in place of its own."""
        others = tuple(one for one in self.messages if one.role != "tool_definition")
        at = 0 if self.system is None else 1
        return replace(self, messages=others[:at] + definitions + others[at:])

    def without(self, spans: Iterable[Span]) -> Self:
        """With these parts deleted, and their gaps closed."""
        cuts: dict[int, list[tuple[int, int]]] = {}
        for message, start, end in spans:
            cuts.setdefault(message, []).append((start, end))
        shorter = (
            one.without(cuts[at]) if at in cuts else one for at, one in enumerate(self.messages)
        )
        return replace(self, messages=tuple(shorter))

    def turn_of(self, message: int) -> range:
        """The messages of its turn: for the assistant, the reasoning, the text and the calls."""
        roles = [one.role for one in self.messages]
        if roles[message] not in ASSISTANT_ROLES:
            return range(message, message + 1)
        text = message + (roles[message] == "reasoning")
        while text and roles[text] == "tool_call":
            text -= 1
        end = text + 1
        while roles[end : end + 1] == ["tool_call"]:
            end += 1
        return range(text - (roles[text - 1 : text] == ["reasoning"]), end)

    def split_answer(self) -> tuple[Self, tuple[Message, ...]]:
        """What is asked, and the assistant's turn that ends the conversation, if one does."""
        answered = self.messages[-1].role in ASSISTANT_ROLES
        start = self.turn_of(self.last).start if answered else len(self.messages)
        return replace(self, messages=self.messages[:start]), self.messages[start:]

    def _call_answered_by(self, result: int) -> int | None:
        """By its id or, without one, by its place among the results."""
        first = result
        while first and self.messages[first - 1].role == "tool":
            first -= 1
        turn = self.turn_of(first - 1) if first else ()
        calls = [at for at in turn if self.messages[at].role == "tool_call"]
        if wanted := self.messages[result].call_id:
            return next((at for at in calls if self.messages[at].call_id == wanted), None)
        return calls[result - first] if result - first < len(calls) else None


def _json_strings(text: str) -> Iterator[tuple[int, int]]:
    """The insides of the values that are strings, and of the names of parameters."""
    parents: list[str] = []
    key = ""
    for part in _JSON_PART.finditer(text):
        if part[0] in "[{":
            parents.append(key)
        elif part[0] in "]}":
            key = parents.pop() if parents else ""
        elif part[2]:
            key = part[1]
            if parents[-1:] in (["properties"], ["arguments"]):
                yield part.span(1)
        elif key != "type" or "arguments" in parents:
            yield part.span(1)


def _json_fields(text: str) -> Iterator[tuple[int, int]]:
    for field in _JSON_FIELD.finditer(text):
        if len((field["string"] or "").split()) >= _SENTENCE_WORDS:
            yield field.span("string")
        elif not field[0].rstrip().endswith(":"):  # That only opens a list or an object.
            yield field.span()


def _whole_escapes(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a cut of a JSON string so that it leaves no half of an escape."""
    for escape in _JSON_ESCAPE.finditer(text):
        if escape.start() < end and start < escape.end():
            start, end = min(start, escape.start()), max(end, escape.end())
    return start, end
