"""What a prompt's layout shows."""

import pytest

from heedmap.explain.request import find_input, find_options, find_request
from heedmap.report.sentences import place
from heedmap.text.conversation import Conversation, Span
from heedmap.text.words import find_sentences

FEW_SHOT = (
    "Text: good\nTone: kind\nText: fool\nTone: rude\nText: thanks\nTone: kind\nText: go away\nTone:"
)


@pytest.mark.parametrize(
    ("text", "asks"),
    [
        ("Who chairs it? Ada does. It meets weekly.", "Who chairs it?"),
        ('What is this? "Ça va?"', "What is this?"),
        ("Extract the city: We flew to Oslo. It rained.", "Extract the city"),
        ("Some facts: many.\n\nQuestion: Who won", "Question: Who won"),
    ],
)
def test_the_request(text, asks):
    prompt = Conversation.of(text)
    assert prompt.quote(find_request(prompt)) == asks


@pytest.mark.parametrize(
    ("text", "options", "given"),
    [
        ("Is it a fish or a mammal?", "fish|mammal", ""),
        ("Is it in New York or Los Angeles?", "New York|Los Angeles", ""),
        ("¿Es caliente o frío? El hielo.", "caliente|frío", "El hielo."),
        ('Classify as "spam", "ham" or "other": Win cash', "spam|ham|other", "Win cash"),
        ("Give a label (good/bad). I hate it.", "good|bad", "I hate it."),
        ("Which is a fruit?\nA) leek\nB) plum", "leek|plum", ""),
        (FEW_SHOT, "kind|rude|kind", "go away"),
    ],
)
def test_options_and_the_input_beside_them(text, options, given):
    prompt = Conversation.of(text)
    (found,) = find_options(prompt)
    assert "|".join(map(prompt.quote, found)) == options
    assert " ".join(map(prompt.quote, find_input(prompt, found))) == given


def test_a_list_in_a_document_offers_no_options():
    assert not find_options(Conversation.of("It covers fire or theft. What does it cover?"))


@pytest.mark.parametrize(
    ("text", "part", "named"),
    [
        ("One.\n\n\nTwo.\n\nThree.", "Three", "paragraph 3 of your message"),
        (FEW_SHOT, "fool", "example 2 of your message"),
        (FEW_SHOT, "go away", "your message"),
    ],
)
def test_a_place_is_named(text, part, named):
    at = text.index(part)
    assert place(Conversation.of(text), Span(0, at, at + len(part))) == named


def test_a_straight_quotation_mark_closes_its_own_sentence():
    found = find_sentences('他说："门开着。"她没有回答。"走吧。"天黑了。')
    assert [each.text for each in found] == [
        '他说："门开着。"',
        "她没有回答。",
        '"走吧。"',
        "天黑了。",
    ]
