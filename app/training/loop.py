"""A training run: started or resumed, stepped, validated and saved."""

import math
import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace

from heedmap.arrays import Floats
from heedmap.engine.backends import BackendChoice, load_engine, open_trainer
from heedmap.engine.engine import Engine
from heedmap.engine.trainer import AdamW, NamedTensors
from heedmap.errors import Cancelled, DeviceError, HeedmapError, InputError
from heedmap.model.checkpoint import Tensors, read_folder_config
from heedmap.model.weights import count_weights
from heedmap.progress import SILENT, Reporter
from heedmap.training.base_model import reopen_base
from heedmap.training.checkpoints import (
    SavedState,
    TrainingProgress,
    load_newest,
    remove_old_checkpoints,
    save_checkpoint,
)
from heedmap.training.induction_score import induction_scores
from heedmap.training.new_model import FirstWeights
from heedmap.training.preparing import open_data, prepare, require_same_originals, start_anew
from heedmap.training.recipe import Recipe, named
from heedmap.training.room import require_room, smaller_run
from heedmap.training.run_folder import RunFolder
from heedmap.training.sampler import BatchSampler, unmarked
from heedmap.training.schedule import learning_rate

_VALIDATIONS = 10
_RECENT_STEPS = 10
_PROBE_TOKENS = 64


@dataclass(frozen=True)
class TrainingStatus:
    """Where a run stands. Speed and the time left are unknown until it has made a step."""

    step: int
    steps: int
    tokens: int
    loss: float | None  # the mean of the last ten steps, or of the last tenth if that is fewer
    validation_loss: float | None
    induction_score: float | None
    tokens_per_second: float | None
    seconds_left: float | None


