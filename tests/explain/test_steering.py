from dataclasses import replace

import numpy as np
import pytest

from heedmap.errors import Cancelled, InputError
from heedmap.explain.ablate import ablations
from heedmap.explain.edits import control_edits
from heedmap.explain.parts import Parts
from heedmap.explain.steering import Steer, rank, steering_of
from heedmap.progress import Reporter
from heedmap.report.steering import explain, row_name
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.text.conversation import Conversation
from heedmap.text.template import ChatTemplate
from tests.explain.samples import (
    add_phrase,
    ask,
    assert_same,
    logprobs_after,
    steer,
    word,
)

TEN_WORDS = "Name one big animal that lives in the cold sea."
STORY = " ".join(f"Item {n} is kept in room {n + 20} of the old house." for n in range(10))


def assert_effect(effect, wanted):
    np.testing.assert_allclose(effect.kl, wanted["kl_per_token"], rtol=0.01, atol=0.002)
    np.testing.assert_allclose(effect.logprobs, wanted["logprob_per_token"], rtol=0, atol=0.002)


@pytest.mark.parametrize("backend", ["numpy", "cpu", "wgsl"])
def test_batched_removals_equal_separate_whole_passes(tiny, tiny_folder, backend):
    model = load_model(ModelOptions(str(tiny_folder), backend))
    run = steer(model, ask(model, "pay me $5 for a well-known 7 - 2", 2, raw=True))
    without = {
        "pay": "me $5 for a well-known 7 - 2",
        "me": "pay $5 for a well-known 7 - 2",
        "$": "pay me 5 for a well-known 7 - 2",
        "5": "pay me $ for a well-known 7 - 2",
        "for": "pay me $5 a well-known 7 - 2",
        "a": "pay me $5 for well-known 7 - 2",
        "well": "pay me $5 for a -known 7 - 2",
        "known": "pay me $5 for a well- 7 - 2",
        "7": "pay me $5 for a well-known - 2",
        "-": "pay me $5 for a well-known 7 2",
        "2": "pay me $5 for a well-known 7 -",
    }
    assert [part.text for part in steering_of(run).words] == list(without)
    for text, shorter in without.items():
        alone = logprobs_after(tiny, shorter, run)
        np.testing.assert_allclose(word(run, text).held.logprobs, alone, rtol=0, atol=1e-4)


def test_the_size_of_a_batch_changes_no_number(tiny, monkeypatch):
    run = ask(tiny, TEN_WORDS)
    together = ablations(steer(tiny, run))
    monkeypatch.setattr(tiny.engine.backend, "batch_rows", 1)
    assert_same(ablations(steer(tiny, run)), together, tolerance=1e-4)


def test_ten_words_take_a_handful_of_submits_and_no_shared_row(tiny, monkeypatch):
    run, batches = ask(tiny, TEN_WORDS), []
    submit = tiny.engine.submit
    monkeypatch.setattr(
        tiny.engine, "submit", lambda b, check: batches.append(b) or submit(b, check)
    )
    Steer(afresh=False).finish(tiny, run)
    branches = [branch for batch in batches for branch in batch.branches]
    assert len(branches) == 10 + 3 + 1 and len(batches) <= 3
    assert all(branch.tokens[0] != run.base.prompt[branch.shared] for branch in branches[1:])


def test_the_controls_and_the_floor(gravity, expected):
    edits = {
        "the final stop": "Explain gravity simply",
        "a doubled space": "Explain gravity  simply.",
        "the first letter's case": "explain gravity simply.",
    }
    wanted = [expected["gravity"]["effects"][text] for text in edits.values()]
    assert [control.edit.name for control in ablations(gravity).controls] == list(edits)
    for control, effect in zip(ablations(gravity).controls, wanted, strict=True):
        assert_effect(control.held, effect)
    median = np.median([sum(effect["kl_per_token"]) for effect in wanted])
    assert rank(gravity).judge.noise_floor == pytest.approx(max(2 * median, 0.4), abs=0.004)


