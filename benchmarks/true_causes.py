"""How often `why` on the built-in model ranks first the word that is known to be the cause."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import regex

from app.measurements.why.finding import Finding
from app.measurements.why.question import USUAL_CHECKS, WhyQuestion
from app.runs.answering import answer
from app.runs.model import Model, ModelOptions, load_model
from app.runs.run import Request, Run
from app.text.chat import prompt_ids
from app.text.conversation import Conversation
from app.training.lessons.stories import KnownCause, dialogues

Outcome = Literal["first", "not first", "not written"]
_LONGEST_ANSWER = 48


@dataclass(frozen=True)
class Trial:
    conversation: Conversation
    cause: KnownCause
    ranked_first: str | None  # None if the model did not write the word that the cause calls for

    @property
    def outcome(self) -> Outcome:
        if self.ranked_first is None:
            return "not written"
        return (
            "first" if self.ranked_first.lower() == self.cause.prompt_word.lower() else "not first"
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.true_causes", description=__doc__)
    parser.add_argument("--model", default="tiny", metavar="FOLDER")
    parser.add_argument("--backend", choices=("auto", "wgsl", "cpu", "numpy"), default="auto")
    parser.add_argument("--seed", type=int, default=1, help="of the prompts; it learnt from seed 0")
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--misses", action="store_true", help="also list each miss")
    args = parser.parse_args()
    model = load_model(ModelOptions(args.model, args.backend))
    outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
    for trial in trials(model, args.seed, args.conversations):
        outcomes[trial.cause.kind].append(trial.outcome)
        if args.misses and trial.outcome != "first":
            said = [message.content for message in trial.conversation.messages]
            print(trial.cause, f"ranked first: {trial.ranked_first}", said)
    every = [outcome for some in outcomes.values() for outcome in some]
    print("| Cause | Cases | Ranked first | Another word first | The model did not write it |")
    print("|---|---|---|---|---|")
    for kind, some in (*sorted(outcomes.items()), ("All", every)):
        first, second, unwritten = map(some.count, get_args(Outcome))
        print(f"| {kind} | {len(some):,} | {first / len(some):.1%} | {second} | {unwritten} |")


def trials(model: Model, seed: int, count: int) -> Iterator[Trial]:
    """The model writes its own last answer, and each word with a known cause is asked about."""
    for dialogue in dialogues(seed, count):
        conversation = Conversation(dialogue.messages[:-1])
        if not dialogue.causes or not _fits(model, conversation):
            continue
        run = answer(model, Request(conversation, _LONGEST_ANSWER))
        for cause in dialogue.causes:
            yield Trial(conversation, cause, _ranked_first(model, run, cause.answer_word))


def _fits(model: Model, conversation: Conversation) -> bool:
    length = len(prompt_ids(model.tokenizer, conversation))
    return length + _LONGEST_ANSWER <= model.engine.config.token_limit


def _ranked_first(model: Model, run: Run, word: str) -> str | None:
    if not (found := regex.search(rf"\b{regex.escape(word)}\b", run.answer)):
        return None
    written = enumerate(run.tokens[run.prompt_length :])
    chosen = tuple(at for at, one in written if one.start < found.end() and one.end > found.start())
    question = WhyQuestion(chosen, check=USUAL_CHECKS)
    run = question.finish(model, run)
    why = run.result(question)
    assert why is not None
    return Finding(run, why).ranked[0].word.text


if __name__ == "__main__":
    main()
