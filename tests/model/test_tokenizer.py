import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, decoders

from heedmap.errors import InputError
from heedmap.text.answer_text import AnswerText
from heedmap.text.tokenizer import Token, Tokenizer
from tests.model.sample_tokenizers import (
    GPT2,
    SMOL,
    byte_level,
    install,
    library,
    published,
    sentencepiece,
)

CASES = json.loads((Path(__file__).parents[1] / "data" / "reference.json").read_bytes())
SEEDED = settings(derandomize=True, deadline=None, max_examples=150)
LLAMA_IN_GPT2 = (12520, 99, 247)  # " \xf0\x9f", "\xa6", "\x99"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["prompt"][:20])
def test_reference_answers_decode(case):
    answer, tokens = published(case["model"]).decode_answer(case["answer_ids"], final=True)
    assert answer == case["answer"]
    assert [token.id for token in tokens] == case["answer_ids"]
    assert "".join(answer[token.start : token.end] for token in tokens) == answer


def test_a_run_of_spaces_that_is_an_added_token_decodes_as_in_the_library(tmp_path):
    backend = sentencepiece(legacy=True)
    backend.add_tokens([AddedToken("▁▁▁", normalized=False)])
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse()])
    ids = [backend.token_to_id(entry) for entry in ("H", "▁▁▁", "old")]
    assert (
        install(tmp_path, backend).decode_answer(ids, True)[0] == backend.decode(ids) == "H   old"
    )


def test_published_facts():
    smol, gpt2 = published(SMOL), published(GPT2)
    assert (smol.size, smol.end_ids, smol.has_template) == (49152, {2}, True)
    assert (gpt2.size, gpt2.end_ids, gpt2.has_template) == (50257, {50256}, False)


def test_an_end_token_is_shown_but_is_not_part_of_the_answer():
    answer, tokens = published(SMOL).decode_answer([38634, 2], final=True)
    assert answer == "Paris"
    assert tokens[1] == Token(2, "<|im_end|>", "answer", 5, 5)


def test_streaming_holds_back_an_unfinished_character():
    decode = published(GPT2).decode_answer
    assert [decode(LLAMA_IN_GPT2[:count], False)[0] for count in (1, 2, 3)] == [" ", " ", " 🦙"]
    assert [(t.text, t.start, t.end, t.partial) for t in decode(LLAMA_IN_GPT2, False)[1]] == [
        (" 🦙", 0, 2, True),
        ("🦙", 1, 2, True),
        ("🦙", 1, 2, True),
    ]


def test_bytes_that_never_complete_are_marked():
    decode = published(GPT2).decode_answer
    assert decode(LLAMA_IN_GPT2[:2], True)[0] == " <0xF0><0x9F><0xA6>"
    assert decode([12520, 32], False)[0] == " <0xF0><0x9F>A"
    assert published(GPT2).token_text(99) == "<0xA6>"


def test_rows_of_the_embedding_past_the_vocabulary_have_a_label():
    tokenizer = published(GPT2)
    assert tokenizer.decode_answer([32, 50300], True)[0] == "A<id 50300>"
    assert tokenizer.token_text(50300) == "<id 50300>"


def test_a_given_answer_is_plain_text():
    tokenizer = published(SMOL)
    assert tokenizer.encode_answer(" cold") == (library(SMOL).token_to_id("Ġcold"),)
    assert 2 not in tokenizer.encode_answer("<|im_end|>")


@pytest.mark.parametrize(("text", "cause"), [("a\ud800", "surrogate"), ("a\x04", "drops")])
def test_an_unreadable_answer_is_refused(text, cause):
    with pytest.raises(InputError, match=f"Character 2 of the answer.*{cause}"):
        published(SMOL).encode_answer(text)


@pytest.mark.parametrize("legacy", [False, True])
def test_sentencepiece_answers_gain_no_space_and_no_start_token(tmp_path, legacy):
    backend = sentencepiece(legacy)
    tokenizer = install(tmp_path, backend)
    assert tokenizer.encode_answer(" cold") == (backend.token_to_id("▁cold"),)
    assert tokenizer.encode_answer("cold") == tuple(map(backend.token_to_id, ["c", "old"]))
    answer, tokens = tokenizer.decode_answer(tokenizer.encode_answer("é Hi"), final=True)
    assert answer == "é Hi"
    assert [(t.text, t.partial) for t in tokens] == [("é", True), ("é", True), (" Hi", False)]


def test_end_tokens_are_gathered_from_every_file(tmp_path):
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [7, 8]}')
    (tmp_path / "config.json").write_text('{"eos_token_id": 9}')
    assert install(tmp_path, sentencepiece()).end_ids == {2, 7, 8, 9}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", b'{"version": "1.0", "mod', "cut off or damaged"),
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("tokenizer_config.json", b"[1", "cut off or damaged"),
        ("generation_config.json", b"[]", "JSON object"),
        ("chat_template.jinja", b"caf\xe9", "not UTF-8"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, cause):
    install(tmp_path, byte_level())
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        Tokenizer.from_folder(tmp_path)


def test_a_missing_tokenizer_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        Tokenizer.from_folder(tmp_path)


@SEEDED
@given(st.text())
def test_any_answer_round_trips(text):
    tokenizer = published(GPT2)
    answer, tokens = tokenizer.decode_answer(tokenizer.encode_answer(text), final=True)
    assert answer == text
    assert [(t.start, t.end) for t in tokens] == library(GPT2).encode(text).offsets


@SEEDED
@given(st.lists(st.integers(0, 255) | st.integers(0, 50400), max_size=12))
def test_a_streamed_answer_only_grows(ids):
    decode = published(GPT2).decode_answer
    whole, tokens = decode(ids, True)
    assert all(whole.startswith(decode(ids[:count], False)[0]) for count in range(len(ids) + 1))
    assert [token.id for token in tokens] == ids
    assert all(t.text == whole[t.start : t.end] for t in tokens if t.id != 50256)


@SEEDED
@given(st.lists(st.integers(94, 255) | st.sampled_from([*LLAMA_IN_GPT2, 32, 50256]), max_size=12))
def test_spelling_ids_as_they_arrive_equals_spelling_them_all_again(ids):
    tokenizer = published(GPT2)
    written = AnswerText(tokenizer)
    for count, token_id in enumerate(ids, 1):
        assert written.add(token_id) == tokenizer.decode_answer(ids[:count], False)


@pytest.mark.parametrize("ids", [[32], LLAMA_IN_GPT2, LLAMA_IN_GPT2[:1], LLAMA_IN_GPT2[1:]])
def test_a_long_answer_is_not_spelt_again_at_each_token(monkeypatch, ids):
    tokenizer, lengths = published(GPT2), []
    decode = tokenizer.decode_answer
    monkeypatch.setattr(
        tokenizer,
        "decode_answer",
        lambda ids, *rest: lengths.append(len(ids)) or decode(ids, *rest),
    )
    written = AnswerText(tokenizer)
    for token_id in ids * 100:
        written.add(token_id)
    assert max(lengths) <= 3
