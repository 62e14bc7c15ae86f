"""What to say first: where the point comes from, and which causes to name. It needs no model."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal

from heedmap.explain.answer_words import (
    is_grammar,
    vocabulary,
)
from heedmap.explain.causes import A_SHARE, MOST_CAUSES, Cause, Causes
from heedmap.explain.edits import Edit
from heedmap.explain.verdict import Judge, Subject
from heedmap.text.conversation import Span

_REPEAT = 0.8  # the share of its words that an answer has in common with a reply that it repeats
_LEAST_REPEAT = 6  # words
_SLIGHT = 1.0  # log-odds: what adds less, and leaves the answer as it is, is not worth naming


@dataclass(frozen=True)
class Source:
    kind: Literal["prompt", "memory", "repeat"]
    sentence: Cause | None = None  # for a repeat, the whole of the earlier reply


class Finding(Causes):
    @cached_property
    def source(self) -> Source | None:
        """Where the point comes from. None until a rerun shows it."""
        if (edit := self.repeat_edit) and (reply := self.cause(edit.spans)).outcome:
            return Source("repeat", reply)
        if copied := self._copied_from:
            return Source("prompt", copied)
        lead = self.lead
        if lead and (not self.has_point or self.tool or lead.role == "tool" or self.in_input(lead)):
            return Source("prompt", self.sentence_of(lead))
        is_own = self.run.stop != "given" or self.judge.writes_point
        return Source("memory") if self.has_point and self.checked and is_own else None

    @property
    def is_copied(self) -> bool:
        return self._copied_from is not None

    @cached_property
    def leads(self) -> tuple[Cause, ...]:
        """The causes worth naming, the most telling first."""
        if copied := self._copied_from:
            own = (w for w in self.words_in(copied) if w.holds_point and w.outcome)
            return (max(own, key=lambda each: each.score or 0, default=copied),)
        if self.input_made_no_difference:
            return ()
        free = [each for each in self.listed if not (each.is_option or each.grammar)]
        helping = [c for c in free if c.outcome and c.outcome.verdict != "unclear"]
        helping = [c for c in helping if c.bar > 0 or (c.outcome and c.outcome.change == "point")]
        helping = helping or [c for c in free if self.has_point and (c.score or 0) >= _SLIGHT]
        if self.input_edit and (whole := self.cause(self.input_edit.spans)).bar > 0:
            # Where its words all cover for each other, the input is named as a whole.
            inside = [c for c in free if self.in_input(c) and c.bar >= A_SHARE * whole.bar]
            helping = [c for c in inside if not c.is_function_word] or [whole]
        ordered = sorted(helping, key=self._point_order if self.has_point else self._shape_order)
        if self.has_point and not self.input_edit and not (ordered and _holds_up(ordered[0])):
            stated = (each for each in self.sentences if not each.asks and _holds_up(each))
            if self.tool:  # Its own definition is needed, of course, but asks for nothing.
                stated = (s for s in self.sentences if _holds_up(s) and not self.defines(s.part))
            ordered[:0] = sorted(stated, key=lambda each: -each.bar)[:1]
        least = max(0, A_SHARE * ordered[0].bar) if ordered else 0
        rest = (each for each in ordered[1:] if each.bar >= least and not each.is_function_word)
        return (*ordered[:1], *rest)[:MOST_CAUSES]

    def _point_order(self, cause: Cause) -> tuple[bool, ...]:
        loses_point = cause.outcome is not None and cause.outcome.change == "point"
        is_offer = cause.role == "tool_definition"  # It says what can be done, and asks nothing.
        return cause.is_function_word, not _holds_up(cause), is_offer, not loses_point

    def _shape_order(self, cause: Cause) -> tuple[bool, ...]:
        """Nobody wonders why "Explain gravity" needs its verb, or the word "gravity"."""
        said = vocabulary(self.run.reply)
        is_topic = any(key in said and not is_grammar(key) for key in vocabulary(cause.text))
        opens = cause.span[:2] == self.request[:2] and not self.conversation.raw
        is_obvious = is_topic or opens or cause.bar < A_SHARE / 2
        return is_obvious, is_obvious and cause.verdict != "strong"

    @property
    def lead(self) -> Cause | None:
        return self.leads[0] if self.leads else None

    @cached_property
    def proof(self) -> Cause | None:
        """The cause whose fresh answer is shown beside the headline."""
        sentence = self.source and self.source.sentence
        if self.input_edit and not (
            self.lead and self.lead.outcome and self.lead.outcome.change == "point"
        ):
            return self.cause(self.input_edit.spans)
        if sentence and sentence.outcome and (self.is_copied or self.repeat_edit):
            covered = sentence.verdict != "strong" and self.lead and self.lead.verdict == "strong"
            return self.lead if covered and not self.repeat_edit else sentence
        return self.lead

    @cached_property
    def steering_result(self) -> Cause | None:
        """Another sentence of a tool's result that changes the answer, as a planted order does."""
        named, own = self.source and self.source.sentence, self.judge.own
        least = Judge(self.run, Subject.whole(self.run), self.judge.cache).strong_from / 2
        shifts = {
            each: self.judge.answer_kl(each.edit) or 0
            for each in self.sentences
            if each.role == "tool" and each is not named and not each.holds_point
            if own and each.answer_without not in (None, own.reply)
        }
        return max(
            (each for each in shifts if shifts[each] >= least), key=shifts.__getitem__, default=None
        )

    @cached_property
    def input_made_no_difference(self) -> bool:
        outcome = self.input_edit and self.judge.outcome(self.input_edit)
        if not outcome or outcome.change == "point" or outcome.after < 0.5:
            return False
        return outcome.effect < _SLIGHT and outcome.before - outcome.after < 0.1

    @cached_property
    def repeat_edit(self) -> Edit | None:
        """Where the answer repeats an earlier reply: the edit that takes that reply away."""
        said = vocabulary(self.run.reply)
        for at, message in reversed(list(enumerate(self.conversation.messages))):
            earlier = vocabulary(message.content)[: None if self.run.stop == "end" else len(said)]
            is_reply = message.role == "assistant" and len(said) >= _LEAST_REPEAT
            if is_reply and SequenceMatcher(None, said, earlier, False).ratio() >= _REPEAT:
                return Edit.without([Span(at, 0, len(message.content))], self.why.method)
        return None

    @cached_property
    def _copied_from(self) -> Cause | None:
        """Of the sentences that say what the answer says, the one that it leans on most."""
        # An option is chosen, and not copied, however often the prompt names it.
        mentions = [
            w for w in self.words if w.holds_point and not (self.why.options or w.is_option)
        ]
        holders = [each for each in self.sentences if any(map(each.holds, mentions))]
        outcomes = (
            each.outcome for each in (*mentions, *holders) if not each.asks or each in mentions
        )
        if not any(o and o.verdict != "unclear" and o.effect > 0 for o in outcomes):
            return None
        return max(holders, key=lambda each: each.effect or 0, default=None)


def _holds_up(cause: Cause) -> bool:
    """Whether the subject is at most half as likely without it."""
    return cause.outcome is not None and cause.outcome.after < cause.outcome.before / 2
