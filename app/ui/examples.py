"""The prompts under the Examples menu."""

import json
from dataclasses import dataclass, replace
from functools import cache

from heedmap.files import resource
from heedmap.text.conversation import Conversation
from heedmap.ui.window_state import WindowState


@dataclass(frozen=True)
class Example:
    title: str
    prompts: tuple[Conversation, ...]  # two are compared
    look_for: str
    model: str | None = None  # the one that it is about
    max_tokens: int | None = None  # where the model would ramble on after what matters

    def show(self, state: WindowState) -> None:
        workspace = state.workspace
        workspace.start_afresh()
        if self.model:
            workspace.visit_model(self.model, *self.prompts, max_tokens=self.max_tokens)
        elif len(self.prompts) == 2:
            workspace.compare(*self.prompts)
        else:
            workspace.use(self.prompts[0], self.max_tokens)
        state.messages.tip(self.look_for)


@cache
def examples() -> tuple[Example, ...]:
    return tuple(
        Example(
            entry["title"],
            tuple(
                replace(
                    Conversation.of(text, entry.get("raw", False), entry.get("system")),
                    start_token=entry.get("start_token", False),
                )
                for text in entry["prompts"]
            ),
            entry["look_for"],
            entry.get("model"),
            entry.get("max_tokens"),
        )
        for entry in json.loads(resource("examples.json").read_bytes())
    )
