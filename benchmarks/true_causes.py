"""How often `why` on the built-in model ranks first the word that is known to be the cause."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from heedmap.explain.why import WhyQuestion
from heedmap.model.hub import BUILT_IN
from heedmap.runs.answering import answer
from heedmap.runs.model import Model, ModelOptions, load_model
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request, Run
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.training.lessons.stories import dialogues

WHOLE_ANSWER = "The whole answer"
_EVERY_WORD = "Every word with a known cause"


@dataclass(frozen=True)
class Attempt:
    kind: str
    conversation: Conversation
    causes: tuple[str, ...]  # any of them is right
    ranked_first: str | None  # None if the model did not write the word that the cause calls for

    @property
    def is_right(self) -> bool:
        return (self.ranked_first or "").lower() in map(str.lower, self.causes)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.true_causes", description=__doc__)
    parser.add_argument("--model", default=BUILT_IN, metavar="FOLDER")
    parser.add_argument("--backend", choices=("auto", "wgsl", "cpu", "numpy"), default="auto")
    parser.add_argument("--seed", type=int, default=1, help="of the prompts; it learnt from seed 0")
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--misses", action="store_true", help="also list each miss")
    args = parser.parse_args()
    model = load_model(ModelOptions(args.model, args.backend))
    rows: defaultdict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts(model, args.seed, args.conversations):
        rows[attempt.kind].append(attempt)
        if attempt.kind != WHOLE_ANSWER:
            rows[_EVERY_WORD].append(attempt)
        if args.misses and not attempt.is_right:
            said = [message.content for message in attempt.conversation.messages]
            print(f"{attempt.kind}: {attempt.ranked_first}, and not {attempt.causes}, in {said}")
    print("| Asked about | Cases | True cause first | Misses in which the answer lacks the word |")
    print("|---|---|---|---|")
    for kind, some in sorted(rows.items()):
        right = sum(one.is_right for one in some) / len(some)
        unwritten = sum(one.ranked_first is None for one in some)
        print(f"| {kind} | {len(some):,} | {right:.1%} | {unwritten} |")


def attempts(model: Model, seed: int, count: int) -> Iterator[Attempt]:
    """The model writes its own last answer, and each word with a known cause is asked about.

    So is the whole answer to a lone question. With rules or earlier turns it has other causes too.
    """
    room = model.engine.config.token_limit - DEFAULT_MAX_TOKENS
    for dialogue in dialogues(seed, count):
        conversation = Conversation(dialogue.messages[:-1])
        if not dialogue.causes or len(prompt_ids(model.tokenizer, conversation)) > room:
            continue
        run = answer(model, Request(conversation))
        for cause in dialogue.causes:
            tokens = _tokens_of(run, cause.answer_word)
            first = _ranked_first(model, run, tokens) if tokens else None
            yield Attempt(cause.kind, conversation, (cause.prompt_word,), first)
        if len(conversation.messages) == 1:
            causes = tuple(cause.prompt_word for cause in dialogue.causes)
            yield Attempt(WHOLE_ANSWER, conversation, causes, _ranked_first(model, run, ()))


def _tokens_of(run: Run, word: str) -> tuple[int, ...]:
    if not (found := regex.search(rf"\b{regex.escape(word)}\b", run.answer)):
        return ()
    written = enumerate(run.tokens[run.prompt_length :])
    return tuple(at for at, one in written if one.start < found.end() and one.end > found.start())


def _ranked_first(model: Model, run: Run, tokens: tuple[int, ...]) -> str:
    """As `heedmap why` asks it. No tokens means the point."""
    question = WhyQuestion(tokens)
    finding = question.finding(question.finish(model, run))
    assert finding is not None
    words = finding.words_in(finding.lead) if finding.lead else []
    return max(words, key=lambda word: word.score or 0).text if words else ""


if __name__ == "__main__":
    main()
