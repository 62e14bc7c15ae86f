"""Where a rival parts from the answer, and which words are rerun."""

import pytest

from heedmap.errors import InputError
from heedmap.explain.why import WhyQuestion
from heedmap.explain.why.margin import Margin, find_margin
from heedmap.progress import Reporter
from tests.explain.samples import ask
from tests.why.findings import find


@pytest.fixture(scope="module")
def fruit(tiny):
    return ask(tiny, "Name a fruit.", answer="A red apple")


def token(model, text):
    (found,) = model.tokenizer.encode_answer(text)
    return found


@pytest.mark.parametrize(
    ("chosen", "versus", "at", "rival"),
    [
        ((), "The", 0, "The"),
        ((), "A red car", 2, " car"),
        ((1,), " green apple", 1, " green"),
        ((1, 2), " red car is here", 2, " car"),
    ],
)
def test_the_margin_is_where_the_two_first_differ(tiny, fruit, chosen, versus, at, rival):
    assert find_margin(tiny.tokenizer, fruit, chosen, versus) == Margin((at,), token(tiny, rival))


def test_a_rival_that_only_carries_on_is_held_against_stopping(tiny, fruit):
    finding = find(tiny, fruit, [2], " apple pie")
    longer = find(tiny, ask(tiny, "Name a fruit.", answer="A red apple pie"), [3])
    assert finding.margin == pytest.approx(-longer.margin, abs=1e-4)
    for own, other in zip(finding.words, longer.words, strict=True):
        assert own.effect == pytest.approx(-other.effect, abs=1e-4)
        assert own.word.relevance == pytest.approx(-other.word.relevance, abs=1e-4)


@pytest.mark.parametrize(
    ("chosen", "versus", "cause"),
    [((), "A red apple", "already says"), ((1,), " red", "already says"), ((3,), "x", "0 to 2")],
)
def test_a_rival_that_does_not_differ_is_refused(tiny, fruit, chosen, versus, cause):
    with pytest.raises(InputError, match=cause):
        find_margin(tiny.tokenizer, fruit, chosen, versus)


@pytest.mark.parametrize(("versus", "noticed"), [("green", True), (" green", False), (",", False)])
def test_a_rival_without_the_answers_space_gets_a_notice(tiny, fruit, versus, noticed):
    said = []
    WhyQuestion((1,), versus, 0).finish(tiny, fruit, Reporter(notice=said.append))
    assert any("“ green”" in notice for notice in said) == noticed


def test_the_most_relevant_words_are_rerun_and_no_other_has_a_verdict(tiny):
    finding = find(tiny, ask(tiny, "one two three four five six", 2), check=2)
    by_size = sorted(finding.words, key=lambda found: -abs(found.word.relevance))
    assert [found.effect is not None for found in by_size] == [True] * 2 + [False] * 4
    assert [found.verdict is not None for found in by_size] == [True] * 2 + [False] * 4


def test_every_word_has_its_relevance_before_any_rerun(tiny, fruit):
    question = WhyQuestion()
    first, *later = (run.result(question) for run in question.measure(tiny, fruit))
    assert len(first.reruns.edits) == 1 and not first.complete
    assert later[-1].complete and later[-1].words == first.words


def test_a_stopped_question_goes_on_where_it_was(tiny, fruit):
    begun = WhyQuestion(check=1).finish(tiny, fruit)
    assert not WhyQuestion(check=99).is_done(begun)
    resumed, whole = find(tiny, begun), find(tiny, fruit)
    assert len(resumed.why.reruns.edits) == len(whole.why.reruns.edits)
    scores = [found.score for found in whole.words]
    assert [found.score for found in resumed.words] == pytest.approx(scores, abs=1e-4)
