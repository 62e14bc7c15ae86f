"""A model's chat template: the program that turns a conversation into the text that it reads."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, LoopControlExtension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from heedmap.errors import InputError
from heedmap.model.text_files import read_text
from heedmap.text.chat_files import to_openai
from heedmap.text.conversation import Conversation
from heedmap.text.reasoning import MARKS


class _GenerationTag(Extension):
    """{% generation %} marks the assistant's text for training, and writes nothing itself."""

    tags = {"generation"}  # noqa: RUF012 (Jinja declares it so)

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class ChatTemplate:
    """A model's chat template.

    Compiled on first use, so that a broken template does not stand in the way of raw prompts.
    """

    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        self.source = source
        self._named_tokens = named_tokens
        self.has_thinking_switch = "enable_thinking" in source
        self.reasoning_marks = next(
            (one for one in MARKS if any(mark in source for mark in one)), None
        )
        # One date for good: a prompt and its edits must not differ because midnight passed.
        self._loaded_at = datetime.now()

    def render(self, conversation: Conversation, prompting: bool = True) -> str:
        """The conversation and, if `prompting`, the opening of the assistant's next turn."""
        given = to_openai(conversation)
        for turn in given["messages"]:
            if "reasoning_content" in turn:  # transformers passes it under both names
                turn["thinking"] = turn["reasoning_content"]
        try:
            return self._compiled.render(
                **given,
                add_generation_prompt=prompting,
                enable_thinking=conversation.thinking,
                documents=None,
                **self._named_tokens,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            way_out = "" if conversation.has_turns else f" {advise_raw()}"
            cause = str(error).rstrip(".")
            raise InputError(f"The model's chat template failed: {cause}.{way_out}") from error

    @cached_property
    def _compiled(self) -> Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[LoopControlExtension, _GenerationTag]
        )
        environment.filters["tojson"] = _plain_json
        helpers = {"raise_exception": _refuse, "strftime_now": self._loaded_at.strftime}
        return environment.from_string(self.source, helpers)


def find_template_source(folder: Path, tokenizer_config: Mapping[str, Any]) -> str | None:
    """The text of a model's chat template, if it has one.

    chat_template.jinja wins over tokenizer_config.json, which may list several by name.
    """
    file = folder / "chat_template.jinja"
    if file.exists():
        return read_text(file).replace("\r\n", "\n") or None
    source = tokenizer_config.get("chat_template")
    if isinstance(source, list):
        named = {one.get("name"): one.get("template") for one in source if isinstance(one, dict)}
        source = named.get("default") or next(iter(named.values()), None)
        if isinstance(source, str) and isinstance(for_tools := named.get("tool_use"), str):
            return with_tool_template(source, for_tools)
    return source if isinstance(source, str) and source else None


def with_tool_template(usual: str, for_tools: str) -> str:
    """One template of two: some models keep another for conversations that have tools."""
    first, second = (source.removesuffix("\n") for source in (for_tools, usual))
    return f"{{% if tools %}}\n{first}{{% else %}}\n{second}{{% endif %}}"


def advise_raw() -> str:
    return "Use plain completion (--raw) to go without the template."


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _plain_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own `tojson` escapes for HTML, which no model was trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)
