import json
import re
from pathlib import Path

import pytest

from tests.conftest import SMOL
from tests.explain.samples import ask

WORD = {
    *("text", "start", "end", "kl", "kl_per_token", "logprob_drop", "logprob_per_token"),
    *(
        "message",
        "attention",
        "verdict",
        "copied",
        "moves_sink",
        "answer_without",
        "escapes_hiding",
        "explanation",
    ),
}


def test_the_default_model_answers_and_ranks_the_words(heedmap, reference):
    case = reference[0]
    status, out, err = heedmap("run", case["prompt"], "--backend", "cpu", "--max-tokens", 16)
    assert status == 0 and out.startswith(case["answer"] + "\n")
    rows = re.findall(r"^(\w+) +(█+) ([\d.]+) +(\w+) +([\d.]+%)", out, re.MULTILINE)
    words = sorted(case["words"], key=lambda word: -word["kl"])
    bars = ["█" * round(20 * word["kl"] / words[0]["kl"]) for word in words]
    verdicts = "strong", "weak", "weak"  # Only without “gravity” does the answer lose its point.
    assert rows == [
        (word["text"], bar, f"{word['kl']:.1f}", verdict, f"{word['attention']:.1%}")
        for word, bar, verdict in zip(words, bars, verdicts, strict=True)
    ]
    assert "Without “gravity”, the chance of" in out and "Attention sinks: “<|im_start|>”" in out
    assert re.search(r"SmolLM2-135M-Instruct · cpu · CPU · full · first token .* tokens/s", err)


def test_json_holds_the_values_of_the_reference(heedmap, reference):
    case = reference[2]
    options = ("--model", SMOL, "--backend", "numpy", "--answer", "Paris", "--json")
    report = heedmap("run", case["prompt"], *options).json
    assert (report["model"], report["prompt"], report["answer"]) == (SMOL, case["prompt"], "Paris")
    assert [token["id"] for token in report["tokens"]] == case["prompt_ids"] + case["answer_ids"]
    assert report["tokens"][-1]["logprob"] == pytest.approx(case["logprobs"][0], abs=0.002)
    for found, wanted in zip(report["steering"]["words"], case["words"], strict=True):
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=0.002)


def test_the_names_in_json(on_tiny):
    extra = ("--heads", "--layers", "--phrase", "a cat", "--without", "dog")
    options = ("--system", "Be brief.", "--for-tokens", "0,1-2", "--json")
    report = on_tiny("run", "A dog, a cat", *extra, *options).json
    assert report.keys() == {
        *("reasoning", "reply_start", "thinking", "unread"),
        *("format", "model", "revision", "backend", "adapter", "precision", "prompt", "system"),
        *("raw", "sampling", "knocked_out", "answer", "stop", "timing", "tokens", "sinks"),
        *("messages", "start_token", "special_tokens", "rounded"),
        *("steering", "heads", "roles", "layers", "what_ifs"),
    }
    assert (report["format"], report["backend"], report["precision"]) == (1, "numpy", "full")
    read = {"id", "text", "role", "message", "attention", "value_weighted"}
    assert {token["role"]: token.keys() for token in report["tokens"]} == {
        "template": read,
        "prompt": read,
        "answer": read | {"logprob", "top", "near_tie"},
    }
    steering = report["steering"]
    assert steering.keys() == {
        *(
            "unit",
            "noise_floor",
            "controls",
            "words",
            "groups",
            "phrases",
        ),
        *("system_words", "system_groups", "system_phrases", "for_tokens", "method", "strong_from"),
    }
    assert [word.keys() for word in steering["words"]] == [WORD] * 4
    assert [word["text"] for word in steering["system_words"]] == ["Be", "brief"]
    (group,), (phrase,) = steering["groups"], steering["phrases"]
    assert group.keys() == phrase.keys() == WORD - {"start", "end"} | {"spans"}
    assert (group["spans"], phrase["spans"]) == ([[0, 1], [7, 8]], [[7, 12]])
    assert steering["for_tokens"].keys() == {"tokens", "noise_floor", "strong_from", "ranking"}
    assert report["timing"].keys() == {"first_token_seconds", "tokens_per_second"}
    assert report["heads"].keys() == {"kl", "logprob_drop"}
    assert report["roles"].keys() == {"previous_token", "duplicate_token", "induction", "sink"}
    for grid in (*report["heads"].values(), *report["roles"].values()):
        assert [len(layer) for layer in grid] == [6, 6]
    assert [len(layer) for layer in report["layers"]] == [3, 3]
    assert report["what_ifs"][0].keys() == {"change", "prompt", "answer", "parts_at"}


