"""Work that needs answers: a generator says which, and goes on once the trial has them."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from heedmap.progress import SILENT, Reporter
from heedmap.runs.fresh import Answer, stream_answers
from heedmap.runs.model import Model
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.trial.checks import Reply
from heedmap.trial.trial import Replies, Trial
from heedmap.trial.wordings import PLACEHOLDER

Result = TypeVar("Result")


class Step(NamedTuple):
    """Each of these wordings on each of these inputs."""

    label: str
    wordings: Sequence[str]
    rows: Sequence[int]


Work = Generator[Step, None, Result]


def answer_table(trial: Trial) -> Work[None]:
    yield Step("Answering", list(trial.columns), trial.rows)


def finished(trial: Trial, work: Work[Result]) -> Result | None:
    """The result, if the trial has every reply that it needs. No model is asked."""
    while True:
        try:
            step = next(work)
        except StopIteration as end:
            result: Result = end.value
            return result
        if not all(trial.reply(wording, row) for wording in step.wordings for row in step.rows):
            return None


def replies_used(trial: Trial, work: Work[object]) -> Iterator[tuple[str, int, Reply]]:
    """The replies that the work has had so far, each after its wording and row."""
    for step in work:
        whole = True
        for wording in step.wordings:
            found = [(row, reply) for row in step.rows if (reply := trial.reply(wording, row))]
            yield from ((wording, row, reply) for row, reply in found)
            whole &= len(found) == len(step.rows)
            if not found and step.rows and wording not in trial.columns:
                return  # the work never came this far
        if not whole:
            return


def carry_out(
    model: Model,
    trial: Trial,
    work: Work[object],
    reporter: Reporter = SILENT,
    growing: Replies | None = None,
) -> Iterator[None]:
    """Add the replies that are missing, and yield after each. `growing` gets unfinished ones."""
    for step in work:
        prompts = _missing(model, trial, step, reporter)
        requests = (replace(trial.request, conversation=prompt) for prompt in prompts)
        grows = growing is not None
        for index, answer in stream_answers(
            model, requests, reporter, growing=grows, label=step.label
        ):
            if answer.stop:
                trial.replies[prompts[index]] = _reply(model, prompts[index], answer)
            elif growing is not None:
                growing[prompts[index]] = Reply(answer.reply, cut_off=True)
            yield


def _missing(model: Model, trial: Trial, step: Step, reporter: Reporter) -> list[Conversation]:
    """Each once, a wording at a time, so that the engine reads a shared opening once."""
    prompts: dict[Conversation, None] = {}
    for wording in step.wordings:
        reporter.check()
        own = [trial.prompt(wording, row) for row in step.rows]
        if trial.suite.template(wording).system is None or model.tokenizer.has_template:
            prompts |= dict.fromkeys(own)
        else:
            error = (
                f"{model.info.short_name} takes no system prompt. Put {PLACEHOLDER} in the wording."
            )
            trial.replies |= dict.fromkeys(own, Reply(error=error))
    return [prompt for prompt in prompts if prompt not in trial.replies]


def _reply(model: Model, prompt: Conversation, answer: Answer) -> Reply:
    if answer.error:
        return Reply(error=answer.error)
    if prompt.raw or not model.tokenizer.has_template:
        prompt = replace(prompt.with_system(None), raw=True)
    ids = prompt_ids(model.tokenizer, prompt)
    # A model that reasons may name every label on its way, so only its reply is checked.
    return Reply(answer.reply, answer.stop != "end", prompt_tokens=len(ids))
