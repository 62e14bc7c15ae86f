"""Tokenizers as training and older tools leave them."""

import json

import pytest
import tokenizers
from tokenizers import models, pre_tokenizers

from heedmap.errors import InputError
from heedmap.model.hub import locate
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.chat import encode_prompt, prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer
from tests.engine.small_models import MODELS
from tests.model.sample_tokenizers import GPT2, byte_level, install, library

TEXT = "Hello there, it's 1234567!\n\n  naïve 日本語 🦙 #version "
FREE = byte_level().get_vocab_size()  # the first id that it does not use
ASKING = "<ASK>{{ messages[0].content }}<REPLY>"


@pytest.fixture
def older(tmp_path):
    """GPT-2's tokenizer as vocab.json and merges.txt, saved on Windows."""
    model = json.loads((locate(GPT2).folder / "tokenizer.json").read_bytes())["model"]
    (tmp_path / "vocab.json").write_text(json.dumps(model["vocab"]))
    merges = "\r\n".join(["#version: 0.2", *model["merges"], ""])
    (tmp_path / "merges.txt").write_bytes(merges.encode("utf-8-sig"))
    return tmp_path


def test_a_vocabulary_with_merges_gives_the_ids_of_its_tokenizer_json(older):
    (older / "added_tokens.json").write_text('{"<ASK>": 50257}')
    tokenizer = Tokenizer.from_folder(older)
    assert list(tokenizer.encode(TEXT)) == library(GPT2).encode(TEXT).ids
    assert tokenizer.end_ids == {50256} and tokenizer.encode("<ASK>") == (50257,)


def test_the_class_says_how_a_vocabulary_with_merges_splits_text(older):
    settings = older / "tokenizer_config.json"
    settings.write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    assert Tokenizer.from_folder(older).encode("1234") == tuple(
        map(library(GPT2).token_to_id, "1234")
    )
    settings.write_text('{"add_prefix_space": true}')
    assert list(Tokenizer.from_folder(older).encode(TEXT)) == library(GPT2).encode(f" {TEXT}").ids
    settings.write_text('{"tokenizer_class": "CLIPTokenizer"}')
    with pytest.raises(InputError, match=r"CLIPTokenizer.*save_pretrained"):
        Tokenizer.from_folder(older)


def test_merges_of_another_vocabulary_are_refused(older):
    (older / "merges.txt").write_text("qqq zzz\n")
    with pytest.raises(InputError, match="do not belong together"):
        Tokenizer.from_folder(older)


@pytest.mark.parametrize(
    ("listed", "second"),
    [
        ({"additional_special_tokens": ["<ASK>", {"content": "<REPLY>"}]}, FREE + 1),
        ({"extra_special_tokens": {"ask_token": "<ASK>", "reply_token": "<REPLY>"}}, FREE + 1),
        (
            {
                "added_tokens_decoder": {
                    FREE + 5: {"content": "<REPLY>", "special": True},
                    FREE: {"content": "<ASK>", "special": True},
                }
            },
            FREE + 5,
        ),
    ],
)
def test_tokens_that_only_the_config_lists_are_tokens(tmp_path, listed, second):
    tokenizer = install(tmp_path, byte_level(), chat_template=ASKING, **listed)
    greeting = byte_level().token_to_id("Hi")
    assert prompt_ids(tokenizer, Conversation.of("Hi")) == (FREE, greeting, second)
    assert prompt_ids(tokenizer, Conversation.of("<ASK>")).count(FREE) == 1


@pytest.mark.parametrize(
    ("listed", "cause"),
    [({"7": {"content": "<ASK>"}}, "gives <ASK> the id 7"), ({"x": 3}, "are damaged")],
)
def test_listed_tokens_that_cannot_be_are_refused(tmp_path, listed, cause):
    with pytest.raises(InputError, match=f"tokenizer_config.json.*{cause}"):
        install(tmp_path, byte_level(), added_tokens_decoder=listed)


def test_only_a_text_that_uses_a_token_past_the_embedding_is_refused(tmp_path):
    backend = byte_level()
    backend.add_tokens([f"<{number}>" for number in range(331 - FREE)])
    backend.add_special_tokens(["[PAD]"])
    install(MODELS["llama"].save(tmp_path), backend)
    model = load_model(ModelOptions(str(tmp_path), "numpy"))
    typed = Conversation.of("Hi [PAD]", raw=True)
    assert answer(model, Request(typed, 1)).done
    with pytest.raises(InputError, match=r"uses \[PAD\].*id 331.*331 rows"):
        answer(model, Request(Conversation(typed.messages, True, special_tokens=True), 1))


def test_the_tokenizer_of_a_larger_model_is_refused(tmp_path):
    install(MODELS["llama"].save(tmp_path), library(GPT2))
    with pytest.raises(InputError, match=r"50,257 tokens.*331"):
        load_model(ModelOptions(str(tmp_path), "numpy"))


def _numbered(*entries):
    return {entry: at for at, entry in enumerate(["[UNK]", *entries])}


@pytest.mark.parametrize(
    ("model", "spelt"),
    [
        (models.WordPiece(_numbered("sleep", "##ing", "now", ".")), " sleeping now."),
        (models.WordLevel(_numbered("sleeping", "now", "."), "[UNK]"), " sleeping now."),
        (
            models.BPE(
                _numbered(*"slepino", "g</w>", "w</w>", ".</w>"),
                [],
                unk_token="[UNK]",
                end_of_word_suffix="</w>",
            ),
            "sleeping now . ",
        ),
    ],
    ids=["WordPiece", "WordLevel", "suffixes"],
)
def test_a_vocabulary_that_holds_no_spaces_is_spelt_with_them(tmp_path, model, spelt):
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer, text = install(tmp_path, backend), "sleeping\nnow."
    assert tokenizer.decode_answer(tokenizer.encode_answer(text), True)[0] == spelt
    tokens = encode_prompt(tokenizer, Conversation.of(text), 100)
    assert "".join(text[token.start : token.end] for token in tokens) == text
    with pytest.raises(InputError, match=r"at character 5 of the prompt, is not in"):
        encode_prompt(tokenizer, Conversation.of("now awake"), 100)


def test_a_template_may_mark_what_the_assistant_generates(tmp_path):
    marked = (
        "{% for turn in messages %}{% generation %}<s>{{ turn.content }}{%- endgeneration %}"
        "{% endfor %}</s>"
    )
    tokenizer = install(tmp_path, byte_level(), chat_template=marked)
    assert (
        list(prompt_ids(tokenizer, Conversation.of("Hi"))) == byte_level().encode("<s>Hi</s>").ids
    )
