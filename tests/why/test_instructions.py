"""What the report on a system prompt says, given its measurements."""

import pytest

from heedmap.explain.instructions import Instruction, Instructions, InstructionsQuestion
from tests.explain.samples import ask


def report_of(*shifts, noise=0.04):
    return Instructions(tuple(Instruction("Rule.", 0, 0, 5, kl) for kl in shifts), noise, True)


@pytest.mark.parametrize(
    ("report", "verdicts", "summary"),
    [
        (report_of(7.1, 0.4, 0.05), "strong weak unclear", "1 of 3 does most of the work"),
        (report_of(0.5, 0.4), "strong strong", "Both shape this answer"),
        (report_of(0.5, 0.4, noise=0.3), "unclear unclear", "None moves this answer much"),
    ],
)
def test_verdicts_rest_on_the_controls_and_on_the_other_sentences(report, verdicts, summary):
    assert [report.verdict(each) for each in report.sentences] == verdicts.split()
    assert report.summary() == summary


def test_a_rule_that_changes_no_word_is_not_strong():
    idle = Instruction("Rule.", 0, 0, 5, 3.0, "Hello")
    working = Instruction("Rule.", 0, 6, 11, 3.0, "Goodbye", parts_at=0)
    report = Instructions((idle, working), 0.04, True)
    assert [report.verdict(each) for each in report.sentences] == ["weak", "strong"]


def test_a_late_change_is_quoted_from_just_before_it(tiny):
    opening = "Thank you for asking about that. " * 5
    run = ask(tiny, "Hi", system="Rule.", answer=f"{opening}We open at nine.")
    rule = Instruction("Rule.", 0, 0, 5, 3.0, f"{opening}We open at ten.", parts_at=40)
    said = Instructions((rule,)).explanation(run, rule)
    assert said == "Without it: “…that. We open at ten.”"


def test_a_report_that_was_stopped_keeps_its_answers(tiny):
    question = InstructionsQuestion()
    run = ask(tiny, "Hi", system="Be brief. Never rhyme.", answer="Hello")
    *_, half, _, whole = question.measure(tiny, run)
    assert [each.answer_without is None for each in half.result(question).sentences].count(
        True
    ) == 1
    assert question.finish(tiny, half).result(question) == whole.result(question)
