"""Times both maps of `compare --patch` against batched hooks in transformers, on GPT-2.

    python -m benchmarks.patching [--synthetic] [--backend B] [--repetitions N]

It needs the `race` extra. Both sides run in float32, and must give the same margins.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from heedmap.diagnostics.race.stand_in import write_stand_in
from heedmap.explain.circuits.patching import Patch
from heedmap.progress import SILENT
from heedmap.runs.answering import answer
from heedmap.runs.model import ModelOptions, load_model, locate_model
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation, Message

MODEL = "openai-community/gpt2"
IOI = "When Mary and John went to the store, {} gave a drink to", ("John", "Mary"), " Mary", " John"
# In the words that the stand-in knows: also 15 tokens, of which the eleventh differs.
STAND_IN = (
    "Write a story about a shy fox that lives near {} and wants to find",
    ("red", "blue"),
    " a",
    " the",
)
_SETTLING_SECONDS = 0.2  # for one side's idle threads to stop spinning


class Hooks:
    """The usual way: copies of the corrupted prompt in one batch, each with its own patch."""

    def __init__(self, folder: Path, device: str, answer: int, rival: int) -> None:
        load = transformers.AutoModelForCausalLM.from_pretrained
        self._model = load(folder, dtype=torch.float32).to(device).eval()
        self._device, self._answer, self._rival = device, answer, rival

    def patch(self, clean: tuple[int, ...], corrupted: tuple[int, ...], layers_at_once: int) -> Any:
        """[layer, position, head or MLP's position]: the margin under each patch."""
        blocks, heads, length = self._model.transformer.h, self._model.config.n_head, len(clean)
        modules = [module for block in blocks for module in (block, block.attn.c_proj)]
        kept: dict[Any, Any] = {}
        with ExitStack() as hooks:
            for module in modules:
                keep = module.register_forward_pre_hook(lambda at, x: kept.update({at: x[0][0]}))
                hooks.enter_context(keep)
            for block in blocks:
                keep = block.mlp.register_forward_hook(lambda at, _, y: kept.update({at: y[0]}))
                hooks.enter_context(keep)
            self._margins(clean, 1)
        positions, each_head = (torch.arange(n, device=self._device) for n in (length, heads))

        def of_residual(first: int, module: Any, inputs: Any) -> None:
            inputs[0][first + positions, positions] = kept[module]

        def of_heads(first: int, module: Any, inputs: Any) -> None:
            by_head = inputs[0].unflatten(-1, (heads, -1))
            clean_heads = kept[module].unflatten(-1, (heads, -1)).transpose(0, 1)
            by_head[first + length + each_head, :, each_head] = clean_heads

        def of_mlp(first: int, module: Any, inputs: Any, output: Any) -> None:
            output[first + length + heads + positions, positions] = kept[module]

        margins, each_layer = [], 2 * length + heads
        for start in range(0, len(blocks), layers_at_once):
            with ExitStack() as hooks:
                for index, block in enumerate(blocks[start : start + layers_at_once]):
                    for module, hook in ((block, of_residual), (block.attn.c_proj, of_heads)):
                        own = partial(hook, index * each_layer)
                        hooks.enter_context(module.register_forward_pre_hook(own))
                    own = partial(of_mlp, index * each_layer)
                    hooks.enter_context(block.mlp.register_forward_hook(own))
                margins.append(self._margins(corrupted, layers_at_once * each_layer))
        return torch.cat(margins).reshape(len(blocks), -1).cpu().numpy()

    def _margins(self, ids: tuple[int, ...], copies: int) -> Any:
        batch = torch.tensor([ids], device=self._device).expand(copies, -1)
        with torch.no_grad():
            logits = self._model(batch, use_cache=False, logits_to_keep=1).logits[:, 0]
        return logits[:, self._answer] - logits[:, self._rival]


def race(folder: Path, backend: Any, synthetic: bool, repetitions: int) -> None:
    model = load_model(ModelOptions(str(folder), backend))
    text, names, given, versus = STAND_IN if synthetic else IOI
    wordings = (
        Conversation((Message("user", text.format(n)),), True, not synthetic) for n in names
    )
    a, b = (answer(model, Request(wording, answer=given)) for wording in wordings)
    patch = Patch.between(model.tokenizer, a, b, (), versus)
    assert patch.margin.rival is not None and len(a.base.prompt) == len(b.base.prompt) == 15
    device = "cuda" if model.engine.backend.is_gpu else "cpu"
    hooks = Hooks(folder, device, a.base.answer[0], patch.margin.rival)

    def ours() -> Any:
        model.engine.forget()
        patches = patch.finish(model, b).result(patch)
        assert patches
        return np.hstack([grid.margins for grid in patches.grids.values()])

    theirs = partial(hooks.patch, a.base.prompt, b.base.prompt)
    sides: dict[str, Callable[[], Any]] = {
        "Heedmap": ours,
        "hooks, a batch for each layer": partial(theirs, 1),
        "hooks, all in one batch": partial(theirs, model.engine.config.layers),
    }
    ours_first, *others = (run() for run in sides.values())  # which also warms each up
    difference = max(float(np.abs(ours_first - other).max()) for other in others)
    if difference > 1e-3:
        raise SystemExit(f"The two sides differ by {difference:.1e}.")
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(repetitions):
        for name, run in sides.items():
            time.sleep(_SETTLING_SECONDS)
            started = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - started)
    print(f"{model.info.backend} on {model.info.adapter}; torch {torch.__version__} on {device}")
    print(f"{ours_first.size} patches; margins differ by at most {difference:.1e}")
    for name, samples in seconds.items():
        median = statistics.median(samples)
        ratio = median / statistics.median(seconds["Heedmap"])
        spread = f"{1000 * min(samples):,.0f}–{1000 * max(samples):,.0f}"
        print(f"{name}: {1000 * median:,.0f} ms ({spread}), {ratio:.2f} times Heedmap's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time patching against hooks in transformers.")
    parser.add_argument("--synthetic", action="store_true", help="random weights of GPT-2's shape")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--repetitions", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch, "model")
        if options.synthetic:
            write_stand_in("gpt2", place, SILENT)
        else:
            place = locate_model(ModelOptions(MODEL)).folder
        race(place, options.backend, options.synthetic, options.repetitions)
