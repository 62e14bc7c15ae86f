"""Steering by hiding words from attention, in place of deleting them."""

import numpy as np
import pytest

from heedmap.explain.steering import Steer, rank, steering_of
from heedmap.report.steering import explain, row_notes
from tests.engine.passes import answer_logprobs, kl
from tests.explain.samples import add_phrase, ask, logprobs_after, steer, word


@pytest.fixture(scope="module")
def race(smol):
    run = ask(smol, "Nina did not win the race, so she felt very", raw=True, answer=" sad.")
    return steer(smol, run, method="hide")


def masked_pass(model, run, texts):
    """The KL at each answer token, with the tokens that spell these texts hidden."""
    prompt = run.tokens[: run.prompt_length]
    hidden = frozenset(
        at for at, t in enumerate(prompt) if t.role == "prompt" and t.text.strip() in texts
    )
    assert len(hidden) >= len(texts)
    sequence = model.engine, run.base.prompt, run.base.answer
    return kl(answer_logprobs(*sequence), answer_logprobs(*sequence, hidden=hidden))


@pytest.mark.parametrize("text", ["Nina", "not", "felt", "very"])
def test_a_completion_matches_transformers(race, expected, text):
    np.testing.assert_allclose(word(race, text).held.kl, expected["hiding"][text], 0.01, 0.002)


def test_a_chat_prompt_and_its_group_match_transformers(smol, expected):
    run = ask(smol, "My cat is Felix. I love Felix. What is my cat called?", answer="It is Felix.")
    run = steer(smol, run, method="hide")
    for row in (word(run, "Felix", "group"), word(run, "love")):
        np.testing.assert_allclose(row.held.kl, expected["hiding"][row.part.text], 0.01, 0.002)
    assert not any(row.escapes_hiding for row in rank(run).rows)


def test_the_last_token_is_marked_since_it_cannot_be_hidden_from_itself(smol, race):
    assert [row.part.text for row in rank(race).rows if "last token" in row_notes(row)] == ["very"]
    assert "even when it is hidden" in explain(rank(race), word(race, "very"))
    assert "even when it is hidden" not in explain(rank(race), word(race, "felt"))
    assert not any(row.escapes_hiding for row in rank(steer(smol, race)).rows)


def test_phrases_and_the_system_prompt_are_hidden_too(smol):
    run = ask(smol, "Say good day.", 2, system="Use French.")
    run = add_phrase(smol, run, "good day", method="hide")
    wanted = masked_pass(smol, run, {"good", "day"})
    np.testing.assert_allclose(word(run, "good day", "phrase").held.kl, wanted, atol=1e-3)
    run = steer(smol, run, method="hide")
    wanted = masked_pass(smol, run, {"French"})
    np.testing.assert_allclose(word(run, "French").held.kl, wanted, atol=1e-3)


def test_the_two_methods_never_mix_and_neither_is_lost(tiny):
    run = ask(tiny, "A red fox ran.")
    deleted = add_phrase(tiny, steer(tiny, run), "red fox")
    hidden = steer(tiny, deleted, method="hide")
    assert steering_of(hidden).method == "hide" and not steering_of(hidden).phrases
    back = hidden.showing(Steer())
    assert word(back, "fox").kl == word(deleted, "fox").kl != word(hidden, "fox").kl
    assert steering_of(deleted.showing(Steer(method="hide"))) is None


def test_hiding_the_first_word_is_starting_after_it(smol, race):
    """Rotary positions are relative, so the gap at the start cannot be felt."""
    rest = race.request.conversation.text.removeprefix("Nina")
    wanted = logprobs_after(smol, rest, race)
    np.testing.assert_allclose(word(race, "Nina").held.logprobs, wanted, atol=0.002)
