"""Cosmetic edits of a prompt: they change its tokens and none of its meaning."""

from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer


def control_edits(
    tokenizer: Tokenizer, prompt: Conversation, message: int = -1
) -> dict[str, Conversation]:
    """The cosmetic edits of one message that change its tokens.

    One that a template trims away would score zero, and pull the noise floor down.
    """
    unchanged = prompt_ids(tokenizer, prompt)
    texts = cosmetic_edits(Conversation.of(prompt.messages[message].content, prompt.raw))
    edits = {name: prompt.with_content(message, text) for name, text in texts.items()}
    return {name: edit for name, edit in edits.items() if prompt_ids(tokenizer, edit) != unchanged}


def cosmetic_edits(prompt: Conversation) -> dict[str, str]:
    """The edited texts, by a description of the edit. At most five."""
    text = prompt.text
    spaces = [at for at in range(1, len(text) - 1) if text[at] == " "]
    letters = [at for at, letter in enumerate(text) if _starts_a_cased_word(text, at, letter)]
    edits: dict[str, str] = {}
    if prompt.raw:
        # A completion hangs on its last characters, and its first token is the sink,
        # so no edit at either end is cosmetic.
        for name, share in (("early", 0.25), ("middle", 0.5), ("late", 0.75)):
            if spaces[:-1]:
                at = spaces[int(share * (len(spaces) - 1))]
                edits[f"a doubled space, {name}"] = f"{text[:at]} {text[at:]}"
    else:
        body = text.rstrip()
        edits["the final stop"] = body[:-1] if body[-1] in ".?!。？！" else f"{body}."
        edits["a space at the start"] = f" {text}"
        edits["a space at the end"] = f"{text} "
        if letters:
            at = letters[0]
            edits["the first letter's case"] = text[:at] + text[at].swapcase() + text[at + 1 :]
        if spaces:
            at = spaces[len(spaces) // 2]
            edits["a doubled space"] = f"{text[:at]} {text[at:]}"
    distinct = {edited: name for name, edited in reversed(edits.items()) if edited.strip()}
    return {name: edited for edited, name in reversed(distinct.items())}


def _starts_a_cased_word(text: str, at: int, letter: str) -> bool:
    return letter.swapcase() != letter and not text[at - 1 : at].isalpha()
