"""What passes a check, and what is marked."""

import pytest

from heedmap.trial.checks import Reply, join_checks, parse_check, parse_expected
from heedmap.trial.labels import offered_labels
from heedmap.trial.proposals import propose_check
from heedmap.trial.warnings import is_clear_lead


@pytest.mark.parametrize(
    ("check", "passes", "fails"),
    [
        ("no", ["No.", "**no**", "Label:no", "_no_", "'no'"], ["I know", "not", "Noé"]),
        ("low", ["LOW risk"], ["yellow"]),
        ("5", ["It is 5.", "$5", "5, then"], ["15", "5.5", "1,5", "2.5"]),
        ("Paris", ["Paris's river", "是Paris的"], ["Parisian"]),
        ("can", ["I can"], ["I can't", "I can’t"]),
        ("straße", ["STRASSE"], ["Strassen"]),
        ("cafe\u0301", ["Café"], ["cafe"]),
        ("New\u00a0York", ["new\nyork"], ["Newark"]),
        ("a.c", ["a.c"], ["abc"]),
        ("狗", ["这是狗吗"], ["猫"]),
        ("서울", ["서울입니다"], ["부산"]),
        ("Note: this", ["note: this"], ["this"]),
        ("well-known", ["a well-known fact"], ["known"]),
        ("equals:Yes", [" Yes\n"], ["Yes.", "yes", "Yes Yes"]),
        ("contains: low", ["yellow"], ["LOW"]),
        ("icontains:low", ["YELLOW"], ["lo w"]),
        ("contains-any:red, a\\,b", ["bored", "a,b"], ["a b"]),
        ("icontains-all:a,B", ["bA"], ["a"]),
        ("mentions-any:green,verdant", ["Verdant!"], ["evergreen"]),
        ("starts-with:Hi", ["\nHi there"], ["Oh, Hi"]),
        ("ends-with:it's done.", ["So it’s done.\n"], ["it's done. Bye"]),
        (r"regex:^\d{3}$", ["123"], ["1234"]),
        ("is-json", ['{"a": [1]}'], ["{'a': 1}", "NaN", "```json\n{}\n```", "[" * 10**5]),
        ("max-words:3", ["It's well-known - so", "我是猫"], ["a b c d"]),
        ("max-sentences:2", ["Dr. Lee came. It is 3.5 km! 🙂"], ["A. Bee. Sea.", "a\nb\nc"]),
    ],
)
def test_each_kind_and_its_negation(check, passes, fails):
    negated = f"not-{check}" if parse_check(check).text != check else f"not-mentions:{check}"
    for answer in (*passes, *fails):
        found = [parse_check(each).judge(Reply(answer)).passed for each in (check, negated)]
        assert found == [answer in passes, answer in fails], answer


def test_marks_lie_on_the_answer_as_it_was_written():
    def marked(check, answer):
        reply = Reply(answer)
        return [(reply.shown[a:b], good) for a, b, good in parse_check(check).judge(reply).marks]

    assert marked("strasse", " ﬁne 🦙 Straße!") == [("Straße", True)]
    assert marked("not-icontains:sorry", "So SORRY.") == [("SORRY", False)]
    assert marked("max-words:2", "one two three four") == [("three four", False)]


@pytest.mark.parametrize(
    ("check", "passed", "unsure"),
    [
        ("red", True, False),
        ("blue", False, True),
        ("ends-with:Bye.", False, True),
        ("starts-with:No", False, False),
        ("max-words:2", False, False),
        ("max-words:20", False, True),
        ("not-contains:sorry", True, True),
    ],
)
def test_an_answer_that_is_cut_off(check, passed, unsure):
    outcome = parse_check(check).judge(Reply("It is red and", cut_off=True))
    assert (outcome.passed, outcome.unsure) == (passed, unsure)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("max-words:few", "give a number"),
        ("max-word:3", "write max-words:"),
        ("contains:", "give a text"),
        ("contains-any: , ", "give a text"),
        ("regex:(", "missing )"),
        ("regex:((a{999}){999}){999}", "repeats over"),
        ("llm-rubric:is polite", "no check llm-rubric"),
        ("similar(0.8):hello", "no check similar"),
    ],
)
def test_a_slip_in_a_check_is_named_and_never_passes(check, cause):
    assert cause in parse_check(check).fault
    assert not parse_check(check).judge(Reply(check)).passed


