"""The plainest way to run an engine: one whole pass, with the rest computed here in float64."""

import numpy as np

from heedmap.engine.experiments import Effect, rerun_writes
from heedmap.errors import never_cancel
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import Write, knock_outs


def all_logits(engine, ids, heads_off=frozenset(), hidden=frozenset()):
    """[row, vocabulary], from a pass that neither reads nor writes the cache."""
    batch = Batch(
        (Branch(tuple(ids), 0, knock_outs(heads_off), hidden),), tuple(ids), keep_logits=True
    )
    return engine.run(batch, never_cancel).logits[0]


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def answer_logprobs(engine, prompt, answer, heads_off=frozenset(), hidden=frozenset()):
    """[answer token, vocabulary]"""
    logits = all_logits(engine, [*prompt, *answer], heads_off, hidden)
    return log_softmax(logits[len(prompt) - 1 : -1])


def kl(first, second):
    return (np.exp(first) * (first - second)).sum(axis=-1)


def score_heads(engine, base, heads):
    """The effect of knocking out each head alone."""
    named = {Write("z", layer, head=head): (layer, head) for layer, head in heads}
    for writes, scores in rerun_writes(engine, base, list(named)):
        yield from zip(map(named.get, writes), map(Effect, scores.kl, scores.logprob), strict=True)
