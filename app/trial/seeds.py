"""Tables to start from: examples, and prompts that were written for one question."""

from collections.abc import Sequence

from heedmap.explain.edits import Edit
from heedmap.text.conversation import Conversation, Span
from heedmap.text.words import find_sentences
from heedmap.trial.inputs import Input
from heedmap.trial.suite import Suite
from heedmap.trial.wordings import INPUT, PLACEHOLDER, write_wording

EXAMPLE = Suite(
    (
        "You answer questions for Alder Library. It opens at 9 am. Books are lent for three weeks. "
        'Use at most 20 words. Always end your reply with "Happy reading!"',
        "",
    ),
    (
        Input.of("When does the library open?", "9"),
        Input.of("How long can I keep a book?", "three weeks"),
        Input.of("What time can I come in the morning?", "9"),
        Input.of("When must I bring a book back?", "three weeks"),
        Input.of("Hello!"),
        Input.of("Can you suggest a novel?"),
        Input.of("Is it a good place to study?"),
        Input.of("Thanks for your help."),
    ),
)
FOR_TINY = Suite(
    ("What colour is a {input}?", "Tell me about a {input}."),
    (Input.of("banana", "yellow"), Input.of("frog", "green"), Input.of("cherry", "red")),
)


def suite_from(prompts: Sequence[Conversation]) -> Suite:
    """Under a system prompt, the question is the input. Otherwise its last sentence is.

    Of two questions that differ, the last sentence that they share is the input.
    """
    prompts = [each for each in prompts if each.text.strip() and each.messages[-1].role == "user"]
    prompts = [each.with_system(None) if each.raw else each for each in prompts]
    texts = [each.text.strip() for each in prompts]
    sentences = [[found.text for found in find_sentences(text)] for text in texts]
    shared = [text for text in (sentences or [[]])[0] if all(text in own for own in sentences)]
    whole = len(set(texts)) == 1 and bool(prompts[0].system or prompts[0].has_turns)
    asked = texts if whole or not shared else [shared[-1]] * len(texts)
    wordings = []
    for prompt, text in zip(prompts, asked, strict=True):
        start = prompt.text.rindex(text)
        edit = Edit.replacing([Span(prompt.last, start, start + len(text))], PLACEHOLDER)
        wordings.append(write_wording(Conversation(edit.apply(prompt).messages), (INPUT,)))
    return Suite(tuple(dict.fromkeys(wordings)), tuple(map(Input.of, dict.fromkeys(asked))))
