"""--messages, --prompts, and the tokens around and inside a raw prompt."""

import csv
import json
from pathlib import Path

import pytest
from safetensors import safe_open

from heedmap.cli import fallback
from heedmap.errors import InputError
from heedmap.text.chat import encode_prompt, prompt_ids
from heedmap.text.conversation import Conversation, Message
from tests.model.sample_tokenizers import GPT2, SMOL, install, library, published, sentencepiece

REFERENCE = json.loads(
    (Path(__file__).parents[1] / "data/conversation_reference.json").read_bytes()
)
TURNS = REFERENCE["conversations"][0]["messages"]


@pytest.fixture
def file_of(tmp_path):
    def write(*values, name="in.json", encoding="utf-8"):
        lines = (value if isinstance(value, str) else json.dumps(value) for value in values)
        (tmp_path / name).write_text("\r\n".join(lines) + "\r\n", encoding)
        return tmp_path / name

    return write


def ids_of(report):
    return [token["id"] for token in report["tokens"] if token["role"] != "answer"]


@pytest.mark.parametrize("case", REFERENCE["conversations"])
def test_ids_are_those_of_transformers_and_offsets_point_into_each_message(on_tiny, file_of, case):
    path = file_of(case["messages"], encoding="utf-16")
    report = on_tiny("run", "--messages", path, "--json").json
    assert (ids_of(report), report["messages"]) == (case["ids"], case["messages"])
    lists = (report["steering"].get(f"{kind}words", []) for kind in ("system_", "earlier_", ""))
    words = [word for words in lists for word in words]
    assert {word["message"] for word in words} == set(range(len(case["messages"])))
    for word in words:
        content = case["messages"][word["message"]]["content"]
        assert content[word["start"] : word["end"]] == word["text"] and word["kl"] > 0


def test_the_models_earlier_turn_is_measured_as_transformers_measures_it(smol):
    from heedmap.explain.parts import Parts
    from heedmap.explain.steering import Steer, rank
    from heedmap.runs.answering import answer
    from heedmap.runs.run import Request

    conversation = Conversation(tuple(Message(**message) for message in TURNS))
    run = answer(smol, Request(conversation, answer="Norway"))
    rows = rank(Steer(afresh=False).finish(smol, run)).rows
    (oslo,) = (row for row in rows if row.part == Parts(run).find("Oslo"))
    assert (oslo.part.message, oslo.kl) == (
        1,
        pytest.approx(REFERENCE["kl_without_oslo"], abs=0.002),
    )


def test_a_last_message_of_the_assistant_is_the_answer_to_explain(on_tiny, file_of):
    result = on_tiny("run", "--messages", file_of(TURNS[:2]), "--no-steer", "--json")
    assert (result.json["answer"], result.json["stop"]) == ("I choose Oslo.", "given")
    assert "the answer to explain" in result.err


def test_turns_are_saved_and_come_back(on_tiny, heedmap, file_of, tmp_path):
    saved = tmp_path / "turns.heed"
    asked = ("--messages", file_of(TURNS), "--without", "Oslo", "--save", saved, "--json")
    report = on_tiny("run", *asked).json
    with safe_open(saved, "np") as file:
        assert file.metadata()["heedmap.format"] == "3"
    for name in ("again.json", "again.csv", "again.png"):
        assert heedmap("export", saved, tmp_path / name, "--view", "steering").status == 0
    assert json.loads((tmp_path / "again.json").read_bytes()) == report
    rows = csv.DictReader((tmp_path / "again.csv").read_text("utf-8-sig").splitlines())
    assert ("Oslo", "assistant", "1") in {(r["text"], r["source"], r["message"]) for r in rows}


def test_wordings_that_differ_only_in_the_system_prompt_have_a_deletion(on_tiny, file_of):
    a, b = (
        file_of([{"role": "system", "content": f"Be {how}."}, TURNS[0]], name=how)
        for how in ("brief", "kind")
    )
    report = on_tiny("compare", "--messages", a, "--messages", b, "--json").json
    assert report["changed"] == {"a": [], "b": []}
    assert report["changed_spans"] == {"a": [[0, 3, 8]], "b": [[0, 3, 7]]}
    brief = report["a"]["steering"]["system_words"][1]
    assert report["deletion"]["kl"] == pytest.approx(brief["kl"], abs=1e-4) and brief["kl"] > 0.01
    assert "(system) Be [brief]." in on_tiny("compare", "--messages", a, "--messages", b).out


