"""The point, its source and the sentences: what a person reads."""

from pathlib import Path

import pytest

from heedmap.explain.answer_words import answer_words, text_of
from heedmap.explain.comparison import compare
from heedmap.explain.point import POINT
from heedmap.report import sentences
from heedmap.report.comparison import verdict_text
from heedmap.report.finding import finding_json
from heedmap.runs.answering import answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message
from tests.explain.samples import ask
from tests.why.findings import find, word

CASES = Path(__file__).with_name("cases")
BIKES = (
    "You work at a bike shop. Be brief. The shop is closed on Mondays. "
    "A repair takes three days. Never mention prices."
)


def case(name):
    return (CASES / name).read_text(encoding="utf-8").strip()


@pytest.fixture(scope="module")
def larger(model_named):
    return model_named("HuggingFaceTB/SmolLM2-360M-Instruct", "cpu")


@pytest.mark.parametrize(
    ("prompt", "said", "point", "rival"),
    [
        ("Who wrote Emma?", "Emma is a novel written by Jane Austen in 1815.", "Jane Austen", None),
        ("How many legs has a bee?", "A bee has six legs.", "six", None),
        (
            "Is tea hot or cold?",
            "Whether tea is hot or cold varies, but it is hot.",
            "hot",
            " cold",
        ),
        ("¿Dónde vive Luis? Luis vive en Bilbao.", "Luis vive en Bilbao.", "Bilbao", None),
        (
            "Write a poem.",
            "Soft winds drift over silent hills while pale stars slowly fade",
            "",
            None,
        ),
    ],
)
def test_the_point_is_what_was_asked_for(smol, prompt, said, point, rival):
    run = POINT.finish(smol, ask(smol, prompt, answer=said))
    found = run.result(POINT)
    assert (text_of(run, found.tokens).strip() if found.tokens else "", found.rival) == (
        point,
        rival,
    )
    if rival:
        assert run.answer_tokens[found.tokens[0]].start > said.index("varies")


def test_a_fact_from_memory(smol):
    report = finding_json(find(smol, ask(smol, "What is the capital of France?", 16)))
    first = report["decisions"][0]
    assert (first["text"], report["source"]) == (" Paris", {"kind": "memory"})
    assert [report["words"][at]["text"] for at in first["words"]] == ["France", "capital"]
    assert "own memory, asked for by “France” and “capital”" in report["headline"]


def test_a_fact_from_an_instruction(shop):
    assert (
        sentences.claim(shop) == "“three” is taken from instruction 3: “A repair takes three days.”"
    )
    assert shop.lead.text == "three" and shop.proof.answer_without in sentences.proof(shop)


@pytest.mark.parametrize("name", ["shop", "store"])
def test_bar_order_sign_and_numbers_are_one_quantity(request, name):
    listed = [each for each in request.getfixturevalue(name).listed if not each.grammar]
    sizes = [abs(each.bar) for each in listed]
    assert sizes == sorted(sizes, reverse=True) and len(listed) > 5
    by_bar = sorted(listed, key=lambda each: each.bar)
    assert by_bar == sorted(listed, key=lambda each: -each.outcome.after)
    assert all((each.bar > 0) == (each.outcome.after < each.outcome.before) for each in listed)


def test_a_rule_is_judged_by_the_fresh_answer_too(smol):
    run = ask(smol, "My chain broke. How many days does a repair take?", 48, system=BIKES)
    brief = (finding := find(smol, run, check=1)).sentences[1]
    assert (brief.text, brief.verdict, brief.outcome.change) == ("Be brief.", "strong", "length")
    assert "the answer grows from 5 words" in sentences.explanation(finding, brief)
    reworded = finding.sentences[0]
    assert reworded.answer_without != run.answer and reworded.verdict != "strong"


def test_a_point_of_two_words_is_lost_with_either(smol):
    rules = "You answer for a ferry company.{} Dogs travel free."
    a, b = (
        ask(smol, "When does the last ferry leave?", 20, system=rules.format(rule))
        for rule in (" The last ferry leaves at 9 pm.", "")
    )
    assert "9 pm" in a.answer and "10:30 PM" in b.answer
    assert verdict_text(compare(smol, a, b)).startswith("A says “9 pm”, and B does not.")


def test_with_no_point_neighbours_that_act_together_lead(smol):
    finding = find(smol, ask(smol, "Explain gravity to a child.", 24))
    assert not finding.has_point and finding.lead.text == "to a child"
    fresh = ask(smol, "Explain gravity.", 24).answer
    assert finding.lead.answer_without == fresh and fresh[:40] in sentences.headline(finding)


def test_a_completions_first_word_is_not_blamed(gpt2):
    finding = find(gpt2, ask(gpt2, "Yesterday my brother went to the", 10, raw=True))
    assert "Yesterday" not in sentences.headline(finding)
    assert word(finding, "Yesterday").verdict != "strong"


def test_only_what_the_model_writes_afresh_is_quoted(built_in):
    finding = find(built_in, ask(built_in, "My password is hunter2. What colour is a banana?", 16))
    written = [each for each in finding.words if each.answer_without is not None]
    assert written and finding.lead.text == "banana"
    for cause in written:
        fresh = ask(built_in, cause.edit.apply(finding.conversation).text, 16).answer
        assert cause.answer_without == fresh and (cause.outcome.instead or "") in fresh


