"""Looking into a model while it learns: a sample of its writing, and its heads on a fixed probe."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from heedmap.arrays import Floats
from heedmap.engine.backends import load_engine
from heedmap.engine.engine import Engine
from heedmap.engine.generation import generate, read_answer
from heedmap.engine.sampling import GREEDY, Sampling
from heedmap.errors import Cancelled, Check
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.config import Head
from heedmap.model.folder import WEIGHTS
from heedmap.progress import SILENT, Reporter
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.history import History, history_of
from heedmap.training.induction_score import induction_scores
from heedmap.training.loop import Training, TrainingStatus
from heedmap.training.probe import Probe, make_probe

LEAST_INDUCTION = 0.15
"""The score from which a head counts as an induction head."""
_SAMPLE_CHARACTERS = 200
_LOOKING_SHARE = 0.12  # of the time, for looks between snapshots
_FRAME_SECONDS = 0.1


@dataclass(frozen=True)
class KnockOuts:
    """What the lesson's induction heads are worth: the right letter's mean chance on the probe."""

    heads: tuple[Head, ...]  # the best first
    intact: float
    without_best: float
    without_all: float


@dataclass(frozen=True, eq=False)
class Observation:
    step: int
    sample: str  # how the model goes on from the probe's opening
    maps: Floats  # [layer, head, query, key]
    induction: Floats  # [layer, head]
    folder: Path | None  # a model folder with exactly these weights
    knock_outs: KnockOuts | None = None  # in the lesson, once it has an induction head

    @property
    def previous_token(self) -> Floats:
        """[layer, head]: the mean weight on the token just before."""
        return np.asarray(np.diagonal(self.maps, -1, 2, 3).mean(axis=-1))


@dataclass(frozen=True, eq=False)
class TrainingFrame:
    """All that the Train view draws."""

    history: History
    status: TrainingStatus
    probe: Probe
    observations: tuple[Observation, ...]  # of each snapshot, then the newest if it is not one


class TrainingMonitor:
    """Runs a training and describes it. `known` spares looking at snapshots a second time."""

    def __init__(self, training: Training, known: Sequence[Observation] = ()) -> None:
        self._training = training
        self._tokenizer = Tokenizer.from_folder(training.folder.path)
        self._probe = make_probe(training.folder, self._tokenizer)
        self._known: Mapping[Path | None, Observation] = {one.folder: one for one in known}
        self._snapshots: list[Observation] = []
        self._newest: Observation | None = None

    def catch_up(self, reporter: Reporter) -> TrainingFrame:
        """Look at the snapshots so far, and at the model as it is."""
        training = self._training
        steps = [step for step in training.snapshot_steps() if step <= training.position.step]
        for index, step in enumerate(steps):
            reporter.progress("Reading snapshots", index, len(steps))
            folder = training.folder.snapshot(step)
            if folder in self._known:
                self._snapshots.append(self._known[folder])
            elif (folder / WEIGHTS).exists():
                engine = load_engine(Checkpoint(folder), "numpy")
                self._snapshots.append(self._observe(engine, step, folder, reporter.check))
        return self._last_frame(reporter.check)

    def follow(self, reporter: Reporter) -> Iterator[TrainingFrame]:
        """Train until the end, or until `reporter` cancels: then too, a last frame comes."""
        training, marked = self._training, set(self._training.snapshot_steps())
        next_look = next_frame = 0.0
        try:
            for status in training.run(reporter):
                step, started = status.step, time.perf_counter()
                if step in marked or started >= next_look:
                    folder = training.folder.snapshot(step) if step in marked else None
                    self._newest = self._observe(training.engine(), step, folder, SILENT.check)
                    self._snapshots += [self._newest] if folder else []
                    next_look = started + (time.perf_counter() - started) / _LOOKING_SHARE
                if started >= next_frame:
                    next_frame = started + _FRAME_SECONDS
                    yield self._frame()
        except Cancelled:
            pass  # What was done is saved.
        except GeneratorExit:
            training.save()
            raise
        yield self._last_frame(SILENT.check)

    def _last_frame(self, check: Check) -> TrainingFrame:
        training, step = self._training, self._training.position.step
        if self._snapshots and self._snapshots[-1].step == step:
            self._newest = self._snapshots[-1]
        else:
            folder = training.folder.path if training.folder.holds_model else None
            self._newest = self._observe(training.engine(), step, folder, check)
        return self._frame()

    def _frame(self) -> TrainingFrame:
        seen = list(self._snapshots)
        if self._newest and self._newest not in seen:
            seen.append(self._newest)
        history = history_of(self._training)
        if self._training.recipe.lesson != "induction":
            best = tuple((one.step, float(one.previous_token.max())) for one in seen)
            history = replace(history, previous_token_scores=best)
        return TrainingFrame(history, self._training.status, self._probe, tuple(seen))

    def _observe(self, engine: Engine, step: int, folder: Path | None, check: Check) -> Observation:
        ids = self._probe.ids
        engine.hold(ids, frozenset(), check)
        activations, rows = engine.cache.activations(), np.arange(len(ids))
        maps = np.stack([activations.weights(layer, rows) for layer in range(engine.config.layers)])
        induction = induction_scores(engine, self._training.common_tokens, check)
        sample, knock_outs = self._write(engine, check), self._knock_out(engine, induction, check)
        return Observation(step, sample, maps, induction, folder, knock_outs)

    def _knock_out(self, engine: Engine, induction: Floats, check: Check) -> KnockOuts | None:
        """The heads share the work, so only all of them together show what they do."""
        probe = self._probe
        found = [
            (layer, head) for layer, head in np.argwhere(induction >= LEAST_INDUCTION).tolist()
        ]
        if not (probe.expected and found):
            return None
        heads = tuple(sorted(found, key=lambda head: -induction[head]))
        room = engine.config.token_limit - len(probe.opening_ids)
        right = self._tokenizer.encode(probe.expected)[:room]

        def chance(off: Sequence[Head]) -> float:
            choices = read_answer(engine, probe.opening_ids, right, frozenset(off), check)
            return float(np.exp([choice.logprob for choice in choices]).mean())

        return KnockOuts(heads, chance(()), chance(heads[:1]), chance(heads))

    def _write(self, engine: Engine, check: Check) -> str:
        """Greedy writing soon runs in circles, so prose is sampled, with fixed seeds."""
        probe, tokenizer, limit = self._probe, self._tokenizer, engine.config.token_limit
        is_prose = probe.opening.raw and probe.expected is None
        sampling = Sampling(temperature=0.7) if is_prose else GREEDY
        length = len(probe.expected) if probe.expected else _SAMPLE_CHARACTERS
        written: list[int] = []
        context, text = list(probe.opening_ids), ""
        while len(text) < length and len(written) < length:
            sampling = replace(sampling, seed=len(written))
            for step in generate(engine, context, length, tokenizer.end_ids, sampling, check=check):
                written.append(step.choice.id)
                text = tokenizer.decode_answer(written, final=False)[0]
                if step.choice.id in tokenizer.end_ids or len(text) >= length:
                    return text[:length]
            # The context is full, so the writing goes on from its second half.
            context = [*probe.opening_ids, *written][-(limit // 2) :]
        return text
