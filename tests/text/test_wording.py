import pytest

from heedmap.text.wording import shorten


@pytest.mark.parametrize(
    ("text", "shortened"),
    [
        ("It fits well.", "It fits well."),
        ("Returns are accepted", "Returns are…"),
        ("Come in, everybody", "Come in…"),
        ("Four to five days", "Four to five…"),
        ("A counterrevolution", "A counterrev…"),
    ],
)
def test_a_text_is_shortened_between_words_where_it_can_be(text, shortened):
    assert shorten(text, 13) == shortened
