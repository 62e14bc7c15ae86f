"""Mending one of the model's own answers until it passes, so that it can serve as an example."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from heedmap.trial.checks import LIMITS, Check, Reply, is_json, parse_expected, sentences_of
from heedmap.trial.matching import find, fold
from heedmap.trial.rules import Rule
from heedmap.trial.trial import Column

_LONGEST = 2  # sentences of the answer's own; long examples cost tokens, and teach rambling
_CLAUSE_END = regex.compile(r"[,;:] | (?=(?:and|but|which|so|because|while|or) )")
_CLAUSE_START = regex.compile(r"(?:,? but|, and|;) (?=\w)")
_STOPS = " .,:;!?"
_KEY = regex.compile(r"""["“'`](\w+)["”'`]""")


class Mended(NamedTuple):
    text: str
    is_bare: bool  # only the expected text is left, which would teach the model to be curt


def mend(column: Column, row: int, checks: Sequence[Check], rules: Sequence[Rule]) -> Mended | None:
    """The least changed form of the answer that passes `checks`, if any is found."""
    reply = column.trial.answered(column.wording, row)
    if reply.error:
        return None
    for body in _bodies(column, row, reply, checks, rules):
        for text in _forms(body, checks, rules):
            if text and not column.judge(Reply(text), checks).failed:
                return Mended(text, not column.labels and body.count(" ") < 2)
    return None


def _bodies(
    column: Column, row: int, reply: Reply, checks: Sequence[Check], rules: Sequence[Rule]
) -> Iterator[str]:
    """What the answer might say, from the fullest to the barest."""
    own = parse_expected(column.suite.inputs[row].expect)
    expected = [check.texts[0] for check in own if check.asks_for_text and not check.fault]
    if any(fold(text) in column.labels for text in expected):
        yield from expected
    answer = reply.answer.strip()
    for check in checks:
        # With any punctuation, or "Hi, you" would become "Hi! Hi, you".
        if check.kind in ("starts-with", "ends-with") and (words := check.text.strip(_STOPS)):
            for start, end in reversed(find(words, answer)):
                if not answer[:start].strip() or answer[:start].rstrip()[-1] in ".!?":
                    rest = answer[end:].lstrip(_STOPS)
                    answer = (answer[:start] + rest[:1].upper() + rest[1:]).strip()
    sentences = [answer[start:end] for start, end in sentences_of(answer)]
    if reply.cut_off and sentences and not sentences[-1].endswith((".", "!", "?")):
        sentences[-1:] = list(_shortened(sentences[-1]))[: len(sentences) == 1]
    forbidding = [check for check in checks if check.negated and check.kind != "regex"]

    def allowed(text: str) -> str:
        """Without the opening clauses that are forbidden, as "I'm sorry, but" may be."""
        starts = [0, *(found.end() for found in _CLAUSE_START.finditer(text))]
        parts = (text[at].upper() + text[at + 1 :] if at else text for at in starts)
        good = (p for p in parts if not column.judge(Reply(p.replace("!", ".")), forbidding).failed)
        return next(good, "")

    said = (t for t in sentences if not (t.endswith(":") or any(r.recited(t) for r in rules)))
    sentences = list(filter(None, map(allowed, said)))

    def has_expected(text: str) -> bool:
        return any(find(each, text, whole=False) for each in expected)

    if expected:
        # Where the model missed a fact, the wording's own sentence says it.
        facts = [rule.text.lstrip("-*• ") for rule in rules if not rule.check]
        sentences = list(filter(has_expected, [*sentences, *facts]))
    elif not any(check.kind in LIMITS for check in checks):  # The model overshoots its examples.
        yield " ".join(sentences[:_LONGEST])
    yield from sentences
    for text in sentences:
        yield from _shortened(text)
    # What `contains` looks for may be half a word.
    if expected and not any("contains" in check.kind for check in own):
        yield f"{', '.join(expected)}."
        yield ", ".join(expected)


def _shortened(sentence: str) -> Iterator[str]:
    """Ended at each of its clauses, the longest first."""
    for found in reversed(list(_CLAUSE_END.finditer(sentence))):
        if sentence.count(" ", 0, found.start()) > 2:
            yield f"{sentence[: found.start()]}."


def _forms(body: str, checks: Sequence[Check], rules: Sequence[Rule]) -> Iterator[str]:
    """The body with the texts that the checks ask for, as it is and then restyled."""
    if not body:
        return
    asking = [check for check in checks if check.asks_for_text and not check.fault]
    if any(check.kind == "is-json" and not check.negated for check in checks):
        yield from _as_json(body, rules)
        return
    for styled in dict.fromkeys((body, body.replace("!", "."), body.lower(), body.upper())):
        text = styled
        for check in sorted(asking, key=lambda each: each.kind.endswith("with")):
            if check.judge(Reply(text)).passed:
                continue
            if check.kind == "equals":
                text = check.text
            elif check.kind == "starts-with":
                text = f"{check.text} {text}"
            elif check.text == "!":
                text = f"{text.rstrip('.')}!"
            elif check.text != "?":  # a mark does not make a question
                stop = "." if text[-1].isalnum() else ""
                added = check.texts if check.kind.endswith("-all") else check.texts[:1]
                text = f"{text}{stop} {' '.join(added)}"
        yield text


def _as_json(body: str, rules: Sequence[Rule]) -> Iterator[str]:
    """With several keys, nothing says what goes under which."""
    if (found := regex.search(r"\{.*\}", body, regex.S)) and is_json(found[0]):
        yield found[0]
    about = (
        rule.text for rule in rules if regex.search(r"(?i)\b(json|keys?|fields?)\b", rule.text)
    )
    keys = {key for text in about for key in _KEY.findall(text)}
    if len(keys) < 2:
        yield json.dumps({next(iter(keys), "answer"): body}, ensure_ascii=False)
