"""Conversations in the shapes that other programs keep them in, as JSON or JSON Lines.

A field that would change what the model reads or learns is honoured or refused by name.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, islice
from typing import Any

from heedmap.errors import InputError, located
from heedmap.progress import SILENT, Reporter
from heedmap.text.conversation import Conversation, Message, Role
from heedmap.text.wording import quoted

Fields = Mapping[str, Any]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_LONGEST_VALUE = 2**28
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "tool_call",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
    "observation": "tool",
}
MESSAGE_LISTS = ("messages", "conversations", "conversation")
_ANSWERS = ("output", "completion", "response")
_REASONING = ("reasoning_content", "thinking", "reasoning")
_SAMPLING = (
    *("temperature", "top_k", "top_p", "max_tokens", "max_completion_tokens", "stop"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias"),
)
_MEDIA = ("image", "images", "audio", "audios", "video", "videos")
# Fields that cannot be honoured, each with the values that change nothing.
_REFUSED: dict[str, tuple[object, ...]] = {
    "documents": (),
    "chat_template": (),
    "tool_responses": (),
    "tool_choice": ("auto",),
    "response_format": ({"type": "text"},),
    "prefix": (False,),
    "continue_final_message": (False,),
    "chosen": (),
    "rejected": (),
    "train": (True,),
    "training": (True,),
    "train_detail": (),
    "loss": (True,),
    "loss_mask": (True,),
}


@dataclass(frozen=True)
class Dialogue:
    """A conversation to learn from."""

    conversation: Conversation
    unlearned: frozenset[int] = frozenset()  # the assistant's messages whose weight is 0


def parse_json(text: str) -> Any:
    """The standard library's parser says where a slip is by its line, and not by its byte."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        slip = error.msg.removesuffix(" at")
        rest = text[error.pos :].partition("\n")[0]
        found = f", before {quoted(rest, 24)}" if rest else ""
        raise InputError(
            f"This is not valid JSON: {slip} at {line}column {error.colno}{found}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}.") from error


def parse_records(text: str | Iterable[str], name: str) -> Iterator[tuple[str, Any]]:
    """Each record of a JSON list or of JSON Lines, with where it is, such as "line 3".

    A list of messages is one record. The text may be given as its lines, to be read one by one.
    """
    lines = enumerate(text.split("\n") if isinstance(text, str) else text, 1)
    filled = ((number, line) for number, line in lines if line.strip())
    first = list(islice(filled, 2))
    if len(first) == 2 and is_json(first[0][1]):
        for number, line in chain(first, filled):
            with located(f"{name}, line {number:,}"):
                value = parse_json(line)
            yield f"line {number:,}", value
    elif first:
        kept = [dict(first).get(number, "") for number in range(1, first[-1][0] + 1)]
        size = 0
        for _, line in lines:
            kept.append(line)
            if (size := size + len(line)) > _LONGEST_VALUE:
                raise InputError(
                    f"{name} is not JSON Lines, and has over {_LONGEST_VALUE:,} characters. Put "
                    "each record on a line of its own."
                )
        with located(name):
            value = parse_json("\n".join(kept).rstrip())
        listed = isinstance(value, list) and not _is_turn(next(iter(value), None))
        for number, record in enumerate(value if listed else [value], 1):
            yield f"record {number:,}", record


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def parse_conversation(text: str, name: str, reporter: Reporter = SILENT) -> Conversation:
    """The one conversation of a file."""
    records = [record for _, record in parse_records(text, name)]
    if records and all(map(_is_turn, records)):  # a message on each line
        records = [records]
    if len(records) > 1 and not all(is_record(one) and not _is_turn(one) for one in records):
        records = [records]  # a list of messages, of which the first is faulty
    if len(records) > 1:
        raise InputError(
            f"{name} holds {len(records):,} conversations. Give one, or answer each (--prompts)."
        )
    with located(name):
        return read_messages(records[0] if records else [], reporter)


def parse_tools(text: str, name: str) -> tuple[Message, ...]:
    """The definitions in a file: a list of them, one on each line, or a request body's."""
    records = [record for _, record in parse_records(text, name)]
    only = records[0] if len(records) == 1 else None
    is_body = isinstance(only, dict) and not only.keys() & {"name", "function"}
    with located(name):
        definitions = read_tools(only if is_body else records)
        if not definitions:
            raise InputError("It holds no tools. Give a JSON list of their definitions.")
    return definitions


def read_messages(value: object, reporter: Reporter = SILENT) -> Conversation:
    """A list of messages, or an object that holds one. It may end with the assistant's turn."""
    if isinstance(value, dict):
        given = [name for name in _SAMPLING if value.get(name)]
        if given:
            reporter.notice(
                f"The answer's length and sampling come from the options, and not from the file's "
                f"{', '.join(map(quoted, given))}."
            )
    return read_dialogue(value).conversation


