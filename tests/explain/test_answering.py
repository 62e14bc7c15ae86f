from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.attention.maps import Target, reading
from heedmap.errors import InputError
from heedmap.explain.steering import rank
from heedmap.progress import Reporter
from heedmap.runs.answering import stream_answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from tests.explain.samples import ask, plain_attention, steer


def test_streamed_and_in_one_pass_the_numbers_are_the_same(tiny):
    *steps, streamed = stream_answer(tiny, Request(Conversation.of("A 🦙 met Seán."), 5))
    tiny.engine.forget()
    whole = ask(tiny, "A 🦙 met Seán.", answer=streamed.base.answer)
    np.testing.assert_allclose(streamed.logprobs, whole.logprobs, rtol=0, atol=1e-4)
    np.testing.assert_allclose(streamed.answer_read, whole.answer_read, rtol=0, atol=1e-5)
    attention = plain_attention(whole)
    assert [len(step.predictions) for step in steps] == [1, 2, 3, 4, 5]
    for row, step in enumerate(steps, whole.prompt_length - 1):
        assert not step.done and step.identity is streamed.identity
        live = reading(step, row, Target(1, 4))
        np.testing.assert_allclose(live, attention[1, 4, row, : row + 1], rtol=0, atol=1e-5)


def test_a_later_run_leaves_an_earlier_one_as_it_was(tiny):
    run = ask(tiny, "red green blue", raw=True)
    before = plain_attention(run)
    ask(tiny, "red green cat", raw=True)
    np.testing.assert_array_equal(plain_attention(run), before)


def test_the_end_token_is_scored_and_not_spelled(reference_run):
    run = reference_run(1)
    assert (run.stop, run.answer_tokens[-1].text) == ("end", "<|im_end|>")
    assert run.answer.endswith(".") and len(rank(run).rows[0].held.kl) == len(run.predictions)


def test_an_answer_that_reaches_the_limit_stops_and_says_why(tiny, monkeypatch):
    monkeypatch.setattr(tiny.engine, "config", replace(tiny.engine.config, positions=6))
    notices = []
    request = Request(Conversation.of("one two three four", raw=True), 10)
    *_, run = stream_answer(tiny, request, Reporter(notice=notices.append))
    assert (run.stop, len(run.tokens)) == ("limit", 6)
    assert notices == ["The answer stopped at the limit of 6 tokens."]
    assert all(row.held for row in rank(steer(tiny, run)).rows)
    with pytest.raises(InputError, match="no room for an answer"):
        ask(tiny, "one two three four five six", raw=True)
    with pytest.raises(InputError, match="7 tokens long, and the limit is 6"):
        ask(tiny, "one two three four", raw=True, answer=" five six seven")


def test_a_held_answer_from_a_larger_vocabulary_is_refused(tiny):
    with pytest.raises(InputError, match="tokens that this model lacks"):
        ask(tiny, "Hi", answer=(5, 150_000))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(text=st.text(st.characters(), max_size=8), raw=st.booleans())
def test_any_text_is_measured_where_it_stands_or_refused_by_name(tiny, text, raw):
    try:
        run = steer(tiny, ask(tiny, text, 1, raw))
    except InputError as error:
        assert "U+" in str(error) or not text.strip()
        return
    for row in (row for row in rank(run).rows if row.kind == "word"):
        word = row.part
        assert text[slice(*word.spans[0][1:])] == word.text and word.attention > 0
        assert row.held is None or np.isfinite(row.kl)
    weights = run.activations.weights(1, np.arange(len(run.tokens)))
    assert not np.triu(weights, 1).any()
    np.testing.assert_allclose(weights.sum(axis=-1), 1, rtol=0, atol=1e-5)
