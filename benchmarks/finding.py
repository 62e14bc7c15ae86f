"""From an edit to its finding, and the estimate of that: `python -m benchmarks.finding --help`.

The weights are random, so nothing is downloaded.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.random_words import write_tokenizer
from benchmarks.weights import QWEN3_4B, QWEN3_8B
from heedmap.engine.backends import load_engine
from heedmap.explain.ablate import ablate, ablations
from heedmap.explain.why import WhyQuestion
from heedmap.model.hub import ModelFiles
from heedmap.model.random_quants import RandomQuants
from heedmap.model.synthetic import SHAPES, RandomTensors
from heedmap.progress import SILENT
from heedmap.runs.answering import last, stream_answer
from heedmap.runs.model import Model
from heedmap.runs.run import Request, Run
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer

_SHAPES = {"qwen2.5-0.5b": SHAPES["qwen2.5-0.5b"], "qwen3-4b": QWEN3_4B, "qwen3-8b": QWEN3_8B}
_GOODS = ("salt", "wool", "tin", "honey", "rope", "glass", "oats", "paper", "wax", "figs", "silk")
_TOWNS = ("Ashby", "Brill", "Corfe", "Deal", "Ely", "Frome", "Goole")
_FRESH = 3


class RandomQ4KM(RandomQuants):
    """A little larger than Q4_K_M, which keeps these finer in only half of the layers."""

    finer = dict.fromkeys(("v_proj", "down_proj", "embed_tokens", "lm_head"), "q6_k")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=_SHAPES)
    parser.add_argument("--q4-k-m", action="store_true", help="default: bfloat16")
    parser.add_argument("--tokens", type=int, default=64, help="of the prompt; default: 64")
    parser.add_argument("--answer-tokens", type=int, default=32, help="default: 32, as in the race")
    parser.add_argument("--backend", default="wgsl", choices=("wgsl", "cpu"))
    parser.add_argument("--repetitions", type=int, default=5, help="edits, after the first two")
    args = parser.parse_args()

    model = _load(args)
    count = 1
    while len(prompt_ids(model.tokenizer, _prompt(count, 0))) < args.tokens:
        count += 1
    run, cold = _find(model, Request(_prompt(count, 0), args.answer_tokens), ())
    print(f"{run.prompt_length:,} tokens on {model.info.adapter}")
    print(f"The first finding took {cold['why, s']:.2f} s; estimated: {cold['estimate, s']:.2f} s.")
    samples = defaultdict(list)
    for edit in range(1, args.repetitions + 2 if args.repetitions else 0):
        request = Request(_prompt(count, edit), args.answer_tokens)
        run, figures = _find(model, request, run.base.answer)
        for name, value in figures.items() if edit > 1 else ():
            samples[name].append(value)
    for name, values in samples.items():
        print(f"{name}: {statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})")


def _load(args: argparse.Namespace) -> Model:
    tensors = (RandomQ4KM if args.q4_k_m else RandomTensors)(_SHAPES[args.shape])
    with tempfile.TemporaryDirectory() as scratch:
        write_tokenizer(Path(scratch), tensors.config.vocabulary, [_prompt(77, 0).text])
        tokenizer = Tokenizer.from_folder(Path(scratch))
    tokenizer.end_ids = frozenset()
    files = ModelFiles(args.shape, Path(), "random")
    return Model(files, tokenizer, load_engine(tensors, args.backend), None)


def _prompt(sentences: int, edit: int) -> Conversation:
    """Each edit changes one word in the middle."""
    goods = [at + edit * (at == sentences // 2) for at in range(sentences)]
    notes = (
        f"The town of {_TOWNS[at % 7]} sells {_GOODS[good % 11]} to {_TOWNS[(3 * at + 1) % 7]}."
        for at, good in enumerate(goods)
    )
    return Conversation.of(f"{' '.join(notes)} What does the first town sell?")


def _find(model: Model, request: Request, draft: Sequence[int]) -> tuple[Run, dict[str, float]]:
    """A finding that asks for fewer than three fresh answers gets more."""
    started = time.perf_counter()
    run = last(stream_answer(model, request, draft=draft))
    answered, question = time.perf_counter(), WhyQuestion()
    estimate = question.estimate(model, run)
    run = question.finish(model, run)
    finding = question.finding(run)
    assert finding
    unwritten = [cause.edit for cause in finding.listed if not ablations(run)[cause.edit].fresh]
    edits = unwritten[: max(0, _FRESH - _count_fresh(run))]
    run = last(ablate(model, run, edits, SILENT, "", fresh=len(run.predictions)))
    now = time.perf_counter()
    return run, {
        "edit to the answer, s": answered - started,
        "why, s": now - answered,
        "estimate, s": estimate,
        "edit to the finding, s": now - started,
        "reruns": sum(each.held is not None for each in ablations(run).items),
        "fresh answers": _count_fresh(run),
    }


def _count_fresh(run: Run) -> int:
    return sum(each.fresh is not None for each in ablations(run).items)


if __name__ == "__main__":
    main()
