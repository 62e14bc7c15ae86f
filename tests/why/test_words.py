"""Decisions, verdicts and sentences: what a person reads."""

import numpy as np
import pytest

from heedmap.explain.answer_words import answer_words
from heedmap.explain.why import sentences
from heedmap.explain.why.verdicts import VERDICTS, judge
from tests.explain.samples import ask
from tests.why.findings import find, finding_of


def test_the_first_decision_is_the_fact_and_not_the_echo_of_the_question(shop):
    finding = finding_of(shop)
    first = finding.decisions[0]
    assert first.word.text == finding.words[first.causes[0].cause].word.text == "three"
    assert all(decision.word.text not in ("A", ".") for decision in finding.decisions)
    assert sentences.headline(finding).startswith("“three” is copied from your instruction “A rep")


def test_the_evidence_comes_first_and_the_rival_takes_its_place(store):
    finding = finding_of(store)
    assert finding.ranked[0].word.text == "Mary" and finding.ranked[0].verdict == "strong"
    assert sentences.title(finding) == "Why “Mary”, rather than “John”?"
    assert sentences.headline(finding).endswith("97% to 2%, and the model would write “John”.")


def test_the_same_word_pushes_against_the_other_answer(gpt2, peer):
    run = ask(gpt2, peer["store"]["prompt"], raw=True, answer=" John")
    first = find(gpt2, run, versus=" Mary", check=2).ranked[0]
    assert first.word.text == "Mary" and first.effect < 0 and first.score < 0


def test_a_sentence_names_whole_words(smol):
    finding = find(smol, ask(smol, "Explain gravity simply.", 1), check=3)
    assert finding.run.answer == "Gra"
    said = [sentences.headline(finding), sentences.title(finding)]
    said += [sentences.explanation(finding, found) for found in finding.words]
    assert all("“Gravity”" in sentence and "“Gra”" not in sentence for sentence in said)


def test_an_estimate_never_reads_as_a_rerun(tiny):
    finding = find(tiny, ask(tiny, "Name a fruit.", 2), check=0)
    said = [
        sentences.headline(finding),
        *(sentences.explanation(finding, w) for w in finding.words),
    ]
    assert all("estimate" in sentence and "%" not in sentence for sentence in said)
    assert not finding.decisions


def test_pieces_punctuation_and_grammar_are_no_decisions(tiny):
    run = ask(tiny, "It is unbeliev", raw=True, answer="able, and the otter isn't here.")
    assert [word.text for word in answer_words(run) if word.is_content] == ["otter", "isn't"]


@pytest.mark.parametrize(
    ("before", "after", "control", "verdict"),
    [
        (0.78, 0.01, 0.76, "strong"),
        (0.10, 0.60, 0.11, "strong"),
        (0.78, 0.60, 0.77, "weak"),
        (0.78, 0.76, 0.78, "unclear"),
        (0.78, 0.35, 0.40, "unclear"),  # an extra space does as much
        (0.9999, 0.99, 0.9999, "unclear"),  # many nats of log-odds, and nothing to see
    ],
)
def test_a_verdict_needs_a_visible_change_beyond_the_controls(before, after, control, verdict):
    chances = np.array([[before], [control], [control], [0.5], [after]], np.float32)
    assert VERDICTS[judge(np.log(chances), [1, 2, 3]).levels[-1, 0]] == verdict


@pytest.mark.parametrize(
    ("prompt", "causes"),
    [
        ("Please tell a sad story about Mia.", ["sad", "Mia"]),  # The model expects “Mia”.
        ("What is the opposite of hot?", ["hot"]),
    ],
)
def test_the_known_causes_of_the_built_in_model_come_first(model_named, prompt, causes):
    model = model_named("tiny")
    ranked = find(model, ask(model, prompt, 32)).ranked
    assert [found.word.text for found in ranked[: len(causes)]] == causes


def test_chances_too_small_to_print_are_compared(model_named):
    model = model_named("tiny")
    finding = find(model, ask(model, "Please tell a sad story about Mia.", answer="Arr"))
    assert "times lower, though under 0.01% either way" in sentences.headline(finding)


def test_a_lone_word_says_why_it_has_no_rerun(tiny):
    assert "cannot be taken away" in sentences.headline(find(tiny, ask(tiny, "Hi", 1, raw=True)))
