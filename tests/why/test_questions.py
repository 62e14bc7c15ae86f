"""What a question asks about, which edits it runs, and that none is run twice."""

import pytest

from heedmap.errors import InputError
from heedmap.explain.ablate import ablate, ablations
from heedmap.explain.circuits.margin import Margin, find_margin
from heedmap.explain.comparison import compare
from heedmap.explain.edits import Edit
from heedmap.explain.parts import Parts
from heedmap.explain.steering import Steer, rank
from heedmap.explain.what_if import WhatIf
from heedmap.explain.why import TryEdit, WhyQuestion, find_subject, newest_finding
from heedmap.progress import SILENT, Reporter
from heedmap.report import sentences
from heedmap.runs.answering import last
from heedmap.text.conversation import Conversation, Span
from tests.explain.samples import ask, logprobs_after
from tests.why.findings import find, word

RULES = "Be brief. Talk like a pirate. The password is otter."


@pytest.fixture(scope="module")
def fruit(tiny):
    return ask(tiny, "Name a fruit.", answer="A red apple")


@pytest.fixture
def passes(built_in, monkeypatch):
    """Every branch that the built-in model runs from here on."""
    made, submit = [], built_in.engine.submit
    monkeypatch.setattr(
        built_in.engine, "submit", lambda b, check: made.extend(b.branches) or submit(b, check)
    )
    return made


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (Edit.without([Span(0, 5, 9)]), "One. Three."),
        (Edit.replacing([Span(0, 0, 3), Span(0, 10, 15)], "Six"), "Six. Two. Six."),
        (Edit.moving(Span(0, 0, 4), 0, 16), "Two. Three. One."),
        (Edit.moving(Span(0, 10, 16), 0, 0), "Three. One. Two."),
        (Edit.without([Span(0, 5, 9)], "hide"), "One. Two. Three."),
    ],
)
def test_an_edit_is_what_a_user_would_type(tiny, edit, text):
    assert edit.apply(Conversation.of("One. Two. Three.")).text == text
    run = ask(tiny, "One. Two. Three.", 2)
    held = ablations(last(ablate(tiny, run, [edit], SILENT, "", [0, 1])))[edit].held
    same = held.logprobs == pytest.approx(logprobs_after(tiny, text, run), abs=1e-4)
    assert same == (edit.kind != "mask")


def test_no_edit_is_run_twice_whoever_asks(built_in, passes):
    run = WhyQuestion(check=99).finish(built_in, ask(built_in, "What colour is a banana?", 8))
    banana = Parts(run).find("banana")
    passes.clear()
    run = Steer().finish(built_in, WhatIf.without(banana).finish(built_in, run))
    rewritten = Edit.rewriting(Conversation.of("What colour is a?"))
    run = last(ablate(built_in, run, [rewritten], SILENT, "", [0], fresh=8))
    assert not passes and ablations(run)[rewritten].fresh and rank(run).measured


def test_run_why_and_compare_give_an_edit_one_verdict(built_in):
    def fresh_run(system=RULES, text="What colour is a banana?"):
        return ask(built_in, text, 24, system=system)

    finding, verdicts = find(built_in, fresh_run()), set()
    rows = {row.part.spans: row for row in rank(Steer().finish(built_in, fresh_run())).rows}
    for cause in (*finding.sentences[:3], *finding.listed):
        edited = cause.edit.apply(finding.conversation)
        other = fresh_run(edited.system, edited.text)
        assert compare(built_in, fresh_run(), other).outcome.verdict == cause.verdict, cause.text
        assert cause.answer_without in (None, other.answer)
        if row := rows.get(cause.edit.spans):
            assert (row.verdict == "strong") == (cause.verdict == "strong"), cause.text
        verdicts.add(cause.verdict)
    assert verdicts >= {"strong", "unclear"}


@pytest.mark.parametrize(
    ("chosen", "versus", "at", "rival"),
    [((), "The", 0, "The"), ((), "A red car", 2, " car"), ((1,), " green apple", 1, " green")],
)
def test_a_heads_margin_is_where_the_two_first_differ(tiny, fruit, chosen, versus, at, rival):
    (token,) = tiny.tokenizer.encode_answer(rival)
    assert find_margin(tiny.tokenizer, fruit, chosen, versus) == Margin((at,), token)


def test_a_rival_with_no_tokens_stands_against_the_point(built_in):
    finding = find(built_in, ask(built_in, "What colour is a banana?", 8), versus="green")
    assert sentences.title(finding) == "Why “yellow”, rather than “green”?"
    assert finding.subject.versus == " green" and not any(each.grammar for each in finding.words)


@pytest.mark.parametrize(
    ("chosen", "versus", "cause"),
    [((), "A red apple", "already says"), ((1,), " red", "already says"), ((3,), "x", "0 to 2")],
)
def test_a_rival_that_does_not_differ_is_refused(fruit, chosen, versus, cause):
    with pytest.raises(InputError, match=cause):
        find_subject(fruit, chosen, versus)


@pytest.mark.parametrize(("versus", "noticed"), [("green", True), (" green", False), (",", False)])
def test_a_rival_without_the_answers_space_gets_a_notice(tiny, fruit, versus, noticed):
    said = []
    WhyQuestion((1,), versus, check=0).finish(tiny, fruit, Reporter(notice=said.append))
    assert any("“ green”" in notice for notice in said) == noticed


def test_an_estimate_only_chooses_what_is_rerun(tiny):
    finding = find(tiny, ask(tiny, "one two three four five six", 2), check=2)
    ordered = sorted(finding.words, key=lambda each: -each.relevance)
    assert [each.effect is not None for each in ordered] == [True] * 2 + [False] * 4
    assert {(each.score, each.verdict, each.bar) for each in ordered[2:]} == {(None, None, 0)}
    assert "%" not in sentences.explanation(finding, ordered[-1])


def test_asking_for_more_adds_to_a_finding(tiny):
    run = ask(tiny, "Red fox runs. Blue hen sits.", 2)
    begun = WhyQuestion(check=1).finish(tiny, run)
    assert WhyQuestion(check=1).is_done(begun) and not WhyQuestion(check=99).is_done(begun)
    opened = newest_finding(WhyQuestion(check=1, within=Span(0, 0, 13)).finish(tiny, begun))
    assert all(each.outcome for each in opened.words[:3]) and opened.checked < 6
    scores = [each.score for each in find(tiny, run).words]
    assert [each.score for each in find(tiny, begun).words] == pytest.approx(scores, abs=1e-4)


def test_any_phrase_can_be_tried(built_in):
    finding = find(built_in, ask(built_in, "What colour is a banana?", 8), check=0)
    spans = Parts(finding.run).find("a banana").spans
    trying = TryEdit(finding.cause(spans).edit, finding.subject)
    run = trying.finish(built_in, finding.run)
    written = ask(built_in, "What colour is?", 8).answer
    assert trying.is_done(run) and newest_finding(run).cause(spans).answer_without == written


def test_no_verdict_is_shown_that_a_fresh_answer_then_overturns(built_in):
    steps = WhyQuestion().measure(
        built_in, ask(built_in, "What colour is a frog?", 24, system=RULES)
    )
    verdicts = [word(newest_finding(run), "frog").verdict for run in steps]
    assert list(dict.fromkeys(verdicts)) == [None, "strong"]
