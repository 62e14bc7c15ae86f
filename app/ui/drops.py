"""What can be dropped on the window: a card, text, a text or JSON file, a saved run or a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData
from PySide6.QtWidgets import QWidget

from heedmap.model import hub
from heedmap.progress import Reporter
from heedmap.runs.model import short_name
from heedmap.runs.run import Run
from heedmap.storage import saved
from heedmap.text import chat_files
from heedmap.text.conversation import Conversation, Message
from heedmap.text.files import read_prompt_file
from heedmap.text.wording import shorten
from heedmap.ui.mode import Drop
from heedmap.ui.widgets.marked_text import LONGEST, too_long
from heedmap.ui.window_state import WindowState

_MOST_MESSAGES = 500


class CardData(QMimeData):
    """A wording that is being dragged.

    Other programs see the text. This window also sees the wording's template settings.
    """

    def __init__(self, prompt: Conversation) -> None:
        super().__init__()
        self.prompt = prompt
        self.setText(prompt.text)

    @staticmethod
    def prompt_of(data: QMimeData) -> Conversation | None:
        return data.prompt if isinstance(data, CardData) else None


def can_drop(data: QMimeData) -> bool:
    return data.hasText() or dropped_file(data) is not None


def dropped_file(data: QMimeData) -> Path | None:
    return next((Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()), None)


def is_saved_run(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == saved.SUFFIX


def of_model(state: WindowState, data: QMimeData, area: QWidget) -> Drop | None:
    """What dropping a model does.

    For a model's folder, one of its files, a GGUF file, or a link to its page on the hub.
    """
    path, links = dropped_file(data), [url.toString() for url in data.urls()]
    if path and hub.is_model(path):
        name = str(path)
    elif links and hub.is_hub_address(links[0]):
        name = links[0]
    else:
        return None
    load = partial(state.workspace.pick_model, replace(state.worker.choice, name=name))
    return Drop(f"Drop to load the model {shorten(short_name(name), 60)}", area, load)


def anywhere(state: WindowState, data: QMimeData, area: QWidget) -> Drop:
    """What a drop does where the page has no use of its own for it."""
    hint = (
        "Drop to open this run" if is_saved_run(dropped_file(data)) else "Drop to use this wording"
    )
    return Drop(hint, area, partial(receive, state, data, state.workspace.use, open_runs=True))


def to_compare(state: WindowState, data: QMimeData, area: QWidget) -> Drop | None:
    """What dropping a wording to compare does. None while there is no wording to compare with."""
    if not state.workspace.active[0].conversation.text.strip():
        return None
    take = partial(receive, state, data, partial(compare_with, state))
    return Drop("Drop to compare with the present wording", area, take)


def compare_with(state: WindowState, other: Conversation) -> None:
    state.workspace.compare(state.workspace.active[0].conversation, other)


def receive(
    state: WindowState,
    data: QMimeData,
    take: Callable[[Conversation], None],
    open_runs: bool = False,
) -> None:
    """Hand the dropped wording to `take`. A saved comparison is always opened whole."""
    workspace, path = state.workspace, dropped_file(data)

    def take_text(text: str) -> None:
        if len(text) > LONGEST:
            state.messages.error(too_long(text))
        elif not text.strip():
            state.messages.error("The dropped text is empty or blank.")
        else:
            take(workspace.active[0].conversation.with_text(text))

    def take_conversation(given: Conversation) -> None:
        asked, turn = given.split_answer()
        longest = max((message.content for message in given.messages), key=len)
        if len(longest) > LONGEST:
            state.messages.error(too_long(longest))
        elif not asked.messages or len(asked.messages) > _MOST_MESSAGES:
            state.messages.error(
                f"That conversation has {len(asked.messages):,} messages before its answer, and "
                f"the window shows from 1 to {_MOST_MESSAGES}."
            )
        elif open_runs and len(turn) == 1:
            take(asked)
            workspace.hold_text(turn[0].content)
        else:
            if open_runs:
                workspace.start_afresh()
            take(asked)
            if turn:
                state.messages.notice("The last turn is left out, so the model writes its own.")

    def take_file(found: Conversation | tuple[Message, ...] | str) -> None:
        if isinstance(found, Conversation):
            take_conversation(found)
        elif isinstance(found, tuple):
            take_conversation(workspace.active[0].conversation.with_tools(found))
        else:
            take_text(found)

    def take_saved(subject: saved.Saved) -> None:
        if isinstance(subject, Run) and not open_runs:
            take(subject.request.conversation)
            state.messages.notice(
                "The saved run's wording is answered afresh, so that both sides share one model "
                "and one set of options. File ▸ Open shows the run as it was saved."
            )
        else:
            workspace.open(subject)

    if prompt := CardData.prompt_of(data):
        take(prompt)
    elif path is None:
        take_text(data.text().removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n"))
    elif is_saved_run(path):
        state.documents.open(path, take_saved)
    else:
        state.documents.do(f"Reading {path.name}", partial(_read_dropped, path), take_file)


def _read_dropped(path: Path, reporter: Reporter) -> Conversation | tuple[Message, ...] | str:
    """A conversation, or tools' definitions. Any other file, JSON too, is a prompt's text."""
    text = read_prompt_file(str(path.absolute()), reporter)
    if path.suffix.lower() not in chat_files.JSON_SUFFIXES:
        return text
    first = next((record for _, record in chat_files.parse_records(text, path.name)), None)
    if chat_files.is_record(first):
        return chat_files.parse_conversation(text, path.name, reporter)
    if isinstance(first, dict) and first.keys() & {"function", "parameters", "tools"}:
        return chat_files.parse_tools(text, path.name)
    return text
