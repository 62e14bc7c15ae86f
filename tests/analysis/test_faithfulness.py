import pytest

from app.analysis.words import find_words
from app.bench.faithfulness import __main__ as command
from app.bench.faithfulness.prompts import FILLERS, Case, build_cases
from app.bench.faithfulness.scoring import (
    DEFAULT,
    METHODS,
    Outcome,
    calibrate,
    chance_in_top,
    judge,
)
from app.bench.faithfulness.tables import result_tables


def report_of(kls, groups=()):
    words = [
        {"text": "w", "start": at, "kl": kl, "deep": kl, "attention": 0.01}
        for at, kl in enumerate(kls)
    ]
    return {"answer": "", "steering": {"noise_floor": 2, "words": words, "groups": list(groups)}}


def test_the_prompts_are_as_the_docs_say():
    cases = build_cases()
    assert len({case.text for case in cases}) == 40
    assert sum(case.half == "test" for case in cases) == 20
    places = set()
    for case in cases:
        words = {word.start: word.text for word in find_words(case.text, ())}
        assert len(words) >= 12 and len({words[at] for at in case.keys}) == 1
        assert [words[at] in FILLERS for at in case.fillers] == [True, True]
        places.add(list(words).index(case.keys[0]))
    assert len(places) >= 8


def test_a_group_counts_for_the_default_method_alone():
    case = Case("repeated fact", "test", "", keys=(0, 1), fillers=(2,))
    report = report_of([1, 1, 4, 6, 8], [{"spans": [[0, 1], [1, 2]], "kl": 20}])
    alone = next(method for method in METHODS if method.name == "Leave-one-out")
    assert judge(alone, case, report) == Outcome(0.5, False, (2,))
    assert judge(DEFAULT, case, report) == Outcome(10, True, (2,))


def test_a_tie_counts_against_the_key_word():
    assert not judge(DEFAULT, Case("", "test", "", (0,), ()), report_of([1, 1, 1, 1])).in_top


def test_the_threshold_lets_one_filler_in_twenty_pass():
    assert calibrate(DEFAULT, [Outcome(0, False, (9, 2.0, *[0.1] * 18))]) == 2.5


def test_chance():
    assert chance_in_top(12, 1) == pytest.approx(3 / 12)
    assert chance_in_top(12, 2) == pytest.approx(1 - 10 / 12 * 9 / 11 * 8 / 10)


def test_thresholds_come_from_one_half_and_figures_from_the_other():
    reports = {
        Case("style", "calibration", "a", (0,), (1,)): report_of([0, 2, 5, 5]),
        Case("style", "test", "b", (0,), (1,)): report_of([3, 50, 0, 0]),
    }
    row = next(row for row in result_tables(reports)[0].rows if row[0] == DEFAULT.name)
    assert row[1:] == ("1.5 floors", "1 of 1 (100%)", "1 of 1 (100%)", "1 of 1 (100%)")


def test_the_command_measures_and_resumes(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "build_cases", lambda: build_cases()[::20])
    monkeypatch.setattr("app.bench.faithfulness.measuring.ANSWER_TOKENS", 1)
    arguments = ["--model", str(tiny_folder), "--backend", "numpy", "--keep", str(tmp_path)]
    command.main(arguments)
    printed = capsys.readouterr().out
    assert all(f"| {method.name} |" in printed for method in METHODS) and "| Chance |" in printed
    monkeypatch.delattr("app.bench.faithfulness.measuring.answer")
    command.main(arguments)
    assert capsys.readouterr().out == printed
