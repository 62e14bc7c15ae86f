"""`heedmap why`: its JSON, tables, files and slips."""

import csv
import json
import re

import pytest

RULES = ("--system", "Be brief. Never rhyme.")


def test_the_json_is_that_of_run_and_more(on_tiny):
    plain = on_tiny("run", "A dog, a cat", *RULES, "--no-steer", "--json").json
    report = on_tiny("why", "A dog, a cat", *RULES, "--check", 3, "--json").json
    why = report.pop("why")
    assert report | {"timing": None} == plain | {"timing": None}
    assert (why["tokens"], why["versus"]) == (why["decisions"][0]["tokens"], None)
    assert " ".join(word["text"] for word in why["words"]) == "Be brief Never rhyme A dog a cat"
    for word in why["words"]:
        typed = report["messages"][word["message"]]["content"]
        assert typed[word["start"] : word["end"]] == word["text"]
        assert word.keys() >= {"relevance", "effect", "score", "verdict", "instead", "explanation"}
    assert sum(word["effect"] is not None for word in why["words"]) == 3
    spans = [(each["text"], each["start"], each["end"]) for each in why["instructions"]]
    assert spans == [("Be brief.", 0, 9), ("Never rhyme.", 10, 22)]
    for each, left in zip(why["instructions"], ("Never rhyme.", "Be brief."), strict=True):
        without = on_tiny("run", "A dog, a cat", "--system", left, "--no-steer", "--json").json
        assert each["answer_without"] == without["answer"]


def test_the_table_lists_only_what_was_rerun(on_tiny):
    out = on_tiny("why", "A dog, a cat", *RULES, "--check", 3).out
    assert len(re.findall(r"^\w+ .* (strong|weak|unclear)", out.split("\nword ")[1], re.M)) <= 3
    assert (
        "3 of 8 words checked" in out and "--check all" in out and "Without each instruction" in out
    )
    assert "All 4 words checked" in on_tiny("why", "A dog, a cat", "--check", "all").out


def test_mentions_that_only_matter_together_have_one_row(heedmap):
    asked = ("--model=tiny", "--backend=numpy", "--answer=One rainy", "--for-tokens=1")
    out = heedmap("why", "Tell a sad story about Mia. " * 3, *asked, "--check=all").out
    (row,) = (line for line in out.splitlines() if line.startswith("sad "))
    assert "×3" in row


def test_a_saved_run_gives_the_same_json_and_a_table_with_no_model(on_tiny, heedmap, tmp_path):
    asked = ("--for-tokens", 1, "--versus", " fox", "--save", tmp_path / "r.heed", "--json")
    report = on_tiny("why", "A dog, a =cat", *RULES, *asked).json
    for name in ("r.json", "r.csv"):
        assert heedmap("export", tmp_path / "r.heed", tmp_path / name).status == 0
    assert json.loads((tmp_path / "r.json").read_bytes()) == report
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
    ranked = sorted(report["why"]["words"], key=lambda word: -abs(word["score"]))
    assert [row["text"] for row in rows] == [word["text"].replace("=", "'=") for word in ranked]


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_an_export_for_other_tokens_than_were_asked_about_is_refused(
    on_tiny, heedmap, tmp_path, suffix
):
    saved, out = tmp_path / "r.heed", tmp_path / f"r{suffix}"
    on_tiny("why", "A dog", "--for-tokens", 1, "--save", saved)
    status, _, err = heedmap("export", saved, out, "--for-tokens", 0)
    assert status == 2 and "no finding about those tokens" in err and not out.exists()
    assert heedmap("export", saved, out, "--for-tokens", 1).status == 0


def test_each_line_of_prompts_asks_its_own_question(on_tiny, tmp_path):
    lines = [
        {"prompt": "red fox", "raw": True, "answer": " a hen", "for_tokens": [1], "versus": " cow"},
        {"prompt": "red fox", "answer": "hen", "versus": "hen"},
        {"prompt": "red fox", "answer": "a b", "for_tokens": [0, 1]},
    ]
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    status, out, _ = on_tiny("why", "--prompts", tmp_path / "p.jsonl", "--json")
    first, second, third = map(json.loads, out.splitlines())
    assert status == 2 and "already says" in second["error"]
    asked = [(each["why"]["tokens"], each["why"]["versus"]) for each in (first, third)]
    assert asked == [([1], " cow"), ([0, 1], None)]


@pytest.mark.parametrize(
    "arguments",
    [
        ("Hi", "--raw"),
        ("?!", "--raw", "--start-token"),
        ("...",),
        ("x.",),
        ("你好，世界。 🦙", "--answer", "🦙好"),
        ("Hi", "--answer", "\n"),
        ("Hi", "--system", " "),
        ("Hi", "--system", "...", "--knock-out", "0.1", "--temperature", 1),
        ("a " * 40, "--raw", "--check", "all"),
        ("<|im_start|>Hi<|im_end|>", "--raw", "--special-tokens"),
    ],
)
def test_an_odd_prompt_gets_an_answer_in_words(on_tiny, arguments):
    status, out, err = on_tiny("why", *arguments)
    assert status == 0, err
    assert "Why " in out and not re.search(r"\b(nan|inf|None)\b|“”(?!”)", out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--check", "-1"), "0 or more"),
        (("--check", "some"), "0 or more"),
        (("--versus", ""), "rival is empty"),
        (("--deep",), "--deep is gone"),
        (("--view", "steering", "--export", "x.png"), "`heedmap run`"),
    ],
)
def test_a_slip_is_refused_before_any_model_is_sought(heedmap, monkeypatch, arguments, cause):
    monkeypatch.delattr("heedmap.runs.model.locate_model")
    status, _, err = heedmap("why", "Hi", *arguments)
    assert status == 2 and cause in err