def read_dialogue(value: object) -> Dialogue:
    """OpenAI's messages or request body, ShareGPT, Alpaca, or a prompt with its completion."""
    fields = value if isinstance(value, dict) else {"messages": value}
    _refuse_unsupported(fields)
    if fields.get("label") in (False, 0) and "completion" in fields:
        raise InputError("“label” marks this completion as bad. Leave such records out.")
    turns = _turns(fields)
    if not isinstance(turns, list) or not turns:
        raise InputError("Give a JSON list of messages, each with a role and its content.")
    definitions = read_tools(fields)
    messages: list[Message] = []
    unlearned = set()
    system = _content(fields.get("system") or fields.get("system_prompt"), "system")
    if system:
        messages.append(Message("system", system))
    for number, turn in enumerate(turns, 1):
        with located(f"Message {number:,}"):
            parts = _read_turn(turn)
            if not _counts(turn) or not _counts(fields):
                unlearned.add(len(messages) + len(definitions) + (parts[0].role == "reasoning"))
        messages += parts
    conversation = Conversation(tuple(messages), thinking=_thinking(fields))
    return Dialogue(conversation.with_tools(definitions), frozenset(unlearned))


def is_record(value: object) -> bool:
    """Whether it has the shape of a conversation, sound or not."""
    turns = value if isinstance(value, list) else [value]
    return _has_turns(value) or any(map(_is_turn, turns))


def is_document(value: object) -> bool:
    """Whether a record of training data is plain text, in its field "text"."""
    return isinstance(value, dict) and isinstance(value.get("text"), str) and not _has_turns(value)


def read_tools(value: object) -> tuple[Message, ...]:
    """The definitions in a list of tools, or in an object that holds one."""
    fields = value if isinstance(value, dict) else {"tools": value}
    tools = fields.get("tools") or fields.get("functions") or []
    bare = isinstance(tools, str) or not fields.get("tools")  # ShareGPT's, or OpenAI's older form
    if isinstance(tools, str):
        with located("“tools”"):
            tools = parse_json(tools)
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise InputError("“tools” must be a list of JSON objects, one for each tool.")
    wrapped = (
        {"type": "function", "function": tool} if bare and "function" not in tool else tool
        for tool in tools
    )
    return tuple(Message("tool_definition", _dumps(tool)) for tool in wrapped)


def to_openai(conversation: Conversation) -> dict[str, Any]:
    """Its "messages" and "tools", as chat templates take them and `read_messages` reads them."""
    turns: list[dict[str, Any]] = []
    tools = []
    reasoning = {}
    for message in conversation.messages:
        if message.role == "reasoning":
            reasoning = {"reasoning_content": message.content} if message.content.strip() else {}
        elif not message.is_json:
            extras = {"name": message.name, "tool_call_id": message.call_id}
            turn = {"role": message.role, "content": message.content}
            turns.append(turn | {key: text for key, text in extras.items() if text} | reasoning)
            reasoning = {}
        elif not message.content.strip():
            continue
        elif message.role == "tool_definition":
            tools.append(message.parsed())
        elif turns and turns[-1]["role"] == "assistant":
            call = {"type": "function", "function": message.parsed()}
            named = {"id": message.call_id} if message.call_id else {}
            turns[-1].setdefault("tool_calls", []).append(named | call)
        else:
            raise InputError("A tool call must follow a message of the assistant.")
    return {"messages": turns, "tools": tools or None}


def _has_turns(value: object) -> bool:
    names = (*MESSAGE_LISTS, "instruction", "prompt")
    return isinstance(value, dict) and any(value.get(name) is not None for name in names)


