"""A conversation in which each word of the answer lights its causes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from heedmap.runs.run import Run
from heedmap.text.conversation import Spans
from heedmap.web.document import Dialogue, Turn

_ROLES = {"system": "System prompt", "tool": "Tool’s result"}


@dataclass(frozen=True)
class LitWord:
    start: int  # in the answer
    end: int
    says: str
    causes: Sequence[tuple[Spans, float]]  # each with its strength, from -1 to 1


def dialogue(
    run: Run, words: Sequence[LitWord], title: str = "", first: int = 0, hint: str = ""
) -> Dialogue:
    """The messages are cut wherever a cause begins or ends, so that causes may overlap."""
    conversation = run.request.conversation
    spans = {span for word in words for own, _ in word.causes for span in own}
    turns: list[Turn] = []
    parts: list[tuple[int, int, int]] = []
    for index, message in enumerate(conversation.messages):
        edges = {edge for span in spans if span.message == index for edge in span[1:]}
        pieces: list[tuple[str, int | None]] = []
        for start, end in pairwise(sorted({0, len(message.content), *edges})):
            pieces.append((message.content[start:end], len(parts)))
            parts.append((index, start, end))
        role = (
            "Prompt"
            if conversation.raw
            else _ROLES.get(message.role, message.role.replace("_", " ").capitalize())
        )
        turns.append(Turn(role, pieces))
    covered = {
        span: [
            number
            for number, (index, start, _) in enumerate(parts)
            if index == span.message and span.start <= start < span.end
        ]
        for span in spans
    }

    def lit(word: LitWord) -> list[tuple[int, float]]:
        """A word is drawn over the sentence that holds it."""
        longest_first = sorted(word.causes, key=lambda cause: cause[0][0].start - cause[0][0].end)
        strengths = {
            part: round(strength, 2)
            for own, strength in longest_first
            for span in own
            for part in covered[span]
        }
        return list(strengths.items())

    answer: list[tuple[str, int | None]] = []
    done = len(run.answer) - len(run.reply)
    for number, word in enumerate(words):
        answer += [
            (run.answer[done : word.start], None),
            (run.answer[word.start : word.end], number),
        ]
        done = word.end
    answer.append((run.answer[done:], None))
    data = [{"says": word.says, "lit": lit(word)} for word in words]
    return Dialogue(title, turns, Turn("Answer", answer), data, first, hint, run.reasoning)
