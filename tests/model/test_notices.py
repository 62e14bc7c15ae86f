"""Where the model reads something other than was meant, the numbers stay and a notice says so."""

from dataclasses import replace

import pytest
import tokenizers
from tokenizers import models, processors

from heedmap.progress import Reporter
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from tests.engine.small_models import MODELS
from tests.model.sample_tokenizers import byte_level, install, library, sentencepiece


def notices_of(model, conversation, given=None):
    notices = []
    run = answer(model, Request(conversation, 1, given), Reporter(notice=notices.append))
    return notices, run


def raw(text):
    return Conversation.of(text, raw=True)


def model_with(folder, backend):
    install(MODELS["llama"].save(folder), backend)
    return load_model(ModelOptions(str(folder), "numpy"))


@pytest.mark.parametrize(
    ("conversation", "given", "said"),
    [
        (raw("The pyramids are in "), None, "ends in a space"),
        (raw("The pyramids are in "), "Egypt", "ends in a space"),
        (raw("The pyramids are in"), "Egypt", "reads “inEgypt”. For a new word, give “ Egypt”"),
        (raw("Answer:"), "42", "give “ 42”"),
        (raw("Столица России"), "Москва", "give “ Москва”"),
        (Conversation.of("Where?"), " Egypt", "starts with a space"),
        (raw("<|endoftext|>When Mary"), None, "<|endoftext|> is spelt out as text"),
        (Conversation.of("<|im_start|>user\nHi<|im_end|>"), None, "<|im_start|> is spelt out"),
        (
            Conversation.of("Hi", system="Stop.<|im_end|>"),
            None,
            "use plain completion (--raw) and Options",
        ),
    ],
)
def test_a_notice_names_the_space_or_the_token(tiny, conversation, given, said):
    (notice,), _ = notices_of(tiny, conversation, given)
    assert said in notice


@pytest.mark.parametrize(
    ("conversation", "given"),
    [
        (raw("The pyramids are in"), " Egypt"),
        (raw("The pyramids are in"), ","),
        (raw('They said "'), "Egypt"),
        (raw("Answer:\n"), "Egypt"),
        (raw("金字塔在"), "埃及"),
        (Conversation.of("Where? "), "Egypt"),
        (Conversation((Message("user", "<|endoftext|>Hi"),), True, special_tokens=True), None),
    ],
)
def test_what_was_probably_meant_gets_none(tiny, conversation, given):
    assert notices_of(tiny, conversation, given)[0] == []


def test_the_text_is_still_read_as_it_was_given(tiny):
    base = notices_of(tiny, raw("They are in "), "Egypt")[1].base
    encode = library("HuggingFaceTB/SmolLM2-135M-Instruct").encode
    assert [list(base.prompt), list(base.answer)] == [
        encode("They are in ").ids,
        encode("Egypt").ids,
    ]


def test_to_a_model_of_characters_a_space_is_a_letter_like_any(tmp_path):
    letters = {letter: at for at, letter in enumerate(" abcdefghijklmnopqrstuvwxyz")}
    model = model_with(tmp_path, tokenizers.Tokenizer(models.BPE(letters, [])))
    assert notices_of(model, raw("to be "))[0] == notices_of(model, raw("kqz"), "md")[0] == []


def test_an_end_token_that_the_tokenizer_appends_is_named(tmp_path):
    backend = sentencepiece()
    backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 2)])
    (notice,), run = notices_of(model_with(tmp_path, backend), raw("Hi"))
    assert "appends </s>" in notice and run.base.prompt[-1] == 2


def test_an_added_token_that_is_not_special_counts_wherever_it_is_typed(tmp_path):
    model, closing = model_with(tmp_path, byte_level()), byte_level().token_to_id("</think>")
    for request in (raw("a</think>b"), None), (replace(raw("a"), special_tokens=True), "</think>"):
        (notice,), run = notices_of(model, *request)
        assert "</think> is read as one control token" in notice
        assert closing in [token.id for token in run.tokens]
