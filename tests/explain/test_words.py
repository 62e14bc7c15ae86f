import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.text.words import (
    Segment,
    find_groups,
    find_sentences,
    find_token_units,
    find_words,
    remove_spans,
)

CASES = json.loads((Path(__file__).parents[1] / "data" / "reference.json").read_bytes())
SEEDED = settings(derandomize=True, deadline=None, max_examples=200)
ANY_TEXT = st.text(st.characters() | st.sampled_from("ab1 \n.,'\"()+-\u0301\u200d🦙然"))


def texts(spans):
    return [span.text for span in spans]


def without(marked):
    """Remove the parts of `marked` that stand between ⟦ and ⟧."""
    text, cuts = "", []
    for character in marked:
        if character in "⟦⟧":
            cuts.append(len(text))
        else:
            text += character
    return remove_spans(text, list(zip(cuts[::2], cuts[1::2], strict=True))[::-1])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["prompt"][:20])
def test_reference_words(case):
    expected = [Segment(word["text"], word["start"], word["end"]) for word in case["words"]]
    assert find_words(case["prompt"], []) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I don't, won’t: 3.14 or 1,000.", "I don't won’t 3.14 or 1,000"),
        ("pay me $5 for a well-known 7 - 2", "pay me $ 5 for a well known 7 - 2"),
        ("Wait . Is it  true ?", "Wait . Is it true ?"),
        ("x+y=(z) ... 'so' snake_case __", "x + y = z ... so snake_case __"),
        ("Cafe\u0301 नमस्ते 안녕 мир", "Cafe\u0301 नमस्ते 안녕 мир"),
        ("a👩🏽‍🚀🇮🇪🇳🇴❤️b#️⃣", "a 👩🏽‍🚀 🇮🇪 🇳🇴 ❤️ b #️⃣"),
        ("Ġ is\n\n\tend", "Ġ is end"),
    ],
)
def test_what_counts_as_a_word(text, words):
    assert texts(find_words(text, [])) == words.split(" ")


def test_offsets_count_code_points():
    assert find_words("A 🦙 met", [])[1:] == [Segment("🦙", 2, 3), Segment("met", 4, 7)]


def test_without_spaces_a_word_is_a_token_widened_to_whole_characters():
    tokens = [(0, 2), (2, 4), (4, 5), (4, 5), (5, 7), (6, 7), (7, 8)]
    assert texts(find_words("Go然后我们走。", tokens)) == ["Go", "然后", "我", "们走"]


def test_token_units_are_whole_characters_and_never_blank():
    tokens = [(0, 2), (2, 7), (7, 9), (8, 9), (9, 11), (11, 12), (12, 13), (13, 14)]
    assert find_token_units("Explain 🦙\n\ne\u0301.", tokens) == [
        Segment("Ex", 0, 2),
        Segment("plain", 2, 7),
        Segment("🦙", 8, 9),
        Segment("e\u0301", 11, 13),
        Segment(".", 13, 14),
    ]


@pytest.mark.parametrize(
    "sentences",
    [
        ["One.", "two?!", "Three"],
        ["Dr. Who paid 3.14, e.g. in U.S. coins.", 'He said "Stop."', "(Then he left.)", "So…"],
        ["1. Mix it all.", "Bake for 20.", "Wait...", "Eat."],
    ],
)
def test_sentences(sentences):
    assert texts(find_sentences(" ".join(sentences))) == sentences


def test_line_ends_and_full_width_stops_end_sentences():
    assert texts(find_sentences(" Title\n\n你好。再见！\n")) == ["Title", "你好。", "再见！"]


def test_groups_ignore_case_and_leave_single_words_out():
    groups = find_groups(find_words("The cat saw the Straße, THE STRASSE", []))
    assert [texts(group) for group in groups] == [["The", "the", "THE"], ["Straße", "STRASSE"]]


@pytest.mark.parametrize(
    ("marked", "left"),
    [
        ("⟦Explain⟧ gravity simply.", "gravity simply."),
        ("Explain ⟦gravity⟧ simply.", "Explain simply."),
        ("Explain gravity ⟦simply⟧.", "Explain gravity."),
        ("pay ⟦me⟧ $5", "pay $5"),
        ("pay me ⟦$⟧5", "pay me 5"),
        ("pay me $⟦5⟧ for", "pay me $ for"),
        ("a ⟦well⟧-known 7", "a -known 7"),
        ("a well-⟦known⟧ 7", "a well- 7"),
        ("7 ⟦-⟧ 2", "7 2"),
        ("7 - ⟦2⟧", "7 -"),
        ("⟦Hello⟧", ""),
        ("⟦One⟧, two", ", two"),
        ("Is ⟦it⟧  true ?", "Is  true ?"),
        ("one ⟦two⟧\nthree", "one\nthree"),
        ("one\n⟦two⟧ three", "one\nthree"),
        ("one\n⟦two⟧\nthree", "one\n\nthree"),
        ("one\n\t⟦two⟧ three", "one\n\tthree"),
        ("a (⟦big⟧ cat)", "a (cat)"),
        ("a (big ⟦cat⟧)", "a (big)"),
        ('say "⟦hello⟧ you" now', 'say "you" now'),
        ('say "hello ⟦you⟧" now', 'say "hello" now'),
        ("sag „⟦hallo⟧ du“", "sag „du“"),
        ("sag „hallo ⟦du⟧“", "sag „hallo“"),
        ('"a"⟦+⟧ b', '"a" b'),
        ('a ⟦+⟧"b"', 'a "b"'),
        ("x⟦+⟧y", "x y"),
        ("1.⟦+⟧2", "1. 2"),
        ("3 ⟦+⟧.5", "3 .5"),
        ("met⟦🦙⟧Seán", "met Seán"),
        ("然⟦后⟧我", "然我"),
        ("un⟦believ⟧able", "unable"),
        ("⟦a⟧ ⟦b⟧ c ⟦d⟧ ⟦e⟧, f", "c, f"),
        ("pay ⟦$⟧⟦5⟧ now", "pay now"),
        ("⟦the⟧ cat, ⟦the⟧ dog", "cat, dog"),
        ("⟦Be brief.⟧ Say hi. ⟦Thank you.⟧", "Say hi."),
    ],
)
def test_removal(marked, left):
    assert without(marked) == left


@SEEDED
@given(ANY_TEXT)
def test_units_map_back_to_the_text_in_order(text):
    for units in (find_words(text, []), find_sentences(text), find_token_units(text, [])):
        assert all(unit.text.strip() and unit.text == text[unit.start : unit.end] for unit in units)
        assert all(first.end <= second.start for first, second in pairwise(units))
    assert "".join("".join(texts(find_sentences(text))).split()) == "".join(text.split())


@SEEDED
@given(st.text("ab1é \n.,'\"()+$-🦙", max_size=20), st.randoms(use_true_random=False))
def test_removal_leaves_every_other_word_and_all_punctuation(text, random):
    words = find_words(text, [])
    removed = [word for word in words if random.random() < 0.4]
    left = remove_spans(text, [(word.start, word.end) for word in removed])

    gone = {index for word in removed for index in range(word.start, word.end)}
    expected = "".join(character for index, character in enumerate(text) if index not in gone)
    assert left.replace(" ", "") == expected.replace(" ", "")
    kept = [word.text for word in words if word not in removed and word.text[0].isalnum()]
    assert [word for word in texts(find_words(left, [])) if word[0].isalnum()] == kept
