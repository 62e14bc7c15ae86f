"""The score that ranks the prompt's words: relevance, corrected by reruns as they come."""

from collections.abc import Mapping

import numpy as np

from app.arrays import Floats
from app.measurements.why.answer_words import is_grammar
from app.measurements.why.result import Why

_DISAGREEMENT = 0.3  # the estimate and the rerun point opposite ways
_DELETED = 0.5  # deleting a prompt's last word asks another question, which inflates its effect
_GRAMMAR = 0.4  # with no rival, such a word mostly tells what kind of word comes next


def score_words(why: Why, alone: Mapping[int, int], together: Mapping[int, int]) -> Floats:
    """[word]: the geometric mean of relevance and effect, or before a rerun relevance alone.

    `alone` and `together` give each word's rerun, without and with its repeats.
    """
    relevance = np.array([word.relevance for word in why.words], np.float32)
    scores = relevance.copy()
    effects = _effects(why)
    for index, own in alone.items():
        row = max(own, together.get(index, own), key=lambda row: abs(effects[row]))
        # Halfway to the relevance of all that the rerun took away, so mentions keep their order.
        estimate = (relevance[index] + relevance[list(why.reruns.edits[row].words)].sum()) / 2
        product = estimate * effects[row]
        scores[index] = np.sign(effects[row]) * np.sqrt(abs(product))
        if product < 0:
            scores[index] *= _DISAGREEMENT
        if why.reruns.edits[row].deleted:
            scores[index] *= _DELETED
    if why.versus is None:
        scores[[is_grammar(word.text) for word in why.words]] *= _GRAMMAR
    return scores


def _effects(why: Why) -> Floats:
    """[rerun]. Log-odds would count 99.9% → 99% as much as 50% → 10%, and chances do not."""
    margin, values = why.margin, why.reruns.margins
    if margin.rival is None and margin.sequel is None:
        values = why.reruns.logprobs[:, list(margin.tokens)].sum(axis=1)
    return np.asarray(values[0] - values)
