"""A finding in plain words, the same in the terminal, the window and exported figures."""

from heedmap.explain.why.decisions import Link
from heedmap.explain.why.finding import Finding, Outcome, WordFinding
from heedmap.explain.why.result import PromptWord
from heedmap.explain.why.verdicts import looks_strong
from heedmap.runs.run import Run
from heedmap.text.wording import chance, chance_arrow, chance_change, label, quoted
from heedmap.text.words import find_sentences

END_OF_ANSWER = ""
"""As a replacement or a runner-up: the model would stop there."""

_LONGEST_QUOTE = 90


def title(finding: Finding) -> str:
    asked, versus = f"Why {_asked_about(finding, 'this answer')}", finding.why.versus
    return f"{asked}, rather than {quoted(versus)}?" if versus else f"{asked}?"


def headline(finding: Finding) -> str:
    """One sentence: about the word that was asked about, or else the answer's first decision."""
    if not finding.words:
        return "The prompt has no words to take away."
    if not finding.checked:
        return _unchecked(finding)
    if lead := lead_cause(finding):
        return _because(finding, *lead)
    subject = _asked_about(finding, "this answer")
    if not finding.why.complete:
        return f"No word checked so far decides {subject}."
    scope = "word of the prompt" if finding.checked == len(finding.words) else "word checked"
    moved = [found for found in finding.ranked if found.outcome and found.verdict != "unclear"]
    if moved or finding.subject is None:
        return f"No single {scope} decides {subject}."
    return f"No single {scope} decides {subject}: taking any one away changes little."


def lead_cause(finding: Finding) -> tuple[PromptWord, Outcome] | None:
    """The word and the rerun that the headline is about."""
    if finding.subject is None:
        wanted = set(finding.tokens)
        links = (d.causes[0] for d in finding.decisions if wanted & set(d.word.tokens))
        if link := next(links, None):
            return finding.why.words[link.cause], finding.outcome(link)
    helping = [
        (found.word, found.outcome)
        for found in finding.ranked
        if found.outcome and found.outcome.after < found.outcome.before
        if found.verdict != "unclear" or found.outcome.tips_near_tie
    ]
    # One word that is strong alone says more than the labels and separators that a prompt repeats.
    return min(
        helping,
        key=lambda pair: (pair[1].verdict != "strong", len(pair[1].edit.words) > 2),
        default=None,
    )


def about_link(finding: Finding, link: Link) -> str:
    """What holds up any word of the answer, from a finding that has no rival."""
    return _because(finding, finding.why.words[link.cause], finding.outcome(link))


def explanation(finding: Finding, found: WordFinding) -> str:
    """What one word does. An estimate never reads as a rerun."""
    name, outcome = quoted(found.word.text), found.outcome
    if outcome is None:
        side = "for" if found.word.relevance >= 0 else "against"
        subject = _asked_about(finding, "the answer")
        return f"Not rerun. The estimate is that {name} pushes {side} {subject}."
    without = f"Without any {name}" if outcome.edit.mentions > 1 else f"Without {name}"
    if outcome.edit.echoes:
        without += ", even the answer's own"
    sentence = f"{without}, {_what_happens(finding, outcome, quoted(outcome.subject.text))}."
    if outcome.tips_near_tie:
        return f"{sentence} That only tips a near tie."
    if outcome.verdict == "unclear" and chance(outcome.before) != chance(outcome.after):
        return f"{sentence} That is too little to tell from a cosmetic edit."
    if holds_first_token(finding.run, found.word):
        return f"{sentence} It is the first token, which a model leans on whatever it says."
    return sentence


def chances(outcome: Outcome) -> str:
    return _times(outcome) or chance_arrow(outcome.before, outcome.after)


def chances_heading(finding: Finding) -> str:
    subject, versus = finding.subject, finding.why.versus
    if subject is None:
        return "chance without it"
    against = f" against {quoted(versus)}" if versus else ""
    return f"chance of {quoted(subject.text)}{against} without it"


def speaker(run: Run, message: int) -> str:
    """Whose message it is, in a word."""
    conversation = run.request.conversation
    names = {"system": "instructions", "user": "you", "assistant": "model"}
    return "prompt" if conversation.raw else names[conversation.messages[message].role]


