"""`heedmap try`."""

import csv

import pytest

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
    assert found["results"] == [[{"answer": a, "passed": None} for a in row] for row in expected]


def test_answers_are_counted_printed_and_exported(heedmap, smol, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("heedmap.cli.fallback.load_model", lambda *_: smol)
    table = inputs("input,expect\nFrance,PARIS\nItaly,Madrid\n=Peru,\n")
    out = tmp_path / "out.csv"
    wording = "The capital of {input} is"
    result = heedmap("try", wording, *table, "--max-tokens", 8, "--export", out)
    assert result.status == 0 and "1 of 2 passed" in result.out
    header, *rows = csv.reader(out.read_text("utf-8-sig").splitlines())
    assert header == ["input", "expect", f"answer 1: {wording}", "passed 1"]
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
        ((" ",), "Wording 1 is blank"),
        (("{input}", "Be brief.", "--raw"), "Wording 2 has no {input}"),
        (("{input}", "--export", "out.png"), ".csv or .json"),
    ],
)
def test_a_slip_is_refused_before_the_model_is_sought(heedmap, inputs, arguments, cause):
    result = heedmap("try", *arguments, *inputs("input\na\n"), "--model", "no such model")
    assert result.status == 2 and cause in result.err


def test_the_inputs_are_never_overwritten(on_tiny, inputs):
    option, path = inputs("input\na\n")
    assert on_tiny("try", "{input}", option, path, "--export", path).status == 2
    assert path.read_text() == "input\na\n"
