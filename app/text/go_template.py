"""Translating the TEMPLATE of an Ollama model, which is in Go's language, into a chat template.

What has no translation, such as the writing of tools, raises an error only if it is reached.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from heedmap.text.renderers import NO_TOOLS

_STRING = r'"(?:[^"\\]|\\.)*+"|`[^`]*+`'
_ACTION = re.compile(rf"\{{\{{(-\s)?(/\*.*?\*/|(?:{_STRING}|[^\"`])*?)(\s-)?\}}\}}", re.DOTALL)
_WORD = re.compile(rf"{_STRING}|:=|[$.\w-]+|\)[.\w]*|\S")
_SPACE = " \t\r\n"
_OPERATORS = {"and": "and", "or": "or", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

# Ollama joins neighbours of one role, and hands every system message over a second time.
_OPENING = """\
{% set v = namespace(all=[], system="", prompt="", response="") %}
{% for one in messages %}
{% set joins = v.all and v.all[-1].Role == one.role %}
{% set text = (v.all[-1].Content ~ "\\n\\n" if joins else "") ~ one.content %}
{% set made = {"Role": one.role, "Content": text, "Thinking": one.thinking or ""} %}
{% set v.all = (v.all[:-1] if joins else v.all) + [made] %}
{% endfor %}
"""
_WHOLE = """\
{% set system = v.all | selectattr("Role", "eq", "system") | join("\\n\\n", "Content") %}
{% set top = {"System": system, "Messages": v.all, "Tools": []} %}
"""
_TURN = '{% set top = {"System": v.system, "Prompt": v.prompt, "Response": v.response} %}'
_EACH_TURN = """\
{% for one in v.all %}
{% if one.Role != "assistant" and (v.response or v.prompt and one.Role == "system") %}
BODY{% set v.system = "" %}{% set v.prompt = "" %}{% set v.response = "" %}
{% endif %}
{% if one.Role == "system" %}{% set v.system = one.Content %}
{% elif one.Role == "user" %}{% set v.prompt = one.Content %}
{% else %}{% set v.response = one.Content %}{% endif %}
{% endfor %}
"""


def to_jinja(source: str) -> str:
    """Raises ValueError if `source` is not well formed."""
    parts = list(_split(source))
    names = {name for _, words in parts for word in words for name in _fields(word)}
    if "Messages" in names:
        return NO_TOOLS + _OPENING + _WHOLE + _Translator().translate(parts)
    # The older kind describes one turn. For the last, Ollama cuts it where the answer goes.
    if "Response" not in names:
        parts.append(("", [".Response"]))
    cut = next(at for at, (_, words) in enumerate(parts) if "Response" in _fields(*words))
    whole = _TURN + _Translator().translate(parts)
    last = _Translator().translate([*parts[:cut], (parts[cut][0], [])], close=True)
    ending = f"{{% if add_generation_prompt %}}{_TURN}{last}{{% else %}}{whole}{{% endif %}}"
    return NO_TOOLS + _OPENING + _EACH_TURN.replace("BODY", whole) + ending


def _split(source: str) -> Iterator[tuple[str, list[str]]]:
    """Each stretch of text, with the words of the action that follows it."""
    at, trims = 0, False
    while (start := source.find("{{", at)) >= 0:
        if not (action := _ACTION.match(source, start)):
            raise ValueError("an action is not closed")
        text = source[at:start].lstrip(_SPACE if trims else "").rstrip(_SPACE if action[1] else "")
        yield text, [] if action[2].startswith("/*") else _WORD.findall(action[2])
        at, trims = action.end(), bool(action[3])
    yield source[at:].lstrip(_SPACE if trims else ""), []


def _fields(*words: str) -> list[str]:
    return [name for word in words if word[0] in "$.)" for name in word.split(".")[1:] if name]


@dataclass
class _Block:
    dot: str  # what "." stands for in it
    closing: str = ""
    variables: dict[str, str] = field(default_factory=dict)


class _Translator:
    """Every variable becomes a field of the namespace `v`, since Go's outlive a pass of a loop."""

    def __init__(self) -> None:
        self._blocks = [_Block("top", variables={"$": "top"})]
        self._count = 0

    def translate(self, parts: list[tuple[str, list[str]]], close: bool = False) -> str:
        out = []
        try:
            for text, words in parts:
                out.append(f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if text else "")
                out.append(self._action(deque(words)) if words else "")
        except (IndexError, RecursionError) as error:
            raise ValueError("an action is incomplete") from error
        if len(self._blocks) > 1 and not close:
            raise ValueError("an “end” is missing")
        return "".join(out) + "".join(block.closing for block in reversed(self._blocks))

    def _action(self, words: deque[str]) -> str:
        first = words[0]
        if first in ("break", "continue"):
            return f"{{% {first} %}}"
        if first == "end":
            del self._blocks[1:][-1]  # Raises if none is open.
            return self._blocks.pop().closing
        if first == "else":
            words.popleft()
            self._blocks[-1].dot = self._blocks[-2].dot
            if not words:
                return "{% else %}"
            opened, inner = self._action(words), self._blocks.pop()
            inner.closing += self._blocks[-1].closing  # One "end" closes the whole chain.
            self._blocks[-1] = inner
            return "{% else %}" + opened
        keyword = words.popleft() if first in ("if", "with", "range") else ""
        names, declares = _targets(words)
        value = self._pipeline(words)
        if keyword:
            return self._open(keyword, names, value)
        if not names:
            return f"{{{{ {value} }}}}"
        return (
            f"{{% set {self._declare(names[0]) if declares else self._find(names[0])} = {value} %}}"
        )

    def _open(self, keyword: str, names: list[str], value: str) -> str:
        block = _Block(self._blocks[-1].dot, "{% endif %}")
        self._blocks.append(block)
        own = self._declare(names[-1] if names else "")
        if keyword != "if":
            block.dot = own
        if keyword != "range":
            return f"{{% set {own} = {value} %}}{{% if {own} %}}"
        block.closing = "{% endfor %}"
        index = f"{{% set {self._declare(names[0])} = loop.index0 %}}" if len(names) > 1 else ""
        return f"{{% for item in {value} %}}{{% set {own} = item %}}{index}"

    def _declare(self, name: str) -> str:
        self._count += 1
        self._blocks[-1].variables[name] = f"v.n{self._count}"
        return f"v.n{self._count}"

    def _find(self, name: str) -> str:
        for block in reversed(self._blocks):
            if name in block.variables:
                return block.variables[name]
        raise ValueError(f"{name} is not defined")

    def _pipeline(self, words: deque[str]) -> str:
        piped: list[str] = []
        while True:
            function = words.popleft() if words[0].isidentifier() else None
            values = []
            while words and words[0][0] not in "|)":
                values.append(self._operand(words))
            piped = [_call(function, values + piped) if function else values[0]]
            if not words or words[0] != "|":
                return piped[0]
            words.popleft()

    def _operand(self, words: deque[str]) -> str:
        word = words.popleft()
        if word[0] in '"`':
            return json.dumps(
                json.loads(word) if word[0] == '"' else word[1:-1], ensure_ascii=False
            )
        if word == "(":
            value, word = f"({self._pipeline(words)})", words.popleft()
        elif word[0] in "$.":
            value = self._blocks[-1].dot if word[0] == "." else self._find(word.partition(".")[0])
        else:
            return word if re.fullmatch(r"-?\d+", word) else _call(word, [])
        switches = {"Think": "enable_thinking", "IsThinkSet": "true"}
        for name in _fields(word):
            value = switches.get(name) or f"{value}[{json.dumps(name)}]"
        return value


def _targets(words: deque[str]) -> tuple[list[str], bool]:
    """Take "$i, $m :=" or "$x =" off the start: the names, and whether they are new."""
    for at, word in enumerate(words):
        if word in (":=", "="):
            return [words.popleft() for _ in range(at + 1)][:-1:2], word == ":="
    return [], False


def _call(function: str, values: list[str]) -> str:
    if function in _OPERATORS:
        return f"({f' {_OPERATORS[function]} '.join(values)})"
    match function, values:
        case "true" | "false", []:
            return function
        case "not", [value]:
            return f"(not {value})"
        case "len", [value]:
            return f"({value} | length)"
        case "eq", [value, *others]:
            return f"({value} in [{', '.join(others)}])"
        case "index", [value, *keys]:
            return value + "".join(f"[{key}]" for key in keys)
        case "slice", [value, *ends]:
            return f"{value}[{':'.join([*ends, '', ''][:2])}]"
        case "currentDate", _:
            return 'strftime_now("%Y-%m-%d")'
    cause = f"Heedmap cannot run “{function}” in this model's TEMPLATE"
    return f"raise_exception({json.dumps(cause)})"
