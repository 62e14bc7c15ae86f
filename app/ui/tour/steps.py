"""What each step of the tour shows, and what it says about the run that is on screen."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from heedmap.figures.of_attention import token_label
from heedmap.model.config import every_head
from heedmap.report.sentences import proof
from heedmap.runs.run import Run
from heedmap.text.wording import chance, quoted
from heedmap.text.words import find_words
from heedmap.ui.panels.reading import reading_sentence

if TYPE_CHECKING:
    from heedmap.ui.window import Window


@dataclass(frozen=True)
class TourStep:
    title: str
    show: Callable[["Window"], QWidget]  # sets the window up, and gives the part to look at
    tell: Callable[["Window", Run], str]


def _show_tokens(window: "Window") -> QWidget:
    window.explore.conversation.show_extras(tokens=True)
    return window.explore.card


def _tell_tokens(window: "Window", run: Run) -> str:
    return (
        "A model reads no letters and no words. Your text is cut into pieces, called tokens, "
        f"and each has a box here. {_split_word(run)}The model then writes its answer one token "
        "at a time."
    )


def _split_word(run: Run) -> str:
    """A sentence about the first word of the prompt that is made of several tokens."""
    typed = (token for token in run.tokens[: run.prompt_length] if token.message is not None)
    for message, grouped in groupby(typed, lambda token: token.message or 0):
        tokens, text = list(grouped), run.request.conversation.messages[message].content
        for word in find_words(text, [(token.start, token.end) for token in tokens]):
            pieces = [t for t in tokens if t.start < word.end and word.start < t.end]
            if 1 < len(pieces) <= 4 and not any(piece.partial for piece in pieces):
                listed = " + ".join(quoted(piece.text) for piece in pieces)
                return f"{quoted(word.text)} is {listed}. "
    return ""


def _show_head(window: "Window") -> QWidget:
    window.open_tab("Heads")
    window.explore.conversation.show_extras(attention=True)
    return window.explore.views


def _tell_head(window: "Window", run: Run) -> str:
    focus = window.state.focus.of(window.state.workspace.main)
    count = len(every_head(run.activations))
    reading = f" {reading_sentence(focus)}" if focus else ""
    return (
        f"To write a token, the model looks back at the text in {count:,} ways at once, called "
        f"heads. Each tile is one, and the large map is the marked one.{reading} "
        "Point at other tiles, and watch the blue on the text move."
    )


def _show_chances(window: "Window") -> QWidget:
    if not window.state.selection.pinned.chosen:
        window.state.findings.choose((0,))
    return window.explore.show_finding()


def _tell_chances(window: "Window", run: Run) -> str:
    token = next(iter(window.state.selection.pinned.chosen), 0)
    written = quoted(token_label(run, run.prompt_length + token))
    return (
        "Before it writes a token, the model gives a chance to every token that it knows. Here "
        f"{written} had {chance(math.exp(run.logprobs[token]))}, and the words beside it came "
        "next. Click one to ask why it lost, or click any other word of the answer."
    )


def _show_removal(window: "Window") -> QWidget:
    return window.explore.show_finding()


def _tell_removal(window: "Window", run: Run) -> str:
    reading = window.state.findings.current
    found = f" {proof(reading.finding)}" if reading else ""
    return (
        "Looking at a word is not the same as needing it. So Heedmap takes each word away, and "
        f"runs the model again.{found} Orange marks the words that mattered."
    )


def _show_kernel(window: "Window") -> QWidget:
    window.state.workspace.set_mode("engine")
    window.current_page.introduce()
    return window.current_page


def _tell_kernel(window: "Window", run: Run) -> str:
    return (
        "All of it is arithmetic. These are the steps that one token takes through the model's "
        f"{run.activations.layers} layers. Each is a short program, called a kernel. Click a "
        "step to read it."
    )


STEPS = (
    TourStep("Text becomes tokens", _show_tokens, _tell_tokens),
    TourStep("A head looks back", _show_head, _tell_head),
    TourStep("Every token has a chance", _show_chances, _tell_chances),
    TourStep("Take a word away", _show_removal, _tell_removal),
    TourStep("Under it all, a kernel", _show_kernel, _tell_kernel),
)
