import pytest

from heedmap.errors import InputError
from heedmap.explain.parts import Parts
from heedmap.explain.what_if import WhatIf, what_ifs
from heedmap.runs.alignment import parting
from tests.explain.samples import ask, word


def answer_without(model, run, removal):
    return WhatIf.without(removal).finish(model, run)


def answer_with(model, run, removal, other):
    return WhatIf.swapping(removal, other).finish(model, run)


def answer_with_heads(model, run, off):
    return WhatIf.with_heads(off).finish(model, run)


def test_answers_are_written_afresh_and_marked_where_they_part(smol, gravity, expected):
    simply = word(gravity, "simply").part
    run = answer_without(smol, answer_with(smol, gravity, simply, "rigorously"), simply)
    assert [each.change for each in what_ifs(run)] == [
        "With “rigorously” for “simply”",
        "Without “simply”",
    ]
    own = expected["gravity"]["answer_ids"]
    for found, (text, ids) in zip(
        what_ifs(run), expected["gravity"]["fresh_answers"].items(), strict=True
    ):
        assert (found.prompt(run), list(found.answer(run).ids)) == (text, ids)
        assert own[: found.parts_at(run)] == ids[: found.parts_at(run)]
        assert own[found.parts_at(run)] != ids[found.parts_at(run)]
    assert run.answer == gravity.answer


def test_every_mention_is_swapped_and_a_question_is_kept_once(tiny):
    run = ask(tiny, "a cat, a cat", 2, answer="held")
    cats = Parts(run).find("cat")
    run = answer_with(tiny, answer_with(tiny, run, cats, "horse"), cats, "horse")
    (asked,) = what_ifs(run)
    assert (asked.prompt(run), asked.answer(run).text) == (
        "a horse, a horse",
        ask(tiny, "a horse, a horse", 2).answer,
    )


def test_heads_are_knocked_out_for_the_new_answer_alone(tiny):
    heads = frozenset((0, head) for head in range(6))
    run = answer_with_heads(tiny, ask(tiny, "Hi"), heads)
    assert (
        what_ifs(run)[0].answer(run).text == ask(tiny, "Hi", heads_off=heads).answer != run.answer
    )
    assert not run.request.heads_off


def test_the_only_word_cannot_be_left_out(tiny):
    run = ask(tiny, "Hello", 1)
    with pytest.raises(InputError, match="Without “Hello” the prompt is empty"):
        answer_without(tiny, run, Parts(run).find("Hello"))


def test_an_answer_that_only_goes_on_parts_at_the_others_end(gravity):
    tokens = gravity.answer_tokens
    assert (parting(tokens, tokens), parting(tokens[:3], tokens)) == (None, 3)
