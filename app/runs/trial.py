"""Trying each of several wordings on each of several inputs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from app.errors import InputError
from app.progress import SILENT, Reporter
from app.runs.answering import stream_answer
from app.runs.model import Model
from app.runs.run import Request
from app.text.conversation import Conversation
from app.text.inputs import Input

PLACEHOLDER = "{input}"
_NEAR_PLACEHOLDER = re.compile(r"\{\s*inputs?\s*\}", re.IGNORECASE)
_CHAT = Conversation.of("")


@dataclass(frozen=True)
class Reply:
    """What one wording gave for one input."""

    answer: str = ""
    cut_off: bool = False  # the model had more to say
    error: str = ""  # why there is no answer

    @property
    def shown(self) -> str:
        if self.error:
            return f"(no answer: {self.error})"
        return self.answer.strip() + ("…" if self.cut_off else "") or "(an empty answer)"


@dataclass(frozen=True)
class PassCount:
    """Of one wording's replies to the inputs that expect something."""

    passed: int
    judged: int
    waiting: int

    def __str__(self) -> str:
        if not self.judged:
            return ""
        so_far = " so far" if self.waiting else ""
        return f"{self.passed:,} of {self.judged:,} passed{so_far}"


@dataclass(frozen=True)
class Trial:
    wordings: tuple[str, ...]
    inputs: tuple[Input, ...]
    frame: Conversation = _CHAT  # its template settings and system prompt serve every cell
    replies: Mapping[Conversation, Reply] = field(default_factory=dict)

    def conversation(self, wording: str, given: Input) -> Conversation:
        """The input stands in for the placeholder or, if there is none, is the question."""
        if PLACEHOLDER in wording:
            return self.frame.with_text(wording.replace(PLACEHOLDER, given.text))
        return self.frame.with_text(given.text).with_system(wording)

    def reply(self, wording: str, given: Input) -> Reply | None:
        return self.replies.get(self.conversation(wording, given))

    def passed(self, wording: str, given: Input) -> bool | None:
        """None until it is answered, and if nothing is expected."""
        reply = self.reply(wording, given)
        return reply and given.passes(reply.answer)

    def pass_count(self, wording: str) -> PassCount:
        marks = [self.passed(wording, given) for given in self.inputs if given.expect.strip()]
        return PassCount(marks.count(True), len(marks) - marks.count(None), marks.count(None))

    def cells(self) -> list[Conversation]:
        """Each once, a wording at a time, so that the engine reads a shared opening once."""
        pairs = ((wording, given) for wording in self.wordings for given in self.inputs)
        return list(dict.fromkeys(self.conversation(*pair) for pair in pairs))


def mistyped_placeholder(wording: str) -> str | None:
    """Such as {Input}, in a wording that lacks the real one."""
    found = PLACEHOLDER not in wording and _NEAR_PLACEHOLDER.search(wording)
    return found[0] if found else None


def stream_reply(model: Model, request: Request, reporter: Reporter = SILENT) -> Iterator[Reply]:
    """The reply as it grows. A prompt that the model cannot read fails only its own cell."""
    conversation = request.conversation
    if conversation.system and (conversation.raw or not model.tokenizer.has_template):
        why = "Plain completion" if conversation.raw else model.info.short_name
        yield Reply(error=f"{why} takes no system prompt. Put {PLACEHOLDER} in the wording.")
        return
    try:
        for run in stream_answer(model, request, replace(reporter, progress=SILENT.progress)):
            yield Reply(run.answer, run.stop != "end")
    except InputError as error:
        yield Reply(error=str(error))
