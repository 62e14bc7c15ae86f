"""A finding as JSON, as rows for a spreadsheet, and as tables for the terminal."""

from heedmap.explain.why import sentences
from heedmap.explain.why.finding import Finding, WordFinding
from heedmap.explain.why.result import RunnerUp
from heedmap.runs.measurement import Json
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import chance, label, quoted, shorten

_ROWS = 10
_DECISIONS = 6


def as_json(finding: Finding) -> Json:
    why = finding.why
    return {
        "tokens": list(finding.tokens),
        "versus": why.versus,
        "margin": finding.margin,
        "headline": sentences.headline(finding),
        "words": [word_json(finding, found) for found in finding.words],
        "decisions": [
            {
                "tokens": list(decision.word.tokens),
                "text": "".join(finding.run.answer_tokens[at].text for at in decision.word.tokens),
                "words": [link.cause for link in decision.causes],
            }
            for decision in finding.decisions
        ],
        "runners_up": [{"text": each.text, "chance": each.chance} for each in why.runners_up],
        "controls": [
            {"edit": edit.control, "effect": finding.margin - float(margin)}
            for edit, margin in zip(why.reruns.edits, why.reruns.margins, strict=True)
            if edit.control
        ],
        "instructions": [],  # their own measurement fills this in
    }


def word_json(finding: Finding, found: WordFinding) -> Json:
    """One word's finding as JSON. Flat, so that it is also a spreadsheet's row."""
    word, outcome = found.word, found.outcome
    return {
        "text": word.text,
        "message": word.message,
        "start": word.start,
        "end": word.end,
        "relevance": word.relevance,
        "effect": found.effect,
        "score": found.score,
        "verdict": found.verdict,
        "instead": finding.instead(found.index),
        "effect_with_repeats": found.effect_with_repeats,
        "answer_word": outcome and outcome.subject.text,
        "chance_before": outcome and outcome.before,
        "chance_after": outcome and outcome.after,
        "near_tie": outcome and outcome.tips_near_tie,
        "explanation": sentences.explanation(finding, found),
    }


def as_tables(finding: Finding) -> list[Table]:
    lines = [sentences.headline(finding)]
    if finding.why.runners_up:
        lines.append(f"The likeliest here: {', '.join(map(_runner_up, finding.why.runners_up))}.")
    tables = [Table(sentences.title(finding), text="\n".join(lines))]
    if finding.words:
        tables.append(_words_table(finding))
    if finding.is_of_whole_answer and not finding.subject and finding.decisions:
        tables.append(_decisions_table(finding))
    return tables


def _words_table(finding: Finding) -> Table:
    shown = finding.listed[:_ROWS]
    outcomes = [found.outcome for found in shown if found.outcome]
    columns = {
        "word": [shorten(label(found.word.text), 24) for found in shown],
        "in": [sentences.speaker(finding.run, found.word.message) for found in shown],
        "pushes": [_bar(found) for found in shown],
        sentences.chances_heading(finding): [_change(finding, found) for found in shown],
        "verdict": [_verdict(found) for found in shown],
    }
    if len(finding.run.request.conversation.messages) == 1:
        del columns["in"]
    notes = [f"{sentences.progress(finding)} by running the model again without them."]
    if finding.checked < len(finding.words) - 1:
        notes[0] += " The others are estimates; --check all checks them."
    if any(outcome.edit.mentions > 1 for outcome in outcomes):
        notes.append("“All” means that every mention of the word was taken away together.")
    if any(outcome.verdict == "unclear" for outcome in outcomes):
        notes.append("“Unclear” means too small a change to tell from that of an extra space.")
    return Table("", tuple(columns), tuple(zip(*columns.values(), strict=True)), tuple(notes))


def _decisions_table(finding: Finding) -> Table:
    words = finding.why.words
    # A word that the answer repeats is listed once, where it is most telling.
    firsts = {decision.word.text: decision for decision in reversed(finding.decisions)}
    distinct = [
        decision for decision in finding.decisions if firsts[decision.word.text] is decision
    ]
    rows = tuple(
        (
            shorten(label(decision.word.text), 24),
            ", ".join(dict.fromkeys(label(words[link.cause].text) for link in decision.causes)),
            _token_range(decision.word.tokens),
        )
        for decision in distinct[:_DECISIONS]
    )
    asking = f"--for-tokens {rows[0][2]}"
    notes = (f"To ask about “{rows[0][0]}” alone, use {asking}.",)
    columns = ("the answer's word", "comes from", "tokens")
    return Table("What the prompt decided", columns, rows, notes)


def _bar(found: WordFinding) -> BarCell:
    side = "for" if found.strength >= 0 else "against"
    return BarCell("" if found.verdict == "unclear" else side, found.strength / 2, 1)


def _change(finding: Finding, found: WordFinding) -> str:
    if (outcome := found.outcome) is None:
        return "not rerun"
    whose = "" if finding.subject else f"{quoted(outcome.subject.text)} "
    mentions = f" (all {outcome.edit.mentions})" if outcome.edit.mentions > 1 else ""
    return f"{whose}{sentences.chances(outcome)}{mentions}"


def _verdict(found: WordFinding) -> str:
    if (outcome := found.outcome) is None:
        return "estimate"
    if outcome.tips_near_tie:
        return f"{outcome.verdict}; tips a near tie"
    if outcome.replacement is None:
        return outcome.verdict
    return f"{outcome.verdict}; would {sentences.in_its_place(outcome.replacement)}"


def _runner_up(runner_up: RunnerUp) -> str:
    stops = runner_up.text == sentences.END_OF_ANSWER
    return f"{'stopping' if stops else quoted(runner_up.text)} {chance(runner_up.chance)}"


def _token_range(tokens: tuple[int, ...]) -> str:
    return str(tokens[0]) if len(tokens) == 1 else f"{tokens[0]}-{tokens[-1]}"
