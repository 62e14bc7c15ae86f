"""Stands in for the race's transformers process: NumPy's numbers, and times that are made up.

MOCK_PEER says how it behaves: it agrees, is not installed, hangs, dies, or gets one thing wrong.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

EACH_MS, BATCHED_MS = 2000, 500


def tell(**message):
    print(json.dumps(message), flush=True)


def main(behaviour):
    tell(installed=behaviour != "not installed")
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from heedmap.engine.backends import load_engine
    from heedmap.engine.experiments import Base, score_prompts
    from heedmap.engine.generation import generate, read_answer
    from heedmap.model.checkpoint import Checkpoint

    engine = load_engine(Checkpoint(Path(json.loads(input())["folder"])), "numpy")
    tell(description="a mock", on_gpu=False)

    def answer(prompt, tokens, stream=False):
        if behaviour == "hangs":
            Path(os.environ["MOCK_PEER_PID"]).write_text(str(os.getpid()))
            time.sleep(120)
        if behaviour == "dies":
            raise MemoryError("no room")
        for step in generate(engine, prompt, tokens) if stream else ():
            tell(token=step.choice.id)
        return {"first_token_seconds": 0.1, "tokens_per_second": 10}

    def steer(prompt, answer, removals, batched, dtype):
        batches = score_prompts(engine, Base(tuple(prompt), tuple(answer)), removals)
        kl = [effect.total for effects in batches for effect in effects]
        kl[-1] += (0.003 + 0.011 * kl[-1]) * (behaviour == "kl")
        return {"kl": kl, "seconds": (BATCHED_MS if batched else EACH_MS) / 1000}

    def read(prompt, answer, attention_file):
        choices = read_answer(engine, prompt, answer)
        rows = len(prompt) - 1 + np.arange(len(answer))
        kept = engine.cache.activations()
        attention = np.stack([kept.weights(layer, rows) for layer in range(kept.layers)])
        attention[-1, -1, -1, -1] += 0.002 * (behaviour == "attention")
        attention.tofile(attention_file)
        logprobs = [choice.logprob for choice in choices]
        logprobs[-1] += 0.003 * (behaviour == "logprobs")
        return {"logprobs": logprobs, "likeliest": [choice.top_ids[0] for choice in choices]}

    methods = {"answer": answer, "steer": steer, "read": read}
    for request in map(json.loads, sys.stdin):
        tell(result=methods[request["method"]](**request["arguments"]))


if __name__ == "__main__":
    main(os.environ["MOCK_PEER"])
