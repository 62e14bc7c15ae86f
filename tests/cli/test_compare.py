import json
from pathlib import Path

import pytest


def test_json_holds_the_shift_that_transformers_gives(heedmap):
    path = Path(__file__).parents[1] / "data/analysis_reference.json"
    expected = json.loads(path.read_bytes())["gravity"]
    wordings = ("Explain gravity simply.", "Explain gravity rigorously.")
    options = ("--backend", "numpy", "--max-tokens", 6, "--no-steer", "--json")
    report = heedmap("compare", *wordings, *options).json
    assert report.keys() == {
        *("format", "a", "b", "alignment", "shift"),
        *("changed", "changed_spans", "parts_at", "deletion", "noise_floor", "verdict"),
    }
    kl = expected["effects"][wordings[1]]["kl_per_token"][:6]
    assert report["shift"]["kl_per_token"] == pytest.approx(kl, abs=0.002)
    assert report["shift"]["kl"] == pytest.approx(sum(kl), abs=0.002)
    a, b = ([token["id"] for token in report[side]["tokens"]] for side in "ab")
    assert (a[-6:], b[-6:]) == (
        expected["answer_ids"][:6],
        expected["fresh_answers"][wordings[1]][:6],
    )
    unmatched = set(range(len(a) - 6)) - {i for i, _ in report["alignment"]}
    assert [report["a"]["tokens"][at]["text"] for at in unmatched] == [" simply"]
    assert all(a[i] == b[j] for i, j in report["alignment"])


def test_the_table_marks_the_change_and_where_the_answers_part(on_tiny):
    status, out, _ = on_tiny("compare", "red green blue", "--raw", "red green cat")
    parts = (
        *("A: red green [blue]", "B: red green [cat]", "The answers part (‖) at token 0."),
        *("A to B", "Changed words deleted", "Noise floor", "Heads whose attention moved most"),
    )
    assert status == 0 and [part for part in parts if part not in out] == []
    assert out.count("shift when removed") == 2
    assert "“blue” to “cat”" in out.splitlines()[-1] and "A says" in out.splitlines()[-1]


def test_a_held_answer_is_the_same_on_both_sides(on_tiny):
    report = on_tiny("compare", "Hi", "Hello", "--answer", "Yes", "--json").json
    assert (report["a"]["answer"], report["b"]["answer"], report["parts_at"]) == (
        "Yes",
        "Yes",
        None,
    )
    drop = report["a"]["tokens"][-1]["logprob"] - report["b"]["tokens"][-1]["logprob"]
    assert report["shift"]["logprob_drop"] == pytest.approx(drop, abs=1e-4)


def test_wordings_come_from_files_too(on_tiny, tmp_path):
    (tmp_path / "a").write_bytes(b"red blue\r\n")
    (tmp_path / "b").write_bytes("red café".encode("utf-16"))
    files = ("--prompt-file", tmp_path / "a", "--prompt-file", tmp_path / "b")
    report = on_tiny("compare", *files, "--json").json
    assert (report["a"]["prompt"], report["b"]["prompt"]) == ("red blue", "red café")


def test_a_patch_against_a_rival_that_only_carries_on_names_that_as_the_rival(heedmap):
    asked = ("--model=tiny", "--backend=numpy", "--no-steer", "--patch", "--answer=One")
    command = ("compare", "Tell a sad story.", "Hi", *asked, "--versus=One day")
    patch = heedmap(*command, "--json").json["patch"]
    assert (patch["answer"], patch["versus"]) == ("", " day")
    assert "The margin of stopping rather than “day”" in heedmap(*command).out
