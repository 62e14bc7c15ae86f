"""The score that ranks the prompt's words: relevance, corrected by reruns as they come."""

from collections.abc import Collection, Mapping
from math import copysign, sqrt

import numpy as np

from heedmap.arrays import Floats
from heedmap.explain.why.answer_words import is_grammar
from heedmap.explain.why.result import Why

_LEAST_RELEVANCE = 0.01  # of the change: a word that the model saw coming has next to none
_DISAGREEMENT = 0.3  # the estimate and the rerun point opposite ways
_DELETED = 0.5  # deleting a prompt's last word asks another question, which inflates its effect
_GRAMMAR = 0.4  # with no rival, such a word mostly tells what kind of word comes next
_IDLE = 0.4  # it moves only the answer's grammar, or many words too little to see


def score_words(
    why: Why, alone: Mapping[int, int], together: Mapping[int, int], idle: Collection[int]
) -> Floats:
    """[word]: the geometric mean of relevance and change, or before a rerun relevance alone.

    `alone` and `together` give each word's rerun, without and with its repeats.
    """
    relevance = np.array([word.relevance for word in why.words], np.float32)
    scores, changes = relevance.copy(), _changes(why)
    for index, own in alone.items():
        row = max(own, together.get(index, own), key=lambda row: abs(changes[row]))
        edit, change = why.reruns.edits[row], changes[row]
        # Halfway to the relevance of all that the rerun took away, so mentions keep their order.
        product = change * (relevance[index] + relevance[list(edit.words)].sum()) / 2
        size = sqrt(abs(product)) * (_DISAGREEMENT if product < 0 else 1)
        size = max(size, sqrt(_LEAST_RELEVANCE) * abs(change))
        scores[index] = copysign(size, change) * (_DELETED if edit.deleted else 1)
    scores[list(idle)] *= _IDLE
    if why.versus is None:
        scores[[is_grammar(word.text) for word in why.words]] *= _GRAMMAR
    return scores


def _changes(why: Why) -> Floats:
    """[rerun], for each mention that it took away.

    Log-odds would count 99.9% → 99% as much as 50% → 10%, so chances are used where they can be.
    """
    margin, values = why.margin, why.reruns.margins
    if margin.rival is None and margin.sequel is None:
        values = why.reruns.logprobs[:, list(margin.tokens)].sum(axis=1)
    mentions = np.array([max(edit.mentions, 1) for edit in why.reruns.edits], np.float32)
    return np.asarray((values[0] - values) / mentions)
