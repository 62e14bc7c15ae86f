"""`heedmap try`."""

import csv
import json
from pathlib import Path

import pytest

from heedmap.errors import HeedmapError
from heedmap.trial import steps

CASES = Path(__file__).parents[1] / "trial/cases"
WORDINGS = "Say {input} in {braces}: {input}", "Be brief."


@pytest.fixture
def inputs(tmp_path):
    def write(text, name="in.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return "--inputs", tmp_path / name

    return write


def test_each_cell_is_what_run_answers(on_tiny, inputs):
    def run(*arguments):
        return on_tiny("run", *arguments, "--no-steer", "--json").json["answer"]

    words = ["red", "blue"]
    expected = [
        [run(f"Say {word} in {{braces}}: {word}") for word in words],
        [run(word, "--system", "Be brief.") for word in words],
    ]
    found = on_tiny("try", *WORDINGS, *inputs("red\nblue\n", "in.txt"), "--json").json
    assert (found["format"], found["wordings"], found["inputs"]) == (1, list(WORDINGS), words)
    cells = [[{"answer": a, "passed": None, "failed": []} for a in row] for row in expected]
    assert found["results"] == cells


def test_answers_are_counted_printed_and_exported(heedmap, smol, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("heedmap.cli.fallback.load_model", lambda *_: smol)
    table = inputs("input,expect\nFrance,PARIS\nItaly,Madrid\n=Peru,\n")
    out = tmp_path / "out.csv"
    wording = "The capital of {input} is"
    result = heedmap("try", wording, *table, "--max-tokens", 8, "--export", out)
    assert result.status == 0 and "1 of 2 passed" in result.out
    header, *rows = csv.reader(out.read_text("utf-8-sig").splitlines())
    assert header == ["input", "expect", f"answer 1: {wording}", "passed 1", "failed 1"]
    assert [(row[0], row[3]) for row in rows] == [
        ("France", "true"),
        ("Italy", "false"),
        ("'=Peru", ""),
    ]
    assert "Rome" in rows[1][2]


def test_an_input_that_is_too_long_fails_only_its_own_cell(on_tiny, inputs):
    result = on_tiny("try", "{input}", *inputs(f"input\n{'word ' * 3000}\nshort\n"), "--json")
    assert result.status == 2 and "limit" in result.err
    long, short = result._replace(status=0).json["results"][0]
    assert "limit" in long["error"] and short["answer"] and "error" not in short


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "one wording or more"),
        ((" ",), "Wording 1 cannot be tried. It is blank"),
        (("{input}", "Be brief.", "--raw"), "Wording 2 cannot be tried. It has no {input}"),
        (("{input}", "--export", "out.png"), "must end in"),
        (("{input}", "--check", "short:3"), "names no kind of check"),
        (("{input}", "--check", "regex:["), "cannot be used"),
        (("{input}", "--min-pass", "50"), "needs something to pass"),
        (("{input}", "--min-pass", "nan"), "from 0 to 100"),
        (("Be brief.", "--rule-check", "long", "none"), "No sentences"),
        (("[user]\n{input}\n[assistant]\nSure",), "must end with the user's"),
        (("{input}",) * 51, "limit of 50"),
    ],
)
def test_a_slip_is_refused_before_the_model_is_sought(heedmap, inputs, arguments, cause):
    result = heedmap("try", *arguments, *inputs("input\na\n"), "--model", "no such model")
    assert result.status == 2 and cause in result.err


def test_the_inputs_are_never_overwritten(on_tiny, inputs):
    option, path = inputs("input\na\n")
    assert on_tiny("try", "{input}", option, path, "--export", path).status == 2
    assert path.read_text() == "input\na\n"


@pytest.mark.parametrize(
    ("wording", "table", "passed"),
    [
        ("{input}", "no.csv", [0]),
        ("{input}", "contains.csv", [0]),
        ("double-braces.txt", "things.csv", [2]),
        ("{input}", "evals.jsonl", [2]),
        ("{input}", "nohead.txt", [2]),
        ("What {ask} {input}?", "two-variables.csv", [2]),
        ("What colour is a {{thing}}?", "promptfoo-tests.csv", [2]),
        ("{input}", "promptfoo-renamed.csv", [2]),
        ("prompts-dashes.txt", "things.csv", [2, 2]),
        ("{input}", "dup.csv", [2]),
    ],
)
def test_files_as_people_have_them(heedmap, wording, table, passed):
    given = ("--wording-file", CASES / wording) if wording.endswith(".txt") else (wording,)
    found = heedmap(
        "try", *given, "--inputs", CASES / table, "--model", "tiny", "--backend", "numpy", "--json"
    )
    assert found.json["passed"] == passed


def test_min_pass_and_the_printed_results(heedmap):
    def run(*more):
        arguments = ("--inputs", CASES / "dup.csv", "--model", "tiny", "--backend", "numpy")
        return heedmap("try", "Be brief. Never say yellow.", *arguments, *more)

    assert (run("--min-pass", "66%").status, run("--min-pass", 67).status) == (0, 3)
    out = " ".join(run("--rules", "--fix", "--shorten", "--check", "max-words:9").out.split())
    for text in ("FAIL (no “red”)", "2 of 3 passed", "is broken", "Repair of wording 1", "can go"):
        assert text in out


def test_an_answer_that_is_cut_short_is_warned_of(on_tiny, inputs):
    found = on_tiny("try", "{input}", *inputs("input\na\n"), "--check", "ends-with:Bye.", "--json")
    assert [each["kind"] for each in found.json["warnings"]] == ["cut_short"]


def test_ctrl_c_loses_nothing_and_the_saved_table_goes_on(on_tiny, inputs, tmp_path, monkeypatch):
    asked, real = [], steps.stream_answers

    def one_at_a_time(model, requests, *more, **options):
        for index, request in enumerate(requests):
            asked.append(request.conversation.text)
            if asked == ["a", "b", "c"]:
                raise KeyboardInterrupt
            yield from ((index, answer) for _, answer in real(model, [request], *more, **options))

    monkeypatch.setattr(steps, "stream_answers", one_at_a_time)
    table, out = tmp_path / "table.json", tmp_path / "out.json"
    given = ("{input}", *inputs("input\na\nb\nc\n"), "--knock-out", "0.1")
    stopped = on_tiny("try", *given, "--json", "--export", out, "--save", table)
    found = json.loads(stopped.out)
    assert stopped.status == 130 and found == json.loads(out.read_text())
    assert [cell["answer"] is None for cell in found["results"][0]] == [False, False, True]
    resumed = on_tiny("try", "--open", table, "--save", table, "--json").json
    assert asked == ["a", "b", "c", "c"] and resumed["complete"] and not found["complete"]
    assert resumed == on_tiny("try", *given, "--open", table, "--json").json and len(asked) == 4
    assert resumed == on_tiny("try", *given, "--json").json
    assert on_tiny("try", "--open", table, "--export", table).status == 2


def test_a_full_disk_at_export_still_prints_the_answers(on_tiny, inputs, tmp_path, monkeypatch):
    def full(*_):
        raise HeedmapError("No space left on device.")

    monkeypatch.setattr("heedmap.storage.trial_files.write_csv", full)
    exports = ("--export", tmp_path / "out.csv", "--export", tmp_path / "out.json")
    result = on_tiny("try", "{input}", *inputs("input\na\n"), "--json", *exports)
    assert result.status == 1 and "No space" in result.err
    assert json.loads(result.out) == json.loads((tmp_path / "out.json").read_text())
