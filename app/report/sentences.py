"""A finding in plain words. Whatever they quote as the model's, the model wrote."""

from math import exp

from heedmap.explain.answer_words import vocabulary
from heedmap.explain.causes import Cause, Link
from heedmap.explain.continuations import END_OF_ANSWER, RunnerUp
from heedmap.explain.finding import Finding
from heedmap.explain.request import asking_message, example_number
from heedmap.explain.verdict import Judge, Outcome
from heedmap.runs.fresh import Answer
from heedmap.runs.run import Run
from heedmap.text.conversation import Conversation, Span
from heedmap.text.wording import chance, chance_arrow, chance_change, counted, quoted, visible
from heedmap.text.words import find_sentences

STOPS = "stops here"
HELD_NOTE = "Chances are read with the answer’s opening held. Quoted answers are written afresh."
HIDDEN_NOTE = "Words were hidden from attention (--hide), not deleted, so no answer was written."
_LONGEST_QUOTE = 160
_LEAD_IN = 40  # characters of a long answer that stand before the place where it differs


def title(finding: Finding) -> str:
    if finding.has_point and not finding.text:
        return "Why does the answer stop here?"
    return f"Why {subject_name(finding.judge)}{_rather_than(finding.judge, ', ')}?"


def subject_name(judge: Judge) -> str:
    subject, tokens = judge.subject, judge.run.answer_tokens
    if not subject.point:
        return "this answer"
    text = judge.run.answer[tokens[subject.point[0]].start : tokens[subject.point[-1]].end]
    return quoted(text, 60) if text else "stopping here"


def headline(finding: Finding) -> str:
    """Where the point comes from, and what the model says without that."""
    return " ".join(filter(None, (claim(finding), proof(finding), aside(finding))))


def claim(finding: Finding) -> str:
    """The headline's first sentence."""
    source, leads, name = finding.source, finding.leads, subject_name(finding.judge)
    name = name[0].upper() + name[1:] + _rather_than(finding.judge, " ")
    if not finding.words:
        return "The prompt has no words to take away."
    if not finding.run.reply and finding.run.reasoning is not None and not finding.has_point:
        return "The model has not finished reasoning, so there is no answer to explain yet."
    if source and source.kind == "repeat" and source.sentence:
        return f"The answer repeats {place(finding.conversation, source.sentence.span)}."
    if source and source.sentence and finding.is_copied and finding.tool:
        return f"The model calls {name} because of {_quote_with_place(finding, source.sentence)}"
    if source and source.sentence and finding.is_copied:
        return f"{name} is taken from {_quote_with_place(finding, source.sentence)}"
    if finding.input_made_no_difference and finding.input_edit:
        typed = quoted(_unquoted(finding.conversation.quote(finding.input_edit.spans[0])), 60)
        chosen = subject_name(finding.judge)
        return f"The model chooses {chosen} by itself: the input {typed} made no difference."
    if not leads:
        return _no_cause(finding)
    sentence = finding.sentence_of(leads[0])
    beside = [
        each for each in leads[1:2] if sentence and sentence.holds(each) and finding.has_point
    ]
    causes = " and ".join(quoted(each.text, 60) for each in (leads[0], *beside))
    elsewhere = sentence is not None and not sentence.asks and len(finding.sentences) > 1
    if leads[0].edit == finding.input_edit and leads[0].kind != "word":
        causes = f"the input as a whole: {quoted(_unquoted(leads[0].text), _LONGEST_QUOTE)}"
    elif sentence and leads[0].kind == "sentence":
        causes = _quote_with_place(finding, sentence)
    else:
        causes += f" in {_quote_with_place(finding, sentence)}" if sentence and elsewhere else "."
    if finding.tool:
        return f"The model calls {name} because of {causes}"
    if finding.has_point and leads[0].role == "tool":
        return f"{name} is prompted by {causes}"
    if not finding.has_point:
        return f"This answer is shaped most by {causes}"
    if finding.subject.versus is not None or not finding.judge.writes_point:
        firmly = finding.proof is not None and finding.proof.verdict == "strong"
        return f"{name} is {'decided' if firmly else 'favoured'} by {causes}"
    if finding.conversation.raw or elsewhere:
        return f"{name} comes from the model itself, led by {causes}"
    return f"{name} comes from the model’s own memory, asked for by {causes}"


def proof(finding: Finding) -> str:
    """The headline's second sentence: what a user would see after the same edit."""
    cause, own = finding.proof, finding.judge.own
    if finding.run.stop == "given" and own and finding.text and not finding.judge.writes_point:
        return f"It was given. By itself the model says: {quote_answer(own)}"
    if not cause or not cause.outcome:
        return ""
    name = None
    if finding.source and finding.source.kind == "repeat":
        name = "that reply"
    elif cause.edit == finding.input_edit:
        name = "the input"
    elif cause.kind == "sentence":
        name = cause.part.name or "that sentence"
    return f"{without(cause, name)}, {what_happens(finding.judge, cause.outcome)}"


