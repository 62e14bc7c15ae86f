"""From what a user gives to requests: one prompt with its options, or a table of many.

All that needs no model is checked here, so that a slip costs no download.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from heedmap.engine.sampling import GREEDY, Sampling
from heedmap.errors import InputError, located
from heedmap.model.config import Head
from heedmap.model.hub import ollama_model
from heedmap.progress import Reporter
from heedmap.runs.run import DEFAULT_MAX_TOKENS, Request
from heedmap.text import chat_files
from heedmap.text.conversation import Conversation, Message
from heedmap.text.files import read_text_file
from heedmap.text.ollama import with_defaults
from heedmap.text.reasoning import DEFAULT_MAX_REASONING

LARGEST_FILE = 2**28
MOST_PROMPTS = 10_000  # of a table whose results are all kept
SAMPLING = ("temperature", "top_k", "top_p", "repetition_penalty", "no_repeat_ngram", "seed")
_OVERRIDES = ("answer", "versus", "raw", "thinking", "system", "for_tokens")


@dataclass(frozen=True)
class Prompt:
    """A row of a table: a request, and what is asked about its answer."""

    request: Request
    versus: str | None = None
    tokens: tuple[int, ...] = ()
    other: Request | None = None  # wording B of a pair
    where: str = ""  # for messages, such as "pairs.jsonl, line 3"


class _Row(msgspec.Struct):
    """What it leaves out comes from the options."""

    prompt: str | None = None
    a: Any = None  # a text or messages
    b: Any = None
    answer: str | None = None
    versus: str | None = None
    raw: bool | None = None
    thinking: bool | None = None
    system: str | None = None
    for_tokens: tuple[int, ...] | None = None


@dataclass(frozen=True)
class PromptOptions:
    model: str | None = None  # an Ollama model brings a system prompt of its own
    system: str | None = None
    raw: bool = False
    start_token: bool = False
    special_tokens: bool = False
    thinking: bool = False
    tools: tuple[Message, ...] | None = None
    max_tokens: int = DEFAULT_MAX_TOKENS
    max_reasoning: int = DEFAULT_MAX_REASONING
    answer: str | None = None
    sampling: Sampling = GREEDY
    heads_off: frozenset[Head] = frozenset()
    versus: str | None = None
    for_tokens: tuple[int, ...] = ()

    def conversation(self, messages: tuple[Message, ...]) -> Conversation:
        conversation = Conversation(messages, self.raw, self.start_token, self.special_tokens)
        if self.system is not None:
            conversation = conversation.with_system(self.system)
        return with_defaults(conversation, ollama_model(self.model))

    def request(self, prompt: object, reporter: Reporter) -> Request:
        """For a text, a conversation, or messages as JSON has them.

        A last turn with reasoning or calls stays in the conversation: only a template spells it.
        """
        given = _as_conversation(prompt, reporter)
        asked, turn = given.split_answer()
        if turn and self.answer is not None:
            raise InputError("The messages end with the assistant's answer. Give no other with it.")
        if not asked.messages or asked.messages[-1].role not in ("user", "tool"):
            raise InputError(
                "The messages must end with the user's or a tool's, or with one answer to it."
            )
        if asked.is_blank:
            raise InputError("The prompt is empty or blank. Give some text for the model to read.")
        if turn:
            reporter.notice("The last message is the assistant's, so it is the answer to explain.")
        if self.system is not None and asked.system is not None:
            reporter.notice("--system takes the place of the messages' own system prompt.")
        answer = self.answer
        if len(turn) == 1:
            given, answer = asked, turn[0].content
        if self.tools is not None:
            if any(message.role == "tool_definition" for message in given.messages):
                reporter.notice("--tools takes the place of the messages' own tools.")
            given = given.with_tools(self.tools)
        thinking = self.thinking or given.thinking
        conversation = replace(self.conversation(given.messages), thinking=thinking)
        return Request(
            conversation, self.max_tokens, answer, self.sampling, self.heads_off, self.max_reasoning
        )

    def read_row(self, value: object, reporter: Reporter) -> Prompt:
        """An object with a prompt, with messages, or with a pair as `a` and `b`."""
        fields: Any = {"messages": value} if isinstance(value, list) else value
        try:
            row = msgspec.convert(fields, _Row)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            raise InputError(
                f"A line must be a JSON object with a prompt or messages: {error}."
            ) from error
        known = (*_Row.__struct_fields__, *chat_files.MESSAGE_LISTS, "tools")
        for name in sorted(fields.keys() - set(known)):
            for meant in get_close_matches(name.lower(), known, 1, 0.8):
                reporter.notice(f"The field “{name}” is ignored. You may mean “{meant}”.")
        own = {name: getattr(row, name) for name in _OVERRIDES if getattr(row, name) is not None}
        options = replace(self, **own)
        body = {name: given for name, given in fields.items() if name not in _Row.__struct_fields__}

        def request(given: object) -> Request:
            messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
            return options.request(
                body | ({} if given is None else {"messages": messages}), reporter
            )

        has_messages = any(fields.get(name) is not None for name in chat_files.MESSAGE_LISTS)
        if row.prompt is None and not has_messages and row.a is not None:
            other = None if row.b is None else request(row.b)
            return Prompt(request(row.a), options.versus, options.for_tokens, other)
        if (row.prompt is not None) == has_messages:
            raise InputError("A line must have either a prompt or messages, or a pair `a` and `b`.")
        return Prompt(request(row.prompt), options.versus, options.for_tokens)

    def read_table(
        self, path: str | Path, reporter: Reporter, encoding: str | None = None
    ) -> list[Prompt]:
        """From JSON Lines, or a JSON list."""
        text = read_text_file(path, reporter, encoding, LARGEST_FILE)
        if text.strip()[:1] not in ("{", "[", ""):
            raise InputError(
                f"{path} is not JSON Lines. Give one object a line, such as "
                '{"prompt": "…"}, or for a pair {"a": "…", "b": "…"}.'
            )
        records = chat_files.parse_records(text, str(path))
        return self.read_rows(((f"{path}, {where}", row) for where, row in records), reporter)

    def read_rows(self, rows: Iterable[tuple[str, object]], reporter: Reporter) -> list[Prompt]:
        """Each comes with where it is."""
        prompts: list[Prompt] = []
        for where, value in rows:
            if len(prompts) == MOST_PROMPTS:
                raise InputError(f"A table may hold {MOST_PROMPTS:,} prompts. Give a part of it.")
            with located(where):
                prompts.append(replace(self.read_row(value, reporter), where=where))
        if not prompts:
            raise InputError("The table holds no prompts. Give one JSON object a line.")
        return prompts


def sampling_for(temperature: float | None = None, **others: Any) -> Sampling:
    """Asking for top-k or top-p alone is asking for sampling."""
    if temperature is None:
        temperature = 1.0 if others.get("top_k") or others.get("top_p", 1) != 1 else 0.0
    return Sampling(temperature, **others)


def _as_conversation(prompt: object, reporter: Reporter) -> Conversation:
    if isinstance(prompt, str):
        return Conversation.of(prompt)
    return (
        prompt if isinstance(prompt, Conversation) else chat_files.read_messages(prompt, reporter)
    )
