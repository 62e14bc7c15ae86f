"""A conversation as training sequences, in which only the assistant's tokens count."""

from collections.abc import Iterator
from dataclasses import replace

from heedmap.errors import InputError
from heedmap.text.chat import prompt_ids, render
from heedmap.text.chat_files import Dialogue
from heedmap.text.conversation import Conversation, Message
from heedmap.text.tokenizer import Tokenizer
from heedmap.text.turns import encode_turn


def uncounted(token: int) -> int:
    """Marks a token that the model reads, but is not asked to predict. It undoes itself."""
    return ~token


def end_of_turn(tokenizer: Tokenizer) -> int:
    """The token that the chat template writes after an answer, of all that end generation."""
    if not tokenizer.end_ids:
        raise InputError("This model has no end token, so it cannot learn where an answer stops.")
    turns = (Message("user", "a"), Message("assistant", "a"), Message("user", "a"))
    asked = prompt_ids(tokenizer, Conversation(turns[:1]))
    before = sum(token in tokenizer.end_ids for token in asked)
    ends = [one for one in prompt_ids(tokenizer, Conversation(turns)) if one in tokenizer.end_ids]
    return ends[before] if len(ends) > before else min(tokenizer.end_ids)


def chat_sequences(tokenizer: Tokenizer, dialogue: Dialogue, end: int) -> Iterator[list[int]]:
    """Each answer follows exactly the prompt that the model would be given for it.

    That is one sequence, unless the template rewrites earlier turns, as Qwen3's does.
    """
    conversation, messages = dialogue.conversation, dialogue.conversation.messages
    if conversation.system and is_left_out(tokenizer, conversation, 0):
        raise InputError("The model's chat template leaves the “system” message out. Remove it.")
    read: tuple[int, ...] = ()
    sequence: list[int] = []
    for index, message in enumerate(messages):
        tokenizer.require_readable(message.content, f"{message.role}'s message")
        if message.role != "assistant" or index in dialogue.unlearned:
            continue
        turn = conversation.turn_of(index)
        if all(one.role == "tool_definition" for one in messages[: turn.start]):
            continue
        before = replace(conversation, messages=messages[: turn.start])
        asked, written = encode_turn(tokenizer, before, messages[turn.start : turn.stop])
        prompt = prompt_ids(tokenizer, asked)
        if prompt[: len(read)] != read:
            yield sequence
            read, sequence = (), []
        answer = (*written, end)
        sequence += [*map(uncounted, prompt[len(read) :]), *answer]
        read = prompt + answer
    if sequence:
        yield sequence


def is_left_out(tokenizer: Tokenizer, conversation: Conversation, message: int) -> bool:
    """Whether the chat template writes the same without this message."""
    without = conversation.without([conversation.whole(message)])
    return conversation != without and render(tokenizer, conversation) == render(tokenizer, without)