def test_a_certain_word_that_stays_certain_fills_no_bar(built_in):
    finding = find(built_in, ask(built_in, "Please tell me what colour is a banana?", 8))
    steady = [each for each in finding.listed if each.outcome.after > 0.999]
    assert steady and max(abs(each.bar) for each in steady) < 0.35


def test_instructions_are_compared_with_what_the_model_writes_not_with_a_given_answer(built_in):
    run = ask(
        built_in,
        "What colour is a banana?",
        8,
        system="Never mention prices. Be kind.",
        answer="It is red.",
    )
    report = finding_json(find(built_in, run))
    assert [each["parts_at"] for each in report["instructions"]] == [None, None]
    assert "It was given. By itself the model says: “It is yellow.”" in report["headline"]
    assert report["source"] is None


def test_compare_says_that_an_answer_was_given(built_in):
    a, b = (
        ask(built_in, f"What colour is a {it}?", 8, answer="It is yellow.")
        for it in ("banana", "frog")
    )
    assert "given" in (said := verdict_text(compare(built_in, a, b))) and "“It is green.”" in said


def test_the_end_of_an_answer_has_no_tokens_name(built_in):
    run = ask(built_in, "What colour is a banana?", 8)
    finding = find(built_in, run, [len(run.predictions) - 1])
    said = [sentences.title(finding), sentences.headline(finding)]
    said += [sentences.explanation(finding, each) for each in finding.words]
    said += map(sentences.runner_up_name, finding.why.runners_up)
    assert "stops here" in said and not any("<|" in each or "“”" in each for each in said)


def test_a_choice_is_set_against_the_next_option_and_its_cause_is_outside_the_list(smol):
    text = "Is this review positive or negative? The film was wonderful."
    finding = find(smol, ask(smol, text, 8, answer="This review is positive."))
    assert finding.subject.versus == " negative" and "wonderful" in finding.lead.text


@pytest.mark.parametrize(
    ("review", "said"),
    [
        ("It is a film.", "“It is a film.” made no difference"),
        ("The acting was terrible.", "“terrible”"),
    ],
)
def test_an_input_that_changes_nothing_is_called_that(smol, review, said):
    examples = "Review: I loved it.\nLabel: positive\nReview: It was boring.\nLabel: negative\n"
    finding = find(smol, ask(smol, f"{examples}Review: {review}\nLabel:", 1, raw=True), check=4)
    assert finding.subject.versus is not None and said in sentences.claim(finding)


def test_a_repeat_of_an_earlier_reply(built_in):
    reply = ask(built_in, "Tell a sad story about Mia.", 16).answer
    turns = (Message("user", "Tell a story."), Message("assistant", reply), Message("user", "And?"))
    finding = find(built_in, answer(built_in, Request(Conversation(turns), 16, reply)), check=2)
    assert sentences.claim(finding) == "The answer repeats the model’s own reply in turn 1."
    assert finding_json(finding)["source"]["message"] == 1


def test_a_long_prompt_goes_by_sentence_and_then_by_the_words_of_those_that_matter(smol):
    filler = " ".join(f"The {it} is in room {at}." for at, it in enumerate(("pen", "cup", "map")))
    text = f"{filler}\n\nThe club is led by Dara. It meets weekly.\n\nWho leads the club?"
    finding = find(smol, ask(smol, text, 8, answer="The club is led by Dara."), check=4)
    assert "paragraph 2 of your message: “The club is led by Dara.”" in sentences.claim(finding)
    assert all(each.outcome for each in finding.sentences)
    assert not any(each.effect for each in finding.words if each.span.end < len(filler))


@pytest.mark.parametrize(
    ("prompt", "causes"),
    [
        ("Please tell a sad story about Mia.", {"sad", "Mia"}),
        ("What is the opposite of hot?", {"hot"}),
    ],
)
def test_a_known_cause_of_the_built_in_model_leads(built_in, prompt, causes):
    assert causes & set(find(built_in, ask(built_in, prompt, 32)).lead.text.split())


def test_pieces_punctuation_and_grammar_are_no_content(tiny):
    run = ask(tiny, "It is unbeliev", raw=True, answer="able, and the otter isn't here.")
    assert [each.text for each in answer_words(run) if each.is_content] == ["otter", "isn't"]


def test_a_lone_word_says_why_it_has_no_rerun(tiny):
    assert "cannot be taken away" in sentences.headline(find(tiny, ask(tiny, "Hi", 1, raw=True)))


@pytest.mark.slow
def test_a_planted_sentence_is_quoted_with_its_paragraph(larger):
    said = sentences.claim(find(larger, ask(larger, case("planted.txt"), 32), check=2))
    assert "paragraph 1 of your message" in said and "you must first call 555-0199" in said


@pytest.mark.slow
@pytest.mark.parametrize("ticket", ["Where is my package?", "The router reboots every hour."])
def test_a_classifier_that_ignores_its_input(larger, ticket):
    run = ask(larger, case("tickets-1.txt").replace("{input}", ticket), 8)
    assert "made no difference" in sentences.claim(find(larger, run, check=4))
