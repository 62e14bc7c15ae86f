"""What a `Why` means: each word's score and verdict, and the answer's decisions. No model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import copysign

import numpy as np

from heedmap.explain.why.answer_words import AnswerWord, answer_words, subjects_of
from heedmap.explain.why.decisions import Decision, Link, find_decisions, link_words
from heedmap.explain.why.result import Ablation, PromptWord, Why
from heedmap.explain.why.scores import score_words
from heedmap.explain.why.verdicts import VERDICTS, Changes, is_close_call, judge
from heedmap.runs.results import Verdict
from heedmap.runs.run import Run


@dataclass(frozen=True)
class Outcome:
    """What a rerun without a word did to the answer word that it moved most."""

    edit: Ablation
    subject: AnswerWord
    before: float  # chances; with a rival, the answer's share of the two
    after: float
    verdict: Verdict
    token: int  # the subject's first token that loses its place, or else its first
    instead: str | None  # the token that wins there
    replacement: str | None  # that token as a whole word, where it was written out
    tips_near_tie: bool
    changes_choice: bool  # the likeliest token there is no longer the same


@dataclass(frozen=True)
class WordFinding:
    index: int  # among all the words
    word: PromptWord
    score: float  # positive pushes for the answer
    strength: float  # the score from −1 to 1, for tints and bars
    effect: float | None  # None until it is rerun
    effect_with_repeats: float | None
    outcome: Outcome | None  # of it alone or, if its repeats cover for it, of them all

    @property
    def verdict(self) -> Verdict | None:
        return self.outcome.verdict if self.outcome else None


class Finding:
    """The scores, verdicts and decisions in a `Why`.

    Each part is worked out when it is first read, so keep one for as long as its `Why`.
    """

    def __init__(self, run: Run, why: Why) -> None:
        self.run, self.why = run, why
        self.tokens = why.tokens
        self.margin = float(why.reruns.margins[0])
        self.answer_words = answer_words(run, why.cut_off)
        self.subjects = subjects_of(run, self.answer_words, self._subject_tokens())
        edits = why.reruns.edits
        self._controls = [row for row, edit in enumerate(edits) if edit.control]
        self._alone = {e.words[0]: row for row, e in enumerate(edits) if e.mentions == 1}
        groups = [(row, edit) for row, edit in enumerate(edits) if edit.mentions > 1]
        # A rerun that hides some of the answer speaks only for the tokens that were asked about.
        self._in_prompt = {word: row for row, e in groups if not e.echoes for word in e.words}
        echoed = {word: row for row, e in groups if e.echoes for word in e.words}
        self._together = self._in_prompt | echoed
        self.checked = len(self._alone)

    @cached_property
    def subject(self) -> AnswerWord | None:
        """The one word that is asked about; None for a longer stretch of the answer."""
        chosen = set(self.tokens)
        touched = [word for word in self.answer_words if chosen.intersection(word.tokens)]
        if self.why.versus is None and (len(touched) or len(self.tokens)) > 1:
            return None
        return self.subjects[0]

    @property
    def is_of_whole_answer(self) -> bool:
        return self.why.versus is None and len(self.tokens) == len(self.run.predictions)

    @cached_property
    def words(self) -> tuple[WordFinding, ...]:
        """In the conversation's order."""
        why, margins = self.why, self.why.reruns.margins
        outcomes = {index: self._outcome_of(index) for index in self._alone}
        unclear = [index for index, outcome in outcomes.items() if outcome.verdict == "unclear"]
        scores = score_words(why, self._alone, self._together, () if self.subject else unclear)
        top = float(np.abs(scores).max(initial=0)) or 1.0

        def effect(row: int | None) -> float | None:
            return None if row is None else self.margin - float(margins[row])

        def strength(score: float, outcome: Outcome | None) -> float:
            """A clear rerun gives the side, so that a bar agrees with the chances beside it."""
            if self.subject and outcome and outcome.verdict != "unclear":
                return copysign(score / top, outcome.before - outcome.after)
            return score / top

        return tuple(
            WordFinding(
                index,
                word,
                score,
                strength(score, outcomes.get(index)),
                effect(self._alone.get(index)),
                effect(self._together.get(index)),
                outcomes.get(index),
            )
            for index, (word, score) in enumerate(zip(why.words, scores.tolist(), strict=True))
        )

    @cached_property
    def ranked(self) -> tuple[WordFinding, ...]:
        """By the size of their scores, for the answer or against it."""
        return tuple(sorted(self.words, key=lambda found: -abs(found.score)))

    @cached_property
    def listed(self) -> tuple[WordFinding, ...]:
        """`ranked`, for a short list: mentions that share one rerun's outcome stand once."""
        firsts: dict[Ablation | int, WordFinding] = {}
        for found in self.ranked:
            firsts.setdefault(found.outcome.edit if found.outcome else found.index, found)
        return tuple(firsts.values())

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The answer's words that the prompt decided, the most telling first."""
        return find_decisions(self.run, self.why.words, self.answer_words, self._links)

    def causes_of(self, word: AnswerWord) -> list[Link]:
        """Strongest first. Reruns made for any question serve every answer word."""
        return [link for link in self._links if link.effect_on.start == word.start]

    def decided_by(self, index: int) -> list[Link]:
        """The answer words that lose without this word of the prompt, strongest first."""
        return [link for link in self._links if link.cause == index]

    def outcome(self, link: Link) -> Outcome:
        column = self.answer_words.index(link.effect_on)
        return self._outcome(link.rerun, link.effect_on, self._every_change, column)

    def instead(self, index: int) -> str | None:
        """The token that wins without this one mention, if that is not the answer's."""
        return self._plainest(self._alone[index]).instead if index in self._alone else None

    def _subject_tokens(self) -> tuple[int, ...]:
        if self.why.versus is None:
            return self.tokens
        return (min(self.why.margin.tokens[0], len(self.run.predictions) - 1),)

    @cached_property
    def _links(self) -> list[Link]:
        return link_words(
            self.why.words, self.answer_words, self._every_change, self._alone, self._in_prompt
        )

    @cached_property
    def _every_change(self) -> Changes:
        return self._changes_of(self.answer_words)

    @cached_property
    def _subject_changes(self) -> Changes:
        if self.why.versus is None:
            return self._changes_of(self.subjects)
        log_shares = -np.logaddexp(0, -self.why.reruns.margins)
        return judge(log_shares[:, None], self._controls)

    def _changes_of(self, words: Sequence[AnswerWord]) -> Changes:
        logprobs = self.why.reruns.logprobs
        members = np.zeros((logprobs.shape[1], len(words)), np.float32)
        for column, word in enumerate(words):
            members[list(word.tokens), column] = 1
        return judge(logprobs @ members, self._controls)

    def _outcome_of(self, index: int) -> Outcome:
        changes = self._subject_changes
        rows = [self._alone[index], *([self._together[index]] if index in self._together else [])]
        # Of equal verdicts the first is taken, so repeats speak only where they cover for it.
        return self._plainest(max(rows, key=lambda row: changes.levels[row].max()))

    def _plainest(self, row: int) -> Outcome:
        changes = self._subject_changes
        column = int(np.lexsort((np.abs(changes.sizes[row]), changes.levels[row]))[-1])
        return self._outcome(row, self.subjects[column], changes, column)

    def _outcome(self, row: int, subject: AnswerWord, changes: Changes, column: int) -> Outcome:
        reruns, answer = self.why.reruns, self.run.answer_tokens
        edit, winners = reruns.edits[row], reruns.top_ids[row, :, 0]
        lost = [token for token in subject.tokens if winners[token] != answer[token].id]
        token = (lost or subject.tokens)[0]
        verdict = VERDICTS[changes.levels[row, column]]
        choice = self.run.predictions[token].choice
        flips = bool(lost) and choice.top_ids[0] == choice.id
        written = (r.text for r in self.why.replacements if (r.edit, r.token) == (edit, token))
        return Outcome(
            edit,
            subject,
            float(changes.before[column]),
            float(changes.after[row, column]),
            verdict,
            token,
            self.why.spellings[int(winners[token])] if lost else None,
            next(written, None),
            flips and verdict != "strong" and is_close_call(choice.top_logprobs),
            bool(lost) and winners[token] != choice.top_ids[0],
        )
