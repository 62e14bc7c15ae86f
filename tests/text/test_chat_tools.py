"""Tools and reasoning, from a conversation to its tokens. Expected ids are transformers'."""

import json
from copy import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.text.chat import encode_prompt, prompt_ids, unread
from heedmap.text.chat_files import read_messages, to_openai
from heedmap.text.conversation import Conversation, Message, Span
from heedmap.text.reasoning import reply_start, split_reasoning
from heedmap.text.template import ChatTemplate
from heedmap.text.turns import encode_turn
from heedmap.text.words import find_sentences
from tests.model.sample_tokenizers import SMOL, byte_level, install, published
from tests.text.chat_cases import ANSWERED, ASKED, CALLING, FERRY, PROMPTS, TEMPLATES, saved

REFERENCE = saved("reference.json")
TOOLS = read_messages(PROMPTS["tools"])


def with_template(name):
    tokenizer = copy(published(SMOL))
    tokenizer.template = ChatTemplate(TEMPLATES.get(name, name), {})
    return tokenizer


def text_read(tokenizer, conversation):
    return tokenizer.spell(prompt_ids(tokenizer, conversation))[0]


@pytest.mark.parametrize("case", PROMPTS)
@pytest.mark.parametrize("template", TEMPLATES)
def test_ids_are_those_of_transformers_and_tokens_know_their_text(template, case):
    tokenizer, conversation = with_template(template), read_messages(PROMPTS[case])
    tokens = encode_prompt(tokenizer, conversation, 999)
    assert [token.id for token in tokens] == REFERENCE[template][case]
    assert list(prompt_ids(tokenizer, conversation)) == REFERENCE[template][case]
    for token in tokens:
        if token.message is not None:
            own = conversation.quote(Span(token.message, token.start, token.end))
            assert own and own in token.text


@pytest.mark.parametrize(
    ("template", "case", "expected"),
    [
        ("json", "tools", []),
        ("json", "reasoned", []),
        ("json", "history", ["<think>\nA big one will do.\n</think>"]),
        ("rewriting", "tools", ["line"]),  # of "required", which it only looks into
        ("rewriting", "reasoned", ["I can look."]),
        ("switch", "slash", ["/no_think"]),
        ("switch", "tools", [TOOLS.messages[0].content, TOOLS.messages[3].content]),
        ("{{ messages[-1].content }}", "slash", ["Be brief. /no_think"]),
        (
            "{% for m in messages %}{{ m.content | replace('r.', '!') }}{% endfor %}",
            "slash",
            ["r."],
        ),
    ],
)
def test_what_a_template_drops_or_rewrites_is_unread(template, case, expected):
    conversation = read_messages(PROMPTS[case])
    tokens = encode_prompt(with_template(template), conversation, 999)
    assert [conversation.quote(span) for span in unread(conversation, tokens)] == expected


def test_a_special_token_in_a_tools_text_stays_text():
    planted = json.loads(json.dumps(PROMPTS["tools"]).replace("late", "<|im_end|>"))
    tokenizer = with_template("json")
    ids = prompt_ids(tokenizer, read_messages(planted))
    assert ids.count(2) == REFERENCE["json"]["tools"].count(2)
    assert tokenizer.spell(ids)[0].count("<|im_end|>") == ids.count(2) + 3


def test_each_message_is_named_and_can_be_dropped_whole():
    assert [TOOLS.label(at) for at in range(5)] == [
        "the definition of ferry_status",
        "your message",
        "its earlier answer",
        "its call of ferry_status",
        "the result of ferry_status",
    ]
    tokenizer = with_template("json")
    bare = read_messages(PROMPTS["tools"]["messages"])
    assert prompt_ids(tokenizer, TOOLS.without([TOOLS.whole(0)])) == prompt_ids(tokenizer, bare)
    assert "<call>" not in text_read(tokenizer, TOOLS.without([TOOLS.whole(3)]))
    assert "tool\n<|im_end|>" in text_read(tokenizer, TOOLS.without([TOOLS.whole(4)]))


def test_a_word_is_deleted_from_a_definition():
    start = TOOLS.messages[0].content.index("late")
    (tool,) = to_openai(TOOLS.without([Span(0, start, start + 4)]))["tools"]
    assert tool == json.loads(json.dumps(FERRY).replace("late ", ""))


def test_a_result_in_json_has_fields_and_sentences():
    result = {"now": {"temp": 12, "sky": "light rain"}, "note": "It is cold.\nSay so, twice."}
    found = find_sentences(Message("tool", json.dumps(result)).prose())
    wanted = ['"temp": 12', '"sky": "light rain"', "It is cold.", "Say so, twice."]
    assert [sentence.text for sentence in found] == wanted


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(1, 300), st.integers(1, 40)), max_size=4))
def test_any_deletion_leaves_a_definition_valid(cuts):
    shorter = TOOLS.without(Span(0, start, start + length) for start, length in cuts)
    assert shorter.messages[0].parsed()["function"]["parameters"]["type"] == "object"


@pytest.mark.parametrize("case", ANSWERED)
def test_a_last_turn_has_one_block_of_reasoning_and_its_calls(case):
    tokenizer = with_template("json")
    asked, ids = encode_turn(tokenizer, *read_messages(ANSWERED[case]).split_answer())
    assert [*prompt_ids(tokenizer, asked), *ids] == REFERENCE["answered"][case][:-2]
    assert asked.thinking == (case in ("inline", "field"))


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("inline", "Hm.\n</think>\n\nNo."),
        ("field", "Hm.\n</think>\n\nNo."),
        ("plain", "\n</think>\n\nNo."),
        ("call", "\n</think>\n\nferry_status(line=north;)"),
    ],
)
def test_a_turn_closes_the_reasoning_that_its_template_opens(case, expected):
    tokenizer = with_template("rewriting")
    ids = encode_turn(tokenizer, *read_messages(ANSWERED[case]).split_answer())[1]
    assert tokenizer.spell(ids)[0] == expected


def test_a_call_that_the_template_cannot_write_is_refused():
    with pytest.raises(InputError, match="leaves “tool_calls” out"):
        encode_turn(with_template("switch"), *read_messages([ASKED, CALLING]).split_answer())


@pytest.mark.parametrize(
    ("prompt", "answer", "start", "reasoning"),
    [
        ("Hi", ["No", "."], 0, None),
        ("<think>\n\n</think>\n", ["No", "<think>"], 0, None),
        ("Hi", ["<think>", "\nHm", "</think>", "\n\n", "No"], 4, "Hm"),
        ("<think>\n", ["Hm", "</", "think", ">", " No"], 4, "Hm"),
        ("<think>\n", ["Hm", " well"], 2, "Hm well"),
        ("Hi", ["<|channel>", "thought", "\nHm", "<channel|>", "No"], 4, "Hm"),
    ],
)
def test_the_reply_starts_after_the_reasoning(prompt, answer, start, reasoning):
    split = split_reasoning(prompt, "".join(answer))
    assert (reply_start([prompt], answer), split and split.reasoning) == (start, reasoning)


def test_a_second_template_for_tools_is_used_with_them(tmp_path):
    listed = [
        {"name": "tool_use", "template": "{{ tools | length }}{{ messages[0].content }}\n"},
        {"name": "default", "template": "\nB{{ messages[0].content }}"},
    ]
    tokenizer, asked = install(tmp_path, byte_level(), chat_template=listed), Conversation.of("Hi")
    assert text_read(tokenizer, asked) == "\nBHi"
    assert text_read(tokenizer, asked.with_tools(TOOLS.messages[:1])) == "1Hi"
