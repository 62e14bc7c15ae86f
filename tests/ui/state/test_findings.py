"""What Explore measures by itself, and which word it asks about."""

import threading
from dataclasses import replace

import pytest

from heedmap.explain.finding import Finding
from heedmap.explain.steering import Steer
from heedmap.explain.why import WhyQuestion
from heedmap.figures.view import View
from heedmap.runs.answering import answer
from heedmap.runs.run import Request, Timing
from heedmap.text.conversation import Conversation, Span
from heedmap.ui.state.findings import Findings
from heedmap.ui.state.focus import Focuser
from heedmap.ui.state.plan import MeasurementKey
from heedmap.ui.state.selection import Selection


@pytest.fixture
def explorer(open_desk):
    def open_one(*model):
        desk = open_desk(*model)
        desk.selection = Selection(View())
        desk.focus = Focuser(desk.workspace, desk.selection)
        desk.findings = Findings(
            desk.loop, desk.workspace, desk.selection, desk.focus, desk.settings, desk.messages
        )
        return desk

    return open_one


def measured(desk):
    return [key.measurement for key in desk.started if isinstance(key, MeasurementKey)]


def test_the_point_is_asked_about_once_and_nothing_else_is_measured(explorer):
    desk = explorer("tiny")
    desk.settings.update(max_tokens=8)
    desk.use("What colour is a banana?")
    finding = desk.findings.current.finding
    assert finding.text == " yellow" and desk.selection.pinned.chosen == finding.subject.tokens
    assert measured(desk) == [WhyQuestion(instructions=False)]


def test_a_finding_is_worked_out_off_the_ui_thread(explorer, monkeypatch):
    threads, init = set(), Finding.__init__

    def noted(*arguments):
        threads.add(threading.current_thread())
        init(*arguments)

    monkeypatch.setattr(Finding, "__init__", noted)
    desk = explorer()
    desk.use("Name a bird. Be quick.")
    desk.findings.check_words(desk.findings.current.finding.sentences[1].span)
    desk.settle()
    assert threads and threading.main_thread() not in threads


def test_masking_and_deleting_keep_their_own_results(explorer):
    desk = explorer()
    desk.use("Name a bird.")
    for method in ("hide", "delete", "hide"):
        desk.workspace.set_method(method)
        desk.settle()
        assert desk.findings.current.finding.why.method == method
    assert [question.method for question in measured(desk)] == ["delete", "hide"]


def test_a_saved_steering_run_gives_causes_with_no_model(explorer, tiny):
    run = Steer(method="hide").finish(
        tiny, answer(tiny, Request(Conversation.of("Name a bird."), 3))
    )
    desk = explorer()
    desk.workspace.open(run, keep_model=True)
    desk.findings.choose((1,))
    desk.findings.pick((Span(0, 0, 6),))
    desk.settle()
    finding = desk.findings.current.finding
    assert (finding.why.method, finding.checked, desk.started) == ("hide", 3, [])
    desk.use("Name a fish.")
    assert desk.findings.current.finding.why.method == "delete"


def test_a_chosen_word_and_its_rival_outlast_an_edit_that_leaves_them(explorer):
    desk = explorer()
    desk.workspace.write_answer("a red bird sings")
    desk.use("Name a bird.")
    desk.findings.choose((1,), " blue")
    desk.workspace.write_answer("a red fish swims")
    desk.use("Name a fish.")
    assert desk.findings.question == WhyQuestion((1,), " blue")
    assert desk.findings.current.finding.checked == 3
    desk.workspace.write_answer("the end")
    assert desk.settle().answer == "the end" and desk.findings.question.versus is None


def test_the_choice_is_back_after_a_comparison(explorer):
    desk = explorer()
    desk.use("Name a bird.")
    desk.findings.choose((2,))
    desk.workspace.set_mode("compare")
    desk.settle()
    assert not desk.selection.pinned.chosen
    desk.workspace.set_mode("explore")
    assert desk.selection.pinned.chosen == (2,)


def test_a_late_click_on_a_longer_answer_chooses_nothing(explorer):
    desk = explorer()
    desk.use("Name a bird.")
    desk.findings.choose((9,), " blue")
    desk.settle()
    assert desk.findings.question == WhyQuestion() and not desk.said


def test_a_word_of_a_message_that_is_gone_is_not_marked(explorer):
    desk = explorer()
    desk.use("Name a bird.")
    desk.selection.point(removal=(Span(1, 0, 4),))
    assert desk.focus.of(desk.main).view.removal is None


def test_with_measuring_off_why_waits_to_be_asked(explorer):
    desk = explorer()
    desk.workspace.set_steering(False)
    desk.use("Name a bird.")
    assert desk.findings.current is None
    desk.findings.ask()
    assert desk.settle().result(WhyQuestion()).complete


def test_an_opened_run_shows_the_question_that_was_saved(explorer, tiny):
    asked = WhyQuestion((1,), " blue", check=1)
    desk, run = explorer(), answer(tiny, Request(Conversation.of("Name a bird."), 3))
    desk.workspace.open(asked.finish(tiny, run), keep_model=True)
    desk.settle()
    assert desk.findings.current.finding.subject.versus == " blue" and not desk.started


@pytest.mark.parametrize(
    ("timing", "pause"), [(Timing(0.01, 400), 0.06), (Timing(0.2, 20), 0.2), (Timing(1, 9), 0.35)]
)
def test_the_pause_in_typing_follows_the_last_answers_speed(desk, timing, pause):
    desk.main.answer = replace(desk.main.answer, run=replace(desk.run, timing=timing))
    assert desk.main.typing_pause == pytest.approx(pause)
