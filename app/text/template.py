"""A model's chat template: the text that it puts around the user's, and where the user's goes."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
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
from heedmap.text.conversation import Message, Role

# Rendered in place of the user's text. Its padding is whitespace that no template writes,
# so the padding that survives shows which ends the template trims.
_PROBE = "\u2009\ue000{}\ue001\u2009"
_RENDERED_PROBE = re.compile("(\u2009?)\ue000([0-9]+)\ue001(\u2009?)")


@dataclass(frozen=True)
class MessagePlace:
    """Where a message goes."""

    message: int
    trims_start: bool = False
    trims_end: bool = False

    def fill(self, typed: str) -> tuple[str, int]:
        """The part of `typed` that the model sees, and where in `typed` it starts."""
        kept = typed.lstrip() if self.trims_start else typed
        return kept.rstrip() if self.trims_end else kept, len(typed) - len(kept)


Layout = tuple[str | MessagePlace, ...]
# Each message's role, and its text if that is blank and is to be rendered as it stands.
_Outline = tuple[tuple[Role, str | None], ...]


def fill_layout(layout: Layout, messages: Sequence[Message]) -> str:
    return "".join(
        part if isinstance(part, str) else part.fill(messages[part.message].content)[0]
        for part in layout
    )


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
        self._source = source
        self._named_tokens = named_tokens
        self._layouts: dict[_Outline, Layout] = {}
        # One date for good: a prompt and its edits must not differ because midnight passed.
        self._loaded_at = datetime.now()

    def render(self, messages: Sequence[Message]) -> str:
        """The messages, up to where the assistant's answer begins."""
        try:
            return self._compiled.render(
                messages=list(map(asdict, messages)),
                add_generation_prompt=True,
                enable_thinking=False,
                tools=None,
                documents=None,
                **self._named_tokens,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise InputError(
                f"The model's chat template failed: {error}. {advise_raw()}"
            ) from error

    def layout(self, messages: Sequence[Message]) -> Layout:
        """The template's own text, alternating with the places of the messages."""
        usual = self._layout_of(tuple((one.role, None) for one in messages))
        if all(one.content.strip() for one in messages):
            return usual
        # Some templates skip a blank message, such as a system prompt without its only sentence.
        outline = tuple(
            (one.role, None if one.content.strip() else one.content) for one in messages
        )
        with suppress(InputError):  # One that refuses it is still rerun without the words.
            if fill_layout(usual, messages) != self.render(messages):
                return self._layout_of(outline)
        return usual

    def _layout_of(self, outline: _Outline) -> Layout:
        if outline not in self._layouts:
            self._layouts[outline] = self._find_layout(outline)
        return self._layouts[outline]

    def _find_layout(self, outline: _Outline) -> Layout:
        roles = [role for role, _ in outline]
        texts = (
            _PROBE.format(at) if text is None else text for at, (_, text) in enumerate(outline)
        )
        rendered = self.render(list(map(Message, roles, texts)))
        parts: list[str | MessagePlace] = []
        position = 0
        for probe in _RENDERED_PROBE.finditer(rendered):
            place = MessagePlace(int(probe[2]), not probe[1], not probe[3])
            parts += [rendered[position : probe.start()], place]
            position = probe.end()
        placed = {part.message for part in parts if isinstance(part, MessagePlace)}
        placed |= {at for at, (_, text) in enumerate(outline) if text is not None}
        if len(roles) - 1 not in placed:
            raise InputError(f"The model's chat template leaves the prompt out. {advise_raw()}")
        if left_out := [role for at, role in enumerate(roles) if at not in placed]:
            what = "system prompt" if left_out[0] == "system" else f"earlier {left_out[0]} turn"
            raise InputError(f"The model's chat template takes no {what}. Leave it out.")
        return (*parts, rendered[position:])

    @cached_property
    def _compiled(self) -> Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[LoopControlExtension, _GenerationTag]
        )
        environment.filters["tojson"] = _plain_json
        helpers = {"raise_exception": _refuse, "strftime_now": self._loaded_at.strftime}
        return environment.from_string(self._source, helpers)


def find_template_source(folder: Path, tokenizer_config: Mapping[str, Any]) -> str | None:
    """The text of a model's chat template, if it has one.

    chat_template.jinja wins over tokenizer_config.json, which may list several by name.
    """
    file = folder / "chat_template.jinja"
    if file.exists():
        return read_text(file).replace("\r\n", "\n") or None
    source = tokenizer_config.get("chat_template")
    if isinstance(source, list):
        entries = [entry for entry in source if isinstance(entry, dict)]
        defaults = [entry for entry in entries if entry.get("name") == "default"]
        source = (defaults or entries or [{}])[0].get("template")
    return source if isinstance(source, str) and source else None


def advise_raw() -> str:
    return "Use plain completion (--raw) to go without the template."


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _plain_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own `tojson` escapes for HTML, which no model was trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)
