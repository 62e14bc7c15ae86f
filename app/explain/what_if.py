"""What-ifs: edits that the user names, each with the answer that the model then writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from heedmap.errors import InputError
from heedmap.explain.ablate import ablate, ablations, estimate_fresh
from heedmap.explain.edits import Edit
from heedmap.explain.parts import Part
from heedmap.model.config import Head
from heedmap.progress import SILENT, Reporter
from heedmap.runs.alignment import parting
from heedmap.runs.fit import require_fit
from heedmap.runs.fresh import Answer
from heedmap.runs.measurement import Measurement, require
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.wording import head_names, quoted


@dataclass(frozen=True)
class WhatIf(Measurement[bool]):
    """Its result only says that it was asked. The answer is in the run's ablations."""

    change: str
    edit: Edit

    name = "what_if"
    label = "Answering afresh"
    result_type = bool

    @classmethod
    def without(cls, part: Part) -> Self:
        return cls(f"Without {quoted(part.text)}", Edit.without(part.spans))

    @classmethod
    def swapping(cls, part: Part, other: str) -> Self:
        change = f"With {quoted(other)} for {quoted(part.text)}"
        return cls(change, Edit.replacing(part.spans, other))

    @classmethod
    def with_heads(cls, off: frozenset[Head]) -> Self:
        change = f"With {head_names(off)} knocked out" if off else "With every head on"
        return cls(change, Edit.with_heads_off(off))

    def answer(self, run: Run) -> Answer:
        return ablations(run)[self.edit].fresh or Answer()

    def prompt(self, run: Run) -> str:
        return self.edit.apply(run.request.conversation).text

    def parts_at(self, run: Run) -> int | None:
        """The first answer token that differs."""
        return parting(run.answer_tokens, self.answer(run).tokens)

    def measure(self, model: Model, run: Run, reporter: Reporter = SILENT) -> Iterator[Run]:
        require_fit(model, run, reporter)
        if not self.prompt(run).strip():
            raise InputError(f"{self.change} the prompt is empty. Try another word.")
        *_, run = ablate(
            model, run, [self.edit], reporter, self.label, fresh=run.request.max_tokens
        )
        if error := self.answer(run).error:
            raise InputError(error)
        yield run.with_result(self, True)

    def estimate(self, model: Model, run: Run) -> float:
        return estimate_fresh(model, run, 1)

    def validate(self, run: Run, result: bool) -> None:
        require(ablations(run)[self.edit].fresh is not None, "its answer is missing")


def what_ifs(run: Run) -> list[WhatIf]:
    """Newest last."""
    return [key for key, asked in run.results.items() if isinstance(key, WhatIf) and asked]
