"""What the window can measure on a finished run, and how long each would take."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from app.engine.engine import common_prefix
from app.measurements import deep, heads, lens, steering, what_if
from app.ops.batch import Branch
from app.progress import Reporter
from app.runs.controls import cosmetic_edits
from app.runs.model import Model
from app.runs.removals import Parts, tokens_of
from app.runs.results import Method, Removal, Unit
from app.runs.run import Request, Run
from app.text.chat import encode_prompt
from app.text.template import Source


@dataclass(frozen=True)
class Measurement:
    name: str
    label: str
    work: Callable[[Model, Run, Reporter], Iterable[Run]]
    estimate: Callable[[Model, Run], float] | None = None
    is_done: Callable[[Run], bool] = lambda run: False
    has_panel: bool = True  # to show its estimate in; without one, a message does


HEADS = Measurement(
    "heads",
    "Knocking out every head",
    heads.measure_heads,
    heads.estimate_heads,
    lambda run: bool(run.heads and run.heads.complete),
)
ROLES = Measurement(
    "roles",
    "Probing heads",
    lambda model, run, reporter: [replace(run, roles=heads.measure_roles(model, reporter))],
    is_done=lambda run: run.roles is not None,
)
LENS = Measurement(
    "lens",
    "Reading every layer",
    lambda model, run, reporter: [lens.measure_lens(model, run, reporter)],
    lens.estimate_lens,
    lambda run: run.lens is not None,
)
DEEP = Measurement(
    "deep",
    "Removing random subsets",
    lambda model, run, reporter: [deep.measure_deep(model, run, reporter)],
    deep.estimate_deep,
    lambda run: bool(run.steering and run.steering.deep),
)
EVERY_HEAD_ON = Measurement(
    "what if",
    "Answering with every head on",
    lambda model, run, reporter: [what_if.answer_with_heads(model, run, frozenset(), reporter)],
    is_done=lambda run: bool(run.what_ifs) or not run.request.heads_off or run.stop == "given",
)


def steering_by(unit: Unit | None, method: Method) -> Measurement:
    return Measurement(
        "steering",
        "Measuring steering",
        lambda model, run, reporter: steering.measure_steering(model, run, unit, reporter, method),
        lambda model, run: steering.estimate_steering(model, run, unit),
        lambda run: bool(run.steering and run.steering.complete),
    )


def phrase(source: Source, start: int, end: int, method: Method) -> Measurement:
    def work(model: Model, run: Run, reporter: Reporter) -> Iterable[Run]:
        selected = Parts(run).phrase(source, start, end)
        yield steering.measure_phrase(model, run, selected, reporter, method)

    def estimate(model: Model, run: Run) -> float:
        controls = () if run.steering else cosmetic_edits(run.request.prompt)
        before = start / max(len(run.request.prompt.text), start, 1) if source == "prompt" else 0
        return steering.estimate_reruns(model, run, 1 + len(controls), before)

    name = f"phrase {source} {start} {end}"
    return Measurement(name, "Measuring the phrase", work, estimate, has_panel=False)


def afresh(removal: Removal, other: str | None = None) -> Measurement:
    """The answer without a word or, given `other`, with that in its place."""

    def work(model: Model, run: Run, reporter: Reporter) -> Iterable[Run]:
        if other is None:
            yield what_if.answer_without(model, run, removal, reporter)
        else:
            yield what_if.answer_with(model, run, removal, other, reporter)

    def estimate(model: Model, run: Run) -> float:
        """Reading the changed prompt, then an answer as long and as slow as this one."""
        writing = len(run.guesses) / (run.timing.tokens_per_second or math.inf)
        first = min(tokens_of(run, removal), default=0)
        return model.estimate_seconds([Branch(run.base.prompt[first:], first)]) + writing

    return Measurement("what if", "Answering afresh", work, estimate, has_panel=False)


def estimate_comparing(model: Model, a: Run, b: Run) -> float:
    """Each wording is read over the other's answer, then rerun for the shift and the deletion."""
    return sum(steering.estimate_reruns(model, run, 3, 0.2) for run in (a, b))


def estimate_reading(model: Model, request: Request) -> float:
    """Seconds until the first token, given what the engine holds already."""
    tokens = encode_prompt(model.tokenizer, request.prompt, model.engine.config.token_limit)
    ids = tuple(token.id for token in tokens)
    shared = min(common_prefix(model.engine.record.ids, ids), len(ids) - 1)
    return model.estimate_seconds([Branch(ids[shared:], shared)])
