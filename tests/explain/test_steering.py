from dataclasses import replace

import numpy as np
import pytest

from heedmap.errors import Cancelled, InputError
from heedmap.explain.ranking import explain, rank
from heedmap.explain.steering import Steer
from heedmap.progress import Reporter
from heedmap.runs.answering import answer
from heedmap.runs.controls import control_edits, cosmetic_edits
from heedmap.runs.model import ModelOptions, load_model
from heedmap.explain.parts import Parts
from heedmap.text.conversation import Conversation
from heedmap.text.template import ChatTemplate
from heedmap.text.tokenizer import Tokenizer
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
    assert [removal.text for removal in run.steering.words] == list(without)
    for text, shorter in without.items():
        alone = logprobs_after(tiny, shorter, run)
        np.testing.assert_allclose(word(run, text).effect.logprobs, alone, rtol=0, atol=1e-4)


def test_the_size_of_a_batch_changes_no_number(tiny, monkeypatch):
    run = ask(tiny, TEN_WORDS)
    together = steer(tiny, run).steering
    monkeypatch.setattr(tiny.engine.backend, "batch_rows", 1)
    assert_same(steer(tiny, run).steering, together, tolerance=1e-4)


def test_ten_words_take_a_handful_of_submits_and_no_shared_row(tiny, monkeypatch):
    run, batches = ask(tiny, TEN_WORDS), []
    submit = tiny.engine.submit
    monkeypatch.setattr(
        tiny.engine, "submit", lambda b, check: batches.append(b) or submit(b, check)
    )
    steer(tiny, run)
    branches = [branch for batch in batches for branch in batch.branches]
    assert len(branches) == 10 + 5 and len(batches) <= 3
    assert all(branch.tokens[0] != run.base.prompt[branch.shared] for branch in branches)


def test_the_controls_and_the_floor(gravity, expected):
    edits = {
        "the final stop": "Explain gravity simply",
        "a space at the start": " Explain gravity simply.",
        "a space at the end": "Explain gravity simply. ",
        "the first letter's case": "explain gravity simply.",
        "a doubled space": "Explain gravity  simply.",
    }
    wanted = [expected["gravity"]["effects"][text] for text in edits.values()]
    assert [control.edit for control in gravity.steering.controls] == list(edits)
    for control, effect in zip(gravity.steering.controls, wanted, strict=True):
        assert_effect(control.effect, effect)
    median = np.median([sum(effect["kl_per_token"]) for effect in wanted])
    assert rank(gravity).floor == pytest.approx(max(median, 0.8), abs=0.002)


def test_the_controls_of_a_completion_leave_both_its_ends_alone():
    edits = cosmetic_edits(Conversation.of("The opposite of hot is", raw=True)).values()
    assert edits and all(e.startswith("The ") and e.endswith("hot is") and "  " in e for e in edits)


def test_a_control_that_the_template_trims_away_is_skipped(tiny_folder):
    tokenizer = Tokenizer.from_folder(tiny_folder)
    tokenizer.template = ChatTemplate("User: {{ messages[-1].content | trim }}\nModel:", {})
    edits = control_edits(tokenizer, Conversation.of("Name a bird."))
    assert list(edits) == ["the final stop", "the first letter's case", "a doubled space"]


@pytest.mark.parametrize("method", ["delete", "hide"])
@pytest.mark.slow
def test_gravity_and_simply_stay_strong_as_the_answer_grows(smol, method):
    run = steer(smol, ask(smol, "Explain gravity simply.", 128), method=method)
    assert len(run.predictions) == 128
    # A greedy answer's first tokens, and their scores, do not depend on those that follow.
    for length in (16, 64, 128):
        verdicts = {row.name: row.verdict for row in rank(run, range(length)).rows}
        assert verdicts["gravity"] == verdicts["simply"] == "strong"


def test_a_fact_stated_twice_shows_only_as_a_group(smol, expected):
    text = "My cat is Felix. I love Felix. What is my cat called?"
    run = steer(smol, ask(smol, text, answer="Your cat is called Felix."))
    rows = [row for row in rank(run).rows if row.removal.text == "Felix"]
    rows.sort(key=lambda row: (row.kind == "group", row.removal.spans))
    for row, wanted in zip(rows, expected["repeated_fact"]["effects"].values(), strict=True):
        assert_effect(row.removal.effect, wanted)
    assert [row.verdict for row in rows] == ["unclear", "unclear", "strong"]
    assert (rows[2].name, rows[2].copied) == ("Felix ×2", True)
    assert explain(run, rows[2].removal) == (
        "Without any “Felix”, the chance of “Felix” falls from 82% to 0.3%."
    )
    assert {group.text: group.spans for group in run.steering.groups}["My"] == (
        (0, 0, 2),
        (0, 39, 41),
    )


