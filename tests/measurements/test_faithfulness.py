from dataclasses import replace

import numpy as np
import pytest

from app.errors import HeedmapError
from app.measurements.ranking import rank
from app.text.words import find_words
from benchmarks.faithfulness import __main__ as command
from benchmarks.faithfulness.cases import FILLERS, Case, Template, build_cases, deal_cases
from benchmarks.faithfulness.measuring import scores, telling_tokens
from benchmarks.faithfulness.scoring import (
    ATTENTION,
    DEEP,
    DEFAULT,
    HIDE,
    METHODS,
    Outcome,
    calibrate,
    chance_in_top,
    judge,
)
from benchmarks.faithfulness.sets import SETS
from benchmarks.faithfulness.tables import result_tables, selection_table
from tests.measurements.samples import ask


def scored(scores, strong=3.5):
    return {"parts": list(enumerate(scores)), "strong": strong}


def report_of(scores, strong=3.5):
    return {"answer": "", "whole": {method.name: scored(scores, strong) for method in METHODS}}


@pytest.mark.parametrize(
    ("name", "count"), [("assumed", 40), ("checked", 72), ("independent", 120)]
)
def test_the_prompts_are_as_the_docs_say(name, count):
    cases = SETS[name]
    assert len({case.text for case in cases}) == count
    assert sum(case.half == "test" for case in cases) == count / 2
    places = set()
    for case in cases:
        words = {word.start: word.text for word in find_words(case.text, ())}
        assert len(words) >= 12 and {words[at].lower() for at in case.keys} == {case.key.lower()}
        assert [words[at] in FILLERS for at in case.fillers] == [True, True]
        places.add(list(words).index(case.keys[0]))
    assert len(places) >= 8


def test_dealt_templates_go_to_one_half_each_and_raw_ones_evenly():
    templates = [Template(text, raw=text in "bd") for text in "abcd"]
    assert [(case.text, case.half) for case in deal_cases({"style": templates})] == [
        *(("a", "calibration"), ("c", "test"), ("b", "calibration"), ("d", "test"))
    ]


def test_a_contrast_differs_in_the_key_word_alone():
    for case in SETS["checked"] + SETS["independent"]:
        pairs = zip(find_words(case.text, ()), find_words(case.contrast.text, ()), strict=True)
        assert tuple(own.start for own, other in pairs if own.text != other.text) == case.keys


@pytest.mark.parametrize(
    ("answer", "contrast_answer", "heeded"),
    [
        ("It is:\nGreen, not red.", "Blue.", True),
        ("Green.", "Green.", False),
        ("Green.", "I'm sorry.", False),
        ("Blue.", "Green.", False),
        ("Green or blue.", "Blue or green.", False),
        ("Evergreen.", "Blue.", False),
        ("The car is red and the bike green.", "The car is red and the bike blue.", False),
    ],
)
def test_a_lookup_counts_only_if_both_answers_are_right(answer, contrast_answer, heeded):
    case, _ = build_cases({"lookup": [Template("A <green/blue> car and a {red} bike.")]})
    assert case.text == "A green car and a red bike."
    assert case.contrast.heeded(answer, contrast_answer) == heeded


def test_a_marker_must_be_missing_from_the_contrast():
    first, second = build_cases({"style": [Template("In <this/that>.", ("[hola|ciao]", ""))]})
    assert first.contrast.heeded("Hola", "Hi") and second.contrast.heeded("Ciao", "Hi")
    assert not first.contrast.heeded("Hola", "Hola") and not second.contrast.heeded("Hola", "Hi")


def test_dropped_prompts_are_counted_by_kind():
    cases = build_cases({"style": ["a", "b"], "format": ["c"]})
    assert selection_table(cases, [cases[0], cases[1], cases[3]]).rows == (
        ("style", "4", "1", "2", "1"),
        ("format", "2", "2", "0", "0"),
    )


@pytest.mark.parametrize(
    ("markers", "told"),
    [(None, " green"), ((r"^It is", ""), "It is"), (("", "blue"), ""), (("absent", ""), "")],
)
def test_the_telling_tokens_are_those_of_the_marker(smol, markers, told):
    case, _ = build_cases({"lookup": [Template("A <green/blue> car and a {red} bike.", markers)]})
    run = ask(smol, case.text, answer="It is green. Green, not red.")
    assert "".join(run.answer_tokens[at].text for at in telling_tokens(case, run)) == told


