"""Letting the model answer afresh after a change, and finding where the answers part."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from heedmap.errors import InputError
from heedmap.model.config import Head
from heedmap.progress import Reporter
from heedmap.runs.alignment import parted, parting
from heedmap.runs.answering import answer, estimate_reading
from heedmap.runs.measurement import Json, Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.removals import Parts, require_in_prompt
from heedmap.runs.results import Removal
from heedmap.runs.run import Request, Run
from heedmap.text.conversation import Conversation
from heedmap.text.table import Table
from heedmap.text.tokenizer import Token
from heedmap.text.wording import head_names, quoted


@dataclass(frozen=True)
class WhatIf:
    """The answer that the model writes afresh after a change."""

    change: str
    prompt: str  # the last message
    answer: str
    answer_tokens: tuple[Token, ...]
    parts_at: int | None = None  # the first answer token that differs
    conversation: Conversation | None = None  # the first release did not save it


@dataclass(frozen=True)
class WhatIfs(Measurement[tuple[WhatIf, ...]]):
    """Holds every fresh answer of a run, newest last. `AnswerAfresh` adds them."""

    name = "what_ifs"
    result_type = tuple[WhatIf, ...]

    def report(self, run: Run, result: tuple[WhatIf, ...], chosen: Sequence[int]) -> Json:
        names = "change", "prompt", "answer", "parts_at"
        return {self.name: [{name: getattr(each, name) for name in names} for each in result]}

    def tables(self, run: Run, result: tuple[WhatIf, ...], chosen: Sequence[int]) -> list[Table]:
        return [
            Table(
                f"{each.change}:",
                text=parted(each.answer_tokens, each.answer, each.parts_at),
                notes=("The answer is the same.",) if each.parts_at is None else (),
            )
            for each in result
        ]

    def validate(self, run: Run, result: tuple[WhatIf, ...]) -> None:
        for each in result:
            inside = [0 <= t.start <= t.end <= len(each.answer) for t in each.answer_tokens]
            parts_inside = 0 <= (each.parts_at or 0) <= len(inside)
            require(any(inside) and all(inside) and parts_inside, "a token lies outside its answer")


WHAT_IFS = WhatIfs()


@dataclass(frozen=True)
class AnswerAfresh(Measurement[tuple[WhatIf, ...]]):
    change: str
    request: Request

    name = "afresh"
    label = "Answering afresh"

    @classmethod
    def without(cls, run: Run, removal: Removal) -> Self:
        shorter = run.request.conversation.without(removal.spans)
        return cls(f"Without {quoted(removal.text)}", replace(run.request, conversation=shorter))

    @classmethod
    def swapping(cls, run: Run, removal: Removal, other: str) -> Self:
        text = run.request.conversation.messages[removal.message].content
        for _, start, end in reversed(removal.spans):
            text = text[:start] + other + text[end:]
        swapped = run.request.conversation.with_content(removal.message, text)
        change = f"With {quoted(other)} for {quoted(removal.text)}"
        return cls(change, replace(run.request, conversation=swapped))

    @classmethod
    def with_heads(cls, run: Run, off: frozenset[Head]) -> Self:
        change = f"With {head_names(off)} knocked out" if off else "With every head on"
        return cls(change, replace(run.request, heads_off=off))

    @property
    def key(self) -> WhatIfs:
        return WHAT_IFS

    def compute(self, model: Model, run: Run, reporter: Reporter) -> Iterator[tuple[WhatIf, ...]]:
        asked = self._conversation()
        fresh = answer(model, replace(self.request, answer=None), reporter)
        parts_at = parting(run.answer_tokens, fresh.answer_tokens)
        what_if = WhatIf(
            self.change, asked.text, fresh.answer, fresh.answer_tokens, parts_at, asked
        )
        yield (*(other for other in run.result(self) or () if not self._made(other)), what_if)

    def estimate(self, model: Model, run: Run) -> float:
        """Reading the changed prompt, then an answer as long and as slow as this one."""
        self._conversation()
        writing = model.engine.costs.decoding_seconds(len(run.predictions))
        return estimate_reading(model, self.request) + writing

    def is_done(self, run: Run) -> bool:
        return any(map(self._made, run.result(self) or ()))

    @classmethod
    def check_options(cls, options: Namespace, conversation: Conversation) -> None:
        for text in (*options.without, *(old for old, _ in options.swap)):
            require_in_prompt(conversation, text)

    @classmethod
    def asked(cls, options: Namespace, run: Run) -> Iterator[Self]:
        for text in options.without:
            yield cls.without(run, Parts(run).find(text))
        for old, new in options.swap:
            yield cls.swapping(run, Parts(run).find(old), new)
        if run.request.heads_off and run.stop != "given":
            yield cls.with_heads(run, frozenset())

    def _conversation(self) -> Conversation:
        if not self.request.conversation.text.strip():
            raise InputError(f"{self.change} the prompt is empty. Try another word.")
        return self.request.conversation

    def _made(self, what_if: WhatIf) -> bool:
        return (what_if.change, what_if.prompt) == (self.change, self.request.conversation.text)
