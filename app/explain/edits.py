"""A change to what the model reads: the one thing that every ablation is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from heedmap.model.config import Head
from heedmap.text.conversation import Conversation, Span, Spans
from heedmap.text.words import find_sentences

Method = Literal["delete", "hide"]  # hidden tokens keep their places, and no other reads them
Kind = Literal["none", "delete", "mask", "replace", "move", "rewrite", "control", "heads"]


@dataclass(frozen=True)
class Edit:
    """Made by the class methods. Each kind leaves the fields that it has no use for empty."""

    kind: Kind = "none"
    spans: Spans = ()
    text: str = ""  # what stands in place of each span
    to: tuple[int, int] | None = None  # a move's new place: a message, and an offset in it
    conversation: Conversation | None = None  # a rewrite's
    heads: tuple[Head, ...] = ()  # all that are off
    echoes: tuple[int, ...] = ()  # tokens of the held answer that go too, since they repeat it
    name: str = ""  # a control's

    @classmethod
    def without(
        cls, spans: Iterable[Span], method: Method = "delete", echoes: Iterable[int] = ()
    ) -> Self:
        kind: Kind = "mask" if method == "hide" else "delete"
        return cls(kind, tuple(sorted(spans)), echoes=tuple(echoes))

    @classmethod
    def replacing(cls, spans: Iterable[Span], text: str) -> Self:
        """An empty span inserts the text."""
        return cls("replace", tuple(sorted(spans)), text)

    @classmethod
    def moving(cls, span: Span, message: int, offset: int) -> Self:
        return cls("move", (span,), to=(message, offset))

    @classmethod
    def rewriting(cls, conversation: Conversation) -> Self:
        return cls("rewrite", conversation=conversation)

    @classmethod
    def with_heads_off(cls, heads: Iterable[Head]) -> Self:
        return cls("heads", heads=tuple(sorted(heads)))

    def apply(self, conversation: Conversation) -> Conversation:
        """The text after the edit, as a user would have typed it. A mask leaves the text alone."""
        match self.kind:
            case "delete":
                return conversation.without(self.spans)
            case "replace" | "control":
                for span in reversed(self.spans):
                    conversation = _with_text(conversation, span, self.text)
            case "move":
                assert self.to
                return _moved(conversation, self.spans[0], *self.to)
        return self.conversation or conversation


UNCHANGED = Edit()


def control_edits(conversation: Conversation) -> list[Edit]:
    """Edits that change the tokens and none of the meaning. What they do to an answer is noise.

    They lie in the last sentence, where a rerun is cheapest and the answer most sensitive.
    """
    text, last = conversation.text, conversation.last
    sentences = find_sentences(text)
    if not sentences:
        return []
    start, end = sentences[-1].start, sentences[-1].end

    def control(name: str, at: int, length: int, new: str) -> Edit:
        return Edit("control", (Span(last, at, at + length),), new, name=name)

    spaces = [at for at in range(1, end) if text[at] == " "]
    near = [at for at in spaces if at > start] or spaces
    if conversation.raw:
        # A completion hangs on its last characters, and its first token is the sink,
        # so no edit at either end is cosmetic.
        near = near[:-1] or spaces[:-1]
        shares = {"early": 0.25, "middle": 0.5, "late": 0.75}
        places = {near[int(share * len(near))]: name for name, share in shares.items() if near}
        return [control(f"a doubled space, {name}", at, 0, " ") for at, name in places.items()]
    stops = text[end - 1] in ".?!。？！" and end - start > 1
    edits = [control("the final stop", end - stops, stops, "" if stops else ".")]
    if near:
        edits.append(control("a doubled space", near[len(near) // 2], 0, " "))
    if (letter := text[start]).swapcase() != letter:
        edits.append(control("the first letter's case", start, 1, letter.swapcase()))
    else:
        edits.append(control("a space before the sentence", start, 0, " "))
    return edits


def _with_text(conversation: Conversation, span: Span, text: str) -> Conversation:
    old = conversation.messages[span.message].content
    return conversation.with_content(span.message, old[: span.start] + text + old[span.end :])


def _moved(conversation: Conversation, span: Span, message: int, offset: int) -> Conversation:
    there, text = conversation.messages[message].content, conversation.quote(span)
    before = " " if there[:offset][-1:].strip() else ""
    after = " " if there[offset:][:1].strip() else ""
    placed = _with_text(conversation, Span(message, offset, offset), before + text + after)
    shift = len(before + text + after) if message == span.message and offset <= span.start else 0
    return placed.without([span._replace(start=span.start + shift, end=span.end + shift)])
