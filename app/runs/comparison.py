"""Two wordings: where they differ, and how far the change moves the answer."""

from dataclasses import dataclass, replace
from functools import cached_property

from app.engine.experiments import Effect
from app.progress import SILENT, Reporter
from app.runs.alignment import common_subsequence, parting
from app.runs.answering import answer
from app.runs.controls import control_edits
from app.runs.fit import require_fit
from app.runs.model import Model
from app.runs.rerun import rerun_all
from app.runs.results import Control, Spans, noise_floor
from app.runs.run import Run
from app.text.words import Span, find_words, remove_spans


@dataclass(frozen=True, eq=False)
class Crossing:
    """The other wording, read over one wording's answer."""

    run: Run
    shift: Effect  # KL(own wording ‖ other wording)
    deletion: Effect | None  # of plainly deleting the changed words; None if there are none
    noise_floor: float


@dataclass(frozen=True, eq=False)
class Comparison:
    a: Run  # each with its own answer
    b: Run
    over_a: Crossing
    over_b: Crossing

    def swapped(self) -> "Comparison":
        return Comparison(self.b, self.a, self.over_b, self.over_a)

    @cached_property
    def alignment(self) -> list[tuple[int, int]]:
        """The indexes of matching template and prompt tokens."""
        return common_subsequence(self.a.base.prompt, self.b.base.prompt)

    @cached_property
    def changed(self) -> tuple[Spans, Spans]:
        """The words that only A has, and those that only B has."""
        return changed_words(self.a, self.b)

    @property
    def parts_at(self) -> int | None:
        return parting(self.a.answer_tokens, self.b.answer_tokens)


def compare(model: Model, a: Run, b: Run, reporter: Reporter = SILENT) -> Comparison:
    require_fit(model, a, reporter)
    require_fit(model, b, reporter)
    only_a, only_b = changed_words(a, b)
    return Comparison(
        a, b, _cross(model, a, b, only_a, reporter), _cross(model, b, a, only_b, reporter)
    )


def shifts(comparison: Comparison) -> dict[str, float]:
    """The shift from A to B, beside the yardsticks that say whether it is large."""
    crossing = comparison.over_a
    deletion = {"Changed words deleted": crossing.deletion.total} if crossing.deletion else {}
    return {"A to B": crossing.shift.total, **deletion, "Noise floor": crossing.noise_floor}


def changed_words(a: Run, b: Run) -> tuple[Spans, Spans]:
    sides = _words(a), _words(b)
    pairs = common_subsequence(*([word.text for word in words] for words in sides))

    def unmatched(side: int) -> Spans:
        matched = {pair[side] for pair in pairs}
        return tuple((w.start, w.end) for at, w in enumerate(sides[side]) if at not in matched)

    return unmatched(0), unmatched(1)


def _words(run: Run) -> list[Span]:
    spans = [(token.start, token.end) for token in run.tokens if token.source == "prompt"]
    return find_words(run.request.prompt.text, spans)


def _cross(model: Model, own: Run, other: Run, changed: Spans, reporter: Reporter) -> Crossing:
    crossed = other
    if own.base.answer != other.base.answer:
        crossed = answer(model, replace(other.request, answer=own.base.answer), reporter)

    prompt = own.request.prompt
    controls = own.steering.controls if own.steering else ()
    edits = {} if controls else control_edits(model.tokenizer, prompt)
    texts = [remove_spans(prompt.text, changed), *edits.values()]
    prompts = [other.request.prompt, *(replace(prompt, text=text) for text in texts)]
    shift, deletion, *noise = rerun_all(model, own, prompts, "Comparing", reporter)
    assert shift, "the other wording was just read with this answer, so it fits"
    controls += tuple(Control(n, effect) for n, effect in zip(edits, noise, strict=True) if effect)
    floor = noise_floor(controls, list(range(len(own.guesses))))
    return Crossing(crossed, shift, deletion if changed else None, floor)
