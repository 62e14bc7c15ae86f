"""What each action does to the answers and the measurements."""

import subprocess
import sys

import pytest

from heedmap.attention.maps import Target
from heedmap.explain.heads import HEADS, ROLES
from heedmap.explain.lens import LENS
from heedmap.explain.parts import Parts
from heedmap.explain.what_if import WhatIf, what_ifs
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from heedmap.ui.state.plan import AnswerKey, MeasurementKey

BIRD, FISH = Conversation.of("Name a bird."), Conversation.of("Name a fish.")


def measured(desk):
    return [key.measurement for key in desk.started if isinstance(key, MeasurementKey)]


def test_the_workspace_loads_no_qt():
    code = "import sys, heedmap.ui.state.workspace; sys.exit('PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_change_that_is_taken_back_costs_nothing(desk):
    before, typed = desk.run, desk.main.conversation
    desk.workspace.edit(desk.main, typed.with_text(typed.text + "x"))
    assert desk.main.stale
    desk.workspace.edit(desk.main, typed)
    for _ in range(2):
        desk.workspace.toggle_head(Target(0, 1))
    assert desk.settle() is before and desk.main.ready


def test_with_live_off_an_edit_waits_for_run(desk):
    desk.workspace.set_live(False)
    desk.workspace.edit(desk.main, BIRD)
    desk.workspace.want("layers", LENS)
    desk.settle()
    assert desk.main.stale and not desk.started
    desk.workspace.run()
    assert desk.settle().request.conversation == BIRD and desk.run.result(LENS)


def test_what_is_asked_interrupts_and_the_rest_resumes(desk):
    desk.workspace.want("heads", HEADS)
    desk.workspace.ask(desk.main, LENS)
    run = desk.settle()
    assert measured(desk) == [HEADS, LENS, HEADS]
    assert HEADS.is_done(run) and LENS.is_done(run)


def test_the_heads_roles_are_measured_once_for_a_model(desk):
    desk.workspace.want("heads", ROLES)
    roles = desk.settle().result(ROLES)
    assert desk.use("Name a bird.").result(ROLES) is roles and measured(desk) == [ROLES]


def test_stopped_work_stays_stopped_until_it_is_asked_for(desk):
    desk.workspace.want("view", HEADS, LENS)
    desk.workspace.stop()
    desk.workspace.ask(desk.main, LENS)
    run = desk.settle()
    assert LENS.is_done(run) and not HEADS.is_done(run)


def test_a_reply_makes_the_answer_a_turn(desk, tiny):
    question, said = desk.main.conversation.messages[0], desk.run.answer
    desk.workspace.reply("And a green one?")
    turns = Conversation(
        (question, Message("assistant", said), Message("user", "And a green one?"))
    )
    assert desk.settle().answer == answer(tiny, Request(turns, 4)).answer


def test_comparing_and_swapping_answer_nothing_twice(desk):
    explored = desk.run
    desk.workspace.compare(explored.request.conversation, BIRD)
    desk.settle()
    first = desk.workspace.comparison
    desk.workspace.swap_sides()
    swapped = desk.workspace.comparison
    assert first.a.identity is explored.identity and swapped.over_b is first.over_a
    desk.workspace.use(BIRD)
    assert desk.settle().identity is first.b.identity
    answered = [key.request.conversation for key in desk.started if isinstance(key, AnswerKey)]
    assert answered == [BIRD]


def test_long_work_is_offered_and_the_newest_request_is_the_one_that_runs(desk, slow):
    slow()
    for word in Parts(desk.run).units("word")[:2]:
        desk.workspace.ask(desk.main, WhatIf.without(word))
        desk.settle()
    (offer,) = desk.said
    assert offer.startswith("Answering afresh will take about 6") and not what_ifs(desk.run)
    assert [each.change for each in what_ifs(desk.take("Go ahead"))] == ["Without “the”"]
    assert not desk.said


