"""What steering results mean: scores for chosen answer tokens, verdicts and plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import regex

from heedmap.runs.results import Removal, Verdict, noise_floor, strong_floors, verdict
from heedmap.runs.run import Run
from heedmap.text.wording import chance_change, label, quoted, shorten

PartKind = Literal["word", "group", "phrase", "sentence"]


@dataclass(frozen=True, eq=False)
class Ranked:
    removal: Removal
    kind: PartKind
    source: str  # what its conversation calls its message
    kl: float | None  # over the chosen answer tokens
    verdict: Verdict | None
    copied: bool
    escapes_hiding: bool

    @property
    def name(self) -> str:
        removal = self.removal
        count = f" ×{len(removal.spans)}" if len(removal.spans) > 1 else ""
        text = shorten(label(removal.text))
        return (f"“{text}”" if self.kind == "phrase" else text) + count

    @property
    def notes(self) -> list[str]:
        flags = {
            "copied": self.copied,
            "first token": self.removal.moves_sink,
            "last token": self.escapes_hiding,
            self.source: self.source != "prompt",
        }
        return [note for note, applies in flags.items() if applies]


@dataclass(frozen=True)
class Ranking:
    rows: tuple[Ranked, ...]  # strongest first, then those not measured in prompt order
    floor: float
    strong_from: float  # in nats, as the floor is

    @property
    def measured(self) -> tuple[Ranked, ...]:
        return tuple(row for row in self.rows if row.kl is not None)

    @property
    def strongest(self) -> float:
        return max((row.kl or 0 for row in self.rows), default=0)


def rank(run: Run, chosen: Sequence[int] = ()) -> Ranking:
    """Rank the removals, for the chosen answer tokens alone or for all of them."""
    steering = run.steering
    if steering is None:
        return Ranking((), 0, 0)
    tokens = list(chosen or range(len(run.predictions)))
    floor = noise_floor(steering.controls, tokens)
    strong_from = floor * strong_floors(steering.method, len(tokens))
    kinds: dict[PartKind, tuple[Removal, ...]] = {
        "word": steering.words,
        "group": steering.groups,
        "phrase": steering.phrases,
        "sentence": steering.sentences,
    }

    def ranked(kind: PartKind, removal: Removal) -> Ranked:
        source = run.request.conversation.source(removal.message)
        if removal.effect is None:
            return Ranked(removal, kind, source, None, None, False, False)
        kl = float(removal.effect.kl[tokens].sum())
        flags = is_copied(run, removal, tokens), escapes_hiding(run, removal)
        return Ranked(removal, kind, source, kl, verdict(kl, floor, strong_from), *flags)

    rows = [ranked(kind, removal) for kind, removals in kinds.items() for removal in removals]
    rows.sort(key=lambda row: 1 if row.kl is None else -row.kl)
    return Ranking(tuple(rows), floor, strong_from)


def escapes_hiding(run: Run, removal: Removal) -> bool:
    """A prompt's last token writes the answer's first, and cannot be hidden from itself."""
    last = run.tokens[run.prompt_length - 1]
    return run.hides_words and removal.overlaps(last.message, last.start, last.end)


def is_copied(run: Run, removal: Removal, tokens: Sequence[int]) -> bool:
    """Whether most of the effect lies where the answer repeats the removed text."""
    assert removal.effect
    if removal.text.casefold() not in run.answer.casefold():
        return False  # as below, without compiling a pattern for every word
    spaced = r"[\p{WB=ALetter}\p{WB=Numeric}]"
    edge = rf"(?!(?<={spaced}){spaced})"  # anywhere but inside a word
    pattern = f"{edge}{regex.escape(removal.text)}{edge}"
    places = [found.span() for found in regex.finditer(pattern, run.answer, regex.IGNORECASE)]
    answer = run.answer_tokens
    copies = [
        at for at in tokens if any(answer[at].start < b and a < answer[at].end for a, b in places)
    ]
    return bool(removal.effect.kl[copies].sum() > removal.effect.kl[list(tokens)].sum() / 2)


def explain(run: Run, removal: Removal, chosen: Sequence[int] = ()) -> str:
    """One sentence, about the answer token whose chance moves most."""
    name = quoted(removal.text)
    if removal.effect is None:
        if (
            run.request.conversation.raw
            and not run.request.conversation.without(removal.spans).text
        ):
            return f"Without {name} nothing is left to read, so it cannot be measured."
        return f"{name} was not measured alone."
    tokens = list(chosen or range(len(run.predictions)))
    before, after = np.exp(run.logprobs), np.exp(removal.effect.logprobs)
    at = tokens[int(np.abs(before - after)[tokens].argmax())]
    change = chance_change(float(before[at]), float(after[at]))
    subject = f"any {name}" if len(removal.spans) > 1 else name
    token = label(run.answer_tokens[at].text)
    sentence = f"Without {subject}, the chance of “{token}” {change}."
    if escapes_hiding(run, removal):
        return f"{sentence} The answer's first token sees it even when it is hidden."
    return sentence