def progress(finding: Finding) -> str:
    total = len(finding.words)
    if finding.checked == total:
        return "The one word is checked" if total == 1 else f"All {total:,} words checked"
    return f"{finding.checked:,} of {total:,} words checked"


def holds_first_token(run: Run, word: PromptWord) -> bool:
    first = run.tokens[0]
    return first.message == word.message and first.start < word.end and word.start < first.end


def _asked_about(finding: Finding, whole: str) -> str:
    if finding.subject:
        return quoted(finding.subject.text)
    if finding.is_of_whole_answer:
        return whole
    first, last = (finding.run.answer_tokens[finding.tokens[at]] for at in (0, -1))
    touched = [w for w in finding.answer_words if w.start < last.end and first.start < w.end]
    edges = [first.start, last.end, *(edge for word in touched for edge in (word.start, word.end))]
    return quoted(finding.run.answer[min(edges) : max(edges)])


def _unchecked(finding: Finding) -> str:
    strongest = max(finding.words, key=lambda found: found.score)
    read = finding.run.tokens[: finding.run.prompt_length]
    if all(token.role == "prompt" for token in read) and (
        strongest.word.text == finding.run.request.conversation.text
    ):
        return (
            f"{quoted(strongest.word.text)} is all that the model read, so it cannot be taken away."
        )
    then = "No word was rerun" if finding.why.complete else "Reruns are checking that"
    return f"The estimate points to {quoted(strongest.word.text)}. {then}."


def _because(finding: Finding, cause: PromptWord, outcome: Outcome) -> str:
    run, subject = finding.run, quoted(outcome.subject.text)
    several = outcome.edit.mentions > 1
    change = _what_happens(finding, outcome, None)
    if outcome.tips_near_tie:
        return (
            f"{subject} won a near tie, which {quoted(cause.text)} only tips: without it, {change}."
        )
    proof = f"without {'any mention' if several else 'that word'}, {change}"
    if cause.text.casefold() == outcome.subject.text.casefold():
        return f"{subject} is copied from {_sentence_around(run, cause)}: {proof}."
    place = f"{quoted(cause.text)} in {_message_name(run, cause.message)}"
    if outcome.verdict == "strong":
        return f"{subject} comes from {place}: {proof}."
    if looks_strong(outcome.before, outcome.after):
        return f"{subject} may come from {place}: {proof}, but cosmetic edits move it far too."
    return f"{subject} owes a little to {place}: {proof}."


def _what_happens(finding: Finding, outcome: Outcome, subject: str | None) -> str:
    versus = finding.why.versus
    whose = f"the chance of {subject}" if subject else "its chance"
    against = f" against {quoted(versus)}" if versus else ""
    change = chance_change(outcome.before, outcome.after)
    if times := _times(outcome):
        change = f"is {times}, though {chance(outcome.before)} either way"
    if outcome.replacement is None:
        return f"{whose}{against} {change}"
    return f"{whose}{against} {change}, and the model would {in_its_place(outcome.replacement)}"


def _times(outcome: Outcome) -> str | None:
    """For a clear change between two chances that are too small to print."""
    low, high = sorted((outcome.before, outcome.after))
    if outcome.verdict == "unclear" or chance(low) != chance(high) or not low:
        return None
    factor = float(f"{high / low:.2g}")
    return f"{factor:,.12g} times {'lower' if outcome.after == low else 'higher'}"


def in_its_place(replacement: str) -> str:
    if replacement == END_OF_ANSWER:
        return "stop there"
    return (
        "start a new line"
        if replacement.strip(" ").startswith("\n")
        else f"write {quoted(replacement)}"
    )


def _message_name(run: Run, message: int) -> str:
    conversation = run.request.conversation
    role, is_last = conversation.messages[message].role, message == len(conversation.messages) - 1
    if conversation.raw:
        return "the prompt"
    if role == "user":
        return "your message" if is_last else "an earlier message of yours"
    return "your instructions" if role == "system" else "the model's earlier answer"


def _sentence_around(run: Run, word: PromptWord) -> str:
    message = run.request.conversation.messages[word.message]
    around = next(s for s in find_sentences(message.content) if s.start <= word.start < s.end)
    if len(around.text) > _LONGEST_QUOTE or around.text == word.text:
        return _message_name(run, word.message)
    kind = "your instruction " if message.role == "system" else ""
    return f"{kind}“{label(around.text.removesuffix('.'))}”"
