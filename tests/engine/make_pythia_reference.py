"""Regenerate pythia_reference.npz with transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.engine.make_pythia_reference

The values are those of a float64 run. Each `_error` is how far a float32 run lies from them.
"""

from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "EleutherAI/pythia-70m"
PROMPT = "When Mary and John went to the store,  in 1999, John gave a drink to"
ANSWER_TOKENS = 8


def load(dtype):
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype, attn_implementation="eager")


def compute(model, ids):
    """Attention as [layer, head, row, key], and each next token's log-probability."""
    with torch.no_grad():
        result = model(ids, output_attentions=True)
    logprobs = result.logits[0, :-1].double().log_softmax(-1).gather(1, ids[0, 1:, None])
    return torch.cat(result.attentions).double().numpy(), logprobs[:, 0].numpy()


if __name__ == "__main__":
    prompt = AutoTokenizer.from_pretrained(NAME)(PROMPT, return_tensors="pt")
    exact = load(torch.float64)
    ids = exact.generate(**prompt, max_new_tokens=ANSWER_TOKENS, do_sample=False)
    attention, logprobs = compute(exact, ids)
    rough_attention, rough_logprobs = compute(load(torch.float32), ids)
    np.savez_compressed(
        Path(__file__).with_name("pythia_reference.npz"),
        prompt=PROMPT,
        prompt_ids=prompt["input_ids"][0].numpy(),
        answer_ids=ids[0, -ANSWER_TOKENS:].numpy(),
        attention=attention.astype(np.float32),
        attention_error=np.abs(rough_attention - attention).max(axis=(1, 2, 3)),
        logprobs=logprobs[-ANSWER_TOKENS:],
        logprobs_error=np.abs(rough_logprobs - logprobs).max(),
    )
