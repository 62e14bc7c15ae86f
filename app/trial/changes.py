"""The mechanical changes that a repair is made of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from heedmap.explain.edits import Edit
from heedmap.text.conversation import Conversation, Message, Span
from heedmap.text.wording import counted, quoted
from heedmap.trial.labels import label_lists
from heedmap.trial.matching import find_longest
from heedmap.trial.rules import Rule, without
from heedmap.trial.wordings import Names, fill, variables

Example = tuple[dict[str, str], str]  # an input's values, and its answer


class Change(NamedTuple):
    words: str  # what it does, as an order
    apply: Callable[[Conversation], Conversation]


def adding_turns(examples: Sequence[Example], names: Names) -> Change:
    """What stands above the input's line is said once, in the first turn."""

    def apply(template: Conversation) -> Conversation:
        opening, repeated = _split_at_input(template.text, names)
        turns = []
        for values, answer in examples:
            turns += [
                Message("user", opening + fill(repeated, values)),
                Message("assistant", answer),
            ]
            opening = ""
        last = replace(template.messages[-1], content=repeated)
        return replace(template, messages=(*template.messages[:-1], *turns, last))

    return Change(f"Add {counted(len(examples), 'example turn')}", apply)


def adding_lines(examples: Sequence[Example], names: Names) -> Change:
    """For a model that takes no turns: the examples go in the message itself."""

    def apply(template: Conversation) -> Conversation:
        opening, repeated = _split_at_input(template.text, names)
        gap = "\n" if repeated.endswith(("}", "?", ".", '"')) else " "
        shown = "".join(f"{fill(repeated, values)}{gap}{answer}\n\n" for values, answer in examples)
        return template.with_text(opening + shown + repeated)

    return Change(f"Add {counted(len(examples), 'example')} above the input", apply)


def repeating(rules: Sequence[Rule]) -> Change:
    def apply(template: Conversation) -> Conversation:
        end = Span(template.last, len(template.text), len(template.text))
        return Edit.replacing([end], "\n" + " ".join(rule.text for rule in rules)).apply(template)

    return Change(f"Repeat {_named(rules)} after the input", apply)


def moving(rules: Sequence[Rule], to_end: bool, names: Names) -> Change:
    """Within the first rule's message."""

    def apply(template: Conversation) -> Conversation:
        message, moved = rules[0].span.message, " ".join(rule.text for rule in rules)
        rest = without(template, rules, names)
        text = rest.messages[message].content
        gap = ("\n" if "\n" in text or variables(text, names) else " ") if text.strip() else ""
        place = Span(message, len(text.rstrip()), len(text)) if to_end else Span(message, 0, 0)
        return Edit.replacing([place], gap + moved if to_end else moved + gap).apply(rest)

    return Change(f"Move {_named(rules)} to the {'end' if to_end else 'start'}", apply)


def dropping(rule: Rule, names: Names) -> Change:
    return Change(f"Drop {quoted(rule.text, 80)}", partial(without, rules=[rule], names=names))


def reorderings(template: Conversation, labels: Sequence[str]) -> Iterator[Change]:
    """Of each list of labels, and of the examples that the wording has."""
    for index, message in enumerate(template.messages):
        text = message.content
        for found in label_lists(text, labels)[:1]:
            spans = [Span(index, *place) for place, _ in found]
            for order in _other_orders(len(spans)):
                named = ", ".join(template.quote(spans[at]) for at in order)
                yield Change(f"List the labels as {named}", partial(_permute, spans, order))
        blocks = [Span(index, *place) for place in example_blocks(text, labels)]
        for order, how in zip(_other_orders(len(blocks)), _HOW, strict=False):
            yield Change(how, partial(_permute, blocks, order))
    pairs = example_turns(template)
    for order, how in zip(_other_orders(len(pairs)), _HOW, strict=False):
        yield Change(how, partial(_permute_turns, pairs, order))


def example_turns(template: Conversation) -> list[int]:
    """Where each message of the user's stands that a plain answer follows, and then another."""
    roles = [message.role for message in template.messages]
    return [at for at in range(len(roles)) if roles[at : at + 3] == ["user", "assistant", "user"]]


_HOW = ("Reverse the order of the examples", "Put the first example last")


def _other_orders(count: int) -> list[list[int]]:
    return [list(range(count))[::-1], [*range(1, count), 0]][: max(count - 1, 0)]


def _permute(spans: list[Span], order: list[int], template: Conversation) -> Conversation:
    texts = [template.quote(spans[at]) for at in order]
    for span, text in reversed(list(zip(spans, texts, strict=True))):
        template = Edit.replacing([span], text).apply(template)
    return template


def _permute_turns(pairs: list[int], order: list[int], template: Conversation) -> Conversation:
    messages = list(template.messages)
    for place, source in zip(pairs, order, strict=True):
        messages[place : place + 2] = template.messages[pairs[source] : pairs[source] + 2]
    return replace(template, messages=tuple(messages))


def example_blocks(text: str, labels: Sequence[str]) -> list[tuple[int, int]]:
    """Examples written in a message: equal runs of lines, each of which ends in its label."""
    ends = [
        end
        for (start, end), _ in find_longest(labels, text)
        if text[end : end + 1] == "\n" and text[:start].rstrip().endswith((":", ">", "=", "→"))
    ]
    blocks = [(end - len(text[after:end].lstrip("\n")), end) for after, end in pairwise(ends)]
    heights = {text.count("\n", *block) for block in blocks}
    if len(heights) != 1:
        return []
    first = "\n".join(text[: ends[0]].split("\n")[-heights.pop() - 1 :])
    return [(ends[0] - len(first), ends[0]), *blocks]


def _split_at_input(text: str, names: Names) -> tuple[str, str]:
    found = variables(text, names)
    line = text.rfind("\n", 0, found[0].start()) + 1 if found else 0
    return text[:line], text[line:]


def _named(rules: Sequence[Rule]) -> str:
    return " and ".join(quoted(rule.text, 60) for rule in rules)
