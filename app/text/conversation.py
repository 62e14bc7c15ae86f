"""What the user gives the model to read: a conversation of messages."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from heedmap.text.words import remove_spans

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True)
class Message:
    role: Role
    content: str


class Span(NamedTuple):
    """A part of one message. Offsets count code points."""

    message: int
    start: int
    end: int


Spans = tuple[Span, ...]


@dataclass(frozen=True)
class Conversation:
    """The model answers the last message. A `raw` one is continued, with no chat template."""

    messages: tuple[Message, ...]
    raw: bool = False
    start_token: bool = False  # a raw prompt opens with the model's start token
    special_tokens: bool = False  # those typed in a raw prompt are read as tokens, not as text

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
    def system(self) -> str | None:
        first = self.messages[0]
        return first.content if first.role == "system" else None

    @property
    def has_turns(self) -> bool:
        """Whether it holds more than one question and its system prompt."""
        return len(self.messages) > (1 if self.system is None else 2)

    def source(self, message: int) -> str:
        """What files and tables call a message: the last is the prompt, and others their role."""
        return "prompt" if message == self.last else self.messages[message].role

    def quote(self, span: Span) -> str:
        return self.messages[span.message].content[span.start : span.end]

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

    def without(self, spans: Iterable[Span]) -> Self:
        """With these parts deleted, and their gaps closed."""
        cuts: dict[int, list[tuple[int, int]]] = {}
        for message, start, end in spans:
            cuts.setdefault(message, []).append((start, end))
        shorter = self
        for message, own in cuts.items():
            content = remove_spans(self.messages[message].content, own)
            shorter = shorter.with_content(message, content)
        return shorter
