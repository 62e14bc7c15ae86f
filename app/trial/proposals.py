"""Reading a check out of a rule that quotes a text or gives a limit. Rules are in English."""

from collections.abc import Iterator

import regex

from heedmap.trial.checks import join_checks, listed

QUOTATION = regex.compile(
    r'(?|"([^"\n]+)"|“([^”\n]+)”|«([^»\n]+)»|`([^`\n]+)`'
    r"|(?<!\w)['‘](\S(?:[^\n]*?\S)?)['’](?!\w))"
)
_NUMBERS = dict(
    zip(
        "one two three four five six seven eight nine ten eleven twelve fifteen twenty thirty "  # noqa: SIM905
        "forty fifty sixty hundred single".split(),
        (*range(1, 13), 15, 20, 30, 40, 50, 60, 100, 1),
        strict=True,
    )
)
_NUMBER = rf"(?:\d{{1,5}}|(?:twenty|thirty|forty|fifty)[- ]five|{'|'.join(_NUMBERS)})"
_LIMIT = regex.compile(
    rf"\b(?P<count>{_NUMBER})(?: short| brief| plain| simple| complete)?"
    r"[ -](?P<unit>word|sentence)s?\b"
)
_CONDITION = regex.compile(
    r"\b(?:if|when(?!\s+(?:answering|replying|responding|you (?:answer|reply|respond)))|whenever"
    r"|unless|otherwise|except|in case|for example|such as|e\.g)\b|^\W*for (?!each|every|all)"
)
_NEGATION = regex.compile(r"\b(?:never|not|no|avoid|without|nor)\b|n['’]t\b")
_CLAUSE = regex.compile(
    r"[;,]? (?:and|but|then) (?=always|never|do|end|finish|close|begin|start|keep|use)|; "
)
_EDGES = {
    "starts-with": r"\b(?:begin|start|open|prefix|preface)s?\b",
    "ends-with": r"\b(?:end|finish|close|conclude|sign)s?\b",
}
_SAYING = r"\b(?:say|says|saying|use|using|write|writing|mention|include|add|call|address|words?)\b"
# What a rule can forbid without quoting it.
_FORBIDDEN = {
    r"\bapolog|\bsorry\b": "not-icontains-any:sorry,apolog",
    r"exclamation": "not-contains:!",
    r"\bemojis?\b": r"not-regex:\p{Emoji_Presentation}",
    r"\bdigits\b": r"not-regex:\d",
    r"\b(?:capital letters|capitals|upper ?case)\b": r"not-regex:\p{Lu}",
    r"\bbullet": r"not-regex:(?m)^\s*[-*•] ",
    r"\bask (?:any )?questions?\b": "not-contains:?",
}
_REQUIRED = {
    r"^\W*(?:always |only )?(?:reply|answer|respond|output|return)\b.*\bjson\b": "is-json",
    r"\b(?:in|only|all) lower[- ]?case\b": r"not-regex:\p{Lu}",
    r"\b(?:in|only|all) (?:capital letters|capitals|caps|upper[- ]?case)\b": r"not-regex:\p{Ll}",
    r"\b(?:end|finish|close)\b.* with a (?:follow-up )?question(?: mark)?\W*$": "ends-with:?",
}


def propose_check(sentence: str) -> str:
    """As `parse_expected` reads it. Empty if there is none, or the rule holds only sometimes."""
    quotes = [found[1].strip() for found in QUOTATION.finditer(sentence)]
    # Each quotation becomes one character, so that its words are not taken for the rule's.
    plain = QUOTATION.sub("\0", sentence.replace("\0", "")).lower()
    if _CONDITION.search(plain) or any("{" in quote and '"' not in quote for quote in quotes):
        return ""
    checks: list[str] = []
    for clause in _CLAUSE.split(plain):
        own, quotes = quotes[: clause.count("\0")], quotes[clause.count("\0") :]
        checks += [*_of_quotes(clause, own), *_of_limits(clause), *_of_style(clause, own)]
    return join_checks(list(dict.fromkeys(checks)))


def _of_quotes(clause: str, quotes: list[str]) -> Iterator[str]:
    opening = clause.partition("\0")[0]
    negated = "not-" if _NEGATION.search(_LIMIT.split(opening)[-1]) else ""
    if not quotes or "json" in clause:
        return
    for kind, verb in _EDGES.items():
        if regex.search(verb, opening):
            if negated or len(quotes) == 1:
                yield from (f"{negated}{kind}:{quote}" for quote in quotes)
            return
    words = [quote.rstrip(".,") or quote for quote in quotes]
    always = regex.search(r"\b(?:always|every|each|must)\b", clause)
    if (negated or always) and regex.search(_SAYING, opening) and "instead" not in clause:
        if len(words) > 1 and (negated or " or " in clause):
            yield f"{negated}mentions-any:{listed(words)}"
        else:
            yield from (f"{negated}mentions:{word}" for word in words)


def _of_limits(clause: str) -> Iterator[str]:
    for found in _LIMIT.finditer(clause):
        before, after = clause[: found.start()], clause[found.end() :]
        parts = regex.split("[- ]", found["count"])
        count = sum(_NUMBERS.get(part) or int(part) for part in parts)
        negated = _NEGATION.search(before)
        if regex.search(r"\b(?:(?:each|every|per) (?:sentence|bullet|item|line|point))", clause):
            continue
        if regex.search(r"\b(?:begin|start|end|finish|add|include|least|about|around)\b", before):
            continue
        if regex.search(r"\b(?:under|below|(?:fewer|less|shorter) than) (?:a )?$", before):
            if not negated and count > 1:
                yield f"max-{found['unit']}s:{count - 1}"
        elif regex.search(r"\b(?:(?:more|longer) than|over|exceed) (?:a )?$", before):
            if negated:
                yield f"max-{found['unit']}s:{count}"
        elif not (negated or after.startswith(" or more")) and regex.search(
            r"\b(?:answer|repl|respon|use|write|keep|limit|give|summar|explain|most|max|only)",
            clause,
        ):
            yield f"max-{found['unit']}s:{count}"


def _of_style(clause: str, quotes: list[str]) -> Iterator[str]:
    if not (negation := _NEGATION.search(clause)):
        yield from (check for rule, check in _REQUIRED.items() if regex.search(rule, clause))
    elif not quotes:
        rest = clause[negation.end() :]
        known = [check for rule, check in _FORBIDDEN.items() if regex.search(rule, rest)]
        word = regex.fullmatch(r" (?:say|(?:say|use|write) the word) (?!any|it|th)(\w+)\W*", rest)
        yield from known or ([f"not-mentions:{word[1]}"] if word else [])
