"""A model's chat template: the text that it puts around the user's, and where the user's goes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from app.errors import InputError
from app.model.text_files import read_text

Source = Literal["prompt", "system"]

# Rendered in place of the user's text. Its padding is whitespace that no template writes,
# so the padding that survives shows which ends the template trims.
_PROBE = "\u2009\ue000{}\ue001\u2009"
_RENDERED_PROBE = re.compile("(\u2009?)\ue000(prompt|system)\ue001(\u2009?)")


@dataclass(frozen=True)
class Slot:
    """A place for text that the user wrote."""

    source: Source
    trims_start: bool = False
    trims_end: bool = False

    def fill(self, typed: str) -> tuple[str, int]:
        """The part of `typed` that the model sees, and where in `typed` it starts."""
        kept = typed.lstrip() if self.trims_start else typed
        return kept.rstrip() if self.trims_end else kept, len(typed) - len(kept)


Layout = tuple[str | Slot, ...]


class ChatTemplate:
    """Compiled on first use, so that a broken template does not stand in the way of raw prompts."""

    def __init__(self, source: str, named_tokens: Mapping[str, str]) -> None:
        self._source = source
        self._named_tokens = named_tokens
        self._layouts: dict[bool, Layout] = {}
        # One date for good: a prompt and its edits must not differ because midnight passed.
        self._loaded_at = datetime.now()

    def render(self, prompt: str, system: str | None) -> str:
        """One user turn, up to where the assistant's answer begins."""
        messages = [] if system is None else [{"role": "system", "content": system}]
        try:
            return self._compiled.render(
                messages=[*messages, {"role": "user", "content": prompt}],
                add_generation_prompt=True,
                enable_thinking=False,
                tools=None,
                documents=None,
                **self._named_tokens,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise InputError(
                f"The model's chat template failed: {error}. Use --raw to go without it."
            ) from error

    def layout(self, with_system: bool) -> Layout:
        """The template's own text, alternating with slots for the user's."""
        if with_system not in self._layouts:
            self._layouts[with_system] = self._find_layout(with_system)
        return self._layouts[with_system]

    def _find_layout(self, with_system: bool) -> Layout:
        system = _PROBE.format("system") if with_system else None
        rendered = self.render(_PROBE.format("prompt"), system)
        parts: list[str | Slot] = []
        position = 0
        for probe in _RENDERED_PROBE.finditer(rendered):
            source: Source = "prompt" if probe[2] == "prompt" else "system"
            parts += [rendered[position : probe.start()], Slot(source, not probe[1], not probe[3])]
            position = probe.end()
        sources = {part.source for part in parts if isinstance(part, Slot)}
        if "prompt" not in sources:
            raise InputError("The model's chat template leaves the prompt out. Use --raw.")
        if with_system and "system" not in sources:
            raise InputError("The model's chat template takes no system prompt. Leave it out.")
        return (*parts, rendered[position:])

    @cached_property
    def _compiled(self) -> Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _plain_json
        helpers = {"raise_exception": _refuse, "strftime_now": self._loaded_at.strftime}
        return environment.from_string(self._source, helpers)


def find_template_source(folder: Path, tokenizer_config: Mapping[str, Any]) -> str | None:
    """chat_template.jinja wins over tokenizer_config.json, which may list several by name."""
    file = folder / "chat_template.jinja"
    if file.exists():
        return read_text(file).replace("\r\n", "\n") or None
    source = tokenizer_config.get("chat_template")
    if isinstance(source, list):
        entries = [entry for entry in source if isinstance(entry, dict)]
        defaults = [entry for entry in entries if entry.get("name") == "default"]
        source = (defaults or entries or [{}])[0].get("template")
    return source if isinstance(source, str) and source else None


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _plain_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own `tojson` escapes for HTML, which no model was trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)