def test_every_method_is_scored_on_the_same_tokens(gravity, reference, expected):
    slopes = np.arange(16, dtype=np.float32)
    words = tuple(replace(word, deep_per_token=slopes) for word in gravity.steering.words)
    run = replace(gravity, steering=replace(gravity.steering, words=words))
    wanted = expected["gravity"]["effects"]["Explain gravity."]["kl_per_token"]
    floor = rank(run, [3, 5]).floor
    some, whole = scores(run, run, [3, 5]), scores(run, run, range(16))
    assert some[DEFAULT.name]["parts"] == some[HIDE.name]["parts"]
    simply = dict(some[DEFAULT.name]["parts"])[16]
    assert simply * floor == pytest.approx(wanted[3] + wanted[5], abs=0.002)
    assert dict(some[DEEP.name]["parts"])[16] * floor == pytest.approx(3 + 5)
    attention = {word["start"]: 100 * word["attention"] for word in reference[0]["words"]}
    assert dict(whole[ATTENTION.name]["parts"]) == pytest.approx(attention, abs=0.1)
    assert dict(some[ATTENTION.name]["parts"]) != pytest.approx(attention, abs=0.1)


def test_a_group_counts_for_the_key_word_and_takes_a_place_for_a_rival():
    case = Case("repeated fact", "test", "", keys=(0, 1), fillers=(2,))
    alone = scored([1, 1, 4, 6, 8])
    assert judge(case, alone) == Outcome(1, False, (4,), 3.5)
    assert judge(case, alone | {"parts": [*alone["parts"], (0, 20)]}) == Outcome(
        20, True, (4,), 3.5
    )
    assert not judge(case, alone | {"parts": [*alone["parts"], (0, 5), (4, 9)]}).in_top


def test_a_tie_counts_against_the_key_word():
    assert not judge(Case("", "test", "", (0,), ()), scored([1, 1, 1, 1])).in_top


def test_the_threshold_lets_one_filler_in_twenty_pass():
    assert calibrate(DEFAULT, [Outcome(0, False, (9, 2.0, *[0.1] * 18))]) == 2.5


def test_chance():
    assert chance_in_top(12, 1) == pytest.approx(3 / 12)
    assert chance_in_top(12, 2) == pytest.approx(1 - 10 / 12 * 9 / 11 * 8 / 10)


def test_thresholds_come_from_one_half_and_figures_from_the_other():
    reports = {
        Case("style", "calibration", "a", (0,), (1,)): report_of([0, 1, 5, 5]),
        Case("style", "test", "b", (0,), (1,)): report_of([1.5, 25, 0, 0]),
    }
    row = next(row for row in result_tables(reports)[0].rows if row[0] == DEFAULT.name)
    assert row[1:] == ("1.5 floors", "1 of 1 (100%)", "1 of 1 (100%)", "1 of 1 (100%)")


def test_heedmaps_own_threshold_is_reported_too():
    reports = {
        Case("style", "calibration", "a", (0,), (1,)): report_of([0, 0]),
        Case("style", "test", "b", (0,), (1,)): report_of([2, 1.9, 0], strong=2),
    }
    row = next(row for row in result_tables(reports)[1].rows if row[0] == DEFAULT.name)
    assert row[2:] == ("1 of 1 (100%)", "0 of 1 (0%)")


def test_the_command_measures_and_resumes(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(SETS, "assumed", SETS["assumed"][::20])
    monkeypatch.setattr("benchmarks.faithfulness.measuring.ANSWER_TOKENS", 1)
    arguments = ["--model", str(tiny_folder), "--backend", "numpy", "--keep", str(tmp_path)]
    command.main(arguments)
    printed = capsys.readouterr().out
    assert all(f"| {method.name} |" in printed for method in METHODS) and "| Chance |" in printed
    monkeypatch.delattr("benchmarks.faithfulness.measuring.answer")
    command.main(arguments)
    assert capsys.readouterr().out == printed


def test_only_heeded_prompts_are_measured(tiny_folder, monkeypatch, capsys):
    def stub_answer(_model, prompt, _folder):
        return prompt.text if prompt.raw else "I'm sorry."

    heeded = Template("[A|The] <green/blue> car, ~ a {red} bike", raw=True)
    ignored = Template("[A|The] <big/small> cat, ~ a {thin} dog")
    monkeypatch.setattr("benchmarks.faithfulness.measuring.answer_text", stub_answer)
    monkeypatch.setattr("benchmarks.faithfulness.measuring.ANSWER_TOKENS", 1)
    arguments = ["--set", "checked", "--model", str(tiny_folder), "--backend", "numpy"]
    monkeypatch.setitem(SETS, "checked", build_cases({"lookup": [heeded, ignored]}))
    command.main(arguments)
    printed = capsys.readouterr().out
    assert "| lookup | 4 | 2 | 1 | 1 |" in printed
    assert "for the telling tokens" in printed
    assert "green car" in printed and "big cat" not in printed
    monkeypatch.setitem(SETS, "checked", build_cases({"lookup": [ignored]}))
    with pytest.raises(HeedmapError, match="too few key words"):
        command.main(arguments)
