"""Trying each of several wordings on each of several inputs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from heedmap.errors import InputError
from heedmap.progress import SILENT, Reporter
from heedmap.runs.answering import stream_answer
from heedmap.runs.model import Model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.text.inputs import Input

PLACEHOLDER = "{input}"
_NEAR_PLACEHOLDER = re.compile(r"\{\s*inputs?\s*\}", re.IGNORECASE)


class TrialCell(NamedTuple):
    wording: str
    text: str  # of the input

    def conversation(self, frame: Conversation) -> Conversation:
        """The input stands in for the placeholder or, if there is none, is the question.

        `frame` gives the template settings, and a system prompt if the wording is not one.
        """
        if PLACEHOLDER in self.wording:
            return frame.with_text(self.wording.replace(PLACEHOLDER, self.text))
        return frame.with_text(self.text).with_system(self.wording)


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
    """How one wording's replies fared on the inputs that expect something."""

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
    replies: Mapping[TrialCell, Reply] = field(default_factory=dict)

    def reply(self, wording: str, given: Input) -> Reply | None:
        return self.replies.get(TrialCell(wording, given.text))

    def passed(self, wording: str, given: Input) -> bool | None:
        """None until it is answered, and if nothing is expected."""
        reply = self.reply(wording, given)
        return given.passes(reply.answer) if reply else None

    def pass_count(self, wording: str) -> PassCount:
        marks = [self.passed(wording, given) for given in self.inputs if given.expect.strip()]
        return PassCount(marks.count(True), len(marks) - marks.count(None), marks.count(None))

    def cells(self) -> list[TrialCell]:
        """Each once, a wording at a time, so that the engine reads a shared opening once."""
        wordings = filter(str.strip, self.wordings)
        cells = (TrialCell(wording, given.text) for wording in wordings for given in self.inputs)
        return list(dict.fromkeys(cells))


def mistyped_placeholder(wording: str) -> str | None:
    """A near miss such as {Input}, in a wording that lacks the real placeholder."""
    found = PLACEHOLDER not in wording and _NEAR_PLACEHOLDER.search(wording)
    return found[0] if found else None


def stream_reply(
    model: Model, request: Request, cell: TrialCell, reporter: Reporter = SILENT
) -> Iterator[Reply]:
    """The reply as it grows. A prompt that the model cannot read fails only its own cell."""
    frame = request.conversation
    if PLACEHOLDER not in cell.wording and (frame.raw or not model.tokenizer.has_template):
        why = "Plain completion" if frame.raw else model.info.short_name
        yield Reply(error=f"{why} takes no system prompt. Put {PLACEHOLDER} in the wording.")
        return
    asked = replace(request, conversation=cell.conversation(frame))
    try:
        for run in stream_answer(model, asked, replace(reporter, progress=SILENT.progress)):
            yield Reply(run.answer, run.stop != "end")
    except InputError as error:
        yield Reply(error=str(error))
