"""One repetition of the race: each side takes its turn at each measure."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from heedmap.diagnostics.race import ours
from heedmap.diagnostics.race.agreement import compare
from heedmap.diagnostics.race.jobs import ANSWER_TOKENS, RaceJob, many_prompts
from heedmap.diagnostics.race.llama_cpp import time_llama_cpp
from heedmap.diagnostics.race.peer import Peer
from heedmap.diagnostics.race.result import (
    OURS,
    PEER,
    Agreement,
    Figures,
    MeasuredIn,
    RaceOptions,
    Samples,
)
from heedmap.errors import Check
from heedmap.runs.model import Model
from heedmap.text.chat import prompt_ids

# Idle threads of a CPU's matrix library spin for a while, and would slow whoever goes next.
_SETTLING_SECONDS = 0.2


class Tally:
    def __init__(self) -> None:
        self.figures: Figures = {}

    def add(self, name: str, unit: MeasuredIn, sample: float) -> None:
        earlier = self.figures[name].samples if name in self.figures else ()
        self.figures[name] = Samples(unit, (*earlier, sample))

    def add_seconds(self, name: str, seconds: float) -> None:
        self.add(name, "ms", 1000 * seconds)


class Rounds:
    def __init__(
        self, model: Model, peer: Peer | None, options: RaceOptions, scratch: Path, check: Check
    ) -> None:
        self._model = model
        self._peer = peer
        self._options = options
        self._scratch = scratch
        self._check = check
        self._on_cpu = not model.engine.backend.is_gpu
        self.forget()

    def forget(self) -> None:
        """What was measured so far was a warm-up."""
        self.ours = Tally()
        self.theirs = Tally()
        self.agreements: list[Agreement] = []

    def show(self, job: RaceJob, on_text: Callable[[str, str], None]) -> None:
        """Both answers as they are written. Untimed, since drawing them takes time too."""
        self._model.engine.forget()
        ours.answer(self._model, job.prompt, self._check, lambda text: on_text(OURS, text))
        ids: list[int] = []

        def on_token(token: int) -> None:
            ids.append(token)
            on_text(PEER, self._model.tokenizer.decode_answer(ids, final=False)[0])

        if self._peer:
            self._peer.call("answer", on_token, prompt=job.ids, tokens=ANSWER_TOKENS, stream=True)

    def run(self, job: RaceJob) -> None:
        model, peer, check = self._model, self._peer, self._check
        if peer:
            self._their_answers(peer, job)
        if self._options.gguf:
            self._settle()
            seconds, pace = time_llama_cpp(self._options.gguf, len(job.ids), ANSWER_TOKENS, check)
            self.theirs.add_seconds("llama_cpp_prompt", seconds)
            self.theirs.add("llama_cpp_decode", "tokens/s", pace)

        self._settle()
        model.engine.forget()
        answer = ours.answer(model, job.prompt, check)
        self.ours.add_seconds("first_token", answer.first_token_seconds)
        self.ours.add("decode", "tokens/s", answer.tokens_per_second)
        seconds, kl = ours.steer(model, answer.run, job, check)
        self.ours.add_seconds("steering", seconds)
        if self._options.edits:
            waits = ours.explain(model, job, answer.run, check)
            model.engine.hold(answer.run.base.inputs, frozenset(), check)
            for name, seconds in (waits | ours.edit(model, job, check)).items():
                self.ours.add_seconds(name, seconds)

        if peer:
            their_kl = self._their_steering(peer, job, answer.run.base.answer)
            self.agreements.append(compare(peer, answer, kl, their_kl, self._scratch))
        if self._options.edits:
            self._answer_many(job)

    def _answer_many(self, job: RaceJob) -> None:
        prompts = many_prompts(self._model.tokenizer, job)
        self._settle()
        self.ours.add("batch", "tokens/s", ours.answer_many(self._model, prompts, self._check))
        if self._peer:
            self._settle()
            ids = [prompt_ids(self._model.tokenizer, prompt) for prompt in prompts]
            pace = self._peer.call("answer_many", prompts=ids, tokens=ANSWER_TOKENS)
            self.theirs.add("batch", "tokens/s", pace)

    def _their_answers(self, peer: Peer, job: RaceJob) -> None:
        self._settle()
        eager = peer.call("answer", prompt=job.ids, tokens=ANSWER_TOKENS)
        self.theirs.add_seconds("first_token", eager["first_token_seconds"])
        self.theirs.add("decode", "tokens/s", eager["tokens_per_second"])
        if self._options.compiled:
            compiled = peer.call("answer_compiled", prompt=job.ids, tokens=ANSWER_TOKENS)
            self.theirs.add("decode_compiled", "tokens/s", compiled["tokens_per_second"])

    def _their_steering(self, peer: Peer, job: RaceJob, answer: tuple[int, ...]) -> list[float]:
        """Returns the KL of each removal in float32."""

        def steer(name: str, batched: bool, dtype: str | None) -> Any:
            arguments = {"prompt": job.ids, "answer": answer, "removals": job.removals}
            result = peer.call("steer", **arguments, batched=batched, dtype=dtype)
            self.theirs.add_seconds(name, result["seconds"])
            return result["kl"]

        self._settle()
        steer("steering_each", False, None)
        if peer.on_gpu:
            steer("steering_bf16", True, "bfloat16")
        return list(steer("steering_f32", True, "float32"))

    def _settle(self) -> None:
        if self._on_cpu and (self._peer or self._options.gguf):
            time.sleep(_SETTLING_SECONDS)
