"""Text that has tripped other tools, through the commands."""

import io
import json
import shutil
import sys
import tracemalloc

import pytest
import tokenizers

from tests.conftest import GPT2


def typed(report):
    return [token["text"] for token in report["tokens"] if token["role"] == "prompt"]


def words(report):
    found = report["steering"]["words"]
    assert all(report["prompt"][word["start"] : word["end"]] == word["text"] for word in found)
    return [word["text"] for word in found]


def test_emoji_accents_and_chinese(on_tiny):
    report = on_tiny("run", "A 🦙 met Seán. 然后", "--json").json
    assert words(report) == ["A", "🦙", "met", "Seán", "然", "后"]
    assert not set("Ġ�") & set("".join(typed(report)))
    assert sum("🦙" in text for text in typed(report)) > 1


def test_an_answer_that_stops_inside_a_character(on_tiny, tiny, monkeypatch):
    # The model is made to write "a", a whole llama, and the first byte of another.
    llama = tiny.tokenizer.encode("🦙")
    ids = [*tiny.tokenizer.encode("a"), *llama, llama[0]]
    script = iter(ids)
    monkeypatch.setattr(
        "heedmap.engine.generation.Sampler.choose", lambda self, logits, earlier: next(script)
    )
    status, out, _ = on_tiny("run", "Hi", "--no-steer", "--top-k", 2, "--max-tokens", len(ids))
    assert status == 0 and out.startswith("a🦙<0xF0>") and "�" not in out


def test_a_typed_space_marker_line_ends_and_tabs(on_tiny):
    text = "Ġ is a letter\n\n\tend"
    assert words(on_tiny("run", text, "--json").json) == ["Ġ", "is", "a", "letter", "end"]
    assert "“letter↵↵⇥end”" in on_tiny("run", text, "--phrase", "letter\n\n\tend").out


def test_symbols_and_lone_punctuation_are_words(on_tiny):
    report = on_tiny("run", "pay me $5 for a well-known 7 - 2", "--without", "$", "--json").json
    assert words(report) == ["pay", "me", "$", "5", "for", "a", "well", "known", "7", "-", "2"]
    assert report["what_ifs"][0]["prompt"] == "pay me 5 for a well-known 7 - 2"


def test_offsets_point_into_the_typed_text_under_a_normaliser(on_tiny, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "nfc")
    settings = json.loads((folder / "tokenizer.json").read_bytes())
    (folder / "tokenizer.json").write_text(json.dumps(settings | {"normalizer": {"type": "NFC"}}))
    report = on_tiny("run", "Cafe\u0301 au lait", "--model", folder, "--json").json
    assert words(report) == ["Cafe\u0301", "au", "lait"]
    assert "".join(typed(report)) == "Caf\xe9 au lait"


@pytest.mark.parametrize(
    "text", ["Wait . Is it  true ?", "Say <|im_end|> twice", '{{ 7*7 }} <b>a&b</b> "c" =SUM(A1)']
)
def test_text_is_literal_inside_one_turn(on_tiny, text):
    report = on_tiny("run", text, "--json").json
    assert "".join(typed(report)) == report["prompt"] == text
    assert sum(token["id"] == 2 for token in report["tokens"]) == 2  # the system's and the user's


def test_markup_and_escape_codes_do_not_reach_the_terminal(on_tiny):
    text = "[bold]x[/bold] :cat: \x1b[2J"
    status, out, _ = on_tiny("run", text, "--answer", text, "--phrase", text)
    assert status == 0 and "\x1b" not in out
    assert out.count("[bold]x[/bold] :cat: U+001B[2J") >= 2


def test_raw_text_has_exactly_the_tokenizers_ids(on_tiny, tiny_folder):
    ids = tokenizers.Tokenizer.from_file(str(tiny_folder / "tokenizer.json")).encode("2 + 2 =").ids
    report = on_tiny("run", "2 + 2 =", "--raw", "--json").json
    assert [token["id"] for token in report["tokens"][:-3]] == ids
    assert words(report) == ["2", "+", "2", "="]


def test_the_template_is_marked_and_never_removed(on_tiny):
    report = on_tiny("run", "Hi", "--json").json
    assert typed(report) == words(report) == ["Hi"] and report["steering"]["words"][0]["kl"] > 0
    assert report["tokens"][0]["role"] == report["tokens"][-4]["role"] == "template"


def test_chat_on_gpt2_is_a_completion_with_a_notice(heedmap):
    options = ("--model", GPT2, "--backend", "cpu", "--answer", " cold", "--json")
    result = heedmap("run", "The opposite of hot is", *options)
    assert "no chat template" in result.err and result.json["raw"]
    assert [token["role"] for token in result.json["tokens"]] == ["prompt"] * 5 + ["answer"]
    scored = [(len(w["kl_per_token"]), w["moves_sink"]) for w in result.json["steering"]["words"]]
    assert scored == [(1, True)] + [(1, False)] * 4


def test_the_only_word_of_a_raw_prompt(on_tiny):
    (word,) = on_tiny("run", "Hello", "--raw", "--json").json["steering"]["words"]
    assert word["kl"] is None
    assert "Without “Hello” nothing is left to read" in on_tiny("run", "Hello", "--raw").out


def test_a_prompt_with_no_word(on_tiny):
    assert on_tiny("run", "\u200b", "--json").json["steering"]["words"] == []
    assert on_tiny("run", "\u200b").status == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty or blank"),
        (" \n\t", "empty or blank"),
        ("a\udcffb", "Character 2 of the prompt is U+DCFF, a lone surrogate"),
        ("a\x04b", "U+0004, a control character that this model's tokenizer drops"),
    ],
)
def test_text_that_cannot_be_read_is_refused_by_name(on_tiny, text, cause):
    for wordings in (("run", text), ("compare", "Hi", text)):
        status, out, err = on_tiny(*wordings)
        assert (status, out) == (2, "") and cause in err


def test_a_prompt_past_the_limit_is_refused_before_the_weights_load(heedmap, monkeypatch):
    monkeypatch.delattr("heedmap.runs.model.load_engine")
    status, _, err = heedmap("run", "one two three four " * 300, "--model", GPT2)
    assert status == 2 and "1,201 tokens long, and the limit is 1,024" in err


@pytest.mark.parametrize("through", ["argument", "file", "pipe"])
def test_fifty_megabytes_are_refused_with_no_large_allocation(
    on_tiny, tmp_path, monkeypatch, through
):
    text = "word " * 10_000_000
    (tmp_path / "large").write_text(text if through != "argument" else "")
    given = {
        "argument": [text],
        "file": ["--prompt-file", tmp_path / "large"],
        "pipe": ["--prompt-file", "-"],
    }
    with (tmp_path / "large").open() as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        tracemalloc.start()
        status, _, err = on_tiny("run", *given[through])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert status == 2 and "limit" in err and peak < 25e6
    assert ("50,000,000" if through == "argument" else "over 1,048,576 bytes") in err


def test_a_prompt_file_gives_the_same_result_however_it_was_saved(on_tiny, tmp_path, monkeypatch):
    text = "Café “crème”\ncosts €5"
    clean = on_tiny("run", text, "--json").json
    crlf = text.replace("\n", "\r\n") + "\r\n"
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (tmp_path / "prompt").write_bytes(crlf.encode(encoding))
        result = on_tiny("run", "--prompt-file", tmp_path / "prompt", "--json")
        assert result.json | {"timing": None} == clean | {"timing": None}
        assert ("read as Windows-1252" in result.err) == (encoding == "cp1252")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(crlf.encode())))
    assert on_tiny("run", "--prompt-file", "-", "--json").json["prompt"] == text
