from dataclasses import replace

import numpy as np
import pytest

from heedmap.engine.experiments import Effect
from heedmap.explain.ranking import explain, is_copied, rank
from heedmap.diagnostics.statistics import spearman
from heedmap.runs.results import Control, Removal, noise_floor, strong_floors, verdict
from heedmap.text import wording
from tests.explain.samples import ask, word


def effect(*kl):
    return Effect(np.float32(kl), np.zeros(len(kl), np.float32))


def test_the_floor_is_the_controls_median_or_grows_with_the_answer():
    controls = tuple(Control("", effect(kl, 0, 0, 0)) for kl in (0.1, 0.5, 9))
    assert noise_floor(controls, [0, 1, 2, 3]) == pytest.approx(0.5)
    assert noise_floor(controls, [1]) == pytest.approx(0.2)
    assert noise_floor((), list(range(25))) == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("kl", "called"),
    [(0, "unclear"), (1.99, "unclear"), (2, "weak"), (6.99, "weak"), (7, "strong")],
)
def test_verdicts(kl, called):
    assert verdict(kl, 2, 2 * strong_floors("delete", 1)) == called


def test_chosen_tokens_rank_the_words_for_themselves_alone(gravity, expected):
    wanted = expected["gravity"]["effects"]["Explain gravity."]["kl_per_token"]
    assert rank(gravity).rows[0].name == "gravity"
    peak = 2 + int(np.argmax(wanted[2:]))  # past the answer's own "Gravity"
    first = rank(gravity, [peak]).rows[0]
    assert (first.name, first.kl) == ("simply", pytest.approx(wanted[peak], abs=0.002))


def test_a_sentence_names_the_token_that_moves_most(gravity, expected):
    before = np.exp(expected["gravity"]["logprobs"])
    after = np.exp(expected["gravity"]["effects"]["Explain gravity."]["logprob_per_token"])
    at = np.abs(before - after).argmax()
    token, old, new = gravity.answer_tokens[at].text.strip(), before[at], after[at]
    assert explain(gravity, word(gravity, "simply")) == (
        f"Without “simply”, the chance of “{token}” falls from {old:.0%} to {new:.0%}."
    )


def test_a_word_whose_effect_is_its_own_copy_is_marked(gravity):
    assert {row.name: row.copied for row in rank(gravity).rows} == {
        "gravity": True,
        "Explain": False,
        "simply": False,
    }


def test_a_copy_is_a_whole_word(tiny):
    run = ask(tiny, "Hi", answer="A cat category")
    assert [token.text for token in run.answer_tokens] == ["A", " cat", " category"]
    removal = Removal("Cat", ((0, 0, 2),), 0, effect(0, 5, 1))
    assert is_copied(run, removal, [0, 1, 2])
    assert not is_copied(run, replace(removal, effect=effect(0, 1, 5)), [0, 1, 2])


@pytest.mark.parametrize(
    ("probability", "said"),
    [
        (0, "under 0.01%"),
        (0.007, "0.7%"),
        (0.0097, "1%"),
        (0.5, "50%"),
        (0.995, "99.5%"),
        (1, "99.9%"),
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
