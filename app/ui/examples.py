"""The Examples menu. Each example names the model that its caption is true of."""

import json
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle, groupby
from typing import Any

from PySide6.QtWidgets import QMenu

from heedmap.errors import HeedmapError
from heedmap.files import resource
from heedmap.model import hub
from heedmap.runs.model import locate_model, short_name
from heedmap.text.conversation import Conversation, Message, Role
from heedmap.ui.state.worker import Task
from heedmap.ui.widgets.controls import literal
from heedmap.ui.widgets.menu import add_action
from heedmap.ui.window_state import WindowState

FIRST_TIP = "Orange words caused the marked word of the answer. Click a cause, or edit any text."


@dataclass(frozen=True)
class Example:
    title: str
    model: str
    prompts: tuple[Conversation, ...]  # two are compared
    caption: str
    max_tokens: int | None = None  # where the model would ramble on after what matters

    def show(self, state: WindowState) -> None:
        if not hub.is_cached(self.model):
            text = f"This example is about {short_name(self.model)}, which is not on this machine."
            state.messages.tip(text, (f"Download {_size(self.model)}", partial(self._fetch, state)))
            return
        state.workspace.start_afresh()
        state.workspace.visit_model(self.model, *self.prompts, max_tokens=self.max_tokens)
        state.messages.tip(self.caption)

    def _fetch(self, state: WindowState) -> None:
        """The model in use, and what is on screen, stay until the files are here."""
        options = replace(state.worker.options, name=self.model)

        def failed(error: HeedmapError) -> None:
            state.messages.error(str(error), ("Try again", partial(self._fetch, state)))

        state.worker.add(
            Task(
                ("download", self.model),
                "Downloading",
                lambda reporter: [locate_model(options, reporter)],
                lambda _: None,
                partial(self.show, state),
                failed,
                needs_model=False,
            )
        )


@cache
def examples() -> tuple[Example, ...]:
    return tuple(
        Example(
            entry["title"],
            model,
            tuple(_conversation(entry, text) for text in entry["prompts"]),
            entry["caption"],
            entry.get("max_tokens"),
        )
        for model, entries in json.loads(resource("examples.json").read_bytes()).items()
        for entry in entries
    )


def first_prompt(model: str | None) -> Conversation:
    """What the window opens on: this model's first example, or else the first of all."""
    return next((each for each in examples() if each.model == model), examples()[0]).prompts[0]


def list_examples(menu: QMenu, state: WindowState) -> None:
    """By model: first the one in use, then those that are here, then those to download."""
    here = {model: hub.is_cached(model) for model in {each.model for each in examples()}}
    ordered = sorted(examples(), key=lambda e: (e.model != state.worker.model_name, -here[e.model]))
    for model, own in groupby(ordered, lambda each: each.model):
        need = "" if here[model] else f", a download of {_size(model)}"
        menu.addSeparator()
        menu.addAction(f"With {short_name(model)}{need}").setEnabled(False)
        for example in own:
            add_action(menu, literal(example.title), partial(example.show, state))


def _conversation(entry: dict[str, Any], text: str) -> Conversation:
    roles: tuple[Role, Role] = "user", "assistant"
    turns = tuple(map(Message, cycle(roles), (*entry.get("turns", ()), text)))
    framed = Conversation(turns, entry.get("raw", False), entry.get("start_token", False))
    return framed.with_system(entry.get("system"))


def _size(model: str) -> str:
    return next(f"{each.megabytes} MB" for each in hub.SUGGESTED if each.name == model)
