"""Runs for tests to look at, and ways to compare them."""

from dataclasses import fields, is_dataclass, replace

import numpy as np

from heedmap.engine.generation import read_answer
from heedmap.engine.sampling import Sampling
from heedmap.explain.comparison import compare
from heedmap.explain.heads import HEADS, ROLES
from heedmap.explain.lens import LENS
from heedmap.explain.parts import Parts
from heedmap.explain.steering import Steer, rank
from heedmap.explain.what_if import WhatIf
from heedmap.progress import SILENT
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation


def ask(model, text, tokens=4, raw=False, system=None, **request):
    return answer(model, Request(Conversation.of(text, raw, system), tokens, **request))


def steer(model, run, by=None, method="delete"):
    return Steer(by, method).finish(model, run)


def add_phrase(model, run, text, reporter=SILENT, method="delete"):
    return Steer(None, method, (Parts(run).find(text).spans,)).finish(model, run, reporter)


def word(run, text, kind="word"):
    """Its first row in the steering that is shown."""
    rows = (row for row in rank(run).rows if (row.part.text, row.kind) == (text, kind))
    return min(rows, key=lambda row: row.part.spans)


def with_everything(model):
    """A run with every kind of measurement, and no setting at its default."""
    sampling = Sampling(0.7, 40, 0.9, 1.1, 3, 5)
    heads_off = frozenset({(1, 2)})
    run = ask(model, "Go 🦙. Go on.", 3, system="Be brief.", sampling=sampling, heads_off=heads_off)
    run = add_phrase(model, steer(model, run, "sentence", "hide"), "Go on")
    for measurement in (HEADS, ROLES, LENS, WhatIf.without(word(run, "on").part)):
        run = measurement.finish(model, run)
    return replace(run, sinks=(0,))


def compared_with_another(model, run):
    other = ask(model, "Stop. Go on.", raw=True, answer=" é!", heads_off=run.request.heads_off)
    return compare(model, run, steer(model, other, "sentence", "hide"))


def logprobs_after(model, text, run):
    """Of the run's answer after another prompt: one whole pass, with nothing cached or batched."""
    model.engine.forget()
    ids = prompt_ids(model.tokenizer, run.request.conversation.with_text(text))
    choices = read_answer(model.engine, ids, run.base.answer, run.request.heads_off)
    return [choice.logprob for choice in choices]


def plain_attention(run, by_value=False):
    """[layer, head, query, key], by the textbook, in float64."""
    held = run.activations
    group = held.heads // held.keys.shape[2]
    keys = np.repeat(held.keys, group, axis=2).astype(np.float64)
    scores = np.einsum("qlhd,klhd->lhqk", held.queries, keys) / np.sqrt(keys.shape[-1])
    weights = np.tril(np.exp(scores))
    if by_value:
        weights *= np.repeat(held.value_norms, group, axis=2).transpose(1, 2, 0)[:, :, None]
    return weights / weights.sum(axis=-1, keepdims=True)


def assert_same(found, expected, tolerance=0, but=("identity",), path="subject"):
    """Every field, however deep, so that one which is added later is covered too."""
    assert type(found) is type(expected), path
    if is_dataclass(expected):
        for name in (field.name for field in fields(expected) if field.name not in but):
            pair = getattr(found, name), getattr(expected, name)
            assert_same(*pair, tolerance, but, f"{path}.{name}")
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys(), path
        for key in expected:
            assert_same(found[key], expected[key], tolerance, but, f"{path}[{key}]")
    elif isinstance(expected, tuple):
        for at, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, tolerance, but, f"{path}[{at}]")
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(found, expected, 0, tolerance, err_msg=path, strict=True)
    else:
        assert found == expected, path