def test_an_offer_goes_when_its_work_is_stopped_or_its_prompt_is_edited(desk, slow):
    def offers():
        desk.workspace.ask(desk.main, WhatIf.without(Parts(desk.run).find("red")))
        desk.workspace.ask(desk.main, HEADS)
        desk.settle()
        return len(desk.said)

    slow()
    assert offers() == 2
    desk.workspace.stop()
    assert not desk.said
    desk.workspace.set_live(False)
    assert offers() == 2
    desk.workspace.edit(desk.main, BIRD)
    assert not desk.said


def test_a_failed_measurement_is_said_once_and_the_rest_goes_on(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(type(HEADS), "measure", lambda *_: 1 / 0)
        desk.workspace.want("view", HEADS, LENS)
        assert LENS.is_done(desk.settle()) and measured(desk) == [HEADS, LENS]
    assert desk.workspace.status(desk.main, HEADS).state == "failed"
    assert HEADS.is_done(desk.take("Try again"))


@pytest.mark.parametrize("second", ["Be rude.", "Be kind. Be brief.", "Answer in French, always."])
def test_a_second_pasted_system_prompt_makes_a_second_card(desk, second):
    for system in ("Be kind.", second):
        desk.workspace.edit(desk.main, BIRD.with_system(system))
        desk.workspace.keep_cards(paused=True)
    assert [card.system for card in desk.workspace.cards.all[:2]] == [second, "Be kind."]


def test_a_wording_that_is_pasted_over_is_kept_at_once(desk):
    for system in ("Be kind.", "Be rude."):
        desk.workspace.edit(desk.main, BIRD.with_system(system))
    assert desk.workspace.cards.all[0].system == "Be kind."


def test_a_half_typed_card_gives_way_to_its_sentence(desk):
    for text in ("Name a", "Name a bird."):
        desk.workspace.edit(desk.main, Conversation.of(text))
        desk.workspace.keep_cards(paused=True)
    texts = [card.text for card in desk.workspace.cards.all]
    assert texts == ["Name a bird.", "Name the red fruit, please."]


def test_a_draft_from_the_last_start_is_a_card_once_it_is_edited(open_desk, tmp_path):
    (tmp_path / "settings.json").write_text('{"format": 1, "draft": {"text": "Name a bird."}}')
    desk = open_desk()
    desk.workspace.edit(desk.main, Conversation.of("Name a bird.!"))
    assert desk.workspace.cards.all == (BIRD,)


def test_the_answer_before_an_edit_is_the_draft_of_the_next(open_desk):
    desk = open_desk("tiny")
    before = desk.use("Please tell a sad story about Mia.")
    after = desk.use("Tell a sad story about Mia.")
    assert after.answer == before.answer
    assert before.timing.tokens_per_second and after.timing.tokens_per_second is None


def test_only_work_of_over_a_minute_waits_and_that_can_be_turned_off(desk, monkeypatch):
    monkeypatch.setattr(type(LENS), "estimate", lambda *_: 59.0)
    monkeypatch.setattr(type(HEADS), "estimate", lambda *_: 61.0)
    desk.workspace.want("view", HEADS, LENS)
    run = desk.settle()
    assert LENS.is_done(run) and desk.workspace.status(desk.main, HEADS).state == "waiting"
    desk.workspace.set_asking_first(False)
    assert HEADS.is_done(desk.settle()) and HEADS.is_done(desk.use("Name a bird."))


def test_a_chat_answer_has_room_to_end_and_one_cut_short_can_go_on(open_desk):
    desk = open_desk("tiny")
    cut = desk.use("Please tell a sad story about Mia.")
    desk.workspace.lengthen()
    longer = desk.settle()
    assert cut.stop == "max_tokens" and longer.answer.startswith(cut.answer + " ")
    desk.workspace.configure(max_tokens=0)
    assert desk.settle().stop == "end" and desk.run.request.max_tokens == 400
    assert desk.use("One day", raw=True).request.max_tokens == 48


def test_a_named_card_is_never_dropped(desk):
    cards = desk.workspace.cards
    cards.add(BIRD)
    cards.rename(BIRD, " Best ")
    for number in range(205):
        cards.add(Conversation.of(f"Count to {number}."))
    assert len(cards.all) == 201 and cards.card(cards.all[-1]).name == "Best"
    cards.remove(BIRD)
    cards.add(BIRD)
    assert cards.card(BIRD).name == "Best"
