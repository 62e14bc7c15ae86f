"""Which words steer the answer: hold it fixed, remove each, and see how far the model moves."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from app.ops.batch import Branch
from app.progress import SILENT, Reporter
from app.runs.controls import control_edits, cosmetic_edits
from app.runs.fit import require_fit
from app.runs.model import Model
from app.runs.removals import Parts
from app.runs.rerun import Edit, rerun, taking_out
from app.runs.results import Control, Method, Removal, Steering, Unit
from app.runs.run import Run

MANY_WORDS = 100  # past this, sentences go first
WORDS_IN_STRONG_SENTENCES = 60
VERBS: dict[Method, str] = {"delete": "Removing", "hide": "Hiding"}


def plan_steering(run: Run, by: Unit | None = None, method: Method = "delete") -> Steering:
    """All that will be removed first, with attention and without effects."""
    parts = Parts(run)
    words = parts.units("token" if by == "token" else "word")
    if by == "sentence" or (by is None and len(words) > MANY_WORDS):
        return Steering(by or "word", words, sentences=parts.units("sentence"), method=method)
    groups = () if by == "token" else parts.groups(words)
    return Steering(by or "word", words, groups=groups, method=method)


def with_method(run: Run, method: Method) -> Run:
    """Shows what this method has measured, and keeps the other's results for a change back."""
    measured = [steering for steering in (run.steering, run.other_steering) if steering]
    shown = next((steering for steering in measured if steering.method == method), None)
    other = next((steering for steering in measured if steering.method != method), None)
    return run if shown is run.steering else replace(run, steering=shown, other_steering=other)


def measure_steering(
    model: Model,
    run: Run,
    by: Unit | None = None,
    reporter: Reporter = SILENT,
    method: Method = "delete",
) -> Iterator[Run]:
    """The run again after each batch, ending with its steering complete."""
    require_fit(model, run, reporter)
    run = with_method(run, method)
    plan = plan_steering(run, by, method)
    if run.steering:
        plan = replace(plan, phrases=run.steering.phrases)
    run = replace(run, steering=plan)
    yield run
    edits = control_edits(model.tokenizer, run.request.prompt)
    first = plan.sentences or plan.words + plan.groups
    verb = VERBS[method]
    label = f"{verb} sentences" if plan.sentences else f"{verb} {plan.unit}s"
    run = yield from _measure(model, run, first, edits, label, reporter)
    assert run.steering
    if plan.sentences and plan.unit == "word":
        words = _in_strongest_sentences(run.steering)
        groups = Parts(run).groups(words)
        run = replace(run, steering=replace(run.steering, groups=groups))
        run = yield from _measure(model, run, words + groups, {}, f"{verb} words", reporter)
    assert run.steering
    yield replace(run, steering=replace(run.steering, complete=True))


def measure_phrase(
    model: Model, run: Run, phrase: Removal, reporter: Reporter = SILENT, method: Method = "delete"
) -> Run:
    require_fit(model, run, reporter)
    run = with_method(run, method)
    steering = run.steering or plan_steering(run, method=method)
    left_out = (word for word in steering.words if word.key == phrase.key and not word.effect)
    if word := next(left_out, None):
        phrase = word  # a word that a long prompt left out is filled in, not listed twice
    else:
        others = tuple(other for other in steering.phrases if other.key != phrase.key)
        steering = replace(steering, phrases=(*others, phrase))
    run = replace(run, steering=steering)
    edits = {} if steering.controls else control_edits(model.tokenizer, run.request.prompt)
    label = f"{VERBS[method]} the phrase"
    return [run, *_measure(model, run, [phrase], edits, label, reporter)][-1]


def estimate_steering(model: Model, run: Run, by: Unit | None = None) -> float:
    """Seconds, without tokenising: on average a removal shares half of the typed tokens."""
    plan = plan_steering(run, by)
    count = len(plan.sentences or plan.words + plan.groups) + len(
        cosmetic_edits(run.request.prompt)
    )
    if plan.sentences and plan.unit == "word":
        count += WORDS_IN_STRONG_SENTENCES * 5 // 4  # with their groups
    return estimate_reruns(model, run, count, 0.5)


def estimate_reruns(model: Model, run: Run, count: int, shared_share: float) -> float:
    typed = [index for index, token in enumerate(run.tokens) if token.role == "prompt"] or [0]
    shared = typed[int(shared_share * (len(typed) - 1))]
    return count * model.estimate_seconds([Branch(run.base.inputs[shared:], shared)])


def _measure(
    model: Model,
    run: Run,
    removals: Sequence[Removal],
    edits: dict[str, str],
    label: str,
    reporter: Reporter,
) -> Generator[Run, None, Run]:
    """Controls go first, so that every word arrives with its verdict."""
    steering, prompt = run.steering, run.request.prompt
    assert steering
    changes: list[Edit] = [replace(prompt, text=text) for text in edits.values()]
    changes += [taking_out(run, [removal]) for removal in removals]
    names = list(edits)
    for effects in rerun(model, run, changes, label, reporter):
        controls = [Control(names[at], effect) for at, effect in effects.items() if at < len(names)]
        measured = {
            removal: replace(removal, effect=effects[at])
            for at, removal in enumerate(removals, len(names))
            if at in effects
        }
        steering = replace(updated(steering, measured), controls=(*steering.controls, *controls))
        run = replace(run, steering=steering)
        yield run
    return run


def updated(steering: Steering, changes: dict[Removal, Removal]) -> Steering:
    def swap(removals: tuple[Removal, ...]) -> tuple[Removal, ...]:
        return tuple(changes.get(removal, removal) for removal in removals)

    return replace(
        steering,
        words=swap(steering.words),
        sentences=swap(steering.sentences),
        groups=swap(steering.groups),
        phrases=swap(steering.phrases),
    )


def _in_strongest_sentences(steering: Steering) -> tuple[Removal, ...]:
    chosen: list[Removal] = []
    for sentence in sorted(steering.sentences, key=lambda sentence: -(sentence.kl or 0)):
        inside = [w for w in steering.words if sentence.overlaps(w.source, *w.spans[0])]
        if chosen and len(chosen) + len(inside) > WORDS_IN_STRONG_SENTENCES:
            break
        chosen += inside
    return tuple(chosen)
