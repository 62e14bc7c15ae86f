"""Heedmap's side of the race: the calls that the window makes, with a clock around them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from heedmap.arrays import Floats
from heedmap.diagnostics.race.jobs import ANSWER_TOKENS, RaceJob
from heedmap.diagnostics.race.result import Workload
from heedmap.engine.experiments import Base, score_prompts
from heedmap.errors import Check
from heedmap.explain.steering import Steer
from heedmap.explain.why import WhyQuestion
from heedmap.model.weights import count_weights
from heedmap.progress import Reporter
from heedmap.runs.answering import last, stream_answer
from heedmap.runs.fresh import stream_answers
from heedmap.runs.model import Model
from heedmap.runs.run import Request, Run
from heedmap.text.conversation import Conversation


@dataclass(frozen=True, eq=False)
class TimedAnswer:
    run: Run
    reads: list[Floats]  # for each token, as delivered: [layer, head, key]
    first_token_seconds: float
    tokens_per_second: float


def answer(
    model: Model,
    prompt: Conversation,
    check: Check,
    on_text: Callable[[str], None] = lambda text: None,
) -> TimedAnswer:
    """Answer a prompt, and time that.

    From the prompt's text. Whatever the engine still holds of an earlier one is reused.
    """
    reads, arrivals = [], []
    started = time.perf_counter()
    for run in stream_answer(model, Request(prompt, ANSWER_TOKENS), Reporter(check=check)):
        if run.newest_read is not None:
            arrivals.append(time.perf_counter())
            reads.append(run.newest_read)
            on_text(run.answer)
    pace = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
    return TimedAnswer(run, reads, arrivals[0] - started, pace)


def answer_many(model: Model, prompts: Sequence[Conversation], check: Check) -> float:
    """Answer tokens a second, from the prompts' text to the last answer's."""
    model.engine.forget()
    requests = [Request(prompt, ANSWER_TOKENS) for prompt in prompts]
    started = time.perf_counter()
    answers = stream_answers(model, requests, Reporter(check=check))
    return sum(len(answer.tokens) for _, answer in answers) / (time.perf_counter() - started)


def steer(model: Model, run: Run, job: RaceJob, check: Check) -> tuple[float, Floats]:
    """The seconds that the job's removals took, and the KL of each."""
    started = time.perf_counter()
    batches = score_prompts(model.engine, run.base, job.removals, check)
    totals = np.array([effect.total for effects in batches for effect in effects], np.float32)
    return time.perf_counter() - started, totals


def edit(model: Model, job: RaceJob, check: Check) -> dict[str, float]:
    """Seconds from a changed word to every word's steering, with the cache as it was left."""
    started = time.perf_counter()
    edited = answer(model, job.edited, check)
    answered = time.perf_counter()
    Steer(afresh=False).finish(model, edited.run, Reporter(check=check))
    finished = time.perf_counter()
    return {
        "edit_first_token": edited.first_token_seconds,
        "edit_steering": finished - answered,
        "edit": finished - started,
    }


def explain(model: Model, job: RaceJob, before: Run, check: Check) -> dict[str, float]:
    """Seconds from a changed word to its causes, with the answer from `before` as a draft."""
    reporter, seconds = Reporter(check=check), dict[str, float]()
    started = time.perf_counter()
    run = last(
        stream_answer(model, Request(job.edited, ANSWER_TOKENS), reporter, before.base.answer)
    )
    seconds["edit_answer"] = time.perf_counter() - started
    question = WhyQuestion()
    for fuller in question.measure(model, run, reporter):
        if (
            "edit_ranking" not in seconds
            and (finding := question.finding(fuller))
            and finding.listed
        ):
            seconds["edit_ranking"] = time.perf_counter() - started
    return seconds | {"edit_checked": time.perf_counter() - started}


def workload(model: Model, job: RaceJob) -> Workload:
    """The work that the race's passes hold.

    Only multiplications by weights are counted; attention adds little at this length.
    """
    config = model.engine.config
    head = config.vocabulary * config.width
    feed = config.mlp_width * (3 if config.gated else 2)
    layers = config.layers * config.width * (config.qkv_width + config.query_width + feed)
    base = Base(job.ids, (0,) * ANSWER_TOKENS)
    rows = sum(len(base.branch(ids).tokens) for ids in job.removals)
    read_share = (layers + head) / count_weights(config)  # tables are looked up, not read whole
    return Workload(
        prompt_tokens=len(job.ids),
        removals=len(job.removals),
        answer_tokens=ANSWER_TOKENS,
        weight_bytes=round(model.engine.backend.resident_bytes * read_share),
        prompt_flops=2 * (len(job.ids) * layers + head),
        steering_flops=2 * (rows * layers + len(job.removals) * ANSWER_TOKENS * head),
    )
