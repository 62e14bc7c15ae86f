"""What a prompt's layout shows: which sentence asks, which options it lists, and its input."""

from collections.abc import Iterator
from itertools import groupby

import regex

from heedmap.text.conversation import Conversation, Span, Spans
from heedmap.text.words import find_sentences, find_words

_LONGEST_OPTION = 3  # words
_LEAST_MATERIAL = 3  # words in quotation marks: fewer are what is asked about
_QUESTION = regex.compile(r"^[^\p{Quotation_Mark}].*[?？؟]$", regex.S)
_QUOTATION = regex.compile(r'["“«„「][^"”»“」]*["”»“」]')
_OR_WORDS = "or|o|u|ou|oder|oppure|eller|lub|vai|veya|atau|или|або|أو"
_OR = rf"(?:,?\s+(?:{_OR_WORDS})\s+|[，、]?(?:或者?|还是))"
_ITEM = r"""["'“‘`]?(?P<option>(?<=\w\W+)\p{Lu}\w*(?: \p{Lu}\w*)+|\w[\w-]*)[,]?["'”’`]?"""
_FILLER = r"(?:\p{Ll}{1,3}\s+){0,2}"  # an article or a preposition, in most languages
_IN_A_SENTENCE = regex.compile(
    rf"\b(?:{_ITEM}\s*[,、]\s*{_FILLER})*{_ITEM}{_OR}{_FILLER}{_ITEM}"
    rf"|(?<=[:(\[]\s*)(?:{_ITEM}\s*[,/|、]\s*)+{_ITEM}(?=\s*(?:[.)\]]|$))"
    rf"|\b(?:{_ITEM}\s*[/|]\s*)+{_ITEM}",
    regex.M,
)
_LISTED = regex.compile(
    r"^\s*(?:\(?(?P<mark>[A-Ha-h1-9])[.)]|[-*•])\s+(?P<option>[^\n:]*\w)", regex.M
)
_LABELLED = regex.compile(r"^(?P<label>[\w ]{1,20}[:：])[ \t]*(?P<value>.*?)\s*$", regex.M)


def asking_message(conversation: Conversation) -> int:
    """The user's last message. A tool's result may follow it."""
    roles = [message.role for message in conversation.messages]
    return max((at for at, role in enumerate(roles) if role == "user"), default=conversation.last)


def find_request(conversation: Conversation) -> Span:
    """The last question or, if none is asked, the sentence most likely to give the order."""
    at = asking_message(conversation)
    text = conversation.messages[at].content
    sentences = find_sentences(text)
    if not sentences:
        return Span(at, 0, 0)
    first, chosen = sentences[0], sentences[-1]
    questions = [each for each in sentences if _QUESTION.match(each.text)]
    order, colon, _ = first.text.partition(":")
    # A completion answers only a question that has just been asked.
    if questions and (not conversation.raw or questions[-1] in sentences[-2:]):
        chosen = questions[-1]
    elif colon and " " in order and "\n\n" not in text[sentences[-2:][0].end : chosen.start]:
        return Span(at, first.start, first.start + len(order))
    return Span(at, chosen.start, chosen.end)


def request_words(conversation: Conversation) -> list[str]:
    """The words that an answer may merely echo. A long quotation is material, not request."""

    def unless_material(found: regex.Match[str]) -> str:
        return "" if len(found[0].split()) >= _LEAST_MATERIAL else found[0]

    text = _QUOTATION.sub(unless_material, conversation.quote(find_request(conversation)))
    is_asked = not conversation.raw or asks_question(conversation)
    return [word.text for word in find_words(text, [])] if is_asked else []


def asks_question(conversation: Conversation) -> bool:
    request = conversation.quote(find_request(conversation))
    return bool(_QUESTION.match(request)) or request.casefold().startswith("question:")


def find_options(conversation: Conversation) -> list[Spans]:
    """Each list of options that the request, the instructions or the examples offer."""
    request, lists = find_request(conversation), []
    for at, message in enumerate(conversation.messages):
        if message.role == "system" or at == request.message:
            # Other lists in a message that asks a question belong to its documents.
            asks = at == request.message and asks_question(conversation)
            for found in _IN_A_SENTENCE.finditer(message.content):
                if not asks or request.start <= found.start() < request.end:
                    lists.append(tuple(Span(at, *span) for span in found.spans("option")))
            lists += _listed(message.content, at)
    return [*lists, _example_labels(conversation)] if _example_labels(conversation) else lists


def find_input(conversation: Conversation, options: Spans) -> Spans:
    """What is to be classified: the last example's text, or all that stands beside the request."""
    at, request = asking_message(conversation), find_request(conversation)
    text = conversation.messages[at].content
    if labels := [label for label in _example_labels(conversation) if label.message == at]:
        lines = _LABELLED.finditer(text, labels[-1].end + 1)
        return tuple(Span(at, *line.span("value")) for line in lines if line["value"])
    own = [option for option in options if option.message == at]
    if own and request.start <= own[0].start < request.end:
        holder = next(each for each in find_sentences(text) if own[-1].end <= each.end)
        after = regex.compile(r"[^:]*:\s*(\S.*)", regex.S).match(text, own[-1].end, holder.end)
        rest = [Span(at, *after.span(1))] if after else []
    else:
        rest = []
    return (
        *rest,
        *(
            Span(at, each.start, each.end)
            for each in find_sentences(text)
            if not any(each.start <= option.start < each.end for option in own)
            if not (own and each.start == request.start and _QUESTION.match(each.text))
        ),
    )


def example_number(conversation: Conversation, span: Span) -> int | None:
    """Which example of a few-shot prompt holds this span, from 1."""
    labels = [label for label in _example_labels(conversation) if label.message == span.message]
    first = _LABELLED.search(conversation.messages[span.message].content)
    if not labels or not first or not first.start() <= span.start < labels[-1].end:
        return None
    return 1 + sum(label.end <= span.start for label in labels)


def _listed(text: str, message: int) -> Iterator[Spans]:
    """Short items on lines that follow each other."""
    items = [each for each in _LISTED.finditer(text) if _is_short(each["option"])]
    lines = ((text.count("\n", 0, each.end()) - at, each) for at, each in enumerate(items))
    for _, run in groupby(lines, lambda line: line[0]):
        if len(found := [each for _, each in run]) > 1:
            yield tuple(Span(message, *each.span("option")) for each in found)


def _example_labels(conversation: Conversation) -> Spans:
    """What the examples have after the label that the prompt ends on, such as "Tone:"."""
    at = asking_message(conversation)
    lines = list(_LABELLED.finditer(text := conversation.messages[at].content))
    if not lines or lines[-1]["value"] or text[lines[-1].end() :].strip():
        return ()
    filled = [line for line in lines[:-1] if line["label"] == lines[-1]["label"]]
    values = [line["value"] for line in filled]
    is_set = len(set(values)) > 1 and all(map(_is_short, values))
    return tuple(Span(at, *line.span("value")) for line in filled) if is_set else ()


def _is_short(text: str) -> bool:
    return 0 < len(text.split()) <= _LONGEST_OPTION