def test_a_regular_expression_that_runs_away_is_stopped(monkeypatch):
    monkeypatch.setattr("heedmap.trial.checks.REGEX_SECONDS", 0.01)
    check = parse_check("not-regex:^(a|aa|a?)+$")
    outcomes = [check.judge(Reply("a" * length + "!")) for length in range(80, 2080)]
    assert all(each.runaway and not each.passed for each in outcomes)


def test_several_checks_share_a_cell():
    joined = join_checks(["yellow", "max-words:3"])
    assert [(c.kind, c.text) for c in parse_expected(joined)] == [
        ("mentions", "yellow"),
        ("max-words", "3"),
    ]
    assert [c.text for c in parse_expected("two\nlines")] == ["two\nlines"]


@pytest.mark.parametrize(
    ("wording", "expected", "labels"),
    [
        ("Is it billing, technical or shipping?", "billing", "billing,shipping,technical"),
        ("Answer in one word, yes or no, please.", "yes", "no,yes"),
        ("Is it spam or not spam?", "spam,not spam", "not spam,spam"),
        ("Labels:\n- bug: it fails\n- idea: a wish", "bug,idea", "bug,idea"),
        ("Say good if they liked it. Otherwise say bad.", "good,bad", "bad,good"),
        ("a\nLabel: cat\nb\nLabel: dog\n{input}\nLabel:", "cat,dog", "cat,dog"),
        ("What is the mood of {input}?", "happy,sad", ""),
        ("Refunds take 45 days. The warranty lasts two years.", "45 days,two years", ""),
        ("Refunds: 45 days\nWarranty: two years", "45 days,two years", ""),
    ],
)
def test_labels_are_those_that_the_wording_offers(wording, expected, labels):
    assert ",".join(offered_labels(wording, expected.split(","))) == labels


def test_an_answer_names_one_label():
    labels = ("not spam", "spam")
    answers = ("Spam.", "Not spam.", "Spam or not spam")
    found = [[parse_check(c).judge(Reply(a), labels).passed for a in answers] for c in labels]
    assert found == [[False, True, False], [True, False, False]]


@pytest.mark.parametrize(
    ("rule", "check"),
    [
        ('Always begin your reply with "Thanks for asking."', "starts-with:Thanks for asking."),
        ("End with the question “Anything else?”", "ends-with:Anything else?"),
        ("Sign off with 'That's all'.", "ends-with:That's all"),
        ('Start with "Hi" and end with "Bye".', "starts-with:Hi\nends-with:Bye"),
        ('Never start with "Sure".', "not-starts-with:Sure"),
        ('Never say "as an AI" or "delve".', "not-mentions-any:as an AI,delve"),
        ("Never say maybe.", "not-mentions:maybe"),
        ("Never apologize or say sorry.", "not-icontains-any:sorry,apolog"),
        ('Always mention "Nimbus".', "mentions:Nimbus"),
        ("Keep every answer under three sentences.", "max-sentences:2"),
        ("Use no more than 15 words.", "max-words:15"),
        ("Do not exceed twenty-five words.", "max-words:25"),
        ("Answer in one or two sentences.", "max-sentences:2"),
        ("Answer with a single word.", "max-words:1"),
        ('Reply only in JSON with the key "city".', "is-json"),
        ("Write at least 50 words.", ""),
        ("Use more than two sentences.", ""),
        ("Keep each sentence under 10 words.", ""),
        ('If you do not know, always say "No idea".', ""),
        ('You are "Pip", the assistant.', ""),
        ("The warranty lasts two years.", ""),
        ("Do not talk about competitors.", ""),
    ],
)
def test_the_check_of_a_rule(rule, check):
    assert propose_check(rule) == check


def test_a_lead_is_clear_as_the_sign_test_has_it():
    """Two-sided p: 0.0625, 0.031, 0.070 and 0.039."""
    found = [is_clear_lead(*pair) for pair in ((5, 0), (6, 0), (7, 1), (8, 1))]
    assert found == [False, True, False, True]
