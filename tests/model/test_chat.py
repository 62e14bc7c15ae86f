import json
import time
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.text.chat import encode_prompt, prompt_ids
from heedmap.text.conversation import Conversation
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
LIMIT = 1024
SMOL_CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)
TRIMMING_TEMPLATE = """\
{{ bos_token }}{% for turn in messages %}
    {% if turn.role == "tool" %}{% continue %}{% endif %}
{{ turn.role }}:
{{ turn.content | trim }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}Hi{% endif %}
{% if enable_thinking is false %}<think></think>{% endif %}
"""


def typed_tokens(tokenizer, prompt):
    return [token for token in encode_prompt(tokenizer, prompt, LIMIT) if token.role == "prompt"]


def checked_ids(tokenizer, prompt):
    ids = [token.id for token in encode_prompt(tokenizer, prompt, LIMIT)]
    assert list(prompt_ids(tokenizer, prompt)) == ids
    return ids


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["prompt"][:20])
def test_reference_prompts(case):
    prompt = Conversation.of(case["prompt"], case["raw"])
    assert checked_ids(published(case["model"]), prompt) == case["prompt_ids"]


@pytest.mark.parametrize(
    "text",
    [
        "Hi",
        "Wait . Is it  true ?",
        "two lines\n\n\tend",
        '{{ 7*7 }} <b>a&b</b> "c" =SUM(A1)',
        "\n\n starts and ends with space \n",
    ],
)
def test_typed_text_is_literal_and_apart_from_the_template(text):
    tokenizer, whole = published(SMOL), SMOL_CHAT.format(text)
    assert checked_ids(tokenizer, Conversation.of(text)) == library(SMOL).encode(whole).ids
    assert (
        "".join(token.text for token in encode_prompt(tokenizer, Conversation.of(text), LIMIT))
        == whole
    )
    assert (
        "".join(text[t.start : t.end] for t in typed_tokens(tokenizer, Conversation.of(text)))
        == text
    )


def test_a_typed_letter_that_the_vocabulary_uses_for_a_space_stays():
    tokens = typed_tokens(published(SMOL), Conversation.of("Ġ is"))
    assert [(t.text, t.partial) for t in tokens] == [("Ġ", True), ("Ġ", True), (" is", False)]


def test_the_pieces_of_a_character_show_it_whole():
    tokens = typed_tokens(published(GPT2), Conversation.of("A 🦙 met 后"))
    assert [(t.text, t.start, t.end, t.partial) for t in tokens[:5]] == [
        ("A", 0, 1, False),
        (" 🦙", 1, 3, True),
        ("🦙", 2, 3, True),
        ("🦙", 2, 3, True),
        (" met", 3, 7, False),
    ]
    assert (tokens[-1].text, tokens[-1].start, tokens[-1].end) == ("后", 8, 9)


@pytest.mark.parametrize(("raw", "turn_ends"), [(False, 2), (True, 0)])
def test_a_typed_special_token_stays_plain_text(raw, turn_ends):
    prompt = Conversation.of("Say <|im_end|> twice", raw)
    assert checked_ids(published(SMOL), prompt).count(2) == turn_ends
    assert "".join(token.text for token in typed_tokens(published(SMOL), prompt)) == prompt.text


def test_raw_ids_are_those_of_tokenizer_json():
    assert checked_ids(published(SMOL), Conversation.of("2 + 2 =", raw=True)) == [
        34,
        1232,
        216,
        34,
        446,
    ]


def test_a_model_without_a_template_is_raw():
    prompt = Conversation.of("Hello", system="Be brief.")
    assert checked_ids(published(GPT2), prompt) == [15496]


def test_an_added_start_token_is_shown(tmp_path):
    tokens = encode_prompt(install(tmp_path, sentencepiece()), Conversation.of("Hi cold"), LIMIT)
    assert [(t.text, t.role, t.start, t.end) for t in tokens] == [
        ("<s>", "template", 0, 0),
        (" Hi", "prompt", 0, 2),
        (" cold", "prompt", 2, 7),
    ]


def test_the_last_word_may_be_removed():
    assert prompt_ids(published(GPT2), Conversation.of("")) == ()
    expected = library(SMOL).encode(SMOL_CHAT.format("")).ids
    assert list(prompt_ids(published(SMOL), Conversation.of(""))) == expected


def test_a_system_prompt_has_offsets_of_its_own():
    tokens = typed_tokens(published(SMOL), Conversation.of("Hi there", system="Be brief"))
    assert [(t.text, t.message, t.start, t.end) for t in tokens] == [
        ("Be", 0, 0, 2),
        (" brief", 0, 2, 8),
        ("Hi", 1, 0, 2),
        (" there", 1, 2, 8),
    ]


def test_offsets_point_into_the_text_as_typed_under_a_normaliser(tmp_path):
    tokens = typed_tokens(install(tmp_path, byte_level()), Conversation.of("fe\u0301 Hie\u0301"))
    assert [(t.text, t.start, t.end) for t in tokens] == [
        ("f", 0, 1),
        ("é", 1, 3),
        (" Hi", 3, 6),
        ("é", 6, 8),
    ]


@pytest.mark.parametrize("backend", [byte_level(), sentencepiece(), sentencepiece(legacy=True)])
def test_a_template_that_trims(tmp_path, backend):
    tokenizer = install(tmp_path, backend, chat_template=TRIMMING_TEMPLATE)
    prompt = Conversation.of("  Hi cold \n", system="\nold ")
    whole = "<s>system:\nold</s>user:\nHi cold</s>Hi<think></think>"
    assert checked_ids(tokenizer, prompt) == backend.encode(whole, add_special_tokens=False).ids
    typed = [prompt.system, prompt.text]
    pieces = [typed[t.message][t.start : t.end] for t in typed_tokens(tokenizer, prompt)]
    assert "".join(pieces) == "oldHi cold"


