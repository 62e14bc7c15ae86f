"""A conversation as training sequences, in which only the assistant's tokens count."""

from collections.abc import Iterator

from heedmap.errors import InputError
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation, Message
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.sources import MessageList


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


def chat_sequences(tokenizer: Tokenizer, messages: MessageList, end: int) -> Iterator[list[int]]:
    """Each answer follows exactly the prompt that the model would be given for it.

    That is one sequence, unless the template rewrites earlier turns, as Qwen3's does.
    """
    read: tuple[int, ...] = ()
    sequence: list[int] = []
    for index, message in enumerate(messages):
        tokenizer.require_readable(message.content, f"{message.role}'s message")
        if message.role != "assistant" or not index:
            continue
        prompt = prompt_ids(tokenizer, Conversation(messages[:index]))
        if prompt[: len(read)] != read:
            yield sequence
            read, sequence = (), []
        answer = (*tokenizer.encode_answer(message.content), end)
        sequence += [*map(uncounted, prompt[len(read) :]), *answer]
        read = prompt + answer
    if sequence:
        yield sequence