class Training:
    """A training run. Made by `start` or `resume`. It holds its folder until `close`."""

    def __init__(
        self, folder: RunFolder, recipe: Recipe, backend: BackendChoice, reporter: Reporter
    ) -> None:
        self.folder, self.recipe = folder, recipe
        saved = load_newest(folder.state, reporter)
        if saved is None and folder.holds_model:
            raise InputError(f"{folder.path} has no checkpoint left. You can {start_anew(folder)}.")
        is_new = saved is None and not folder.data_file.exists()
        vet = partial(require_room, folder, recipe, backend, reporter)
        if is_new:
            prepare(folder, recipe, reporter, vet)
        self.data = open_data(folder, recipe)
        if saved and saved.position.binding != self.data.binding:
            raise InputError(
                f"The checkpoint in {folder.path} belongs to another recipe, tokenizer or data "
                f"than the files beside it. Restore them, or {start_anew(folder)}."
            )
        if not is_new:
            require_same_originals(folder, recipe, self.data.record, reporter)
            vet()
        self.config = read_folder_config(folder.path)
        weights = [source.weight for source in self.data.record.sources]
        self._sampler = BatchSampler(self.data.corpora, weights, recipe.seed, recipe.context)
        # More batches for a longer run, so that validation stays a small part of its time.
        held_out = self._sampler.held_out(recipe.rows * min(max(recipe.steps // 40, 2), 50))
        self._validation = self._sampler.batches(held_out, recipe.batch)
        if not held_out:
            reporter.notice("With fewer than ten conversations, none is held out for validation.")

        tensors = (
            NamedTensors(self.config, saved.trainer.weights) if saved else self._first(reporter)
        )
        optimiser = AdamW(beta2=0.98, weight_decay=recipe.weight_decay)
        self.trainer = open_trainer(tensors, backend, optimiser, reporter)
        self.position = TrainingProgress(binding=self.data.binding, drawn=(0,) * len(weights))
        self._losses = array("f")
        if saved:
            self.trainer.restore(saved.trainer)
            self.position, self._losses = saved.position, array("f", saved.losses.tolist())
            # A kill may have come just after the checkpoint, and before these.
            remove_old_checkpoints(folder.state)
            folder.write_model(saved.trainer.weights)
        self.saved_step = self.position.step
        if not saved and recipe.snapshots:
            self._take_snapshot()
        # Of this sitting alone: steps, their tokens and seconds, and all seconds since it began.
        self._steps = self._tokens = 0
        self._stepping = self._elapsed = 0.0

    @classmethod
    def start(
        cls, path: Path, recipe: Recipe, backend: BackendChoice, reporter: Reporter = SILENT
    ) -> Self:
        folder = RunFolder(path)
        folder.create(recipe)
        try:
            return cls(folder, recipe, backend, reporter)
        except Exception as error:
            if isinstance(error, Cancelled):
                folder.release()
            else:
                folder.discard()
            raise

    @classmethod
    def resume(cls, path: Path, backend: BackendChoice, reporter: Reporter = SILENT) -> Self:
        folder = RunFolder(path)
        recipe = folder.read_recipe()
        folder.reopen()
        try:
            return cls(folder, recipe, backend, reporter)
        except BaseException:
            folder.release()
            raise

    def close(self) -> None:
        self.folder.release()

    @property
    def finished(self) -> bool:
        return self.position.step >= self.recipe.steps

    @property
    def losses(self) -> Floats:
        return np.array(self._losses, np.float32)

    @property
    def status(self) -> TrainingStatus:
        position = self.position
        recent = self._losses[-min(max(position.step // 10, 1), _RECENT_STEPS) :]
        left = self.recipe.steps - position.step
        return TrainingStatus(
            position.step,
            self.recipe.steps,
            position.tokens,
            sum(recent) / len(recent) if recent else None,
            position.validation_losses[-1][1] if position.validation_losses else None,
            position.induction_scores[-1][1] if position.induction_scores else None,
            self._tokens / self._stepping if self._stepping else None,
            left * self._elapsed / self._steps if self._steps else None,
        )

    def run(self, reporter: Reporter = SILENT) -> Iterator[TrainingStatus]:
        """Step to the end. If the work is cancelled, what is done is saved first."""
        try:
            while not self.finished:
                started = time.perf_counter()
                self._step(reporter)
                self._after_step()
                yield self.status
                self._elapsed += time.perf_counter() - started
                self._steps += 1
        except Cancelled:
            self.save()
            raise
        except (DeviceError, MemoryError) as error:
            raise self._broken_off(error) from error

    def save(self) -> None:
        """Write a checkpoint, and then the model, unless this step has them."""
        if self.position.step == self.saved_step:
            return
        # An update can ruin a model whose last loss was sound. That one must replace no other.
        rows, _ = self._sampler.draw(self.position.drawn, self.recipe.batch)
        if not math.isfinite(self.trainer.loss(self._sampler.batches(rows, self.recipe.batch))):
            raise self._diverged("The loss", self.position.step)
        state = self.trainer.state()
        if not all(np.isfinite(tensor).all() for tensor in state.weights.values()):
            raise self._diverged("A weight", self.position.step)
        with self._writing():
            save_checkpoint(self.folder.state, SavedState(self.position, self.losses, state))
            self.folder.write_model(state.weights)
        self.saved_step = self.position.step

    def snapshot_steps(self) -> list[int]:
        """Those that get a snapshot: step 0, and `snapshots` more, evenly spread."""
        count, steps = self.recipe.snapshots, self.recipe.steps
        return sorted({index * steps // count for index in range(count + 1)}) if count else []

    def engine(self) -> Engine:
        """The model as it is now, on the CPU, to be looked at."""
        return load_engine(NamedTensors(self.config, self.trainer.weights()), "numpy")

    @property
    def weight_count(self) -> int:
        return count_weights(self.config)

    @cached_property
    def common_tokens(self) -> list[int]:
        """What the induction score's spans are made of."""
        counts = np.bincount(unmarked(np.array(self.data.corpora[0].tokens[: 2**17], np.int64)))
        commonest = np.argsort(-counts, kind="stable")[:_PROBE_TOKENS]
        return sorted(int(token) for token in commonest if counts[token])

    def _first(self, reporter: Reporter) -> Tensors:
        if self.recipe.base is None:
            return FirstWeights(self.config, self.recipe.seed)
        base = reopen_base(self.recipe.base, reporter)
        if base.revision != self.data.record.base_revision:
            raise InputError(f"{base.name} has changed since this run began. Start a new run.")
        return base.tensors

    def _step(self, reporter: Reporter) -> None:
        """Nothing changes unless the whole step succeeds."""
        reporter.check()
        started, position = time.perf_counter(), self.position
        step = position.step + 1
        rows, drawn = self._sampler.draw(position.drawn, self.recipe.rows)
        batches = self._sampler.batches(rows, self.recipe.batch)
        result = self.trainer.step(batches, learning_rate(self.recipe, step), reporter.check)
        if step == 1 and self.recipe.base and not math.isfinite(result.loss):
            raise HeedmapError(
                f"The loss is not finite before any update, so the weights of {self.recipe.base} "
                "may be damaged. Fetch it again, and start a new run in another folder."
            )
        if not math.isfinite(result.loss + result.gradient_norm):
            raise self._diverged("The gradient" if math.isfinite(result.loss) else "The loss", step)
        tokens = sum(len(row) - 1 for row in rows)
        self.position = replace(position, step=step, tokens=position.tokens + tokens, drawn=drawn)
        self._losses.append(result.loss)
        self._tokens += tokens
        self._stepping += time.perf_counter() - started

    def _after_step(self) -> None:
        """It cannot be cancelled, so that a saved step never lacks its measurements."""
        step, recipe = self.position.step, self.recipe
        validating = self.finished or step % max(1, recipe.steps // _VALIDATIONS) == 0
        if validating and self._validation:
            loss = self.trainer.loss(self._validation, SILENT.check)
            if not math.isfinite(loss):
                raise self._diverged("The validation loss", step)
            losses = (*self.position.validation_losses, (step, loss))
            self.position = replace(self.position, validation_losses=losses)
        if step in self.snapshot_steps():
            self._take_snapshot()
        elif validating and recipe.lesson == "induction":
            self._score_induction()
        if self.finished or step % recipe.save_every == 0:
            self.save()

    def _take_snapshot(self) -> None:
        self._score_induction()
        weights = self.trainer.weights()
        with self._writing():
            self.folder.write_snapshot(self.position.step, weights)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A run cannot choose another place once it has begun, so its way out is to resume."""
        try:
            yield
        except (OSError, HeedmapError) as error:
            cause = str(error).removesuffix(" Choose another place.")
            if isinstance(error, OSError):
                cause = f"Cannot write in {self.folder.path}: {error.strerror}."
            way_out = f"resume (--resume {self.folder.path})" if self.position.step else "try again"
            raise HeedmapError(f"{cause}{self._kept()} Make room, and {way_out}.") from error

    def _score_induction(self) -> None:
        best = float(induction_scores(self.engine(), self.common_tokens, SILENT.check).max())
        scores = (*self.position.induction_scores, (self.position.step, best))
        self.position = replace(self.position, induction_scores=scores)

    def _diverged(self, what: str, step: int) -> HeedmapError:
        return HeedmapError(
            f"{what} is not finite at step {step:,}, so training has stopped.{self._kept()} "
            f"{named('rate')} of {self.recipe.rate:g} may be too high: with a lower one, "
            f"{start_anew(self.folder)}."
        )

    def _broken_off(self, error: DeviceError | MemoryError) -> HeedmapError:
        if isinstance(error, MemoryError):
            return HeedmapError(f"Training ran out of memory.{self._kept()} {smaller_run()}")
        resume = f"Resume (--resume {self.folder.path})"
        return DeviceError(f"{error}{self._kept()} {resume} goes on with the run.")

    def _kept(self) -> str:
        return f" The checkpoint of step {self.saved_step:,} is kept." if self.saved_step else ""