def _is_turn(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def _turns(fields: Fields) -> object:
    """The record's messages, in OpenAI's or ShareGPT's form."""
    for name in MESSAGE_LISTS:
        if fields.get(name) is not None:
            return fields[name]
    if _is_turn(fields):
        return [fields]
    if not _has_turns(fields):
        found = (
            ", ".join(map(quoted, [name for name in fields if fields[name] is not None][:6]))
            or "nothing"
        )
        raise InputError(
            "A record needs “messages”, “conversations”, “instruction” and “output”, “prompt” "
            f"and “completion” or, to train on, a “text”. This one has {found}."
        )
    asked = fields.get("instruction", fields.get("prompt"))
    if not isinstance(asked, list):
        parts = (asked, fields.get("input"), fields.get("context"))
        text = "\n\n".join(filter(None, (_content(part, "user") for part in parts)))
        asked = [{"role": "user", "content": text}]
    history = fields.get("history") or []
    if not isinstance(history, list) or not all(
        isinstance(pair, list) and len(pair) == 2 for pair in history
    ):
        raise InputError("“history” must be a list of pairs: a question and its answer.")
    earlier = [
        {"role": role, "content": text}
        for pair in history
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    answer: Any = next((fields[name] for name in _ANSWERS if fields.get(name) is not None), [])
    if not isinstance(answer, list):
        reasoning = {name: fields[name] for name in _REASONING if name in fields}
        answer = [{"role": "assistant", "content": answer} | reasoning]
    return [*earlier, *asked, *answer]


def _read_turn(turn: object) -> list[Message]:
    if not isinstance(turn, dict) or not _is_turn(turn):
        raise InputError("It must be a JSON object with a “role” and its “content”.")
    _refuse_unsupported(turn)
    known = ("content", "tool_calls", "tool_call_id", "reasoning_content", "weight")
    for name in turn.keys() - set(known):
        for meant in get_close_matches(name.lower(), known, 1, 0.85):
            raise InputError(f"{quoted(name)} is not a field of a message. You may mean “{meant}”.")
    named = turn.get("role", turn.get("from"))
    role = _ROLES.get(str(named).strip().lower())
    if role is None:
        raise InputError(f"The role {quoted(str(named))} is not system, user, assistant or tool.")
    given = turn.get("content", turn.get("value"))
    calls = turn.get("tool_calls") or turn.get("function_call") or []
    if role == "tool_call":
        role, given, calls = "assistant", "", parse_json(_content(given, role))
    if given is None:
        given = turn.get("refusal")
    if given is None and not calls:
        raise InputError("It has no “content”.")
    reasoning = next((turn[name] for name in _REASONING if turn.get(name)), None)
    if role != "assistant" and (calls or reasoning):
        raise InputError("Only the assistant can have “tool_calls” or “reasoning_content”.")
    return [
        *([Message("reasoning", _content(reasoning, "reasoning"))] if reasoning else []),
        Message(role, _content(given, role), _text(turn, "name"), _text(turn, "tool_call_id")),
        *map(_read_call, calls if isinstance(calls, list) else [calls]),
    ]


def _read_call(call: object) -> Message:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError("Each of “tool_calls” needs a “function” with its “name”.")
    assert isinstance(call, dict)
    arguments = function.get("arguments", function.get("parameters")) or {}
    # OpenAI's API sends them as a string, and templates expect the object that it holds.
    if isinstance(arguments, str) and is_json(arguments):
        arguments = json.loads(arguments)
    content = _dumps({"name": function["name"], "arguments": arguments})
    return Message("tool_call", content, call_id=_text(call, "id"))


def _content(value: object, role: Role) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        kinds = [part.get("type") if isinstance(part, dict) else None for part in value]
        media = any(str(kind).removeprefix("input_").startswith(_MEDIA) for kind in kinds)
        if role != "tool" or "text" in kinds or media:
            return "".join(map(_part_text, value))
    if role == "tool" or isinstance(value, int | float):
        return _dumps(value)
    raise InputError("Its “content” must be text, or a list of parts of text.")


def _part_text(part: object) -> str:
    if isinstance(part, str):
        return part
    kind = str(part.get("type", "text") if isinstance(part, dict) else part)
    if kind not in ("text", "input_text", "output_text"):
        raise InputError(
            f"It has a part of type {quoted(kind)}, and Heedmap reads only text. Remove the part."
        )
    if not isinstance(part, dict) or not isinstance(part.get("text"), str):
        raise InputError("A part of its “content” has no “text”.")
    return str(part["text"])


def _text(fields: Fields, name: str) -> str | None:
    return None if fields.get(name) is None else str(fields[name])


def _counts(fields: Fields) -> bool:
    if fields.get("weight") not in (None, 0, 1):
        raise InputError(f"“weight” must be 0 or 1, and not {quoted(_dumps(fields['weight']))}.")
    return fields.get("weight") != 0


def _thinking(fields: Fields) -> bool:
    """Servers differ in what they call the switch."""
    options = fields.get("chat_template_kwargs") or {}
    if not isinstance(options, dict) or options.keys() - {"enable_thinking"}:
        raise InputError("Of “chat_template_kwargs”, Heedmap can pass on only “enable_thinking”.")
    switches = (options.get("enable_thinking"), fields.get("enable_thinking"), fields.get("think"))
    return any(switches) or fields.get("reasoning_effort") not in (None, "none")


def _refuse_unsupported(fields: Fields) -> None:
    for name, value in fields.items():
        if value in (None, "", []):
            continue
        if name in _MEDIA:
            raise InputError(f"It has “{name}”, and Heedmap reads only text. Remove that field.")
        if name in _REFUSED and value not in _REFUSED[name]:
            raise InputError(
                f"“{name}” would change what the model reads or learns, and Heedmap cannot honour "
                "it. Remove that field."
            )


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
