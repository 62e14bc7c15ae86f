"""What Explore measures by itself, and which word it asks about."""

from dataclasses import replace

import pytest

from heedmap.explain.heads import ROLES
from heedmap.explain.steering import Steer
from heedmap.explain.why.question import WhyQuestion
from heedmap.figures.view import View
from heedmap.runs.answering import answer
from heedmap.runs.run import Request, Timing
from heedmap.text.conversation import Conversation, Span
from heedmap.ui.state.findings import INSTRUCTIONS, WHOLE_ANSWER, Findings
from heedmap.ui.state.focus import Focuser
from heedmap.ui.state.plan import MeasurementKey
from heedmap.ui.state.selection import Selection

TWELVE_WORDS = "one two three four five six seven eight nine ten eleven twelve"


@pytest.fixture
def explorer(open_desk):
    def open_one(*model):
        desk = open_desk(*model, steering=False)
        desk.selection = Selection(View())
        desk.focus = Focuser(desk.workspace, desk.selection)
        desk.findings = Findings(desk.workspace, desk.selection, desk.settings)
        return desk

    return open_one


def measured(desk):
    return [key.measurement for key in desk.started if isinstance(key, MeasurementKey)]


def test_ten_words_come_first_then_the_instructions_then_every_word(explorer):
    desk = explorer()
    desk.use(TWELVE_WORDS, system="Be brief.")
    order = measured(desk)
    rest = order[order.index(INSTRUCTIONS) + 1 :]
    assert {each.check for each in order[: order.index(INSTRUCTIONS)]} == {10}
    assert rest == [desk.findings.question, ROLES]
    assert desk.findings.chosen.checked == 14 and desk.run.steering is None


def test_steering_is_measured_only_while_it_is_shown(explorer):
    desk = explorer()
    desk.use("Name a bird.")
    desk.workspace.show_steering("explore", True)
    assert desk.settle().steering.complete
    desk.workspace.show_steering("explore", False)
    assert desk.use("Name a fish.").steering is None and measured(desk).count(Steer()) == 1


def test_the_first_decision_is_already_chosen(explorer, smol, monkeypatch):
    monkeypatch.setattr("heedmap.ui.state.worker.Worker.model", smol)
    desk = explorer()
    desk.workspace.write_answer("About three days.")
    desk.workspace.use(Conversation.of("How long?", system="Repairs take three days."))
    desk.until(lambda: desk.selection.pinned.chosen)
    assert [desk.run.answer_tokens[at].text for at in desk.selection.pinned.chosen] in (
        [" three"],
        [" days"],
    )


def test_a_chosen_word_and_its_rival_outlast_an_edit_that_leaves_them(explorer):
    desk = explorer()
    desk.workspace.write_answer("a red bird sings")
    desk.use("Name a bird.")
    desk.findings.choose((1,), " blue")
    desk.workspace.write_answer("a red fish swims")
    desk.use("Name a fish.")
    assert desk.findings.question == WhyQuestion((1,), " blue")
    assert desk.findings.chosen.checked == 3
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
    assert desk.findings.question == WHOLE_ANSWER and not desk.said


def test_a_word_of_a_message_that_is_gone_is_not_marked(explorer):
    desk = explorer()
    desk.use("Name a bird.")
    desk.selection.point(removal=(Span(1, 0, 4),))
    assert desk.focus.of(desk.main).view.removal is None


def test_with_measuring_off_why_waits_to_be_asked(explorer):
    desk = explorer()
    desk.workspace.set_steering(False)
    desk.use("Name a bird.")
    assert desk.findings.chosen is None
    desk.findings.ask()
    assert desk.settle().result(WHOLE_ANSWER).complete


def test_an_opened_run_shows_the_question_that_was_saved(explorer, tiny):
    asked = WhyQuestion((1,), " blue", 1)
    desk, run = explorer(), answer(tiny, Request(Conversation.of("Name a bird."), 3))
    desk.workspace.open(asked.finish(tiny, run), keep_model=True)
    desk.settle()
    assert desk.findings.chosen.why.versus == " blue" and not desk.started


@pytest.mark.parametrize(
    ("timing", "pause"), [(Timing(0.01, 400), 0.06), (Timing(0.2, 20), 0.2), (Timing(1, 9), 0.35)]
)
def test_the_pause_in_typing_follows_the_last_answers_speed(desk, timing, pause):
    desk.main.answer = replace(desk.main.answer, run=replace(desk.run, timing=timing))
    assert desk.main.typing_pause == pytest.approx(pause)
