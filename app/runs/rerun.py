"""Reading a run's answer again, after other prompts or with parts of its own hidden."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from heedmap.engine.experiments import Base, Effect, score_branches
from heedmap.ops.batch import Branch
from heedmap.progress import Reporter
from heedmap.runs.model import Model
from heedmap.runs.removals import tokens_of
from heedmap.runs.results import Method, Removal
from heedmap.runs.run import Run
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation, Spans


@dataclass(frozen=True)
class Hiding:
    spans: Spans


Edit = Conversation | Hiding


def taking_out(run: Run, parts: Sequence[Removal], method: Method) -> Edit:
    spans = tuple(span for part in parts for span in part.spans)
    return Hiding(spans) if method == "hide" else run.request.conversation.without(spans)


def rerun(
    model: Model, run: Run, edits: Sequence[Edit], label: str, reporter: Reporter
) -> Iterator[dict[int, Effect]]:
    """Effects by the edit's index, a batch at a time.

    A prompt with no token left, or with no room left for the answer, gets none.
    """
    base = run.base
    # Removing either of two equal neighbours gives one branch, which is run once.
    indexes: dict[Branch, list[int]] = {}
    for index, edit in enumerate(edits):
        reporter.check()
        if branch := _branch(model, run, base, edit):
            indexes.setdefault(branch, []).append(index)
    distinct = list(indexes)
    if not distinct:
        return
    # A word near the start costs more than one near the end, so progress is counted in work.
    work = list(accumulate(model.engine.costs.work(one, len(base.answer)) for one in distinct))
    reporter.progress(label, 0, work[-1])
    batches = score_branches(model.engine, base, distinct, reporter.check)
    done = 0
    for effects in batches:
        scored = distinct[done : done + len(effects)]
        done += len(effects)
        reporter.progress(label, work[done - 1], work[-1])
        pairs = zip(scored, effects, strict=True)
        yield {index: effect for branch, effect in pairs for index in indexes[branch]}


def rerun_all(
    model: Model, run: Run, edits: Sequence[Edit], label: str, reporter: Reporter
) -> list[Effect | None]:
    effects: dict[int, Effect] = {}
    for batch in rerun(model, run, edits, label, reporter):
        effects |= batch
    return [effects.get(index) for index in range(len(edits))]


def estimate_reruns(model: Model, run: Run, count: int, shared_share: float) -> float:
    """Seconds for reruns that each share this much of the typed tokens with the run."""
    typed = [index for index, token in enumerate(run.tokens) if token.role == "prompt"] or [0]
    shared = typed[int(shared_share * (len(typed) - 1))]
    branch = Branch(run.base.inputs[shared:], shared)
    return count * model.estimate_seconds([branch], len(run.predictions))


def _branch(model: Model, run: Run, base: Base, edit: Edit) -> Branch | None:
    if isinstance(edit, Hiding):
        return base.hiding(tokens_of(run, edit.spans))
    ids = prompt_ids(model.tokenizer, edit)
    room = model.engine.config.token_limit - len(base.answer)
    return base.branch(ids) if 0 < len(ids) <= room else None
