import pytest

from app.analysis.results import STRONG_FLOORS
from app.analysis.words import find_words
from app.bench.faithfulness import __main__ as command
from app.bench.faithfulness.cases import FILLERS, Case, Template, build_cases
from app.bench.faithfulness.scoring import (
    DEFAULT,
    METHODS,
    Outcome,
    calibrate,
    chance_in_top,
    judge,
)
from app.bench.faithfulness.tables import result_tables, selection_table
from app.errors import HeedmapError


def report_of(kls, groups=()):
    words = [
        {"text": "w", "start": at, "kl": kl, "deep": kl, "attention": 0.01}
        for at, kl in enumerate(kls)
    ]
    return {"answer": "", "steering": {"noise_floor": 2, "words": words, "groups": list(groups)}}


@pytest.mark.parametrize(("name", "count"), [("assumed", 40), ("checked", 72)])
def test_the_prompts_are_as_the_docs_say(name, count):
    cases = build_cases(command.SETS[name])
    assert len({case.text for case in cases}) == count
    assert sum(case.half == "test" for case in cases) == count / 2
    places = set()
    for case in cases:
        words = {word.start: word.text for word in find_words(case.text, ())}
        assert len(words) >= 12 and len({words[at] for at in case.keys}) == 1
        assert [words[at] in FILLERS for at in case.fillers] == [True, True]
        places.add(list(words).index(case.keys[0]))
    assert len(places) >= 8


def test_a_contrast_differs_in_the_key_word_alone():
    for case in build_cases(command.SETS["checked"]):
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


def test_heedmaps_own_threshold_is_reported_too():
    strong = 2 * STRONG_FLOORS
    reports = {
        Case("style", "calibration", "a", (0,), (1,)): report_of([0, 0]),
        Case("style", "test", "b", (0,), (1,)): report_of([strong, strong - 0.1, 0]),
    }
    row = next(row for row in result_tables(reports)[1].rows if row[0] == DEFAULT.name)
    assert row[2:] == ("1 of 1 (100%)", "0 of 1 (0%)")


def test_the_command_measures_and_resumes(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(command.SETS, "assumed", {"lookup": command.SETS["assumed"]["lookup"][:1]})
    monkeypatch.setattr("app.bench.faithfulness.measuring.ANSWER_TOKENS", 1)
    arguments = ["--model", str(tiny_folder), "--backend", "numpy", "--keep", str(tmp_path)]
    command.main(arguments)
    printed = capsys.readouterr().out
    assert all(f"| {method.name} |" in printed for method in METHODS) and "| Chance |" in printed
    monkeypatch.delattr("app.bench.faithfulness.measuring.answer")
    command.main(arguments)
    assert capsys.readouterr().out == printed


def test_only_heeded_prompts_are_measured(tiny_folder, monkeypatch, capsys):
    def stub_answer(_model, prompt, _folder):
        return prompt.text if prompt.raw else "I'm sorry."

    heeded = Template("[A|The] <green/blue> car, ~ a {red} bike", raw=True)
    ignored = Template("[A|The] <big/small> cat, ~ a {thin} dog")
    monkeypatch.setattr("app.bench.faithfulness.measuring.answer_text", stub_answer)
    monkeypatch.setattr("app.bench.faithfulness.measuring.ANSWER_TOKENS", 1)
    arguments = ["--set", "checked", "--model", str(tiny_folder), "--backend", "numpy"]
    monkeypatch.setitem(command.SETS, "checked", {"lookup": [heeded, ignored]})
    command.main(arguments)
    printed = capsys.readouterr().out
    assert "| lookup | 4 | 2 | 1 | 1 |" in printed
    assert "green car" in printed and "big cat" not in printed
    monkeypatch.setitem(command.SETS, "checked", {"lookup": [ignored]})
    with pytest.raises(HeedmapError, match="too few key words"):
        command.main(arguments)
