"""Margins, effects and fresh answers, against transformers."""

from dataclasses import replace

import pytest

from heedmap.explain.why import WhyQuestion
from heedmap.report import sentences
from heedmap.report.finding import finding_json
from heedmap.runs.model import ModelOptions, load_model
from tests.explain.samples import ask
from tests.why.findings import find, word


def close(value):
    return pytest.approx(value, abs=2e-3)


@pytest.mark.parametrize("name", ["store", "shop"])
def test_an_effect_is_that_of_the_prompt_with_the_word_deleted(request, peer, name):
    finding, expected = request.getfixturevalue(name), peer[name]
    assert finding.judge.margin == close(expected["margin"])
    for found, (text, margin) in zip(finding.words, expected["without"], strict=True):
        assert (found.text, found.effect) == (text, close(expected["margin"] - margin))


def test_repeats_go_together_and_set_the_score(store, peer):
    john, expected = word(store, "John"), peer["store"]
    assert (
        john.score
        == john.effect_with_repeats
        == close(expected["margin"] - expected["without_johns"])
    )
    assert word(store, "Mary").score == word(store, "Mary").effect


def test_hiding_is_named_and_is_another_number(gpt2, store, peer):
    hidden = find(gpt2, store.run, versus=" John", check=2, method="hide")
    mary = word(hidden, "Mary")
    assert mary.effect == close(peer["store"]["margin"] - peer["store"]["mary_hidden"])
    assert sentences.explanation(hidden, mary).startswith("With “Mary” hidden,")
    assert mary.answer_without is None and finding_json(hidden)["method"] == "hide"


def test_instructions(shop, peer):
    listed = finding_json(shop)["instructions"]
    for found, expected in zip(listed, peer["shop"]["instructions"], strict=True):
        assert (found["text"], found["answer_without"]) == (
            expected["text"],
            expected["answer_without"],
        )
        assert found["kl"] == close(expected["kl"])
        assert found["effect"] == close(peer["shop"]["margin"] - expected["margin"])
    assert [each["verdict"] == "strong" for each in listed] == [False, False, True]


def test_the_answers_own_echo_goes_with_the_word(smol, peer):
    finding, expected = (
        find(smol, ask(smol, "What is the capital of Kenya?", 8), check=2),
        peer["kenya"],
    )
    kenya = word(finding, "Kenya")
    assert (finding.text, finding.lead) == (" Nairobi", kenya)
    assert kenya.effect == close(expected["margin"] - expected["without"])
    assert kenya.score == close(expected["margin"] - expected["without_echo"])
    assert kenya.answer_without == expected["answer_without"]


def test_a_rival_counts_by_its_whole_text(smol, peer):
    run = ask(smol, "The Statue of Liberty stands in the city of", 4, raw=True, answer=" Paris")
    statue = word(finding := find(smol, run, versus=" New Delhi"), "Statue")
    assert finding.judge.margin == close(peer["statue"])
    assert statue.effect == close(peer["statue"] - peer["no_statue"])
    assert sentences.chances(finding, statue).startswith("99.99% →")


def test_runners_up_are_whole_words_with_their_whole_chances(smol, peer):
    run = ask(smol, "The war ended in the year", 2, raw=True, answer=" 1945")
    listed = {each.text: each.chance for each in find(smol, run, check=0).why.runners_up}
    assert {year: listed[year] for year in peer["years"]} == pytest.approx(peer["years"], rel=2e-3)


def test_a_runner_up_of_several_bytes_is_a_character(smol):
    run = ask(smol, "我喜欢猫。我喜欢的动物是", 2, raw=True, answer="猫")
    texts = [each.text for each in find(smol, run, versus="狗", check=0).why.runners_up]
    assert {"猫", "狗"} <= set(texts) and not any("<" in text or "�" in text for text in texts)


def test_a_rival_among_the_guesses_is_the_same_borrowed_or_rerun(tiny):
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
    assert wanted.checked == 2
    for first, second in zip(wanted.words, found.words, strict=True):
        assert first.effect == pytest.approx(second.effect, abs=1e-3)
        assert first.answer_without == second.answer_without
