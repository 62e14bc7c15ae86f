"""Running a benchmark's cases, with results kept so that a long one can resume."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from heedmap.explain.finding import Finding
from heedmap.explain.why import WhyQuestion
from heedmap.runs.answering import answer
from heedmap.runs.fresh import stream_answers
from heedmap.runs.model import Model
from heedmap.runs.run import Request, Run
from heedmap.text.conversation import Conversation

ANSWER_TOKENS = 32
_Case = TypeVar("_Case")
_Result = TypeVar("_Result")


@dataclass
class Bench:
    model: Model
    every: int = 1
    kept_in: Path | None = None

    def each(
        self, cases: Sequence[_Case], kind: type[_Result], measure: Callable[[_Case], _Result]
    ) -> Iterator[_Result]:
        some = cases[:: self.every]
        for number, case in enumerate(some, 1):
            result = self._kept((kind.__name__, case), kind, lambda: measure(case))  # noqa: B023
            print(f"{number} of {len(some)}: {result}", file=sys.stderr, flush=True)
            yield result

    def answers(self, prompts: Sequence[Conversation]) -> list[str]:
        """Side by side, to find the cases that the model answers rightly."""

        def write() -> list[str]:
            requests = [Request(prompt, ANSWER_TOKENS) for prompt in prompts]
            return [each.text for _, each in sorted(stream_answers(self.model, requests))]

        return self._kept(prompts, list[str], write)

    def run(self, prompt: Conversation) -> Run:
        return answer(self.model, Request(prompt, ANSWER_TOKENS))

    def why(self, run: Run, question: WhyQuestion = WhyQuestion()) -> Finding:  # noqa: B008
        finding = question.finding(question.finish(self.model, run))
        assert finding
        return finding

    def _kept(self, key: object, kind: type[_Result], make: Callable[[], _Result]) -> _Result:
        if self.kept_in is None:
            return make()
        info = self.model.info
        name = hashlib.sha256(msgspec.json.encode((info.revision, info.precision, key))).hexdigest()
        self.kept_in.mkdir(parents=True, exist_ok=True)
        if not (path := self.kept_in / f"{name[:16]}.json").exists():
            path.write_bytes(msgspec.json.encode(make()))
        return msgspec.json.decode(path.read_bytes(), type=kind)


def share(truths: Iterable[bool]) -> str:
    known = list(truths)
    return f"{sum(known) / len(known):.0%} ({sum(known)} of {len(known)})" if known else "no case"
