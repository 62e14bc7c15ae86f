"""The benchmarks of `why` count what they say."""

import json

import pytest

from benchmarks.faithfulness import __main__ as command
from benchmarks.faithfulness import requests, xquad
from benchmarks.faithfulness.bench import Bench
from heedmap.text.conversation import Conversation


@pytest.fixture(scope="module")
def bench(model_named):
    return Bench(model_named("tiny", "cpu"))


def test_the_halves_share_no_request():
    tuning, reported = (
        {case.conversation for case in requests.read(half)} for half in (True, False)
    )
    assert len(tuning) == len(reported) >= 75 and tuning.isdisjoint(reported)


@pytest.mark.parametrize(
    ("point", "cause", "wanted"),
    [
        ("yellow", "banana", (True, True)),
        ("yellow", "colour", (True, False)),
        ("It", "banana", (False, True)),
    ],
)
def test_a_request_is_scored_by_its_labels(bench, point, cause, wanted):
    case = requests.Case("fact", Conversation.of("What colour is a banana?"), point, cause)
    found = requests.score(case, bench.why(bench.run(case.conversation)))
    assert (found.on_point, found.right_cause) == wanted


def test_xquad_is_split_by_article_and_scored_by_the_marked_answer(smol, tmp_path):
    context = "The hall is old. The club is led by Dara Quill. It meets weekly."
    asked = {"question": "Who leads the club?", "answer": "Dara Quill", "answer_start": 36}
    (tmp_path / "x.jsonl").write_text(
        (json.dumps({"context": context, "questions": [asked]}) + "\n") * 6
    )
    (case,) = xquad.read(tmp_path / "x.jsonl", tuning=False)
    finding = Bench(smol).why(Bench(smol).run(case.conversation))
    found, other = (xquad.score(c, finding) for c in (case, xquad.Case(context, "", "old", 12)))
    assert (found.inside, found.right_source, other.overlaps, other.right_source) == (
        True,
        True,
        False,
        False,
    )


def test_evidence_is_read_from_a_folder_and_a_run_resumes(tmp_path, capsys, monkeypatch):
    (tmp_path / "names").mkdir()
    (tmp_path / "names/rows.csv").write_text(
        "one_prefix_prefix,one_prefix_word_good,one_prefix_word_bad,target\n"
        "Ann met Tom and Tom gave a pen to,Ann,Tom,Ann\n"
        "Someone hurt,herself,himself,NA\n"
    )
    arguments = ["evidence", str(tmp_path), "--keep", str(tmp_path / "kept")]
    command.main(arguments)
    printed = capsys.readouterr().out
    assert "| names, 1 rows: mean reciprocal rank | 1.000 |" in printed
    monkeypatch.delattr(Bench, "why")
    command.main(arguments)
    assert capsys.readouterr().out == printed