@pytest.mark.parametrize(
    ("content", "option", "cause"),
    [
        ("[]", (), "Give a JSON list of messages"),
        ("[{", (), "not valid JSON"),
        ('[\n{"role": "user" "content": "Hi"}]', (), "at line 2, column 17"),
        ("```json\n[]\n```", (), "before “```json”"),
        ('[{"role": "user", "content": "\\ud83d"}]', (), "a lone surrogate"),
        ([{"role": "robot", "content": "Hi"}], (), "Message 1: The role “robot”"),
        ([{"role": "system", "content": "Hi"}], (), "must end with the user's"),
        (TURNS[:2], ("--answer", "Yes"), "end with the assistant's answer"),
        (TURNS, ("--raw",), "turns need a chat template"),
        (TURNS, ("Hi",), "Give either"),
    ],
)
def test_bad_messages_are_refused_by_name(on_tiny, file_of, content, option, cause):
    status, out, err = on_tiny("run", "--messages", file_of(content), *option)
    assert (status, out) == (2, "") and cause in err


def test_each_line_is_answered_as_if_alone_by_one_model(on_tiny, file_of, monkeypatch):
    loads, load = [], fallback.load_model
    monkeypatch.setattr(fallback, "load_model", lambda *given: loads.append(1) or load(*given))
    own = {"prompt": "The cat", "raw": True, "answer": " sat down", "for_tokens": [1], "id": 7}
    lines = own, "", "not JSON", {"prompt": "Hi", "for_tokens": [9]}, {}, {"messages": TURNS}
    status, out, err = on_tiny("run", "--prompts", file_of(*lines), "--json")
    first, *bad, last = map(json.loads, out.splitlines())
    assert (status, len(loads), [each["line"] for each in bad]) == (2, 1, [3, 4, 5])
    assert all(each["error"] in err for each in bad)
    assert (last["messages"], last["raw"], last["stop"]) == (TURNS, False, "max_tokens")
    alone = on_tiny("run", "The cat", "--raw", "--answer", " sat down", "--for-tokens", 1, "--json")
    assert first["steering"] == alone.json["steering"]
    assert on_tiny("run", "--prompts", file_of(own)).status == 0
    assert "cannot go with --prompts" in on_tiny("run", "--prompts", "x", "--save", "a.heed").err


def test_a_list_of_prompts_is_read_as_lines_and_a_broken_first_line_stops_no_other(
    on_tiny, file_of
):
    listed = file_of(json.dumps([{"prompt": "Hi"}] * 2, indent=2))
    status, out, _ = on_tiny("run", "--prompts", listed, "--json")
    assert (status, [json.loads(line)["prompt"] for line in out.splitlines()]) == (0, ["Hi"] * 2)
    out = on_tiny("run", "--prompts", file_of("{", {"prompt": "Hi"}), "--json").out
    assert ["error" in json.loads(line) for line in out.splitlines()] == [True, False]


def test_a_misspelt_field_gets_a_notice(on_tiny, file_of):
    line = {"prompt": "Hi", "for-tokens": [0], "Answer": "No", "id": 7}
    err = on_tiny("run", "--prompts", file_of(line), "--no-steer").err
    assert "mean “for_tokens”" in err and "mean “answer”" in err and "“id”" not in err


def test_typed_special_tokens_stay_text_with_a_notice_unless_asked_for(on_tiny):
    text = "<|im_start|>user\nHi you<|im_end|>"
    plain = on_tiny("run", text, "--raw", "--no-steer", "--json")
    assert 1 not in ids_of(plain.json) and "(--special-tokens)" in plain.err
    read = on_tiny("run", text, "--raw", "--special-tokens", "--json")
    assert ids_of(read.json) == library(SMOL).encode(text).ids and not read.err
    assert [word["text"] for word in read.json["steering"]["words"]] == ["user", "Hi", "you"]
    assert (
        "only with plain completion (--raw)"
        in on_tiny("run", "Hi", "--no-steer", "--start-token").err
    )


def test_a_raw_prompt_opens_with_the_start_token_once(tmp_path):
    def tokens(tokenizer, text, special=False):
        conversation = Conversation((Message("user", text),), True, True, special)
        found = encode_prompt(tokenizer, conversation, 99)
        assert tuple(token.id for token in found) == prompt_ids(tokenizer, conversation)
        return [(token.text, token.role) for token in found]

    wanted = [("<|endoftext|>", "template"), ("Hi", "prompt")]
    assert (
        tokens(published(GPT2), "Hi") == tokens(published(GPT2), "<|endoftext|>Hi", True) == wanted
    )
    adds_its_own = install(tmp_path, sentencepiece())
    for text, special in (("Hi", False), ("<s>Hi", True)):
        assert [text for text, _ in tokens(adds_its_own, text, special)].count("<s>") == 1
    with pytest.raises(InputError, match="no start token"):
        tokens(install(tmp_path, sentencepiece(), bos_token=None), "Hi")