def aside(finding: Finding, with_proof: bool = True) -> str:
    """Names a sentence in a tool's result that steers the answer, though not its point."""
    sentence = finding.steering_result
    if not (sentence and sentence.outcome and sentence.outcome.fresh):
        return ""
    says = quote_answer(sentence.outcome.fresh, sentence.outcome.parts_at)
    steered = f"The answer is also steered by {_quote_with_place(finding, sentence)}"
    return f"{steered} Without that, the model says: {says}" if with_proof else steered


def explanation(finding: Finding, cause: Cause) -> str:
    """What one part does."""
    if cause.outcome is None:
        return f"{quoted(cause.text)} was not rerun."
    by_chance = cause.outcome.change and cause.outcome.verdict != "strong"
    doubt = " That was a close call, which an extra space might turn too." if by_chance else ""
    return f"{without(cause)}, {what_happens(finding.judge, cause.outcome)}{doubt}"


def without(cause: Cause, name: str | None = None) -> str:
    several = cause.mentions > 1 and cause.kind == "word"
    name = name or cause.part.name or quoted(cause.text, 60)
    if cause.edit.kind == "mask":
        return f"With {'every ' if several else ''}{name} hidden"
    return f"Without {'any ' if several else ''}{name}"


def what_happens(judge: Judge, outcome: Outcome) -> str:
    """The rest of a sentence, with its full stop."""
    name, fresh, own = subject_name(judge), outcome.fresh, judge.own
    if fresh is None or own is None:
        if judge.subject.point:
            return f"{_chance_change(judge, outcome)}."
        moves = {"strong": "change a lot", "weak": "change a little", "unclear": "hardly change"}
        return f"the model’s predictions {moves[outcome.verdict]}."
    if outcome.parts_at is None or (own.reply_start and fresh.reply == own.reply):
        moved = judge.subject.point and outcome.verdict != "unclear"
        same = "the model’s own answer" if judge.run.stop == "given" else "the answer"
        return f"{same} is the same{f', though {_chance_change(judge, outcome)}' if moved else ''}."
    says = (
        f"says: {quote_answer(fresh, outcome.parts_at)}"
        if fresh.reply.strip() or fresh.stop != "end"
        else "says nothing."
    )
    if outcome.change == "length":
        before, after = (len(vocabulary(each.reply)) for each in (own, fresh))
        more = " or more" if after > before and fresh.stop != "end" else ""
        verb = "grows" if after > before else "shrinks"
        return f"the answer {verb} from {counted(before, 'word')} to {after:,}{more}. It {says}"
    keeps = name[1:-1].casefold() in fresh.text.casefold() and not outcome.change
    return f"the model keeps {name}, and {says}" if keeps else f"the model {says}"


def quote_answer(answer: Answer, parts_at: int | None = None) -> str:
    """On one line. A long one starts a little before the place where it differs."""
    text, start = answer.reply.rstrip(), 0
    at = answer.tokens[parts_at].start if parts_at and parts_at < len(answer.tokens) else 0
    at -= len(answer.text) - len(answer.reply)
    if len(text) > _LONGEST_QUOTE and at > _LONGEST_QUOTE / 2:
        start = text.rfind(" ", 0, at - _LEAD_IN) + 1
    shown = text[start:].lstrip()
    is_cut = len(shown) > _LONGEST_QUOTE or answer.stop != "end"
    if len(shown) > _LONGEST_QUOTE:
        shown = shown[:_LONGEST_QUOTE].rpartition(" ")[0] or shown[:_LONGEST_QUOTE]
    return f"“{'…' if start else ''}{visible(shown)}{'…' if is_cut else ''}”"


def about_link(finding: Finding, link: Link) -> str:
    """What holds up any word of the answer."""
    change = chance_change(link.before, link.after)
    return f"{without(link.cause)}, the chance of {quoted(link.word.text)} {change}."


def chances(finding: Finding, cause: Cause) -> str:
    """For a table. The fall of a chance that is too small to print is given as a factor."""
    if cause.outcome is None:
        return ""
    if max(cause.outcome.before, cause.outcome.after) >= 1e-4:
        return chance_arrow(cause.outcome.before, cause.outcome.after)
    return _times(cause.outcome.effect)


def chances_heading(finding: Finding) -> str:
    return f"chance {'when hidden' if finding.why.method == 'hide' else 'without it'}"