def test_the_controls_of_a_completion_leave_both_its_ends_alone():
    prompt = Conversation.of("The opposite of hot is", raw=True)
    edits = [edit.apply(prompt).text for edit in control_edits(prompt)]
    assert edits and all(e.startswith("The ") and e.endswith("hot is") and "  " in e for e in edits)


def test_a_control_that_the_template_trims_away_is_skipped(tiny, monkeypatch):
    trimming = ChatTemplate("User: {{ messages[-1].content | trim }}\nModel:", {})
    monkeypatch.setattr(tiny.tokenizer, "template", trimming)
    run = steer(tiny, ask(tiny, "3 birds fly."))
    assert len(control_edits(run.request.conversation)) == 3
    assert [each.edit.name for each in ablations(run).controls] == [
        "the final stop",
        "a doubled space",
    ]


def test_a_fact_stated_twice_shows_only_as_a_group(smol, expected):
    text = "My cat is Felix. I love Felix. What is my cat called?"
    run = steer(smol, ask(smol, text, answer="Your cat is called Felix."))
    rows = [row for row in rank(run).rows if row.part.text == "Felix"]
    rows.sort(key=lambda row: (row.kind == "group", row.part.spans))
    for row, wanted in zip(rows, expected["repeated_fact"]["effects"].values(), strict=True):
        assert_effect(row.held, wanted)
    assert [row.verdict for row in rows] == ["unclear", "unclear", "strong"]
    assert (row_name(rows[2]), rows[2].copied) == ("Felix ×2", True)
    assert explain(rank(run), rows[2]) == (
        "Without any “Felix”, the chance of “Felix” falls from 82% to 0.3%."
    )
    assert {group.text: group.spans for group in steering_of(run).groups}["My"] == (
        (0, 0, 2),
        (0, 39, 41),
    )


def test_a_system_prompt_is_measured_too(smol, expected):
    run = steer(smol, ask(smol, "Say hello.", system="Speak French."))
    sources = [
        (removal.text, run.request.conversation.source(removal.message))
        for removal in steering_of(run).words
    ]
    assert sources == [
        ("Speak", "system"),
        ("French", "system"),
        ("Say", "prompt"),
        ("hello", "prompt"),
    ]
    assert_effect(word(run, "Speak").held, expected["system_prompt"]["effects"]["French."])
    assert_effect(word(run, "French").held, expected["system_prompt"]["effects"]["Speak."])


def test_a_phrase_goes_as_one_and_once(smol, gravity, expected):
    selected = "gravity simply"
    run = add_phrase(smol, add_phrase(smol, gravity, selected), selected)
    (phrase,) = steering_of(run).phrases
    assert (phrase.text, phrase.spans) == ("gravity simply", ((0, 8, 22),))
    assert_effect(word(run, selected, "phrase").held, expected["gravity"]["effects"]["Explain."])
    assert steering_of(run).words == steering_of(gravity).words and run.identity is gravity.identity


def test_a_phrase_is_found_as_whole_words_first(tiny):
    parts = Parts(ask(tiny, "cats and a cat, a cat", 1))
    assert parts.find("cat").spans == ((0, 11, 14), (0, 18, 21))
    assert parts.find("ts an").spans == ((0, 2, 7),)
    with pytest.raises(InputError, match="does not contain “Cat”"):
        parts.find("Cat")


def test_a_phrase_outlives_the_steering_that_follows_it(tiny):
    run = ask(tiny, TEN_WORDS)
    run = add_phrase(tiny, run, "big animal")
    assert [part.text for part in steering_of(steer(tiny, run)).phrases] == ["big animal"]


