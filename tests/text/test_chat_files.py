"""The one reader of conversations."""

import json

import pytest

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.text.chat_files import parse_conversation, parse_tools, read_dialogue, to_openai
from tests.text.chat_cases import ASKED, CALL, CALLING, FERRY, PROMPTS, RESULT, saved

BANANA = {"role": "user", "content": "What colour is a banana?"}
YELLOW = {"role": "assistant", "content": "Yellow."}


def system(text):
    return {"role": "system", "content": text}


def read(value, reporter=Reporter()):  # noqa: B008
    text = value if isinstance(value, str) else json.dumps(value, indent=1)
    return parse_conversation(text, "in.json", reporter)


@pytest.mark.parametrize(
    ("given", "messages"),
    [
        (saved("parts.json"), [BANANA]),
        (saved("developer.json"), [system("Talk like a pirate."), BANANA]),
        (saved("request-body.json"), [system("Be brief."), BANANA]),
        (saved("tool-turn.json"), [ASKED, CALLING, RESULT | {"content": "12 minutes late"}]),
        ([BANANA | {"role": " USER", "tool_calls": None, "sent": 1}], [BANANA]),
        (f"{json.dumps(BANANA)}\n\n{json.dumps(YELLOW)}\n", [BANANA, YELLOW]),
        ({"system": "Be brief.", "messages": [BANANA]}, [system("Be brief."), BANANA]),
        ({"prompt": BANANA["content"], "completion": "Yellow."}, [BANANA, YELLOW]),
        ({"prompt": [BANANA], "completion": [YELLOW]}, [BANANA, YELLOW]),
        (
            {"instruction": "Say", "input": "it", "output": "Yellow.", "text": "### Say"},
            [{"role": "user", "content": "Say\n\nit"}, YELLOW],
        ),
        (
            {"instruction": ASKED["content"], "history": [[BANANA["content"], "Yellow."]]},
            [BANANA, YELLOW, ASKED],
        ),
    ],
)
def test_each_shape_is_read(given, messages):
    assert to_openai(read(given)) == {"messages": messages, "tools": None}


def test_tools_are_read_in_every_form():
    call = {"name": "ferry_status", "arguments": '{"line":"north"}'}
    wanted = [ASKED, {"role": "assistant", "content": "", "tool_calls": [CALL]}]
    older = {
        "functions": [FERRY["function"]],
        "messages": [ASKED, {"role": "assistant", "function_call": call}],
    }
    shared = {
        "tools": json.dumps([FERRY["function"]]),
        "conversations": [
            {"from": "human", "value": ASKED["content"]},
            {"from": "function_call", "value": json.dumps(CALL["function"])},
        ],
    }
    for given in (older, shared):
        assert to_openai(read(given)) == {"messages": wanted, "tools": [FERRY]}
    assert to_openai(read(PROMPTS["tools"])) == PROMPTS["tools"]
    for file in ([FERRY], FERRY, PROMPTS["tools"]):
        assert [one.parsed() for one in parse_tools(json.dumps(file), "t")] == [FERRY]
    with pytest.raises(InputError, match="holds no tools"):
        parse_tools(json.dumps({"messages": [ASKED]}), "t")


@pytest.mark.parametrize(
    ("fields", "thinking"),
    [
        ({"chat_template_kwargs": {"enable_thinking": True}}, True),
        ({"reasoning_effort": "low"}, True),
        ({"reasoning_effort": "none", "think": False, "tool_choice": "auto"}, False),
    ],
)
def test_a_request_may_ask_for_reasoning(fields, thinking):
    assert read({"messages": [ASKED], **fields}).thinking == thinking


def test_sampling_that_is_not_used_is_named():
    notices = []
    read(saved("request-body.json"), Reporter(notice=notices.append))
    read({"messages": [ASKED], "temperature": 0.7}, Reporter(notice=notices.append))
    assert len(notices) == 1 and "“temperature”" in notices[0]


def test_a_weight_of_0_marks_its_own_message():
    bad = YELLOW | {"weight": 0, "reasoning_content": "Hm.", "content": "Bad"}
    turns = [system("Hi"), BANANA, bad, BANANA, YELLOW | {"weight": 1}]
    dialogue = read_dialogue({"messages": turns, "tools": [FERRY]})
    assert [dialogue.conversation.messages[at].content for at in dialogue.unlearned] == ["Bad"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([{"role": "user", "content": [{"type": "image_url"}]}], "“image_url”.* only text"),
        ([BANANA | {"images": ["AAAA"]}], "“images”.* only text"),
        ([ASKED, CALLING, RESULT | {"content": [{"type": "image"}]}], "Message 3.*“image”"),
        ({"messages": [ASKED], "tool_choice": "required"}, "“tool_choice”"),
        ({"messages": [ASKED], "response_format": {"type": "json_object"}}, "“response_format”"),
        ({"messages": [ASKED], "documents": [{"text": "a"}]}, "“documents”"),
        ({"messages": [ASKED], "chat_template_kwargs": {"date": 1}}, "“chat_template_kwargs”"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "“chosen”"),
        ({"prompt": "a", "completion": "b", "label": False}, "“label”"),
        ([ASKED, YELLOW | {"weight": 0.5}], "“weight” must be 0 or 1"),
        ([ASKED, YELLOW | {"train": False}], "“train”"),
        ([ASKED, YELLOW | {"tool_call": [CALL]}], "may mean “tool_calls”"),
        ([ASKED | {"tool_calls": [CALL]}], "Only the assistant"),
        ([ASKED, YELLOW | {"tool_calls": [{}]}], "needs a “function”"),
        ([{"role": "user"}], "no “content”"),
        ([{"content": "a"}, ASKED], "Message 1: .*“role”"),
        ({"question": "a"}, "This one has “question”"),
        ([{"messages": [ASKED]}] * 2, "holds 2 conversations"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_honoured_is_refused_by_name(given, cause):
    with pytest.raises(InputError, match=f"in.json.*{cause}"):
        read(given)
