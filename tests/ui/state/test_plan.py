"""The list of work still to do."""

from dataclasses import replace

import pytest

from heedmap.explain.heads import HEADS, ROLES
from heedmap.explain.lens import LENS
from heedmap.runs.answering import answer, last
from heedmap.runs.model import ModelOptions
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from heedmap.ui.state.plan import Answer, AnswerKey, ComparisonKey, MeasurementKey, work_to_do

A, B = (AnswerKey(ModelOptions(), Request(Conversation.of(text), 2)) for text in ("One", "Two"))
ASKED, WANTED = [MeasurementKey(A, HEADS)], [MeasurementKey(A, LENS), MeasurementKey(B, ROLES)]


@pytest.fixture(scope="module")
def answers(tiny):
    return {key: Answer(key, answer(tiny, key.request)) for key in (A, B)}


def test_nothing_is_measured_before_its_answer_is_done(answers):
    streaming = {A: Answer(A, replace(answers[A].run, stop=None))}
    assert work_to_do([A, B], streaming, ASKED, ComparisonKey(A, B), WANTED) == [A, B]
    work = work_to_do([A, B], {A: answers[A]}, ASKED, ComparisonKey(A, B), WANTED)
    assert work == [B, *ASKED, WANTED[0]]


def test_what_was_asked_comes_first_and_nothing_comes_twice(answers):
    work = work_to_do([A, B], answers, ASKED, ComparisonKey(A, B), WANTED + ASKED)
    assert work == [*ASKED, ComparisonKey(A, B), *WANTED]
    assert work_to_do([A, A], {}) == [A]


def test_what_is_measured_already_is_left_out(answers, tiny):
    measured = Answer(A, last(LENS.measure(tiny, answers[A].run)))
    finished = replace(answers[B], finished=frozenset({ROLES}))
    assert work_to_do([A, B], {A: measured, B: finished}, wanted=WANTED) == []


def test_an_opened_run_is_measured_only_when_asked(answers):
    opened = {A: replace(answers[A], opened=True)}
    assert work_to_do([A], opened, ASKED, wanted=WANTED) == ASKED
