"""Reading a run's answer again after other prompts."""

import time
from collections.abc import Iterator, Sequence

from app.analysis.model import Model
from app.analysis.run import Run
from app.engine.experiments import Effect, score_prompts
from app.model.chat import Prompt, prompt_ids
from app.progress import Reporter


def rerun(
    model: Model, run: Run, prompts: Sequence[Prompt], label: str, reporter: Reporter
) -> Iterator[dict[int, Effect]]:
    """Effects by the prompt's index, a batch at a time.

    A prompt with no token left, or with no room left for the answer, gets none.
    """
    base = run.base
    room = model.engine.config.token_limit - len(base.answer)
    # Removing either of two equal neighbours gives one prompt, which is run once.
    indexes: dict[tuple[int, ...], list[int]] = {}
    for index, prompt in enumerate(prompts):
        reporter.check()
        if 0 < len(ids := prompt_ids(model.tokenizer, prompt)) <= room:
            indexes.setdefault(ids, []).append(index)
    distinct = list(indexes)
    if not distinct:
        return
    reporter.progress(label, 0, len(distinct))
    batches = score_prompts(model.engine, base, distinct, reporter.check)
    started = time.perf_counter()
    done = 0
    for effects in batches:
        scored = distinct[done : done + len(effects)]
        done += len(effects)
        reporter.progress(label, done, len(distinct))
        pairs = zip(scored, effects, strict=True)
        yield {index: effect for ids, effect in pairs for index in indexes[ids]}
    model.note_pace(map(base.branch, distinct), time.perf_counter() - started)


def rerun_all(
    model: Model, run: Run, prompts: Sequence[Prompt], label: str, reporter: Reporter
) -> list[Effect | None]:
    effects: dict[int, Effect] = {}
    for batch in rerun(model, run, prompts, label, reporter):
        effects |= batch
    return [effects.get(index) for index in range(len(prompts))]
