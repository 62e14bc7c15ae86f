"""The labels that a wording offers, so that an answer cannot pass by naming them all."""

from collections import defaultdict
from collections.abc import Iterable

import regex

from heedmap.trial.matching import Stretch, find_longest, fold

_MOST_LABELS, _LONGEST_LABEL = 50, 4  # words
# They end the clause before a list, as in "Answer in one word, yes or no".
_NO_LABELS = ("word", "label", "only", "it", "this", "category", "answer", "one", "please")
_QUOTE = r"""["'“”‘’`*]*"""
_BETWEEN = rf"{_QUOTE} *(?:[,/|;、，] *(?:or |and )?| or |或者?|还是)(?:an? |as |about )?{_QUOTE}"
_ITEM = r"\w+(?:[-&]\w+)*"
_LIST = regex.compile(rf"\b({_ITEM})(?:{_BETWEEN}({_ITEM}))++", regex.I)
# What stands before a label that is offered by itself: a bullet, a quote or a verb of saying.
_OFFER = regex.compile(
    rf"""(?<=(?:^ *(?:[-*•]|\d+[.)])? *|["'“‘`]|\b(?:say|answer|reply|respond|write|output|return"""
    rf"""|print|label it|label|as)(?: with)?:? ){_QUOTE})""",
    regex.I | regex.M,
)


def offered_labels(text: str, expected: Iterable[str]) -> tuple[str, ...]:
    """The expected texts that `text` offers as choices, with the rest of their list, folded.

    Facts that a wording merely states, such as a price and a date, are no choices.
    """
    wanted = {fold(each) for each in expected if len(each.split()) <= _LONGEST_LABEL}
    if len(wanted) > _MOST_LABELS:
        return ()
    found = find_longest(wanted, text)
    labels = {label for group in label_lists(text, wanted) for _, label in group}
    openings = defaultdict(set)
    for (start, end), label in found:
        ends_line = not text[end:].partition("\n")[0].strip(" .\"'")
        opening = text[text.rfind("\n", 0, start) + 1 : start]
        if _OFFER.match(text, start) and (opening or ends_line or text[end] == ":"):
            labels.add(label)
        elif ends_line and opening.rstrip().endswith((":", ">", "=", "→")):
            openings[opening.split()[-1]].add(label)  # examples, each with "Label: …"
    labels.update(*(group for group in openings.values() if len(group) > 1))
    return tuple(sorted(labels)) if len(labels) > 1 else ()


def label_lists(text: str, labels: Iterable[str]) -> list[list[tuple[Stretch, str]]]:
    """Each list such as "a, b or c" that has one of the labels in it."""
    known = find_longest(labels, text)
    # With each known label as one word, the pattern for lists finds those of several words too.
    masked = text
    for (start, end), _ in known:
        masked = masked[:start] + "x" * (end - start) + masked[end:]
    own, lists = dict(known), []
    for found in _LIST.finditer(masked):
        places = [found.span(1), *found.spans(2)]
        ors = [at for at in range(1, len(places)) if _joins_by_or(masked, places, at)]
        places = places[: ors[-1] + 1] if ors else places  # what follows is another clause
        inside = [at for at, place in enumerate(places) if place in own]
        if not ors and inside:  # "Well, yes" offers no choice of "well"
            places = places[inside[0] : inside[-1] + 1]
        elif inside and inside[0] and masked[slice(*places[0])].lower() in _NO_LABELS:
            places = places[1:]
        if inside and len(places) > 1:
            lists.append([(place, fold(text[slice(*place)])) for place in places])
    return lists


def _joins_by_or(text: str, places: list[Stretch], at: int) -> bool:
    return bool(regex.search(r"\bor\b|[/|或]", text[places[at - 1][1] : places[at][0]]))
