"""The race from start to finish."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from heedmap.diagnostics.race.agreement import worst
from heedmap.diagnostics.race.jobs import ANSWER_TOKENS, RaceJob, make_jobs
from heedmap.diagnostics.race.lengths import measure_length, time_start
from heedmap.diagnostics.race.ours import workload
from heedmap.diagnostics.race.peer import HOW_TO_ADD, Peer, start_peer
from heedmap.diagnostics.race.result import Figures, Length, RaceOptions, RaceResult
from heedmap.diagnostics.race.rounds import Rounds, Tally
from heedmap.diagnostics.race.stand_in import write_stand_in
from heedmap.engine.backends import open_device, uses_gpu
from heedmap.errors import InputError
from heedmap.model.checkpoint import Checkpoint
from heedmap.model.matrix import Precision
from heedmap.progress import SILENT, Reporter
from heedmap.runs.model import Model, load_model, locate_model

_ROUNDED: tuple[Precision, ...] = ("q8", "q4")
_MOST_REPETITIONS = 100


def run_race(
    options: RaceOptions,
    reporter: Reporter = SILENT,
    on_text: Callable[[str, str], None] = lambda side, text: None,
) -> RaceResult:
    """Time Heedmap beside its peers.

    `on_text` gets a side's name and its answer so far, for one prompt before the timed ones.
    """
    _check_options(options)
    with tempfile.TemporaryDirectory(prefix="heedmap-race-", ignore_cleanup_errors=True) as scratch:
        if options.synthetic:
            name, folder = f"{options.synthetic}, random weights", Path(scratch, "model")
            write_stand_in(options.synthetic, folder, reporter)
        else:
            files = locate_model(options.model, reporter)
            if files.gguf or files.adapter:
                raise InputError(
                    f"Both sides of a race load one folder of safetensors, and {files.name} is "
                    f"{'a GGUF file' if files.gguf else 'an adapter'}. Race the model it came from."
                )
            name, folder = files.name, files.folder
        race = _Race(options, folder, Path(scratch), reporter)
        result = race.head_to_head(name, on_text)
        for precision in _ROUNDED if options.rounded else ():
            result.rounded[precision], result.resident_bytes[precision] = race.alone(precision)
        if options.lengths:
            result.ours.update(race.starts())
            result = replace(result, lengths=race.lengths())
    return result


class _Race:
    """Only one model is loaded at a time."""

    def __init__(self, options: RaceOptions, folder: Path, scratch: Path, reporter: Reporter):
        self._options = options
        self._folder = folder
        self._scratch = scratch
        self._reporter = reporter
        limit = Checkpoint(folder).config.token_limit - ANSWER_TOKENS
        if any(not 2 <= tokens <= limit for tokens in options.lengths):
            raise InputError(f"For this model, each length must be from 2 to {limit:,}.")

    def head_to_head(self, name: str, on_text: Callable[[str, str], None]) -> RaceResult:
        options, check = self._options, self._reporter.check
        model = self._load("full")
        on_gpu = model.info.backend == "wgsl" and uses_gpu("wgsl")
        shown, *jobs = make_jobs(model.tokenizer, options.repetitions + 2)
        self._reporter.progress("Starting transformers", 0, 1)
        with start_peer(options.python, self._folder, on_gpu, check) as peer:
            rounds = Rounds(model, peer, options, self._scratch, check)
            self._repeat(rounds, jobs, "Racing", lambda: rounds.show(shown, on_text))
            if on_gpu:
                self._race_the_matmul(rounds, peer)
        notes = [] if peer else [HOW_TO_ADD]
        if peer and on_gpu and not peer.on_gpu:
            notes.append("This torch cannot use the GPU, so the race is a GPU against a CPU.")
        return RaceResult(
            model=name,
            backend=model.info.backend,
            adapter=model.info.adapter,
            peer=peer.description if peer else None,
            workload=workload(model, jobs[-1]),
            ours=rounds.ours.figures,
            theirs=rounds.theirs.figures,
            agreement=worst(rounds.agreements) if peer else None,
            rounded={},
            resident_bytes={"full": model.engine.backend.resident_bytes},
            lengths=(),
            notes=tuple(notes),
        )

    def alone(self, precision: Precision) -> tuple[Figures, int]:
        model = self._load(precision)
        options = replace(self._options, edits=False, gguf=None)
        rounds = Rounds(model, None, options, self._scratch, self._reporter.check)
        jobs = make_jobs(model.tokenizer, options.repetitions + 2)[1:]
        self._repeat(rounds, jobs, f"Timing {precision}")
        return rounds.ours.figures, model.engine.backend.resident_bytes

    def starts(self) -> Figures:
        tally, options, reporter = Tally(), self._options, self._reporter
        for done in range(options.repetitions):
            reporter.progress("Timing the start", done, options.repetitions)
            seconds = time_start(self._folder, options.model.backend, reporter.check)
            tally.add_seconds("start", seconds)
        return tally.figures

    def lengths(self) -> tuple[Length, ...]:
        options, reporter = self._options, self._reporter
        lengths: list[Length] = []
        for tokens in options.lengths:
            reporter.progress("Timing long prompts", len(lengths), len(options.lengths))
            backend = options.model.backend
            lengths.append(measure_length(self._folder, backend, tokens, reporter.check))
        return tuple(lengths)

    def _load(self, precision: Precision) -> Model:
        options = replace(self._options.model, name=str(self._folder), precision=precision)
        model = load_model(options, self._reporter)
        model.tokenizer.end_ids = frozenset()  # Both sides write the same number of tokens.
        return model

    def _repeat(
        self,
        rounds: Rounds,
        jobs: Sequence[RaceJob],
        label: str,
        once_warm: Callable[[], None] = lambda: None,
    ) -> None:
        for done, job in enumerate(jobs):
            self._reporter.progress(label, done, len(jobs))
            rounds.run(job)
            if done == 0:
                rounds.forget()
                once_warm()
        self._reporter.progress(label, len(jobs), len(jobs))

    def _race_the_matmul(self, rounds: Rounds, peer: Peer | None) -> None:
        from heedmap.diagnostics.race.matmul import SHAPE, Matmul  # Loads wgpu.

        matmul = Matmul(open_device())
        shape = dict(zip(("rows", "inputs", "outputs"), SHAPE, strict=True))
        for _ in range(self._options.repetitions):
            self._reporter.check()
            rounds.ours.add("matmul", "TFLOP/s", matmul.teraflops())
            if peer and peer.on_gpu:
                rounds.theirs.add("matmul", "TFLOP/s", peer.call("matmul", **shape))
                rounds.theirs.add("copy", "GB/s", peer.call("copy_rate"))


def _check_options(options: RaceOptions) -> None:
    if not 1 <= options.repetitions <= _MOST_REPETITIONS:
        raise InputError(f"The repetitions (--repetitions) must be from 1 to {_MOST_REPETITIONS}.")
    if options.python and not shutil.which(options.python):
        raise InputError(f"There is no Python at {options.python}.")
    if options.gguf and not options.gguf.is_file():
        raise InputError(f"There is no file {options.gguf}.")
    if options.gguf and not shutil.which("llama-bench"):
        raise InputError("Racing llama.cpp (--llama-cpp) needs `llama-bench` on the PATH.")
