"""Two wordings: where they differ, and how far the change moves the answer."""

from dataclasses import dataclass, replace
from functools import cached_property

from heedmap.explain.ablate import ABLATIONS, Ablations, Held, ablate, ablations, estimate_reruns
from heedmap.explain.differences import Difference, differences, framing_differences
from heedmap.explain.edits import UNCHANGED, Edit, control_edits
from heedmap.explain.parts import Parts
from heedmap.explain.point import Point, point_of, with_point
from heedmap.explain.verdict import Judge, Outcome, Subject
from heedmap.explain.why import put_to_the_test
from heedmap.progress import SILENT, Reporter
from heedmap.runs.alignment import MergedPlace, common_subsequence, merge, parting
from heedmap.runs.answering import answer, last
from heedmap.runs.fit import require_fit
from heedmap.runs.model import Model
from heedmap.runs.run import Run
from heedmap.text.conversation import Spans

_USUAL_CONTROLS = 3
_MOST_TRIED = 12  # with more differences than this, a wording was rewritten and not edited


@dataclass(frozen=True, eq=False)
class CrossReading:
    """The other wording, read over one wording's answer."""

    run: Run
    point: Point  # of that answer
    ablations: Ablations  # of its own wording, among them the edit that makes it the other


@dataclass(frozen=True)
class ChangeAlone:
    """What one of several differences does to A's point by itself."""

    difference: Difference
    outcome: Outcome
    share: float  # of the effect of all together


@dataclass(frozen=True, eq=False)
class Pair:
    """Two runs side by side: of two wordings, or of two models."""

    a: Run  # each with its own answer
    b: Run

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

    @property
    def identity(self) -> object:
        """It stays the same while more is measured on the two runs."""
        return self

    @property
    def crossed(self) -> Run | None:
        """B, read over A's answer, where that has been done."""
        return None

    @property
    def maps_agree(self) -> bool:
        """Whether each head of one has its like in the other, and reads the same kind of tokens."""
        return True


@dataclass(frozen=True, eq=False)
class Comparison(Pair):
    over_a: CrossReading
    over_b: CrossReading

    def swapped(self) -> "Comparison":
        return Comparison(self.b, self.a, self.over_b, self.over_a)

    @property
    def identity(self) -> object:
        return self.over_a

    @property
    def crossed(self) -> Run:
        return self.over_a.run

    @cached_property
    def differences(self) -> tuple[Difference, ...]:
        return differences(self.a.request.conversation, self.b.request.conversation)

    @cached_property
    def judge(self) -> Judge:
        """The one that `why` uses for A."""
        return Judge(self.a, self.over_a.point.subject(self.a), self.over_a.ablations)

    @cached_property
    def outcome(self) -> Outcome | None:
        """What B's wording does to the point of A's answer."""
        return self.judge.outcome(Edit.rewriting(self.b.request.conversation))

    @cached_property
    def changes(self) -> tuple[ChangeAlone, ...]:
        """Where several differences were each tried alone: the strongest first."""
        whole = self.outcome.effect if self.outcome else 0
        tried = ((each, self.judge.outcome(edit)) for each, edit in _singly(self.a, self.b).items())
        found = (ChangeAlone(each, own, own.effect / (whole or 1)) for each, own in tried if own)
        return tuple(sorted(found, key=lambda each: -each.share))

    @property
    def shift(self) -> Held:
        """A's answer, read under B."""
        held = self.over_a.ablations[Edit.rewriting(self.b.request.conversation)].held
        assert held
        return held

    @property
    def deletion(self) -> Held | None:
        """A's answer, read with A's changed words plainly deleted."""
        return (
            self.over_a.ablations[Edit.without(self.changed[0])].held if self.changed[0] else None
        )

    @property
    def noise_floor(self) -> float:
        """For the KL over all of A's answer."""
        every_token = Subject(tuple(range(len(self.a.predictions))))
        return Judge(self.a, every_token, self.over_a.ablations).noise_floor


def compare(model: Model, a: Run, b: Run, reporter: Reporter = SILENT) -> Comparison:
    require_fit(model, a, reporter)
    require_fit(model, b, reporter)
    only_a, only_b = changed_words(a, b)
    return Comparison(
        a, b, _cross(model, a, b, only_a, reporter), _cross(model, b, a, only_b, reporter)
    )


def shifts(comparison: Comparison) -> dict[str, float]:
    """The shift from A to B, beside the yardsticks that say whether it is large."""
    deletion = comparison.deletion
    return {
        "A to B": float(comparison.shift.kl.sum()),
        **({"Changed words deleted": float(deletion.kl.sum())} if deletion else {}),
        "Noise floor": comparison.noise_floor,
    }


def estimate_comparing(model: Model, a: Run, b: Run) -> float:
    """Each wording is read over the other's answer, and rerun for the shift and each yardstick."""
    count = 3 + _USUAL_CONTROLS + len(_singly(a, b))
    return sum(estimate_reruns(model, run, count, 0.5) for run in (a, b))


def changed_words(a: Run, b: Run) -> tuple[Spans, Spans]:
    """A word can match only in its own kind of message: the prompt, or one of the same role."""
    words = [Parts(run).units("word") for run in (a, b)]
    keys = (
        [f"{run.request.conversation.source(word.message)} {word.text}" for word in own]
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

    own, label = with_point(model, own, reporter), "Comparing"
    subject, into_other = point_of(own).subject(own), Edit.rewriting(other.request.conversation)
    controls = control_edits(own.request.conversation)
    whole = [UNCHANGED, *controls, into_other, Edit.without(changed)]
    own = last(ablate(model, own, whole, reporter, label, range(len(own.predictions))))
    edits = [into_other, *_singly(own, other).values()]
    own = last(put_to_the_test(model, own, subject, edits, reporter, label))
    if written := Judge(other, Subject.whole(other)).own:
        cache = ablations(own)
        own = own.with_result(ABLATIONS, cache.updated([replace(cache[into_other], fresh=written)]))
    else:  # The other's answer was given, and says nothing of what the model would write.
        tokens = Judge(own, subject).fresh_tokens
        own = last(ablate(model, own, [into_other], reporter, label, fresh=tokens))
    return CrossReading(crossed, point_of(own), ablations(own))


def _singly(own: Run, other: Run) -> dict[Difference, Edit]:
    """A lone difference needs no rerun of its own: it is the whole shift."""
    wordings = own.request.conversation, other.request.conversation
    found = differences(*wordings)
    if not 1 < len(found) <= _MOST_TRIED or framing_differences(*wordings):
        return {}
    return {each: Edit.rewriting(each.applied_to(wordings[0])) for each in found}
