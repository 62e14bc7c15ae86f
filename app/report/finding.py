"""A finding as JSON, and as tables."""

from heedmap.explain.causes import Cause
from heedmap.explain.finding import Finding
from heedmap.report import sentences
from heedmap.report.plain import Json
from heedmap.text.conversation import Span
from heedmap.text.table import BarCell, Table
from heedmap.text.wording import chance, label, shorten
from heedmap.trial.checks import Reply
from heedmap.trial.rules import Rating, rate_sentences

_ROWS = 10


def finding_json(finding: Finding) -> Json:
    judge, why = finding.judge, finding.why
    controls = judge.cache.controls
    return {
        "tokens": list(finding.subject.tokens),
        "text": finding.text if finding.has_point else None,
        "versus": finding.subject.versus,
        "method": why.method,
        "margin": judge.margin,
        "headline": sentences.headline(finding),
        "source": _source_json(finding),
        "sentences": [cause_json(finding, each) for each in finding.sentences],
        "phrases": [cause_json(finding, each) for each in finding.phrases],
        "words": [cause_json(finding, each) for each in finding.words],
        "decisions": _decisions_json(finding),
        "runners_up": [{"text": each.text, "chance": each.chance} for each in why.runners_up],
        "controls": [{"edit": c.edit.name, "effect": judge.effect(c.edit)} for c in controls],
        "instructions": [
            cause_json(finding, each)
            | {"kl": judge.answer_kl(each.edit), "parts_at": each.outcome.parts_at}
            for each in finding.sentences
            if each.role == "system" and each.outcome and why.instructions
        ],
        "instructions_noise": judge.control_kl,
    }


def rule_ratings(finding: Finding) -> dict[Span, Rating]:
    """For the instructions that have a check: a rule can move the answer much, and be broken."""
    rules = [each for each in finding.sentences if each.role == "system"]
    fresh = [each.outcome.fresh if each.outcome else None for each in rules]
    own, *others = (
        Reply(a.reply, a.stop != "end") if a else None for a in (finding.judge.own, *fresh)
    )
    if own is None:
        return {}
    # That a rule is broken shows without the other answer, which may not have been written.
    ratings = rate_sentences([each.text for each in rules], own, [each or own for each in others])
    return {
        cause.span: rating
        for cause, rating, other in zip(rules, ratings, others, strict=True)
        if rating.rule.check and (other or rating.status == "broken")
    }


def cause_json(finding: Finding, cause: Cause) -> Json:
    """Flat, so that it is also a spreadsheet's row."""
    outcome = cause.outcome
    return {
        "text": cause.text,
        **cause.span._asdict(),
        "relevance": cause.relevance,
        "effect": cause.effect,
        "score": cause.score,
        "verdict": cause.verdict,
        "instead": outcome and outcome.instead,
        "effect_with_repeats": cause.effect_with_repeats,
        "answer_word": outcome and finding.text.strip(),
        "chance_before": outcome and outcome.before,
        "chance_after": outcome and outcome.after,
        "near_tie": outcome and outcome.near_tie,
        "explanation": sentences.explanation(finding, cause),
        "answer_without": cause.answer_without,
        "grammar": cause.grammar,
        "method": finding.why.method,
    }


def finding_tables(finding: Finding) -> list[Table]:
    lines = [sentences.claim(finding), sentences.proof(finding), sentences.aside(finding)]
    if runners_up := finding.why.runners_up:
        listed = (f"{sentences.runner_up_name(each)} {chance(each.chance)}" for each in runners_up)
        lines.append(f"The likeliest here: {', '.join(listed)}.")
    tables = [Table(sentences.title(finding), text="\n".join(filter(None, lines)))]
    measured = sorted((s for s in finding.sentences if s.outcome), key=lambda s: -abs(s.score or 0))
    shown = [each for at, each in enumerate(measured) if at < _ROWS / 2 or each.role == "system"]
    if shown:
        tables.append(_causes_table(finding, "sentence", shown))
    if finding.listed:
        tables.append(_causes_table(finding, "word", list(finding.listed[:_ROWS]), _notes(finding)))
    instructions = [
        each for each in shown if each.role == "system" and each.answer_without is not None
    ]
    if instructions and finding.why.instructions:
        lines, ratings = [], rule_ratings(finding)
        for each in instructions:
            lines.append(sentences.explanation(finding, each))
            if rating := ratings.get(each.span):
                lines[-1] += f" As a rule ({rating.rule.check}), it is {rating.label}."
        tables.append(Table("Without each instruction", text="\n".join(lines)))
    return tables


def _causes_table(
    finding: Finding, kind: str, causes: list[Cause], notes: tuple[str, ...] = ()
) -> Table:
    def name(cause: Cause) -> str:
        text = shorten(
            cause.part.name.removeprefix("the ") or label(cause.text),
            32 if kind == "sentence" else 28,
        )
        count = f" ×{cause.mentions}" if cause.mentions > 1 else ""
        return f"({text})" if cause.grammar else text + count

    def bar(cause: Cause) -> BarCell:
        side = "" if cause.verdict == "unclear" else "for" if cause.bar >= 0 else "against"
        return BarCell(side, cause.bar / 2, 1)

    columns = {
        kind: [name(each) for each in causes],
        "pushes": [bar(each) for each in causes],
        sentences.chances_heading(finding): [sentences.chances(finding, each) for each in causes],
        "verdict": [sentences.verdict_text(each) for each in causes],
    }
    return Table("", tuple(columns), tuple(zip(*columns.values(), strict=True)), notes)


def _notes(finding: Finding) -> tuple[str, ...]:
    shown, count = finding.listed[:_ROWS], f"{sentences.progress(finding)}."
    notes = {
        count: True,
        "--check all reruns every word.": finding.checked < len(finding.words) - 1,
        "Grammar words are in brackets.": any(each.grammar for each in shown),
        "×2 means that both mentions went together.": any(each.mentions > 1 for each in shown),
    }
    return " ".join(note for note, applies in notes.items() if applies), sentences.method_note(
        finding
    )


def _source_json(finding: Finding) -> Json | None:
    source = finding.source
    if source is None or source.sentence is None:
        return {"kind": source.kind} if source else None
    sentence = source.sentence
    return {
        "kind": "prompt",
        **sentence.span._asdict(),
        "text": sentence.text,
        "place": sentences.place(finding.conversation, sentence.span),
        "repeat": source.kind == "repeat",
    }


def _decisions_json(finding: Finding) -> list[Json]:
    index = {word.span: at for at, word in enumerate(finding.words)}

    def decision(tokens: tuple[int, ...], causes: list[Cause]) -> Json:
        """A phrase is given by its words, the strongest first."""
        words = [
            word
            for cause in causes
            for word in sorted(finding.words_in(cause), key=lambda w: (w.grammar, -(w.score or 0)))
        ]
        return {
            "tokens": list(tokens),
            "text": "".join(finding.run.answer_tokens[at].text for at in tokens),
            "words": [index[word.span] for word in words][:4],
        }

    return [
        decision(finding.subject.tokens, list(finding.leads)),
        *(
            decision(w.tokens, [link.cause for link in finding.causes_of(w)])
            for w in finding.decisions
        ),
    ]