def test_a_long_prompt_goes_by_sentence_and_then_by_word_in_the_strongest(tiny):
    run = steer(tiny, ask(tiny, STORY, 2))
    found = steering_of(run)
    assert (len(found.words), len(found.sentences), found.unit) == (110, 10, "word")
    third = "Item 2 is kept in room 22 of the old house."
    alone = logprobs_after(tiny, STORY.replace(f" {third}", ""), run)
    assert found.sentences[2].text == third
    np.testing.assert_allclose(word(run, third, "sentence").held.logprobs, alone, rtol=0, atol=1e-4)

    strongest = np.argsort([-word(run, s.text, "sentence").kl for s in found.sentences])[:5]
    rows = {row.part: row for row in rank(run).rows if row.kind == "word"}
    measured = [at for at, part in enumerate(found.words) if rows[part].held]
    assert measured == [at for at in range(110) if at // 11 in strongest]
    skipped = next(row for row in rows.values() if not row.held)
    assert explain(rank(run), skipped) == "“Item” was not measured alone."
    assert rank(run).rows[-1].verdict is None


def test_a_sentence_without_an_end_is_cut_into_pieces(tiny):
    plan = Steer().plan(ask(tiny, "one two three four " * 30, 1))
    assert [len(piece.text.split()) for piece in plan.sentences] == [30] * 4


def test_tokens_as_units_keep_characters_whole(tiny):
    run = steer(tiny, ask(tiny, "A 🦙 Seán", 1), "token")
    assert "".join(unit.text for unit in steering_of(run).words) == "A🦙Seán"
    assert len(rank(run).measured) == len(steering_of(run).words) > 3


def test_results_arrive_in_steps_with_progress(tiny, monkeypatch):
    monkeypatch.setattr(tiny.engine.backend, "batch_rows", 64)
    progress = []
    reporter = Reporter(progress=lambda *step: progress.append(step))
    runs = list(Steer(afresh=False).measure(tiny, ask(tiny, TEN_WORDS), reporter=reporter))
    counts = [len(rank(run).measured) for run in runs]
    assert counts == sorted(counts) and counts[0] == 0 and len(set(counts)) > 2
    assert [steering_of(run).complete for run in runs] == [False] * (len(runs) - 1) + [True]
    labels, done, totals = zip(*progress, strict=True)
    assert set(labels) == {"Removing words"} and set(totals) == {done[-1]}
    assert done[0] == 0 and list(done) == sorted(set(done)) and len(done) > 2


def test_a_cancel_stops_the_work_and_spoils_nothing(tiny, monkeypatch):
    monkeypatch.setattr(tiny.engine.backend, "batch_rows", 64)
    run = ask(tiny, TEN_WORDS)
    undisturbed, seen = steer(tiny, run), []

    def check():
        if len(seen) > 1:
            raise Cancelled

    with pytest.raises(Cancelled):
        seen.extend(Steer().measure(tiny, run, reporter=Reporter(check=check)))
    assert_same(steer(tiny, run), undisturbed, tolerance=1e-4)


def test_the_estimate_grows_with_the_work(tiny):
    short, long = ask(tiny, TEN_WORDS, 2), ask(tiny, STORY, 2)
    by_sentence, mixed, by_word = (
        Steer(by).estimate(tiny, long) for by in ("sentence", None, "word")
    )
    assert 0 < Steer().estimate(tiny, short) < by_sentence < mixed < by_word


def test_a_held_answer_stays_while_the_prompt_changes(smol, gravity, expected):
    prompt = Conversation.of("Explain gravity rigorously.")
    held = answer(smol, replace(gravity.request, conversation=prompt, answer=gravity.base.answer))
    assert (held.answer, held.stop) == (gravity.answer, "given")
    wanted = expected["gravity"]["effects"][prompt.text]["logprob_per_token"]
    np.testing.assert_allclose(held.logprobs, wanted, rtol=0, atol=0.002)


def test_removals_that_leave_nothing_are_explained(tiny):
    run = steer(tiny, ask(tiny, "ha ha", raw=True))
    group = word(run, "ha", "group")
    assert group.held is None and "nothing is left" in explain(rank(run), group)
    assert [part.moves_sink for part in steering_of(run).words] == [True, False]