def verdict_text(cause: Cause) -> str:
    if cause.outcome is None or cause.verdict is None:
        return ""
    if cause.verdict != "strong" or cause.outcome.change is None:
        return cause.verdict
    instead = cause.outcome.instead
    changes = {"point": f"says {quoted(instead)}" if instead else "point lost"}
    changes |= {"length": "another length", "kind": "another kind"}
    return f"strong: {changes[cause.outcome.change]}"


def method_note(finding: Finding) -> str:
    note = HIDDEN_NOTE if finding.why.method == "hide" else HELD_NOTE
    if versus := finding.subject.versus:
        name = subject_name(finding.judge)
        return f"A chance is the share of {name} against {quoted(versus)}. {note}"
    return note if finding.has_point else f"A chance is that of the answer’s average token. {note}"


def progress(finding: Finding) -> str:
    total = len(finding.words)
    if finding.checked == total:
        return "The one word is checked" if total == 1 else f"All {total:,} words checked"
    return f"{finding.checked:,} of {total:,} words checked"


def runner_up_name(runner_up: RunnerUp) -> str:
    return STOPS if runner_up.text == END_OF_ANSWER else quoted(runner_up.text)


def speaker(run: Run, message: int) -> str:
    """Whose message it is, in a word."""
    conversation = run.request.conversation
    names = {"system": "instructions", "user": "you", "assistant": "model", "tool": "result"}
    names |= {"tool_definition": "tools", "tool_call": "call"}
    role = conversation.messages[message].role
    return "prompt" if conversation.raw else names.get(role, role)


def place(conversation: Conversation, span: Span) -> str:
    """Where a span lies: its instruction, example, paragraph or turn."""
    message = conversation.messages[span.message]
    before = message.content[: span.start]
    turn = sum(each.role == "user" for each in conversation.messages[: span.message + 1])
    if message.role == "system":
        sentences = find_sentences(message.content)
        number = sum(each.start <= span.start for each in sentences)
        return f"instruction {number}" if len(sentences) > 1 else "your instruction"
    if message.role == "assistant":
        return f"the model’s own reply in turn {max(turn, 1)}"
    whole = "the prompt" if conversation.raw else "your message"
    if message.role != "user":
        whole = conversation.label(span.message)
    elif span.message != asking_message(conversation):
        whole = f"your message in turn {turn}"
    if example := example_number(conversation, span):
        return f"example {example} of {whole}"
    if "\n\n" in message.content.strip():
        number = sum(bool(each.strip()) for each in f"{before}.".split("\n\n"))
        return f"paragraph {number} of {whole}"
    return whole


def _quote_with_place(finding: Finding, sentence: Cause) -> str:
    """Ends a sentence. A long one is quoted around the point."""
    if sentence.part.name:
        return f"{sentence.part.name}."
    text = _unquoted(sentence.text)
    mention = next(
        (w for w in (*finding.leads, *finding.words_in(sentence)) if sentence.holds(w)), None
    )
    at = mention.span.start - sentence.span.start if mention else 0
    if len(text) > _LONGEST_QUOTE and at > _LONGEST_QUOTE / 2:
        start = min(at - _LONGEST_QUOTE // 2, len(text) - _LONGEST_QUOTE + 10)
        text = f"…{text[text.find(' ', start) + 1 :]}"
    return f"{place(finding.conversation, sentence.span)}: {quoted(text, _LONGEST_QUOTE)}"


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 2 and text[0] + text[-1] in ('""', "“”") else text


def _no_cause(finding: Finding) -> str:
    name = subject_name(finding.judge)
    if not finding.why.complete:
        return f"Checking what decides {name}…"
    if not finding.checked:
        if len(finding.words) == 1:
            only = quoted(finding.words[0].text)
            return f"{only} is all that the model read, so it cannot be taken away."
        return "No word was rerun."
    scope = "word of the prompt" if finding.checked == len(finding.words) else "word checked"
    return f"No single {scope} decides {name}{_rather_than(finding.judge, ' ')}."


def _rather_than(judge: Judge, joint: str) -> str:
    versus = judge.subject.versus
    return "" if versus is None else f"{joint}rather than {quoted(versus)}"


def _chance_change(judge: Judge, outcome: Outcome) -> str:
    versus = judge.subject.versus
    whose = f"the chance of {subject_name(judge)}{f' against {quoted(versus)}' if versus else ''}"
    if outcome.verdict != "unclear" and chance(outcome.before) == chance(outcome.after):
        return f"{whose}, {chance(outcome.before)} either way, is {_times(outcome.effect)}"
    return f"{whose} {chance_change(outcome.before, outcome.after)}"


def _times(effect: float) -> str:
    factor = float(f"{exp(min(abs(effect), 30)):.2g}")
    if factor == 1:
        return "the same"
    size = f"{factor:,.12g}" if factor < 1e6 else "over 1,000,000"
    return f"{size} times {'lower' if effect > 0 else 'higher'}"
