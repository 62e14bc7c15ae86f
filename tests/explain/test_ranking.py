import numpy as np
import pytest

from heedmap.diagnostics.statistics import spearman
from heedmap.explain.steering import rank
from heedmap.report.steering import explain
from heedmap.text import wording
from tests.explain.samples import word


def test_chosen_tokens_rank_the_words_for_themselves_alone(gravity, expected):
    wanted = expected["gravity"]["effects"]["Explain gravity."]["kl_per_token"]
    assert rank(gravity).rows[0].part.text == "gravity"
    peak = 2 + int(np.argmax(wanted[2:]))  # past the answer's own "Gravity"
    first = rank(gravity, [peak]).rows[0]
    assert (first.part.text, first.kl) == ("simply", pytest.approx(wanted[peak], abs=0.002))


def test_a_sentence_names_the_token_that_moves_most(gravity, expected):
    before = np.exp(expected["gravity"]["logprobs"])
    after = np.exp(expected["gravity"]["effects"]["Explain gravity."]["logprob_per_token"])
    at = np.abs(before - after).argmax()
    token, old, new = gravity.answer_tokens[at].text.strip(), before[at], after[at]
    assert explain(rank(gravity), word(gravity, "simply")) == (
        f"Without “simply”, the chance of “{token}” falls from {old:.0%} to {new:.0%}."
    )


def test_a_word_whose_effect_is_its_own_copy_is_marked(gravity):
    assert {row.part.text: row.copied for row in rank(gravity).rows} == {
        "gravity": True,
        "Explain": False,
        "simply": False,
    }


@pytest.mark.parametrize(
    ("probability", "said"),
    [
        (0, "under 0.01%"),
        (0.007, "0.7%"),
        (0.0097, "1%"),
        (0.5, "50%"),
        (0.995, "99.5%"),
        (0.999, "99.9%"),
        (1, "99.99%"),
    ],
)
def test_a_chance_is_never_rounded_to_certainty_or_to_nothing(probability, said):
    assert wording.chance(probability) == said


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (" Ġ", "Ġ"),
        ("\n\n\t", "↵↵⇥"),
        ("  ", "␣␣"),
        ("\x1b[2J", "U+001B[2J"),
        ("\u202ea", "U+202Ea"),
    ],
)
def test_labels_show_what_is_invisible(text, shown):
    assert wording.label(text) == shown


def test_spearman_averages_ties():
    # The ranks are 1, 2.5, 2.5, 4 and 1, 3, 2, 4.
    assert spearman([1, 5, 5, 9], [0, 7, 3, 8]) == pytest.approx(4.5 / np.sqrt(4.5 * 5))
    assert (spearman([1, 2, 3], [9, 4, 1]), spearman([1, 2, 3], [4, 4, 4])) == (-1, 0)
