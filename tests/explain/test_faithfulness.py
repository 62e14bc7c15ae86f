import pytest

from benchmarks.faithfulness import __main__ as command
from benchmarks.faithfulness import evidence
from benchmarks.faithfulness.cases import FILLERS, Case, Template, build_cases, deal_cases
from benchmarks.faithfulness.key_words import result_tables, telling_tokens
from benchmarks.faithfulness.measuring import Bench, Measured
from benchmarks.faithfulness.methods import METHODS, Question, Scored
from benchmarks.faithfulness.scoring import place
from benchmarks.faithfulness.sets import SETS
from heedmap.errors import HeedmapError, InputError
from heedmap.text.words import find_words
from tests.explain.samples import ask


def scored(text, scores, strong_from=5):
    words = zip(find_words(text, ()), scores, strict=True)
    return [Scored(word.text, word.start, score, score >= strong_from) for word, score in words]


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


@pytest.mark.parametrize(
    ("markers", "told"),
    [(None, " green"), ((r"^It is", ""), "It is"), (("", "blue"), ""), (("absent", ""), "")],
)
def test_the_telling_tokens_are_those_of_the_marker(smol, markers, told):
    case, _ = build_cases({"lookup": [Template("A <green/blue> car and a {red} bike.", markers)]})
    run = ask(smol, case.text, answer="It is green. Green, not red.")
    assert "".join(run.answer_tokens[at].text for at in telling_tokens(case, run)) == told


def test_methods_are_scored_on_the_tokens_that_are_asked_about(smol, gravity, reference, expected):
    questions = [Question(), Question((3, 5))]
    wanted = expected["gravity"]["effects"]["Explain gravity."]["kl_per_token"]
    deleted = [
        {w.text: w.score for w in each} for each in METHODS["delete"](smol, gravity, questions)
    ]
    simply = [each["simply"] for each in deleted]
    assert simply == pytest.approx([sum(wanted), wanted[3] + wanted[5]], abs=0.005)
    whole, some = (
        [w.score for w in each] for each in METHODS["attention"](smol, gravity, questions)
    )
    attention = [16 * word["attention"] for word in reference[0]["words"]]
    assert whole == pytest.approx(attention, abs=0.016) and some < whole


@pytest.mark.parametrize(
    ("scores", "expected"), [([9, 1, 1, 1], 1), ([1, 3, 5, 4], 2), ([1, 1, 1, 1], 3)]
)
def test_repeats_count_as_one_word_and_a_tie_counts_against_it(scores, expected):
    assert place("Red", scored("red blue green red", scores)) == expected


def test_the_figures_of_a_method():
    text = "key b c d just"
    results = {
        Case(kind, "test", text, (0,), (10,), key="key"): {"why": Measured([scored(text, s)], 2.0)}
        for kind, s in (("found", [9, 0, 0, 0, 0]), ("missed", [1, 2, 3, 0, 6]))
    }
    assert result_tables(results)[0].rows == (
        ("chance", "60%", "20%", "", "", "", ""),
        ("why", "50%", "50%", "50%", "50%", "", "2.00"),
    )


def test_the_command_measures_and_resumes(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(SETS, "assumed", SETS["assumed"][::20])
    monkeypatch.setattr("benchmarks.faithfulness.key_words.ANSWER_TOKENS", 1)
    arguments = ["--set", "assumed", "--model", str(tiny_folder), "--keep", str(tmp_path)]
    command.main(arguments)
    printed = capsys.readouterr().out
    assert all(f"\n| {method} |" in printed for method in ("chance", *METHODS))
    monkeypatch.delattr("benchmarks.faithfulness.measuring.answer")
    command.main(arguments)
    assert capsys.readouterr().out == printed


def test_only_heeded_prompts_are_measured(tiny_folder, monkeypatch, capsys):
    def stub_answer(_, request):
        return request.conversation.text if request.conversation.raw else "I'm sorry."

    heeded = Template("[A|The] <green/blue> car, ~ a {red} bike", raw=True)
    ignored = Template("[A|The] <big/small> cat, ~ a {thin} dog")
    monkeypatch.setattr(Bench, "answer_text", stub_answer)
    monkeypatch.setattr("benchmarks.faithfulness.key_words.ANSWER_TOKENS", 1)
    arguments = ["--set", "checked", "--model", str(tiny_folder), "--methods", "attention"]
    monkeypatch.setitem(SETS, "checked", build_cases({"lookup": [heeded, ignored]}))
    command.main(arguments)
    printed = capsys.readouterr().out
    assert "1 of 2 prompts count" in printed and "for the telling tokens" in printed
    assert "green car" in printed and "big cat" not in printed
    monkeypatch.setitem(SETS, "checked", build_cases({"lookup": [ignored]}))
    with pytest.raises(HeedmapError, match="heeds no key word"):
        command.main(arguments)


def test_evidence_is_read_from_a_folder(tmp_path, capsys):
    (tmp_path / "names").mkdir()
    (tmp_path / "names/rows.csv").write_text(
        "one_prefix_prefix,one_prefix_word_good,one_prefix_word_bad,target\n"
        "Ann met Tom and Tom gave a pen to,Ann,Tom,Ann\n"
        "Someone hurt,herself,himself,NA\n"
    )
    evidence.main([str(tmp_path), "--methods", "why"])
    printed = capsys.readouterr().out
    assert "1 of 2 rows count" in printed and "| names (1) |" in printed
    # Eight distinct words: (1 + 1/2 + … + 1/8) / 8.
    assert "| chance | 0.340 |\n| why | 1.000 |" in printed
    (tmp_path / "other.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="lacks the columns"):
        evidence.read_rows(tmp_path)
