"""Reading the answer again without a word: the check on its estimated relevance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from heedmap.engine.experiments import Base, rerun
from heedmap.engine.generation import TOP_CHOICES
from heedmap.errors import Check
from heedmap.explain.why.answer_words import answer_words, is_grammar
from heedmap.explain.why.margin import Margin
from heedmap.explain.why.result import Ablation, PromptWord, Reruns
from heedmap.ops.batch import Branch, Scores
from heedmap.runs.controls import control_edits
from heedmap.runs.model import Model
from heedmap.runs.removals import Parts
from heedmap.runs.run import Run
from heedmap.text.chat import prompt_ids

_CONTROLS = 3  # the fewest that have a median


class Ablator:
    """Makes the edits of one run's prompt, and reruns them for one margin."""

    def __init__(self, model: Model, run: Run, margin: Margin, words: Sequence[PromptWord]) -> None:
        self._model, self._run, self._margin, self._words = model, run, margin, words
        self._base = margin.base(run)
        self._parts = Parts(run)
        self._controls = control_edits(model.tokenizer, run.request.conversation)
        self._mentions: dict[int, list[int]] = {}
        for index, word in enumerate(words):
            self._mentions.setdefault(word.group, []).append(index)
        # What the answer has already copied from the prompt covers for it as any repeat does.
        self._echoes: dict[str, list[tuple[int, ...]]] = {}
        for written in answer_words(run):
            if written.is_content and written.tokens[-1] < margin.tokens[0]:
                self._echoes.setdefault(written.text.casefold(), []).append(written.tokens)

    def controls(self) -> list[Ablation]:
        edits = (Ablation(control=name) for name in self._controls)
        return [edit for edit in edits if self.branch(edit)][-_CONTROLS:]

    def removals(self, index: int) -> list[Ablation]:
        """A word with its repeats, which may cover for it, and then alone.

        There are none if taking it away would leave nothing to read.
        """
        word = self._words[index]
        mentions = [index] if is_grammar(word.text) else self._mentions[word.group]
        echoes = tuple(self._echoes.get(word.text.casefold(), ()))
        every = replace(self._removal(tuple(mentions)), echoes=echoes)
        edits = dict.fromkeys([every, self._removal((index,))])
        return [edit for edit in edits if not edit.deleted or self.branch(edit)]

    def branch(self, edit: Ablation, base: Base | None = None) -> Branch | None:
        """None if the edited prompt is empty, or leaves the answer no room."""
        base = base or self._base
        spans = [self._words[index].span for index in edit.words]
        if edit.control is None and not edit.deleted:
            echoes = (len(base.prompt) + token for echo in edit.echoes for token in echo)
            return base.hiding([*self._parts.tokens(spans), *echoes])
        conversation = self._run.request.conversation
        edited = self._controls[edit.control] if edit.control else conversation.without(spans)
        ids = prompt_ids(self._model.tokenizer, edited)
        fits = 0 < len(ids) <= self._model.engine.config.token_limit - len(base.answer) + 1
        return base.branch(ids) if fits else None

    def seconds(self, edits: Sequence[Ablation]) -> float:
        branches = filter(None, map(self.branch, edits))
        return self._model.estimate_seconds(branches, len(self._base.answer))

    def unchanged(self, check: Check) -> Reruns:
        """The answer as it is. The engine holds its last residual, so no layer runs again."""
        engine, base = self._model.engine, self._base
        engine.hold(base.inputs, base.heads_off, check)
        start = engine.config.layers, engine.cache.residual(0, len(base.inputs))
        branch, rivals = base.branch(base.prompt), self._margin.rivals(base)
        (scores,) = rerun(engine, base, [branch], check, rivals, TOP_CHOICES, start)
        return self._kept([Ablation()], scores)

    def rerun(self, edits: Sequence[Ablation], check: Check) -> Iterator[Reruns]:
        """In order, a batch at a time."""
        branches = list(filter(None, map(self.branch, edits)))
        rivals, done = self._margin.rivals(self._base), 0
        for scores in rerun(self._model.engine, self._base, branches, check, rivals, TOP_CHOICES):
            batch = slice(done, done + len(scores.logprob))
            yield self._kept(edits[batch], scores)
            done = batch.stop

    def borrow(self, other: Reruns) -> Reruns:
        """The reruns that were made for another margin, and show this one too."""
        margin = self._margin
        if margin.sequel is not None:
            return other.only([])
        known = np.array([self._serves(edit) for edit in other.edits])
        if margin.rival is None:
            margins = other.log_odds[:, list(margin.tokens)].sum(axis=1)
        else:
            (token,) = margin.tokens
            is_rival = other.top_ids[:, token] == margin.rival
            margins = other.logprobs[:, token] - (other.top_logprobs[:, token] * is_rival).sum(1)
            known &= is_rival.any(axis=1)
        return replace(other, margins=margins).only(np.flatnonzero(known).tolist())

    def _serves(self, edit: Ablation) -> bool:
        if edit.echoes:
            return edit in self.removals(edit.words[0])
        return not edit.words or edit == self._removal(edit.words)

    def _removal(self, words: tuple[int, ...]) -> Ablation:
        """The prompt's last token writes the answer's first, so hiding cannot keep it from that."""
        tokens = self._parts.tokens(self._words[index].span for index in words)
        return Ablation(
            words, deleted=0 in self._margin.tokens and self._run.prompt_length - 1 in tokens
        )

    def _kept(self, edits: Sequence[Ablation], scores: Scores) -> Reruns:
        answer = slice(len(self._run.predictions))
        return Reruns(
            tuple(edits),
            self._margin.read(scores),
            scores.logprob[:, answer],
            scores.log_odds[:, answer],
            scores.top_ids[:, answer],
            scores.top_logprobs[:, answer],
        )
