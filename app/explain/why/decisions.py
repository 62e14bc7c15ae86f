"""Which words of the prompt hold up which words of the answer, and the decisions among those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from heedmap.explain.why.answer_words import AnswerWord, is_grammar
from heedmap.explain.why.result import PromptWord
from heedmap.explain.why.verdicts import VERDICTS, Changes
from heedmap.runs.results import Verdict
from heedmap.runs.run import Run
from heedmap.text.words import find_sentences

MOST_CAUSES = 4
_LEAST_SHARE = 0.1  # of the strongest cause's size
_GRAMMAR_WEIGHT = 0.5  # hiding such a word mostly breaks the sentence around it
_ECHO_WEIGHT = 0.1  # nobody wonders why an answer repeats its question


@dataclass(frozen=True)
class Link:
    """A word of the prompt without which a word of the answer is less likely, by a real rerun."""

    cause: int  # an index into the prompt's words
    effect_on: AnswerWord
    size: float  # its share of the answer word's strongest link, for a ribbon's width
    verdict: Verdict
    rerun: int
    weight: float  # comparable between answer words


@dataclass(frozen=True)
class Decision:
    word: AnswerWord
    causes: tuple[Link, ...]  # strongest first


def link_words(
    prompt: Sequence[PromptWord],
    answer: Sequence[AnswerWord],
    changes: Changes,
    alone: Mapping[int, int],
    together: Mapping[int, int],
) -> list[Link]:
    """Link each word of the answer to its causes.

    Strongest first. `alone` and `together` give each word's rerun, without and with repeats.
    """
    if not alone or not answer:
        return []
    causes = list(alone)
    own = np.array([alone[cause] for cause in causes])
    shared = np.array([together.get(cause, alone[cause]) for cause in causes])
    levels = np.where(changes.sizes > 0, changes.levels, 0)
    groups = np.array([prompt[cause].group for cause in causes])
    # Repeats are named together only where no one mention does as much.
    best_mention = np.stack([levels[own[groups == group]].max(axis=0) for group in groups])
    rows = np.where(levels[shared] > best_mention, shared[:, None], own[:, None])
    columns = np.arange(len(answer))
    weights = np.where(levels[rows, columns] > 0, changes.sizes[rows, columns], 0)
    weights[[is_grammar(prompt[cause].text) for cause in causes]] *= _GRAMMAR_WEIGHT
    shares = weights / np.maximum(weights.max(axis=0), 1e-30)
    links = [
        Link(
            causes[at],
            answer[column],
            float(shares[at, column]),
            VERDICTS[levels[rows[at, column], column]],
            int(rows[at, column]),
            float(weights[at, column]),
        )
        for column in range(len(answer))
        for at in np.argsort(-shares[:, column], kind="stable")[:MOST_CAUSES]
        if shares[at, column] >= _LEAST_SHARE
    ]
    return sorted(links, key=lambda link: -link.weight)


def find_decisions(
    run: Run, prompt: Sequence[PromptWord], answer: Sequence[AnswerWord], links: Sequence[Link]
) -> tuple[Decision, ...]:
    """The content words that have a strong cause, the most telling first."""
    causes: dict[AnswerWord, list[Link]] = {word: [] for word in answer if word.is_content}
    for link in links:
        if link.effect_on in causes:
            causes[link.effect_on].append(link)
    asked = _question_words(run, prompt)

    def interest(decision: Decision) -> float:
        echoes = decision.word.text.casefold() in asked
        return decision.causes[0].weight * (_ECHO_WEIGHT if echoes else 1)

    decisions = (
        Decision(word, tuple(found))
        for word, found in causes.items()
        if any(link.verdict == "strong" for link in found)
    )
    return tuple(sorted(decisions, key=lambda decision: -interest(decision)))


def _question_words(run: Run, prompt: Sequence[PromptWord]) -> set[str]:
    """The words of the last message's last question or, if it asks none, of its last sentence."""
    conversation = run.request.conversation
    if conversation.raw:
        return set()
    last = len(conversation.messages) - 1
    sentences = find_sentences(conversation.messages[last].content)
    asking = [sentence for sentence in sentences if sentence.text[-1] in "?？"] or sentences
    return {
        word.text.casefold()
        for word in prompt
        if word.message == last and asking[-1].start <= word.start < asking[-1].end
    }
