"""What the model reads besides the messages: its chat template, token by token."""

from heedmap.figures.text import drawable
from heedmap.runs.run import Run
from heedmap.ui.widgets.text_places import Stretch


def template_text(run: Run) -> tuple[str, dict[int, Stretch]]:
    """The template with a stand-in for each message, and where each of its tokens lies."""
    text, places = "", {}
    for index, token in enumerate(run.tokens[: run.prompt_length]):
        if token.role == "template":
            piece = drawable(token.text)
            spaces = len(piece) - len(piece.lstrip(" ") or piece)
            places[index] = len(text) + spaces, len(text + piece)
            text += piece + "\u200b"  # lets a line break after any token
        elif token.message is not None and (index == 0 or run.tokens[index - 1].role == "template"):
            text += f" [{run.request.conversation.label(token.message)}] "
    return text, places