def test_a_system_prompt_is_measured_too(smol, expected):
    run = steer(smol, ask(smol, "Say hello.", system="Speak French."))
    sources = [
        (removal.text, run.request.conversation.source(removal.message))
        for removal in run.steering.words
    ]
    assert sources == [
        ("Speak", "system"),
        ("French", "system"),
        ("Say", "prompt"),
        ("hello", "prompt"),
    ]
    assert_effect(word(run, "Speak").effect, expected["system_prompt"]["effects"]["French."])
    assert_effect(word(run, "French").effect, expected["system_prompt"]["effects"]["Speak."])


def test_a_phrase_goes_as_one_and_once(smol, gravity, expected):
    selected = "gravity simply"
    run = add_phrase(smol, add_phrase(smol, gravity, selected), selected)
    (phrase,) = run.steering.phrases
    assert (phrase.text, phrase.spans) == ("gravity simply", ((0, 8, 22),))
    assert_effect(phrase.effect, expected["gravity"]["effects"]["Explain."])
    assert run.steering.words == gravity.steering.words and run.identity is gravity.identity


def test_a_phrase_is_found_as_whole_words_first(tiny):
    parts = Parts(ask(tiny, "cats and a cat, a cat", 1))
    assert parts.find("cat").spans == ((0, 11, 14), (0, 18, 21))
    assert parts.find("ts an").spans == ((0, 2, 7),)
    with pytest.raises(InputError, match="does not contain “Cat”"):
        parts.find("Cat")


def test_a_phrase_outlives_the_steering_that_follows_it(tiny):
    run = ask(tiny, TEN_WORDS)
    run = add_phrase(tiny, run, "big animal")
    assert run.steering.controls and not run.steering.complete
    assert steer(tiny, run).steering.phrases == run.steering.phrases


def test_a_long_prompt_goes_by_sentence_and_then_by_word_in_the_strongest(tiny):
    run = steer(tiny, ask(tiny, STORY, 2))
    found = run.steering
    assert (len(found.words), len(found.sentences), found.unit) == (110, 10, "word")
    third = "Item 2 is kept in room 22 of the old house."
    alone = logprobs_after(tiny, STORY.replace(f" {third}", ""), run)
    assert found.sentences[2].text == third
    np.testing.assert_allclose(found.sentences[2].effect.logprobs, alone, rtol=0, atol=1e-4)

    strongest = np.argsort([-sentence.kl for sentence in found.sentences])[:5]
    measured = [at for at, removal in enumerate(found.words) if removal.effect]
    assert measured == [at for at in range(110) if at // 11 in strongest]
    skipped = next(removal for removal in found.words if not removal.effect)
    assert explain(run, skipped) == "“Item” was not measured alone."
    assert rank(run).rows[-1].verdict is None


def test_a_sentence_without_an_end_is_cut_into_pieces(tiny):
    plan = Steer().plan(ask(tiny, "one two three four " * 30, 1))
    assert [len(piece.text.split()) for piece in plan.sentences] == [30] * 4


def test_tokens_as_units_keep_characters_whole(tiny):
    run = steer(tiny, ask(tiny, "A 🦙 Seán", 1), "token")
    assert "".join(unit.text for unit in run.steering.words) == "A🦙Seán"
    assert len(run.steering.words) > 3 and all(unit.effect for unit in run.steering.words)


def test_results_arrive_in_steps_with_progress(tiny, monkeypatch):
    monkeypatch.setattr(tiny.engine.backend, "batch_rows", 64)
    progress = []
    reporter = Reporter(progress=lambda *step: progress.append(step))
    runs = list(Steer().measure(tiny, ask(tiny, TEN_WORDS), reporter=reporter))
    counts = [len(rank(run).measured) for run in runs]
    assert counts == sorted(counts) and counts[0] == 0 and len(set(counts)) > 2
    assert [run.steering.complete for run in runs] == [False] * (len(runs) - 1) + [True]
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
    (group,) = run.steering.groups
    assert group.effect is None and "nothing is left" in explain(run, group)
    assert [removal.moves_sink for removal in run.steering.words] == [True, False]
