"""Two wordings: where they differ, and how far the change moves the answer."""

from dataclasses import dataclass, replace
from functools import cached_property

from heedmap.engine.experiments import Effect
from heedmap.progress import SILENT, Reporter
from heedmap.runs.alignment import MergedPlace, common_subsequence, merge, parting
from heedmap.runs.answering import answer
from heedmap.runs.controls import control_edits
from heedmap.runs.differences import Difference, differences, framing_differences
from heedmap.runs.fit import require_fit
from heedmap.runs.model import Model
from heedmap.runs.removals import Parts
from heedmap.runs.rerun import estimate_reruns, rerun_all
from heedmap.runs.results import Control, noise_floor
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans

_USUAL_CONTROLS = 4
_MOST_TRIED = 12  # with more differences than this, a wording was rewritten and not edited


@dataclass(frozen=True, eq=False)
class TriedDifference:
    """What one of several differences does to the answer by itself."""

    difference: Difference
    effect: Effect


@dataclass(frozen=True, eq=False)
class CrossReading:
    """The other wording, read over one wording's answer."""

    run: Run
    shift: Effect  # KL(own wording ‖ other wording)
    deletion: Effect | None  # of plainly deleting the changed words; None if there are none
    noise_floor: float
    controls: tuple[Control, ...] = ()
    tried: tuple[TriedDifference, ...] = ()


@dataclass(frozen=True, eq=False)
class Comparison:
    a: Run  # each with its own answer
    b: Run
    over_a: CrossReading
    over_b: CrossReading

    def swapped(self) -> "Comparison":
        return Comparison(self.b, self.a, self.over_b, self.over_a)

    @cached_property
    def alignment(self) -> list[tuple[int, int]]:
        """The indexes of matching template and prompt tokens."""
        return common_subsequence(self.a.base.prompt, self.b.base.prompt)

    @cached_property
    def places(self) -> list[MergedPlace]:
        """Both prompts' tokens on one axis."""
        return merge(self.alignment, self.a.prompt_length, self.b.prompt_length)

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
    over_a = comparison.over_a
    deletion = {"Changed words deleted": over_a.deletion.total} if over_a.deletion else {}
    return {"A to B": over_a.shift.total, **deletion, "Noise floor": over_a.noise_floor}


def estimate_comparing(model: Model, a: Run, b: Run) -> float:
    """Each wording is read over the other's answer, and rerun for the shift and each yardstick."""
    count = 3 + _USUAL_CONTROLS + len(_to_try(a, b))
    return sum(estimate_reruns(model, run, count, 0.5) for run in (a, b))


def changed_words(a: Run, b: Run) -> tuple[Spans, Spans]:
    """A word can match only in its own kind of message: the prompt, or one of the same role."""
    words = [Parts(run).units("word") for run in (a, b)]
    keys = (
        [(run.request.conversation.source(word.message), word.text) for word in own]
        for run, own in zip((a, b), words, strict=True)
    )
    pairs = common_subsequence(*keys)

    def unmatched(side: int) -> Spans:
        matched = {pair[side] for pair in pairs}
        return tuple(word.spans[0] for at, word in enumerate(words[side]) if at not in matched)

    return unmatched(0), unmatched(1)


def _cross(model: Model, own: Run, other: Run, changed: Spans, reporter: Reporter) -> CrossReading:
    crossed = other
    if own.base.answer != other.base.answer:
        crossed = answer(model, replace(other.request, answer=own.base.answer), reporter)

    prompt = own.request.conversation
    controls = own.steering.controls if own.steering else ()
    edits = {} if controls else control_edits(model.tokenizer, prompt)
    singly = _to_try(own, other)
    prompts = [other.request.conversation, prompt.without(changed), *edits.values()]
    prompts += [difference.applied_to(prompt) for difference in singly]
    shift, deletion, *rest = rerun_all(model, own, prompts, "Comparing", reporter)
    assert shift, "the other wording was just read with this answer, so it fits"
    noise, alone = zip(edits, rest, strict=False), zip(singly, rest[len(edits) :], strict=True)
    controls += tuple(Control(name, effect) for name, effect in noise if effect)
    floor = noise_floor(controls, list(range(len(own.predictions))))
    tried = tuple(TriedDifference(difference, effect) for difference, effect in alone if effect)
    return CrossReading(crossed, shift, deletion if changed else None, floor, controls, tried)


def _to_try(own: Run, other: Run) -> tuple[Difference, ...]:
    """A lone difference needs no rerun of its own: it is the whole shift."""
    wordings = own.request.conversation, other.request.conversation
    found = differences(*wordings)
    return found if 1 < len(found) <= _MOST_TRIED and not framing_differences(*wordings) else ()
