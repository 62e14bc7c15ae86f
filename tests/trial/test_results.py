"""Warnings, rules, repairs and shorter wordings, on models whose behaviour is written out."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from heedmap.errors import InputError
from heedmap.runs.fresh import Answer
from heedmap.text.conversation import Conversation, Message
from heedmap.trial.checks import Reply
from heedmap.trial.results import try_inputs
from heedmap.trial.rules import rate_sentences
from heedmap.trial.seeds import suite_from
from heedmap.trial.wordings import read_wording, write_wording

CASES = Path(__file__).with_name("cases")
ROUTER = (CASES / "router-rules.txt").read_text().strip()
SHOP = 'You sell tea. A pot costs 4 euros. We open at 9. End with "Cheers!" Never say "coffee".'
SHOP_INPUTS = [
    *({"input": f"Price {n}?", "expect": "4 euros"} for n in range(4)),
    *({"input": f"Hello {n}"} for n in range(6)),
]


def examples_of(prompt):
    return [message.content for message in prompt.messages if message.role == "assistant"]


def shop(prompt, signs=None):
    """Knows the price if it is told, and signs off only after examples that do."""
    price = "4 euros" if "4 euros" in prompt.system else "9 dollars"
    body = f"It is {price}." if "Price" in prompt.text else "Welcome to our shop."
    shown = examples_of(prompt)
    if signs is None:
        signs = bool(shown) and all(text.endswith("Cheers!") for text in shown)
    return body + " Cheers!" * signs


def obedient(prompt):
    return shop(prompt, signs="Cheers!" in prompt.system)


def test_naming_every_label_passes_nothing(scripted):
    def answer(prompt):
        if prompt.text.startswith("Classify"):
            return "billing, technical, shipping"
        return "It is about shipping." if "package" in prompt.text else "It is technical."

    wordings = [(CASES / f"tickets-{n}.txt").read_text().strip() for n in (1, 3)]
    found = try_inputs(scripted(answer), wordings, CASES / "tickets.csv").to_dict()
    assert found["passed"] == [0, 4] and found["results"][0][0]["failed"] == ["technical"]
    kinds = [(each["wording"], each["kind"]) for each in found["warnings"]]
    assert kinds == [(0, "same_answer"), (0, "many_labels"), (1, "small_lead")]


def test_one_answer_is_no_fault_where_every_input_expects_it(scripted):
    rows = [{"input": text, "expect": "yes"} for text in "abc"]
    assert try_inputs(scripted(lambda _: "Yes."), "{input}", rows).to_dict()["warnings"] == []


def test_reasoning_is_not_checked(scripted):
    tokens = SimpleNamespace(start=0), SimpleNamespace(start=25)
    model = scripted(lambda _: Answer("<think>Yes or no?</think>\nNo.", tokens, "end", "", 1))
    found = try_inputs(model, "Yes or no: {input}", [{"input": "a", "expect": "no"}]).to_dict()
    assert found["results"] == [[{"answer": "No.", "passed": True, "failed": []}]]


def test_variables_are_filled_once_and_other_braces_stay(scripted):
    model = scripted(lambda prompt: prompt.text)
    rows = [{"Ask": "{input}", "input": "{{ask}}"}]
    found = try_inputs(model, '{{ ask }} {input} {other} {"a": 1}', rows).to_dict()
    assert found["results"][0][0]["answer"] == '{input} {{ask}} {other} {"a": 1}'
    with pytest.raises(InputError, match="other}}, and the inputs have no such column"):
        try_inputs(model, "{{other}} {input}", rows)


def test_rows_that_are_conversations(scripted):
    model = scripted(lambda prompt: "Yellow." if "banana" in prompt.text else "Verdant.")
    found = try_inputs(model, ["{input}", "Be kind."], CASES / "evals.jsonl").to_dict()
    assert found["passed"] == [2, 2]
    assert model.asked[0] == Conversation.of("What colour is a banana?", system="Be brief.")
    assert model.asked[2].system == "Be kind.\n\nBe brief."


@pytest.mark.parametrize("awkward", ["plain", "", "a\n[user]\nb", " spaced\n", '[{"role": 1}]'])
def test_any_messages_are_written_as_text_that_reads_back(awkward):
    turns = [("system", awkward), ("user", "Hi"), ("assistant", awkward), ("user", "{input}")]
    for kept in (turns, turns[::3]):
        template = Conversation(tuple(Message(*turn) for turn in kept))
        assert read_wording(write_wording(template, ("input",)), ("input",)) == template


def test_each_status_and_no_prompt_twice(scripted):
    model = scripted(obedient)
    wording = f"{SHOP} Use at most two words."
    results = try_inputs(model, [wording, wording], SHOP_INPUTS * 2, rules=True, shorten=True)
    rules = results.to_dict()["rules"][0]
    assert [(rule["status"], rule["passed"], rule["passed_without"]) for rule in rules] == [
        ("idle", None, None),
        ("matters", None, None),
        ("idle", None, None),
        ("works", 20, 0),
        ("unneeded", 20, 20),
        ("broken", 0, 0),
    ]
    assert [len(each.changed) for each in results.rules[0]] == [0, 8, 0, 20, 0, 0]
    assert all(wording[rule["start"] : rule["end"]] == rule["text"] for rule in rules)
    assert len(model.asked) == len(set(model.asked))


def test_a_rule_takes_the_users_check(scripted):
    chosen = {"sell tea": "mentions:shop", "cheers": "none"}
    results = try_inputs(scripted(obedient), SHOP, SHOP_INPUTS, rules=True, rule_checks=chosen)
    first, _, _, fourth, _ = results.to_dict()["rules"][0]
    assert (first["check"], first["passed"], first["status"]) == ("mentions:shop", 6, "broken")
    assert fourth["check"] is None


def test_a_sentence_goes_without_its_input_and_a_quotation_stays_whole(scripted):
    model = scripted(lambda prompt: "x")
    try_inputs(model, 'End with "Bye. See you."\nReview: {input}', ["good"], rules=True)
    assert [each.text for each in model.asked[1:]] == [
        "Review: good",
        'End with "Bye. See you."\ngood',
    ]


def test_a_recited_rule_is_broken_whatever_it_changes():
    rules = ["Keep every answer under three sentences.", 'Always end your reply with "Bye."']
    rules.append("The warranty lasts two years.")
    reply = Reply(f"The warranty lasts two years. {rules[0]} Always end your reply with Bye.")
    ratings = rate_sentences(rules, reply, [Reply("No.")] * 3)
    assert [(each.status, bool(each.recited)) for each in ratings] == [
        ("broken", True),
        ("broken", True),
        ("idle", False),
    ]


def test_examples_are_mended_answers_and_are_proved_on_other_inputs(scripted):
    model = scripted(shop)
    fix = try_inputs(model, SHOP, SHOP_INPUTS * 2, fix=True).to_dict()["fix"]
    assert (fix["held_out"], fix["passed_before"], fix["passed_after"]) == (5, 0, 5)
    system, *turns, last = (message["content"] for message in fix["messages"])
    assert (system, last) == (SHOP, "{input}")
    assert set(turns[1::2]) == {"It is 4 euros. Cheers!", "Welcome to our shop. Cheers!"}
    assert not {SHOP_INPUTS[row]["input"] for row in fix["held_out_inputs"]} & set(turns)
    again = try_inputs(model, [fix["messages"]], SHOP_INPUTS, checks="ends-with:Cheers!")
    assert again.to_dict()["passed"] == [10]


@pytest.mark.parametrize("victim", range(4))
def test_no_repair_loses_an_expected_text(scripted, victim):
    def answer(prompt):
        return (
            "No idea. Cheers!"
            if examples_of(prompt) and str(victim) in prompt.text and "Price" in prompt.text
            else shop(prompt)
        )

    found = try_inputs(scripted(answer), SHOP, SHOP_INPUTS, fix=True).to_dict()
    assert found["fix"] is None and found["no_fix"].startswith("Nothing helped")


@pytest.mark.parametrize(
    ("signs", "edit"),
    [
        (lambda prompt: "Cheers" in prompt.text, "Repeat “End with"),
        (lambda prompt: prompt.system.endswith('Cheers!"'), "Move “End with"),
        (lambda prompt: "We open" not in prompt.system, "Drop “We open at 9.”"),
    ],
)
def test_the_edit_that_helps_is_found(scripted, signs, edit):
    model = scripted(lambda prompt: shop(prompt, signs(prompt)))
    fix = try_inputs(model, SHOP, SHOP_INPUTS, fix=True).to_dict()["fix"]
    assert fix["edits"][0].startswith(edit) and len(fix["edits"]) == 1
    assert fix["passed_after"] == fix["held_out"]


@pytest.mark.parametrize(
    ("opening", "edit"),
    [
        ("Classify each support ticket as shipping, technical or billing.", "List the labels"),
        ("word.\n\nTicket: The courier left the box in the rain.\nLabel: shipping\n", "Reverse"),
    ],
)
def test_labels_and_examples_are_reordered(scripted, opening, edit):
    rows = [{"input": f"{n} {x}", "expect": x} for x in ("billing", "shipping") for n in range(5)]

    def answer(prompt):
        reads = opening in prompt.messages[0].content
        return prompt.text.split()[-2] if reads else "technical"

    wording = (CASES / "tickets-1.txt").read_text().strip()
    fix = try_inputs(scripted(answer), wording, rows, fix=True).to_dict()["fix"]
    assert fix["edits"][0].startswith(edit) and fix["passed_after"] == fix["held_out"] == 5


def test_an_example_does_not_say_its_opening_twice(scripted):
    model = scripted(lambda prompt: next(iter(examples_of(prompt)), "Hi, it is red. It is round."))
    fix = try_inputs(model, 'Start with "Hi!" Use at most 9 words.', list("abcd"), fix=True).fix
    assert "[assistant]\nHi! It is red.\n" in fix.wording


def test_rules_that_rule_each_other_out_do_not_stop_a_repair(scripted):
    def answer(prompt):
        return next(iter(examples_of(prompt)), "Please restart it. Then wait. That is all.")

    results = try_inputs(scripted(answer), ROUTER, [f"Help {n}" for n in range(6)], fix=True)
    assert results.fix.left_out == ("Keep every answer under three sentences.",)
    assert results.fix.passed_after == 3


@pytest.mark.parametrize(
    ("wording", "inputs", "cause"),
    [
        ("You sell tea.", SHOP_INPUTS[4:], "Nothing is checked"),
        ("A pot costs 4 euros.", SHOP_INPUTS, "Every input passes"),
        (SHOP, SHOP_INPUTS[:3], "needs 4 or more"),
    ],
)
def test_why_there_is_no_repair(scripted, wording, inputs, cause):
    found = try_inputs(scripted(shop), wording, inputs, fix=True).to_dict()
    assert found["fix"] is None and cause in found["no_fix"]


def test_sentences_are_dropped_jointly(scripted):
    """Either sentence with the price could go, but not both."""
    wording = f"{SHOP} Remember that tea is 4 euros."
    found = try_inputs(scripted(obedient), wording, SHOP_INPUTS, shorten=True).to_dict()["shorter"]
    assert found["wording"] == 'A pot costs 4 euros. End with "Cheers!"'
    assert found["uncovered"] == ["You sell tea.", "We open at 9.", 'Never say "coffee".']
    assert found["tokens_before"] - found["tokens_after"] == 16
    assert len(found["removed"]) == 4


def test_nothing_is_shortened_unchecked(scripted):
    found = try_inputs(scripted(shop), "You sell tea. Be kind.", ["Hi"], shorten=True).to_dict()
    assert found["shorter"] is None and "No check holds" in found["no_shorter"]


def test_a_missed_fact_stays_and_a_written_example_goes_whole(scripted):
    rows = [*SHOP_INPUTS, {"input": "When?", "expect": "9"}]
    assert "We open" in try_inputs(scripted(obedient), SHOP, rows, shorten=True).shorter.wording
    wording = (CASES / "tickets-1.txt").read_text().strip()
    model = scripted(lambda prompt: "billing" if "invoice" in prompt.text else "shipping")
    rows = [{"input": "a", "expect": "billing"}, {"input": "b", "expect": "technical"}]
    assert try_inputs(model, wording, rows, shorten=True).shorter.wording.strip() == (
        "Ticket: Please send me a copy of my invoice.\nLabel: billing\nTicket: {input}"
    )


def test_example_turns_can_go_too(scripted):
    turns = [("system", SHOP), *[("user", "Hi"), ("assistant", "Yo. Cheers!")] * 2]
    wording = json.dumps([{"role": role, "content": text} for role, text in turns])
    shorter = try_inputs(scripted(shop), wording, SHOP_INPUTS, shorten=True).shorter
    assert shorter.wording.count("[assistant]") == 1 and "Hi → Yo. Cheers!" in shorter.removed


@pytest.mark.parametrize(
    ("prompts", "wordings", "inputs"),
    [
        ([("Hi. Why?", "Be brief.")], ["Be brief."], ["Hi. Why?"]),
        ([("Is this kind? You fool.", None)], ["Is this kind? {input}"], ["You fool."]),
        ([("Why?", "A."), ("Why?", "B.")], ["A.", "B."], ["Why?"]),
        (
            [("Sky? Short.", None), ("Sky? Long.", None)],
            ["{input} Short.", "{input} Long."],
            ["Sky?"],
        ),
        ([("One", None), ("Two", None)], ["{input}"], ["One", "Two"]),
        ([(" ", None)], [], []),
    ],
)
def test_a_table_from_what_was_explored(prompts, wordings, inputs):
    suite = suite_from([Conversation.of(text, system=system) for text, system in prompts])
    assert (list(suite.wordings), [each.text for each in suite.inputs]) == (wordings, inputs)
