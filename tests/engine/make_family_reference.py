"""Regenerate family_reference.npz with transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.engine.make_family_reference
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from tests.engine.small_models import HIDDEN, IDS, MODELS, REFERENCE_ROWS


def compute(folder):
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    # transformers would fill in a missing tensor, or pass over a misnamed one, and go on.
    assert not any(loading.values()), loading
    with torch.no_grad():
        result = model.eval()(torch.tensor([IDS]), output_attentions=True)
        hiding = model(torch.tensor([IDS]), attention_mask=hiding_masks(model.config))
    attention = torch.cat(result.attentions).permute(2, 0, 1, 3)  # [row, layer, head, key]
    return {
        "logits": result.logits[0, REFERENCE_ROWS],
        "attention": attention[REFERENCE_ROWS],
        "hiding": hiding.logits[0, REFERENCE_ROWS],
    }


def hiding_masks(config):
    """A ready-made mask takes the place of transformers' own, so it must hold the window too."""
    if config.model_type == "gemma3_text":
        sliding = hiding_mask(config.sliding_window)
        return {"full_attention": hiding_mask(), "sliding_attention": sliding}
    return hiding_mask(config.sliding_window if config.model_type == "mistral" else None)


def hiding_mask(window=None):
    readable = torch.ones(len(IDS), len(IDS), dtype=torch.bool).tril()
    if window:
        readable = readable.triu(1 - window)
    readable[:, HIDDEN] = False
    readable.fill_diagonal_(True)
    return torch.where(readable, 0, -torch.inf)[None, None]


if __name__ == "__main__":
    arrays = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, small in MODELS.items():
            for kind, values in compute(small.save(Path(scratch, name))).items():
                arrays[f"{name}.{kind}"] = values.numpy()
    np.savez_compressed(Path(__file__).with_name("family_reference.npz"), **arrays)
