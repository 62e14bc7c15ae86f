"""How a finding is drawn: tints on the conversation, ribbons to the answer, and signed bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from heedmap.explain.answer_words import AnswerWord
from heedmap.explain.why import sentences
from heedmap.explain.why.decisions import MOST_CAUSES, Link
from heedmap.explain.why.finding import Finding, WordFinding
from heedmap.explain.why.result import PromptWord
from heedmap.figures.causes import CauseBar, CauseBars
from heedmap.figures.prose import Tint
from heedmap.text.conversation import Span
from heedmap.text.wording import label, quoted

_RERUN = "✓ rerun"
_FAINTEST_TINT = 0.04
_THINNEST_RIBBON = 0.05
# An estimate is paler than a rerun, and a change that a cosmetic edit could match is paler still.
_CONFIDENCE = {"strong": 1.0, "weak": 0.7, "unclear": 0.2, None: 0.5}


class Attribution(NamedTuple):
    """How much a word of the prompt counts for, or against, a word of the answer."""

    cause: Span
    strength: float  # -1 to 1
    effect: AnswerWord | None = None  # a ribbon runs to it; without one, the cause is only tinted


@dataclass(frozen=True)
class Attributions:
    all: Sequence[Attribution] = ()

    def tints(self, message: int) -> list[Tint]:
        strengths = {each.cause: each.strength for each in reversed(self.all)}
        return [
            Tint(*span[1:], abs(strength) ** 0.7, "steering" if strength > 0 else "against")
            for span, strength in strengths.items()
            if span.message == message and abs(strength) >= _FAINTEST_TINT
        ]

    @property
    def ribbons(self) -> list[tuple[Span, tuple[int, int], float]]:
        return [
            (cause, (effect.start, effect.end), strength)
            for cause, strength, effect in self.all
            if effect
        ]


_kept_attributions: WeakKeyDictionary[Finding, Attributions] = WeakKeyDictionary()


def attributions_of(finding: Finding) -> Attributions:
    """Every word's attribution.

    Kept for as long as the finding is, since every move of the pointer asks.
    """
    if finding not in _kept_attributions:
        _kept_attributions[finding] = _every_attribution(finding)
    return _kept_attributions[finding]


def _every_attribution(finding: Finding) -> Attributions:
    """Every word is tinted. Only a rerun earns a ribbon."""
    attributions, ribbons = [], 0
    for found in finding.ranked:
        strength = found.strength * _CONFIDENCE[found.verdict]
        tied = found.verdict in ("strong", "weak") and abs(strength) >= _THINNEST_RIBBON
        tied = tied and ribbons < MOST_CAUSES
        if tied:
            ribbons += 1
        attributions.append(
            Attribution(found.word.span, strength, finding.subject if tied else None)
        )
    return Attributions(attributions)


def attributions_along(finding: Finding, links: Sequence[Link]) -> Attributions:
    return Attributions(
        [
            Attribution(
                finding.why.words[link.cause].span,
                link.size * _CONFIDENCE[link.verdict],
                link.effect_on,
            )
            for link in links
        ]
    )


def cause_bars(finding: Finding, words: Sequence[WordFinding], detailed: bool = False) -> CauseBars:
    bars = [
        CauseBar(
            _name(found),
            _place(finding, found.word),
            found.strength,
            found.outcome is not None,
            (_chances(finding, found), *(_details(found) if detailed else [_basis(found)])),
            faint=found.verdict == "unclear",
        )
        for found in words
    ]
    others = ("verdict", "effect", "estimate") if detailed else ("",)
    chances = "chance without it" if detailed else sentences.chances_heading(finding)
    return CauseBars(bars, (chances, *others) if bars else ())


def link_bars(finding: Finding, links: Sequence[Link]) -> CauseBars:
    """The causes of one word of the answer, which need not be the one that was asked about."""
    causes = ((finding.why.words[link.cause], link) for link in links)
    bars = [
        CauseBar(
            label(word.text),
            _place(finding, word),
            link.size,
            True,
            (sentences.chances(finding.outcome(link)), _RERUN),
        )
        for word, link in causes
    ]
    return CauseBars(bars, ("chance without it", "") if bars else ())


def _place(finding: Finding, word: PromptWord) -> str:
    alone = len(finding.run.request.conversation.messages) == 1
    return "" if alone else sentences.speaker(finding.run, word.message)


def _name(found: WordFinding) -> str:
    mentions = found.outcome.edit.mentions if found.outcome else 1
    return label(found.word.text) + (f" ×{mentions}" if mentions > 1 else "")


def _chances(finding: Finding, found: WordFinding) -> str:
    if found.outcome is None:
        return ""
    whose = "" if finding.subject else f"{quoted(found.outcome.subject.text)}  "
    return whose + sentences.chances(found.outcome)


def _basis(found: WordFinding) -> str:
    return _RERUN if found.outcome else "estimate"


def _details(found: WordFinding) -> tuple[str, str, str]:
    effect = "" if found.effect is None else _signed(found.effect)
    return found.verdict or "not rerun", effect, _signed(found.word.relevance)


def _signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−")
