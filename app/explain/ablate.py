"""Running edits: the run's answer is read again after each and, if asked, written afresh.

Every result is kept on the run, so that no edit is run twice, whichever question asks for it.
"""

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np

from heedmap.arrays import Floats, Ints
from heedmap.engine.experiments import Base, rerun, rerun_writes
from heedmap.engine.generation import TOP_CHOICES
from heedmap.engine.sampling import GREEDY
from heedmap.errors import InputError
from heedmap.explain.edits import UNCHANGED, Edit
from heedmap.explain.parts import tokens_of
from heedmap.ops.batch import Branch, Scores
from heedmap.ops.sites import Write, knock_outs
from heedmap.progress import SILENT, Reporter
from heedmap.runs.fresh import Answer, stream_answers
from heedmap.runs.measurement import Measurement, require, require_arrays
from heedmap.runs.model import Model
from heedmap.runs.run import Request, Run
from heedmap.text.chat import prompt_ids


@dataclass(frozen=True)
class Rival:
    """A text that the model could have written in place of the answer, from this token on."""

    token: int
    text: str | int  # or one token's id


@dataclass(frozen=True, eq=False)
class Held:
    """The run's own answer, read after an edit: its first tokens, with NaN where not scored."""

    kl: Floats  # [answer token]: KL(unchanged ‖ edited), in nats
    logprobs: Floats  # [answer token]
    log_odds: Floats  # [answer token]: exact even where the chance rounds to 1
    top_ids: Ints  # [answer token, guess]
    top_logprobs: Floats

    def covers(self, tokens: Sequence[int]) -> bool:
        return max(tokens) < len(self.kl) and not np.isnan(self.logprobs[list(tokens)]).any()


@dataclass(frozen=True, eq=False)
class Ablation:
    """All that is known of one edit."""

    edit: Edit
    held: Held | None = None
    rivals: tuple[tuple[Rival, float], ...] = ()  # each with its whole text's log-probability
    fresh: Answer | None = None  # what the model writes after the edit, with nothing held

    def rival(self, rival: Rival) -> float | None:
        return dict(self.rivals).get(rival)

    def with_rival(self, rival: Rival, logprob: float | np.floating) -> Self:
        return replace(self, rivals=tuple(({rival: float(logprob)} | dict(self.rivals)).items()))


@dataclass(frozen=True, eq=False)
class Ablations:
    items: tuple[Ablation, ...] = ()

    @cached_property
    def _by_edit(self) -> dict[Edit, Ablation]:
        return {each.edit: each for each in self.items}

    def __getitem__(self, edit: Edit) -> Ablation:
        return self._by_edit.get(edit) or Ablation(edit)

    @property
    def controls(self) -> list[Ablation]:
        return [each for each in self.items if each.edit.kind == "control" and each.held]

    def updated(self, changed: Iterable[Ablation]) -> Self:
        return type(self)(tuple((self._by_edit | {each.edit: each for each in changed}).values()))

    def validate(self, run: Run) -> None:
        lengths = dict(enumerate(len(each.content) for each in run.request.conversation.messages))
        for each in self.items:
            inside = (
                0 <= start <= end <= lengths.get(at, -1) for at, start, end in each.edit.spans
            )
            require(all(inside), "an edit does not lie inside its prompt")
            if held := each.held:
                shape = [min(held.kl.size, len(run.predictions))]
                require_arrays(shape, True, kl=held.kl, logprobs=held.logprobs, odds=held.log_odds)
                guesses = [*shape, *held.top_ids.shape[-1:]]
                require_arrays(guesses, top_ids=held.top_ids, top_logprobs=held.top_logprobs)
            if fresh := each.fresh:
                inside = (0 <= t.start <= t.end <= len(fresh.text) for t in fresh.tokens)
                require(all(inside), "a token lies outside its answer")


@dataclass(frozen=True)
class _Cache(Measurement[Ablations]):
    """Where a run keeps its ablations."""

    name = "ablations"
    result_type = Ablations

    def validate(self, run: Run, result: Ablations) -> None:
        result.validate(run)


ABLATIONS = _Cache()


def ablations(run: Run) -> Ablations:
    return run.result(ABLATIONS) or Ablations()


def ablate(
    model: Model,
    run: Run,
    edits: Iterable[Edit],
    reporter: Reporter,
    label: str,
    tokens: Sequence[int] = (),
    rival: Rival | None = None,
    fresh: int = 0,
) -> Generator[Run, None, Run]:
    """The run again, as each batch of results joins `ablations(run)`. The fullest is returned.

    The answer is held and scored as far as the last of `tokens`, and `rival` is scored in its
    place. With `fresh`, the model also writes up to that many tokens of its own. An edit that
    leaves nothing to read, or no room for the answer, gets no result.
    """
    job = _Job(model, run, reporter, label)
    job.take(edits)
    yield job.run
    if tokens:
        yield from job.hold(tokens, rival)
    if rival:
        yield from job.score(rival)
    if fresh:
        yield from job.write(min(fresh, run.request.max_tokens))
    return job.run


