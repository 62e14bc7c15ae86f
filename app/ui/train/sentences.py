"""What the Train page says about a run, in a newcomer's words."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heedmap.arrays import Floats
from heedmap.model.config import Head
from heedmap.text.wording import chance, head_names, shorten, visible
from heedmap.training.history import History
from heedmap.training.watching import LEAST_INDUCTION, Observation, TrainingFrame

_FORMED = 0.7  # an induction score
_TELLING = 0.25  # of a head's attention
_CLEARLY = 0.1
_BY_HEART = 1.1  # times the lowest held-out loss
_TASK = (
    "Its text is random letters that repeat, like kqzmdwkqzmdw. To guess the next one, a head "
    "must find this letter earlier on, and read what came after it."
)


def leading_head(frame: TrainingFrame) -> Head:
    """The best induction head so far or, in a text that has none, the best reader of the token
    before.
    """
    seen = frame.observations
    leader = _leader([one.induction for one in seen], LEAST_INDUCTION)
    if frame.history.recipe.lesson != "induction":
        leader = leader or _leader([one.previous_token for one in seen], _TELLING)
    return leader or (len(seen[0].induction) - 1, 0)


def describe_run(
    texts: Sequence[Path], frame: TrainingFrame | None, seen: Observation | None
) -> tuple[str, str]:
    """A headline, and two lines under it. With no texts and no run, the lesson is meant."""
    if frame and seen:
        if frame.history.recipe.lesson == "induction":
            return _describe_lesson(seen)
        return _describe_text(frame.history, seen.step)
    if not texts:
        return "Watch a model learn to copy", _TASK
    others = f" and {len(texts) - 1:,} more" if len(texts) > 1 else ""
    return (
        f"Train a new model on {shorten(visible(texts[0].name), 32)}{others}",
        "It starts from random numbers, and learns by guessing what comes next. "
        "Any text will do, and a few hundred pages do well.",
    )


def what_to_watch(texts: Sequence[Path]) -> str:
    """A short run on prose grows no induction head, so none is promised for one."""
    sign = "a stripe well below the diagonal: a head that reads what came next last time"
    if texts:
        sign = "a line just below the diagonal: a head that reads the token before"
    return (
        "Each head’s attention will be drawn here, and change as the model learns.\n\n"
        f"Watch for {sign}."
    )


def describe_head(seen: Observation, head: Head) -> str:
    induction, previous = float(seen.induction[head]), float(seen.previous_token[head])
    if induction >= max(previous, LEAST_INDUCTION):
        return f"In a repeat, it gives {chance(induction)} to what came next last time."
    if previous >= _TELLING:
        return f"It gives {chance(previous)} of its attention to the token just before."
    return "It hardly reads the token just before, or what came next last time."


def _leader(scores: Sequence[Floats], least: float) -> Head | None:
    """It gives way only to a clearly better head, so that the map does not jump."""
    leader = None
    for score in scores:
        if score.max() > (score[leader] + _CLEARLY if leader else least):
            layer, head = np.unravel_index(score.argmax(), score.shape)
            leader = int(layer), int(head)
    return leader


def _describe_lesson(seen: Observation) -> tuple[str, str]:
    tried = seen.knock_outs
    if tried is None:
        return "No head has found the trick yet" if seen.step else "It knows nothing yet", _TASK
    formed, best = seen.induction.max() >= _FORMED, head_names(tried.heads[:1])
    guessed = f"The right letter gets {chance(tried.intact)}"
    if len(tried.heads) == 1:
        return (
            "An induction head has formed" if formed else "A head is learning to look back",
            f"Head {best} reads what followed this letter last time: the stripe in its map. "
            f"{guessed}, and {chance(tried.without_all)} with it off.",
        )
    count = len(tried.heads)
    return (
        f"{count} induction heads have formed" if formed else f"{count} heads learn to look back",
        f"Each reads what followed this letter last time. {guessed}; {chance(tried.without_best)} "
        f"with head {best} off, and {chance(tried.without_all)} with all off.",
    )


def _describe_text(history: History, step: int) -> tuple[str, str]:
    measured = [(loss, at) for at, loss in history.validation_losses if at <= step]
    if measured and measured[-1][0] > _BY_HEART * min(measured)[0]:
        return (
            "It is learning the text by heart",
            f"On the held-out tenth, which it never learns from, it did best at step "
            f"{min(measured)[1]:,}. More text would let it go on improving.",
        )
    return (
        f"Learning from {history.subject}",
        "It learns by guessing what comes next. A tenth of the text is held out: the loss on "
        "that shows how well it does on text that it has not seen.",
    )
