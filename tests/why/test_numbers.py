"""Margins, relevance and effects, against transformers."""

from dataclasses import replace

import pytest

from heedmap.explain.instructions import InstructionsQuestion
from heedmap.explain.why import WhyQuestion
from heedmap.explain.why.reruns import Ablator
from heedmap.runs.model import ModelOptions, load_model
from tests.explain.samples import ask
from tests.why.findings import find, finding_of


def assert_equal(finding, expected):
    words = finding.words
    assert [found.word.text for found in words] == expected["words"]
    assert finding.margin == pytest.approx(expected["margin"], abs=2e-3)
    assert [found.effect for found in words] == pytest.approx(expected["effects"], abs=2e-3)
    relevance = [found.word.relevance for found in words]
    assert relevance == pytest.approx(expected["relevance"], abs=2e-3)


def test_a_rival_with_a_start_token_and_a_deleted_last_word(store, peer):
    finding, expected = finding_of(store), peer["store"]
    assert_equal(finding, expected)
    winners = [finding.instead(found.index) or " Mary" for found in finding.words]
    assert winners == expected["winners"]
    johns = [found.effect_with_repeats for found in finding.words if found.word.text == "John"]
    assert johns == pytest.approx([expected["margin"] - expected["without_johns"]] * 2, abs=2e-3)


def test_a_whole_answer(shop, peer):
    assert_equal(finding_of(shop), peer["shop"]["whole"])


def test_one_token_reuses_the_reruns_of_the_whole_answer(smol, shop, peer, monkeypatch):
    made, rerun = [], Ablator.rerun
    monkeypatch.setattr(Ablator, "rerun", lambda *given: made.extend(given[1]) or rerun(*given))
    finding, expected = find(smol, shop, [peer["shop"]["three"]]), peer["shop"]["one token"]
    # Only “repair” and “takes” are new, which the answer has copied by then.
    assert sorted(edit.echoes for edit in made) == [((1,),), ((2,),)]
    takes = next(found for found in finding.words if found.word.text == "takes")
    wanted = expected["margin"] - peer["shop"]["without_any_takes"]
    assert takes.effect_with_repeats == pytest.approx(wanted, abs=2e-3)
    assert_equal(finding, expected)
    alone = [found for found in finding.words if found.outcome.edit.mentions == 1]
    chances = [expected["chances"][found.index] for found in alone]
    assert [found.outcome.after for found in alone] == pytest.approx(chances, abs=1e-3)


def test_instructions(smol, shop, peer):
    question = InstructionsQuestion()
    report = question.finish(smol, shop).result(question)
    for found, expected in zip(report.sentences, peer["shop"]["instructions"], strict=True):
        assert (found.text, found.answer_without) == (expected["text"], expected["answer_without"])
        assert found.kl == pytest.approx(expected["kl"], abs=2e-3)
    assert [report.verdict(each) == "strong" for each in report.sentences] == [False, False, True]
    assert report.summary() == "1 of 3 does most of the work"


def test_a_rival_among_the_runners_up_is_the_same_borrowed_or_rerun(tiny):
    run = ask(tiny, "red fox, red hen", 2, raw=True)
    rival = run.predictions[1].top_texts[1]
    afresh = find(tiny, run, [1], rival)
    borrowed = find(tiny, WhyQuestion(check=99).finish(tiny, run), [1], rival)
    for first, second in zip(afresh.words, borrowed.words, strict=True):
        assert first.effect == pytest.approx(second.effect, abs=1e-4)


@pytest.mark.parametrize("backend", ["wgsl", "cpu"])
def test_every_back_end_finds_the_same(tiny, tiny_folder, backend):
    run = ask(tiny, "red fox, red hen", 2, raw=True, heads_off=frozenset({(0, 1)}))
    other = load_model(ModelOptions(str(tiny_folder), backend))
    wanted, found = find(tiny, run, check=2), find(other, replace(run, model=other.info), check=2)
    for first, second in zip(wanted.words, found.words, strict=True):
        assert first.word.relevance == pytest.approx(second.word.relevance, abs=1e-3)
        assert first.effect == pytest.approx(second.effect, abs=1e-3)
