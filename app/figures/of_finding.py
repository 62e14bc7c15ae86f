"""How a finding is drawn: tints and ribbons on the conversation, and its list of causes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from heedmap.explain.causes import Cause, Link
from heedmap.explain.finding import Finding
from heedmap.figures.bars import Bar, Bars
from heedmap.figures.prose import Tint
from heedmap.report import sentences
from heedmap.report.finding import rule_ratings
from heedmap.text.conversation import Span
from heedmap.text.wording import counted, label, shorten, signed

Stretch = tuple[int, int]  # code points
_FAINTEST_TINT = 0.06
_SENTENCE_TINT = 0.2
_FEW_WORDS = 4
_LEAST_TOP = 0.3  # of a full bar, so that a prompt of weak words never looks strong
_CONFIDENCE = {"strong": 1.0, "weak": 0.7, "unclear": 0.0, None: 0.7}


class Attribution(NamedTuple):
    """How much a part of the prompt counts for, or against, a part of the answer."""

    cause: Span
    strength: float  # -1 to 1
    effect: Stretch | None = None  # a ribbon runs to it; without one, the cause is only tinted


def tints(attributions: Sequence[Attribution], message: int) -> list[Tint]:
    strengths = {each.cause: each.strength for each in attributions}
    return [
        Tint(*span[1:], abs(strength), "steering" if strength > 0 else "against")
        for span, strength in strengths.items()
        if span.message == message and abs(strength) >= _FAINTEST_TINT
    ]


def point_stretch(finding: Finding) -> Stretch | None:
    """Where in the answer the point lies, without its leading space."""
    if not finding.has_point:
        return None
    first, last = (finding.run.answer_tokens[finding.subject.point[at]] for at in (0, -1))
    text = finding.run.answer[first.start : last.end]
    return last.end - len(text.lstrip() or text), last.end


def attributions_of(finding: Finding) -> list[Attribution]:
    """The source's sentence lies faintly under its words. Only named causes get a ribbon."""
    source, point = finding.source and finding.source.sentence, point_stretch(finding)
    found = [Attribution(source.span, _SENTENCE_TINT)] if source and not source.asks else []
    # Words are tinted against each other, since a sentence's bar often dwarfs them all.
    top = max([_LEAST_TOP, *(abs(each.bar) for each in finding.listed if not each.grammar)])
    for cause in finding.listed:
        share = max(-1, min(cause.bar / top, 1))
        strength = share * _CONFIDENCE[cause.verdict] * (0.3 if cause.grammar else 1)
        found += [Attribution(span, strength) for span in cause.edit.spans]
    words = [lead for lead in finding.leads if lead.kind != "sentence"] or finding.leads[:1]
    strengths = (_SENTENCE_TINT * 2 if e.kind == "sentence" else e.bar / top for e in words)
    pairs = zip(words, strengths, strict=True)
    return [*found, *(Attribution(lead.span, min(max(s, 0.4), 1), point) for lead, s in pairs)]


def attributions_along(links: Sequence[Link]) -> list[Attribution]:
    return [
        Attribution(each.cause.span, each.share, (each.word.start, each.word.end)) for each in links
    ]


@dataclass(frozen=True, eq=False)
class Row:
    """One line of the list of causes."""

    bar: Bar
    cause: Cause | None = None  # none for a line that offers more words
    words: Sequence["Row"] = ()  # under a sentence
    stands_for: Span | None = None  # the sentence whose other words it offers


def cause_rows(finding: Finding) -> list[Row]:
    """Sentences, strongest first, each over its words. A prompt of one sentence has words only."""
    if len(finding.sentences) == 1:
        return _word_rows(finding, finding.sentences[0], 0)
    ranked = sorted(finding.sentences, key=lambda each: (not each.outcome, -abs(each.score or 0)))
    speakers = len(finding.conversation.messages) > 1
    ratings = rule_ratings(finding)

    def note(sentence: Cause) -> str:
        if rating := ratings.get(sentence.span):
            return f"rule: {rating.label}"
        return sentences.speaker(finding.run, sentence.span.message) * speakers

    return [Row(cause_bar(finding, s, note(s)), s, _word_rows(finding, s, 1)) for s in ranked]


def first_opened(finding: Finding) -> set[Span]:
    """The sentences that hold what the headline names."""
    source = finding.source and finding.source.sentence
    holding = (finding.sentence_of(each) for each in (finding.lead, source) if each)
    return {each.span for each in holding if each}


def unfolded(
    rows: Sequence[Row], opened: Collection[Span], whole: Collection[Span] = ()
) -> Iterator[Row]:
    """An opened sentence shows the few words that matter, unless it is among the `whole` ones."""
    for row in rows:
        if not (row.words and row.cause):
            yield row
            continue
        span = row.cause.span
        yield replace(row, bar=replace(row.bar, opened=span in opened))
        if span not in opened:
            continue
        few = [word for word in row.words if not word.bar.faint][:_FEW_WORDS]
        if span in whole or len(row.words) - len(few) < 2:
            yield from row.words
        else:
            more = Bar("Its other words…" if few else "Its words…", None, faint=True, depth=1)
            yield from (*few, Row(more, stands_for=span))


def cause_bars(finding: Finding, rows: Sequence[Row], detailed: bool = False) -> Bars:
    name = "sentence or word" if len(finding.sentences) > 1 else "word"
    how = "when masked" if finding.why.method == "hide" else "without it"
    headings = name, "pushes for", f"chance {how}", "verdict", "log-odds"
    bars = [row.bar if detailed else replace(row.bar, cells=row.bar.cells[:1]) for row in rows]
    return Bars(bars, headings=headings[: None if detailed else 3], top=1)


def cause_bar(finding: Finding, cause: Cause, note: str = "", depth: int = 0) -> Bar:
    name = cause.part.name or label(shorten(" ".join(cause.text.split()) or cause.text, 120))
    name += f" ×{cause.mentions}" if cause.mentions > 1 else ""
    if cause.score is None:
        return Bar(name, None, ("not checked",), True, note, depth)
    cells = sentences.chances(finding, cause), sentences.verdict_text(cause), signed(cause.score)
    return Bar(name, cause.bar, cells, cause.grammar or cause.verdict == "unclear", note, depth)


def _word_rows(finding: Finding, sentence: Cause, depth: int) -> list[Row]:
    """Grammar words come last. A phrase stands for its words, and a repeated word stands once."""
    words, phrases = finding.words_in(sentence), list(filter(sentence.holds, finding.phrases))
    free = (w for w in words if w.outcome and not any(phrase.holds(w) for phrase in phrases))
    causes = [*phrases, *{each.edit: each for each in reversed(list(free))}.values()]
    causes.sort(key=lambda each: (each.grammar, -abs(each.score or 0)))
    rows = [Row(cause_bar(finding, each, depth=depth), each) for each in causes]
    left = [word for word in words if not word.outcome]
    if not all(word.grammar for word in left) and len(finding.words) > 1:
        text = f"Check {counted(len(left), 'more word' if rows else 'word')}…"
        rows.append(Row(Bar(text, None, faint=True, depth=depth), stands_for=sentence.span))
    return rows
