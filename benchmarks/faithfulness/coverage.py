"""Is the strongest of all deletions among those that `why` chooses to rerun?"""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.faithfulness.bench import Bench, share
from heedmap.explain.ablate import ablate
from heedmap.explain.verdict import Judge
from heedmap.progress import SILENT
from heedmap.runs.answering import last
from heedmap.text.conversation import Conversation


@dataclass(frozen=True)
class Covered:
    words: int
    strongest: str  # word
    word_checked: bool
    part_checked: bool  # of words and sentences alike


def measure(bench: Bench, prompts: Sequence[Conversation]) -> dict[str, str]:
    found = [
        each for each in bench.each(prompts, Covered, lambda p: _cover(bench, p)) if each.words
    ]
    return {
        "Words in a prompt": f"{min(e.words for e in found)} to {max(e.words for e in found)}",
        "The strongest deletion was checked": share(each.part_checked for each in found),
        "… of those of one word": share(each.word_checked for each in found),
    }


def _cover(bench: Bench, prompt: Conversation) -> Covered:
    finding = bench.why(bench.run(prompt))
    subject, words = finding.subject, [word for word in finding.words if not word.grammar]
    parts = [*words, *(finding.sentences if len(finding.sentences) > 1 else ())]
    edits = [part.alone for part in parts]
    reruns = ablate(bench.model, finding.run, edits, SILENT, "", subject.tokens, subject.rival)
    judge = Judge(last(reruns), subject)
    word, part = (
        max(some, key=lambda each: judge.effect(each.alone) or 0, default=None)
        for some in (words, parts)
    )
    if not word or not part:
        return Covered(0, "", False, False)
    return Covered(len(finding.words), word.text, word.effect is not None, part.effect is not None)