def estimate_reruns(model: Model, run: Run, count: int, shared: float, tokens: int = 0) -> float:
    """Seconds for reruns that each share this much of the typed tokens, and hold `tokens`."""
    typed = [index for index, token in enumerate(run.tokens) if token.role == "prompt"] or [0]
    start, tokens = typed[int(shared * (len(typed) - 1))], tokens or len(run.predictions)
    branch = Branch(run.base.inputs[start : run.prompt_length + tokens], start)
    return count * model.estimate_seconds([branch], tokens)


def estimate_fresh(model: Model, run: Run, count: int, tokens: int = 0) -> float:
    """Seconds for fresh answers of this length, which share each pass over the weights."""
    tokens = tokens or len(run.predictions)
    if not count:
        return 0
    return estimate_reruns(model, run, count, 0.5, 1) + model.engine.costs.decoding_seconds(
        tokens, count
    )


def edited_request(run: Run, edit: Edit) -> Request:
    heads = frozenset(edit.heads) if edit.kind == "heads" else run.request.heads_off
    conversation = edit.apply(run.request.conversation)
    return replace(run.request, conversation=conversation, answer=None, heads_off=heads)


@dataclass
class _Job:
    model: Model
    run: Run
    reporter: Reporter
    label: str
    # Edits that come to the same thing, such as deleting either of two equal neighbours.
    alike: dict[Edit, list[Edit]] = field(default_factory=dict)

    def take(self, edits: Iterable[Edit]) -> None:
        known = {self._outcome(each.edit): each for each in ablations(self.run).items}
        groups: dict[Hashable, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            self.reporter.check()
            groups.setdefault(self._outcome(edit), []).append(edit)
        self.alike = {group[0]: group for group in groups.values()}
        cache = ablations(self.run)
        borrowed = [
            replace(known[outcome], edit=edit)
            for outcome, group in groups.items()
            for edit in group
            if outcome in known and not (cache[edit].held or cache[edit].fresh)
        ]
        self.run = self.run.with_result(ABLATIONS, cache.updated(borrowed))

    def hold(self, tokens: Sequence[int], rival: Rival | None) -> Iterator[Run]:
        """A rival of one token is scored in the same pass."""
        cache, answer = ablations(self.run), self.run.base.answer[: max(tokens) + 1]
        ids = self._ids(rival) if rival and rival.token < len(answer) else ()
        missing = [e for e in self.alike if not (held := cache[e].held) or not held.covers(tokens)]
        for edits, first, scores in self._read(missing, answer, 0, ids if len(ids) == 1 else ()):
            found = [replace(cache[e], held=_held(scores, at, first)) for at, e in enumerate(edits)]
            if rival and len(ids) == 1:
                logprobs = scores.rival_logprob[:, rival.token - first]
                found = [a.with_rival(rival, p) for a, p in zip(found, logprobs, strict=True)]
            yield self._keep(found)

    def score(self, rival: Rival) -> Iterator[Run]:
        """A rival of one token is often among the guesses that are known already."""
        ids, cache = self._ids(rival), ablations(self.run)
        for each in (cache[edit] for edit in self.alike if len(ids) == 1):
            if each.held and each.held.covers([rival.token]):
                guesses = each.held.top_ids[rival.token] == ids[0]
                self._keep(
                    each.with_rival(rival, p) for p in each.held.top_logprobs[rival.token][guesses]
                )
        cache, answer = ablations(self.run), self.run.base.answer[: rival.token] + ids
        yield self.run
        waiting = [edit for edit in self.alike if cache[edit].rival(rival) is None]
        for edits, first, scores in self._read(waiting, answer, rival.token):
            totals = zip(edits, scores.logprob[:, rival.token - first :].sum(axis=1), strict=True)
            yield self._keep(cache[edit].with_rival(rival, total) for edit, total in totals)

    def write(self, limit: int) -> Iterator[Run]:
        run, cache = self.run, ablations(self.run)
        waiting = [
            edit
            for edit in self.alike
            if edit.kind != "mask" and not edit.echoes and not _is_whole(cache[edit].fresh, limit)
        ]
        if same := [edit for edit in waiting if _keeps_answer(run, cache[edit])]:
            own = Answer.of(run)
            yield self._keep(replace(cache[edit], fresh=own) for edit in same)
        waiting = [edit for edit in waiting if edit not in same]
        requests = [replace(edited_request(run, edit), max_tokens=limit) for edit in waiting]
        quiet, draft = replace(self.reporter, notice=SILENT.notice), run.base.answer
        for index, answer in stream_answers(
            self.model, requests, quiet, draft=draft, label=self.label
        ):
            yield self._keep([replace(cache[waiting[index]], fresh=answer)])

    def _outcome(self, edit: Edit) -> Hashable:
        masked = edit.spans if edit.kind == "mask" else ()
        return edited_request(self.run, edit), masked, edit.echoes, edit.name

    def _ids(self, rival: Rival) -> tuple[int, ...]:
        text = rival.text
        return self.model.tokenizer.encode_answer(text) if isinstance(text, str) else (text,)

    def _keep(self, found: Iterable[Ablation]) -> Run:
        changed = [replace(each, edit=edit) for each in found for edit in self.alike[each.edit]]
        if changed:
            self.run = self.run.with_result(ABLATIONS, ablations(self.run).updated(changed))
        return self.run

    def _read(
        self,
        edits: Iterable[Edit],
        answer: tuple[int, ...],
        first: int,
        rival: tuple[int, ...] = (),
    ) -> Iterator[tuple[Sequence[Edit], int, Scores]]:
        """Score `answer` after each edit, from token `first` on, or from after an edit's echoes."""
        run, engine, check = self.run, self.model.engine, self.reporter.check
        branches = {edit: b for edit in edits if (b := self._branch(edit, answer))}
        # A word near the start costs more than one near the end, so progress is counted in work.
        work = {edit: engine.costs.work(branch, len(answer)) for edit, branch in branches.items()}
        for edit in branches:  # A knock-out costs as much as the layers from its own upward.
            if write := self._write(edit):
                work[edit] -= work[edit] * write.layer // engine.config.layers
        done, total = 0, sum(work.values())
        echoed = max((first, *(token + 1 for edit in branches for token in edit.echoes)))

        def way(edit: Edit) -> str:
            return "head" if self._write(edit) else "echo" if edit.echoes else "branch"

        for how, group in groupby(sorted(branches, key=way), way):
            waiting, start = list(group), echoed if how == "echo" else first
            base = Base(run.base.prompt + answer[:start], answer[start:], run.base.heads_off)
            self.reporter.progress(self.label, done, total)
            rivals = rival * len(base.answer)
            batches: Iterator[Scores]
            if how == "head":  # The layers below the head are not computed again.
                waiting.sort(key=self._write_order)
                writes = list(filter(None, map(self._write, waiting)))
                batches = (
                    s for _, s in rerun_writes(engine, base, writes, check, rivals, TOP_CHOICES)
                )
            else:
                own = [branches[edit] for edit in waiting]
                batches = rerun(engine, base, own, check, rivals, TOP_CHOICES)
            for scores in batches:
                scored, waiting = waiting[: len(scores.kl)], waiting[len(scores.kl) :]
                done += sum(work[edit] for edit in scored)
                self.reporter.progress(self.label, done, total)
                yield scored, start, scores

    def _write(self, edit: Edit) -> Write | None:
        """For an edit that turns off just one more head."""
        more = set(edit.heads) - self.run.base.heads_off
        if len(more) != 1 or len(edit.heads) <= len(self.run.base.heads_off):
            return None
        ((layer, head),) = more
        return Write("z", layer, head=head)

    def _write_order(self, edit: Edit) -> list[tuple[int, int]]:
        return sorted(set(edit.heads) - self.run.base.heads_off)

    def _branch(self, edit: Edit, answer: tuple[int, ...]) -> Branch | None:
        self.reporter.check()
        run, base = self.run, replace(self.run.base, answer=answer)
        prompt = base.prompt
        if edit.kind not in ("none", "mask", "heads"):
            try:
                prompt = prompt_ids(self.model.tokenizer, edit.apply(run.request.conversation))
            except InputError:  # The chat template refuses it.
                return None
        # A control that the template trims away would score zero, and pull the noise floor down.
        if edit.kind == "control" and prompt == base.prompt:
            return None
        if not 0 < len(prompt) <= self.model.engine.config.token_limit - len(answer) + 1:
            return None
        if edit.kind == "heads":
            return Branch(base.inputs, 0, knock_outs(frozenset(edit.heads)))
        if edit.kind == "mask":
            return base.hiding(
                [*tokens_of(run, edit.spans), *(len(prompt) + t for t in edit.echoes)]
            )
        kept = tuple(token for at, token in enumerate(answer) if at not in edit.echoes)
        return replace(base, answer=kept).branch(prompt)


def _held(scores: Scores, branch: int, first: int) -> Held:
    def padded(array: np.ndarray, gap: float) -> np.ndarray:
        own = array[branch]
        return np.concatenate([np.full((first, *own.shape[1:]), gap, own.dtype), own])

    kl, logprobs, odds = (padded(a, np.nan) for a in (scores.kl, scores.logprob, scores.log_odds))
    return Held(kl, logprobs, odds, padded(scores.top_ids, 0), padded(scores.top_logprobs, 0))


def _is_whole(answer: Answer | None, limit: int) -> bool:
    if answer is None:
        return False
    return answer.stop != "max_tokens" or len(answer.tokens) - answer.reply_start >= limit


def _keeps_answer(run: Run, ablation: Ablation) -> bool:
    """Where each of its tokens stays the likeliest, the answer need not be written again."""
    if run.stop not in ("end", "max_tokens"):
        return False
    if ablation.edit == UNCHANGED:
        return True
    held, is_greedy = ablation.held, run.request.sampling == GREEDY
    return bool(is_greedy and held and tuple(held.top_ids[:, :1].ravel()) == run.base.answer)
