"""The changes between two wordings."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.explain.differences import differences, framing_differences
from heedmap.text.conversation import Conversation, Message

texts = st.lists(st.sampled_from(["a", "Bc", "don't", "猫", "🦙", " ", " ", ". ", "\n", "?"])).map(
    "".join
)
wordings = st.builds(Conversation.of, texts, system=st.none() | texts.filter(bool))


@settings(max_examples=300, deadline=None)
@given(wordings, wordings)
def test_making_every_change_gives_the_other_wording(a, b):
    found, edited = differences(a, b), a
    for difference in reversed(found):
        edited = difference.applied_to(edited)
    assert edited == b and all(each.brief().strip("+− ") for each in found)
    assert [(each.new, each.old) for each in differences(b, a)] == [(d.old, d.new) for d in found]


@pytest.mark.parametrize(
    ("a", "b", "briefs"),
    [
        ("Explain it simply.", "Explain it rigorously.", ["“simply” → “rigorously”"]),
        ("Mary and John left.", "Anna and Mark left.", ["“Mary” → “Anna”", "“John” → “Mark”"]),
        (
            "Go on. Stop.",
            "Go up. Stop. Be kind. Smile.",
            ["“on” → “up”", "+ “Be kind.”", "+ “Smile.”"],
        ),
        ("One. Two. Three.", "One. Three.", ["− “Two.”"]),
        ("Hi there", "Hi there ", ["+ “␣”"]),
        ("我喜欢猫。", "我喜欢狗。", ["“猫” → “狗”"]),
        (
            "Never say the price",
            "Do not ever name the cost",
            ["“Never say the price” → “Do not ever name the cost”"],
        ),
    ],
)
def test_changes_are_those_that_a_reader_would_name(a, b, briefs):
    assert [each.brief() for each in differences(Conversation.of(a), Conversation.of(b))] == briefs


@pytest.mark.parametrize("b", ["Go. Be kind. Smile.", "Be kind. Smile. Go."])
def test_an_added_sentence_brings_its_own_space(b):
    a = Conversation.of("Go.")
    alone = {each.applied_to(a).text for each in differences(a, Conversation.of(b))}
    assert alone == {b.replace("Be kind. ", ""), b.replace(" Smile.", "")}


def test_turns_and_templates_are_named():
    turns = Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "Bye")
    assert framing_differences(Conversation.of("Hi"), Conversation(turns)) == ["2 more messages"]
    assert framing_differences(Conversation.of("Hi"), Conversation.of("Hi", True)) == [
        "no chat template"
    ]