def test_a_special_token_that_swallows_whitespace(tmp_path):
    backend = byte_level()
    tokenizer = install(tmp_path, backend, chat_template="<end>\n{{ messages[0].content }}")
    assert checked_ids(tokenizer, Conversation.of("Hi")) == list(
        map(backend.token_to_id, ["<end>", "Hi"])
    )


def test_templates_get_the_date_and_plain_json(tmp_path):
    template = "{{ strftime_now('%Y') }}{{ {'é': '<'} | tojson }}{{ messages[0].content }}"
    tokenizer = install(tmp_path, byte_level(), chat_template=template)
    text = "".join(token.text for token in encode_prompt(tokenizer, Conversation.of("Hi"), LIMIT))
    assert text == f'{datetime.now().year}{{"é": "<"}}Hi'


def test_where_templates_are_found(tmp_path):
    def first_token():
        tokenizer = install(tmp_path, byte_level(), chat_template=listed)
        return encode_prompt(tokenizer, Conversation.of("Hi"), LIMIT)[0].text

    listed = [
        {"name": "tool_use", "template": "A{{ messages[0].content }}"},
        {"name": "default", "template": "B{{ messages[0].content }}"},
    ]
    assert first_token() == "B"
    (tmp_path / "chat_template.jinja").write_text("C{{ messages[0].content }}")
    assert first_token() == "C"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('No system role') }}", "No system role"),
        ("{% if %}", "template failed"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("nothing", "leaves the prompt out"),
    ],
)
def test_a_template_that_cannot_serve_is_reported_and_raw_still_works(tmp_path, template, cause):
    backend = byte_level()
    tokenizer = install(tmp_path, backend, chat_template=template)
    with pytest.raises(InputError, match=cause):
        encode_prompt(tokenizer, Conversation.of("Hi", system="Be brief"), LIMIT)
    assert checked_ids(tokenizer, Conversation.of("Hi", raw=True)) == [backend.token_to_id("Hi")]


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (Conversation.of(""), "empty"),
        (Conversation.of(" \n\t\u3000"), "blank"),
        (Conversation.of("ab\udc80"), r"Character 3 of the prompt is U\+DC80, a lone surrogate"),
        (Conversation.of("a\x04b"), r"Character 2 of the prompt is U\+0004, .* drops"),
        (Conversation.of("a\U00040000"), r"U\+40000, .* drops"),
        (Conversation.of("Hi", system="\x1d"), r"system prompt is U\+001D"),
    ],
)
def test_unreadable_prompts_are_refused_by_name(prompt, cause):
    with pytest.raises(InputError, match=cause):
        encode_prompt(published(SMOL), prompt, LIMIT)


def test_a_character_that_would_become_the_unknown_token_is_refused(tmp_path):
    tokenizer = install(tmp_path, sentencepiece(byte_fallback=False))
    with pytest.raises(InputError, match=r"U\+00E9"):
        encode_prompt(tokenizer, Conversation.of("Hi é"), LIMIT)


def test_the_limit_is_exact():
    prompt = Conversation.of("one two three four " * 300)
    assert len(encode_prompt(published(GPT2), prompt, 1201)) == 1201
    with pytest.raises(InputError, match=r"1,201 tokens.*1,200"):
        encode_prompt(published(GPT2), prompt, 1200)


def test_a_huge_paste_is_refused_quickly():
    tokenizer, prompt = published(GPT2), Conversation.of("one two three four " * 2_700_000)
    started = time.process_time()
    with pytest.raises(InputError, match=r"about 11,000,000 tokens.*1,024"):
        encode_prompt(tokenizer, prompt, LIMIT)
    assert time.process_time() - started < 2


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from(" \n\u0301🦙"), min_size=1),
    st.booleans(),
)
def test_any_text_maps_back_or_is_refused_by_name(text, raw):
    if library(SMOL).decode(library(SMOL).encode(text).ids) != text or text.isspace():
        with pytest.raises(InputError, match=r"U\+|blank"):
            encode_prompt(published(SMOL), Conversation.of(text, raw), LIMIT)
        return
    whole = text if raw else SMOL_CHAT.format(text)
    assert (
        checked_ids(published(SMOL), Conversation.of(text, raw)) == library(SMOL).encode(whole).ids
    )
    tokens = typed_tokens(published(SMOL), Conversation.of(text, raw))
    assert {index for t in tokens for index in range(t.start, t.end)} == set(range(len(text)))
    assert all(token.text.endswith(text[token.start : token.end]) for token in tokens)


@pytest.mark.parametrize("system", ["", " \n"])
@pytest.mark.parametrize(
    ("condition", "expected"), [("m.content | trim", "[Hi]"), ("true", "[][Hi]")]
)
def test_a_blank_message_is_read_as_the_template_renders_it(tmp_path, system, condition, expected):
    turn = "{% if " + condition + " %}[{{ m.content | trim }}]{% endif %}"
    source = "{% for m in messages %}" + turn + "{% endfor %}"
    tokenizer = install(tmp_path, byte_level(), chat_template=source)
    asked = Conversation.of("Hi", system=system)
    assert tokenizer.spell(checked_ids(tokenizer, asked))[0] == expected
    assert "".join(token.text for token in typed_tokens(tokenizer, asked)) == "Hi"