def test_every_measurement_is_printed(on_tiny):
    extra = ("--heads", "--layers", "--swap", "dog", "fox", "--knock-out", "0.1")
    status, out, _ = on_tiny("run", "A dog, a cat", *extra)
    parts = (
        *("A ×2", "The noise floor is", "when knocked out"),
        *("Top induction heads", "top guesses", "With “fox” for “dog”:", "With every head on:"),
    )
    assert status == 0 and [part for part in parts if part not in out] == []


def test_by_sentence_the_words_have_null_scores(on_tiny):
    steering = on_tiny("run", "Go on. Stop now.", "--by", "sentence", "--json").json["steering"]
    assert [(s["text"], s.keys(), s["kl"] > 0) for s in steering["sentences"]] == [
        ("Go on.", WORD, True),
        ("Stop now.", WORD, True),
    ]
    scores = {
        (w["kl"], w["kl_per_token"], w["logprob_drop"], w["verdict"]) for w in steering["words"]
    }
    assert (steering["unit"], scores) == ("sentence", {(None,) * 4})


def test_no_steer_measures_nothing(on_tiny):
    assert "steering" not in on_tiny("run", "Hi", "--no-steer", "--json").json


def test_sampling_is_seeded_and_reports_the_models_own_probabilities(on_tiny):
    def sampled(seed):
        options = ("--temperature", 2, "--top-k", 5, "--repetition-penalty", 1.2, "--seed", seed)
        return on_tiny("run", "Hi", "--no-steer", "--json", *options).json

    first, again, other = map(sampled, (1, 1, 2))
    assert first["answer"] == again["answer"] != other["answer"]
    assert first["sampling"] == {
        **{"temperature": 2, "top_k": 5, "top_p": 1},
        **{"repetition_penalty": 1.2, "no_repeat_ngram": 0, "seed": 1},
    }
    greedy = on_tiny("run", "Hi", "--no-steer", "--json").json["tokens"][-3]
    own = {guess["id"]: guess["logprob"] for guess in greedy["top"]}
    assert first["tokens"][-3]["logprob"] == pytest.approx(own[first["tokens"][-3]["id"]], abs=1e-5)


def test_a_knock_out_is_named_and_changes_the_numbers(on_tiny, tiny):
    options = ("run", "Hi", "--answer", "Yes", "--no-steer", "--json")
    whole, out = on_tiny(*options).json, on_tiny(*options, "--knock-out", "1.5, 0.2").json
    assert out["knocked_out"] == [[0, 2], [1, 5]]
    (wanted,) = ask(tiny, "Hi", answer="Yes", heads_off=frozenset({(0, 2), (1, 5)})).logprobs
    found, unchanged = (report["tokens"][-1]["logprob"] for report in (out, whole))
    assert found == pytest.approx(wanted, abs=1e-5) != unchanged


def test_a_prompt_may_start_with_a_dash(on_tiny):
    assert on_tiny("run", "--json", "--", "-x").json["prompt"] == "-x"


def test_hiding_is_named_wherever_its_numbers_go(heedmap, tmp_path):
    table, saved, again = (tmp_path / name for name in ("a.csv", "a.heed", "a.json"))
    prompt = "Nina did not win the race, so she felt very"
    asked = ("run", prompt, "--raw", "--answer", " sad.", "--model", SMOL, "--backend", "cpu")
    report = heedmap(*asked, "--hide", "--json", "--export", table, "--save", saved).json
    assert report["steering"]["method"] == "hide"
    found = next(word for word in report["steering"]["words"] if word["text"] == "not")
    wanted = json.loads((Path(__file__).parents[1] / "data/analysis_reference.json").read_bytes())
    assert found["kl_per_token"] == pytest.approx(wanted["hiding"]["not"], abs=0.002)
    assert ",explanation,method,message,kl_token_0," in table.read_text("utf-8")
    assert heedmap("export", saved, again).status == 0
    assert json.loads(again.read_bytes()) == report
    printed = heedmap(*asked, "--hide", "--phrase", "not win").out
    assert "shift when hidden (nats)" in printed and "“not win”" in printed and "Nina" in printed


@pytest.mark.parametrize("asked", [("run", "Hi"), ("compare", "Hi", "Ho")])
def test_hiding_needs_steering(on_tiny, asked):
    status, _, err = on_tiny(*asked, "--hide", "--no-steer")
    assert status == 2 and "--hide" in err and "--no-steer" in err
