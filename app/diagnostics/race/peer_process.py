"""transformers' side of the race. A script of its own: any Python with torch can run it.

Each contestant is the quickest plain way to do its job. Loops are written out, since `generate`
is slower; only the needed logits are computed; and eager attention is used only where the weights
are wanted.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from inspect import signature
from typing import Any

Ids = list[int]


class Racer:
    def __init__(self, folder: str, gpu: bool, tell: Callable[[dict[str, Any]], None]) -> None:
        import torch
        import transformers

        self._torch = torch
        self._transformers = transformers
        self._folder = folder
        self._tell = tell
        self._loaded = cache(self._load)
        self._compiled = cache(self._compile)
        accelerator = torch.accelerator.current_accelerator(check_available=True) if gpu else None
        self.on_gpu = accelerator is not None
        self._device = accelerator or torch.device("cpu")
        self._usual = "bfloat16" if self.on_gpu else "float32"
        self.description = (
            f"transformers {transformers.__version__}, torch {torch.__version__}, "
            f"{self._device.type}, {self._usual}"
        )
        torch.set_grad_enabled(False)

    def answer(self, prompt: Ids, tokens: int, stream: bool = False) -> dict[str, Any]:
        """Greedy, with each new token's attention weights brought to the host in one copy."""
        model = self._model(self._usual, "eager")
        past = _as_argument(model, self._transformers.DynamicCache(config=model.config))
        ids, arrivals = [], []
        started = self._now()
        inputs = self._tensor([prompt])
        for _ in range(tokens):
            out = model(inputs, output_attentions=True, logits_to_keep=1, **past)
            inputs = out.logits.argmax(dim=-1)
            self._torch.stack(
                [layer[0, :, -1] for layer in out.attentions if layer is not None]
            ).cpu()
            ids.append(inputs.item())
            arrivals.append(time.perf_counter())
            if stream:
                self._tell({"token": ids[-1]})
        pace = (tokens - 1) / (arrivals[-1] - arrivals[0])
        return {"ids": ids, "first_token_seconds": arrivals[0] - started, "tokens_per_second": pace}

    def answer_compiled(self, prompt: Ids, tokens: int) -> dict[str, Any]:
        """No attention is kept, and the tokens stay on the device until the end."""
        model = self._model(self._usual, "sdpa")
        past, step = self._compiled(64 * (1 + (len(prompt) + tokens) // 64))
        past.reset()
        logits = model(self._tensor([prompt]), logits_to_keep=1, **_as_argument(model, past)).logits
        written = [logits.argmax(dim=-1)]
        positions = self._tensor([[[len(prompt) + at]] for at in range(tokens - 1)])
        started = self._now()
        for position in positions:
            written.append(step(written[-1], position.clone()).clone())
        pace = (tokens - 1) / (self._now() - started)
        return {"ids": self._torch.cat(written).ravel().tolist(), "tokens_per_second": pace}

    def answer_many(self, prompts: list[Ids], tokens: int) -> float:
        """Answer tokens a second, in one padded batch. They stay on the device until the end."""
        model = self._model(self._usual, "sdpa")
        past = _as_argument(model, self._transformers.DynamicCache(config=model.config))
        started = self._now()
        longest = max(map(len, prompts))
        inputs = self._tensor([[0] * (longest - len(ids)) + ids for ids in prompts])
        gaps = self._tensor([[longest - len(ids)] for ids in prompts])
        positions = self._torch.arange(longest + tokens, device=self._device) - gaps
        padded = any(len(ids) < longest for ids in prompts)
        for end in range(longest, longest + tokens):
            given = {"position_ids": positions[:, end - inputs.shape[1] : end].clamp(min=0)}
            if padded:
                given["attention_mask"] = positions[:, :end] >= 0
            inputs = model(inputs, logits_to_keep=1, **given, **past).logits.argmax(dim=-1)
        return len(prompts) * tokens / (self._now() - started)

    def steer(
        self, prompt: Ids, answer: Ids, removals: list[Ids], batched: bool, dtype: str | None = None
    ) -> dict[str, Any]:
        """The whole prompt's own pass is not timed: writing the answer would have given it."""
        model = self._model(dtype or self._usual, "sdpa")
        whole = self._logprobs(model, [prompt], answer)
        shares = whole.exp()
        started = self._now()
        totals = [
            ((whole - self._logprobs(model, prompts, answer)) * shares).sum(dim=(1, 2))
            for prompts in ([removals] if batched else [[one] for one in removals])
        ]
        kl = self._torch.cat(totals).tolist()
        return {"kl": kl, "seconds": time.perf_counter() - started}

    def read(self, prompt: Ids, answer: Ids, attention_file: str) -> dict[str, Any]:
        """What float32 says of our answer. The file gets [layer, head, answer token, key]."""
        model, count = self._model("float32", "eager"), len(answer)
        out = model(
            self._tensor([prompt + answer[:-1]]), output_attentions=True, logits_to_keep=count
        )
        rows = self._torch.stack(
            [layer[0, :, -count:] for layer in out.attentions if layer is not None]
        )
        rows.cpu().numpy().tofile(attention_file)
        logprobs = out.logits[0].log_softmax(dim=-1)
        own = logprobs[range(count), answer]
        return {"logprobs": own.tolist(), "likeliest": logprobs.argmax(dim=-1).tolist()}

    def matmul(self, rows: int, inputs: int, outputs: int) -> float:
        """TFLOP/s in true float32, in the better of the two layouts of the weights."""
        left, right = self._random(rows, inputs), self._random(outputs, inputs)
        product = self._random(rows, outputs)
        seconds = min(
            self._mean_seconds(lambda laid=laid: self._torch.mm(left, laid, out=product))
            for laid in (right.T, right.T.contiguous())
        )
        return 2e-12 * rows * inputs * outputs / seconds

    def copy_rate(self) -> float:
        """GB/s of a plain copy, counting what is read and what is written."""
        source, target = self._random(1 << 26), self._random(1 << 26)
        return 2e-9 * float(source.nbytes) / self._mean_seconds(lambda: target.copy_(source))

    def _logprobs(self, model: Any, prompts: list[Ids], answer: Ids) -> Any:
        """[prompt, answer token, vocabulary]"""
        longest = max(map(len, prompts))
        inputs = self._tensor([[0] * (longest - len(ids)) + ids + answer[:-1] for ids in prompts])
        padding = {}
        if any(len(ids) < longest for ids in prompts):
            gaps = self._tensor([[longest - len(ids)] for ids in prompts])
            positions = self._torch.arange(inputs.shape[1], device=self._device) - gaps
            padding = {"attention_mask": positions >= 0, "position_ids": positions.clamp(min=0)}
        logits = model(inputs, use_cache=False, logits_to_keep=len(answer), **padding).logits
        return logits.log_softmax(dim=-1, dtype=self._torch.float32)

    def _model(self, dtype: str, attention: str) -> Any:
        model = self._loaded(dtype)
        model.set_attn_implementation(attention)
        return model

    def _load(self, dtype: str) -> Any:
        model = self._transformers.AutoModelForCausalLM.from_pretrained(
            self._folder, dtype=getattr(self._torch, dtype), use_safetensors=True
        )
        return model.to(self._device).eval()

    def _compile(self, positions: int) -> tuple[Any, Any]:
        model = self._loaded(self._usual)
        past = self._transformers.StaticCache(config=model.config, max_cache_len=positions)
        held = _as_argument(model, past)

        def step(token: Any, position: Any) -> Any:
            return model(token, position_ids=position, **held).logits.argmax(dim=-1)

        return past, self._torch.compile(step, mode="reduce-overhead", fullgraph=True)

    def _mean_seconds(self, work: Callable[..., object]) -> float:
        repeats = 20 if self.on_gpu else 2
        work()
        started = self._now()
        for _ in range(repeats):
            work()
        return (self._now() - started) / repeats

    def _random(self, *shape: int) -> Any:
        return self._torch.randn(shape, device=self._device)

    def _tensor(self, ids: list[Any]) -> Any:
        return self._torch.tensor(ids, device=self._device)

    def _now(self) -> float:
        if self.on_gpu:
            self._torch.accelerator.synchronize()
        return time.perf_counter()


def _as_argument(model: Any, past: Any) -> dict[str, Any]:
    """The cache's parameter was renamed within transformers 5."""
    return {"cache" if "cache" in signature(model.forward).parameters else "past_key_values": past}


def main() -> None:
    del sys.path[0]  # This folder's modules must not stand in for a library's.
    os.environ["HF_HUB_OFFLINE"] = "1"
    # Libraries print as they please, so messages keep standard output to themselves.
    messages = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def tell(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=messages, flush=True)

    installed = all(map(find_spec, ("torch", "transformers")))
    tell({"installed": installed})
    if installed:
        racer = Racer(**json.loads(sys.stdin.readline()), tell=tell)
        tell({"description": racer.description, "on_gpu": racer.on_gpu})
        for request in map(json.loads, sys.stdin):
            tell({"result": getattr(racer, request["method"])(**request["arguments"])})


if __name__ == "__main__":
    main()
