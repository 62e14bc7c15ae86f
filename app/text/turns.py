"""The assistant's turn as the tokens that the model would write for it."""

from dataclasses import replace
from itertools import takewhile
from os.path import commonprefix

from heedmap.errors import InputError
from heedmap.text.chat import render
from heedmap.text.conversation import Conversation, Message
from heedmap.text.reasoning import MARKS, opened_by, split_reasoning
from heedmap.text.tokenizer import Tokenizer

_SILENT = Message("assistant", "")


def encode_turn(
    tokenizer: Tokenizer, asked: Conversation, turn: tuple[Message, ...]
) -> tuple[Conversation, tuple[int, ...]]:
    """The conversation that leads to this turn, and the turn's ids, with no end token.

    A turn with reasoning switches thinking on. Otherwise the template would write an empty
    block of reasoning before the turn's own.
    """
    for message in turn:
        tokenizer.require_readable(message.content, "answer")
    reasoning, reply = _apart(turn)
    template = None if asked.raw else tokenizer.template
    if template is None:
        if len(turn) > 1:
            raise InputError("Reasoning and tool calls need a chat template, and there is none.")
        return asked, tokenizer.encode_answer(turn[0].content)
    asked = replace(asked, thinking=asked.thinking or bool(reasoning))
    prompt = render(tokenizer, asked)
    opened = opened_by(tokenizer.spell(tokenizer.encode(prompt[-256:]))[0])
    if len(reply) == 1 and not (reasoning or opened):
        return asked, tokenizer.encode_answer(reply[0].content)

    whole = _with_turn(tokenizer, asked, turn)
    text = whole.removeprefix(prompt)
    reply_text = _reply_text(tokenizer, asked, reply)
    if text == whole or reasoning not in text or (opened and not reasoning):
        # Many templates write a past turn otherwise than the model does, without its reasoning.
        marks = opened or template.reasoning_marks or MARKS[0]
        opening, closing = map(tokenizer.protect, marks)
        block = ("" if opened else f"{opening}\n") + f"{reasoning}\n{closing}\n\n"
        text = (block if reasoning or opened else "") + reply_text
    before, ids = tokenizer.encode(prompt), tokenizer.encode(prompt + text)
    ids = ids[len(before) :] if ids[: len(before)] == before else tokenizer.encode(text)
    return asked, tuple(takewhile(lambda token: token not in tokenizer.end_ids, ids))


def _apart(turn: tuple[Message, ...]) -> tuple[str, tuple[Message, ...]]:
    """The turn's reasoning, from a message of its own or the start of its text, and the rest."""
    if turn[0].role == "reasoning":
        return turn[0].content.strip(), turn[1:]
    text = turn[0].content
    # Where a template opens the reasoning, logs hold only the mark that closes it.
    opening = next((marks.opening for marks in MARKS if marks.closing in text), "")
    split = split_reasoning("" if opening in text else opening, text)
    if split is None or not split.finished:
        return "", turn
    return split.reasoning, (replace(turn[0], content=text[split.reply_at :]), *turn[1:])


def _reply_text(tokenizer: Tokenizer, asked: Conversation, reply: tuple[Message, ...]) -> str:
    """The text, and the calls as the template writes them."""
    if len(reply) == 1:
        return reply[0].content
    whole = _with_turn(tokenizer, asked, reply)
    if whole == _with_turn(tokenizer, asked, reply[:-1]):
        raise InputError(
            "The model's chat template leaves “tool_calls” out, so this model has no way to write "
            "one. Choose a model that calls tools, such as Qwen2.5 or Qwen3."
        )
    if reply[0].content.strip() and whole == _with_turn(tokenizer, asked, (_SILENT, *reply[1:])):
        raise InputError(
            "The model's chat template leaves out the “content” of a turn that has “tool_calls”, "
            "so this model cannot write both. Remove the text."
        )
    plain = _with_turn(tokenizer, asked, (Message("assistant", "\ufffc"),))
    return whole[len(commonprefix([whole, plain])) :]  # noqa: RUF071 (these are no paths)


def _with_turn(tokenizer: Tokenizer, asked: Conversation, turn: tuple[Message, ...]) -> str:
    return render(tokenizer, replace(asked, messages=asked.messages + turn), prompting=False)
