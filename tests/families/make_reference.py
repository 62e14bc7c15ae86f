"""Regenerate reference.npz with transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.families.make_reference
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from tests.families.models import ANSWER, DELETED, HERE, HIDDEN, IDS, MODELS, ROWS


def load(folder, published):
    model, loading = getattr(transformers, published.fields["architectures"][0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    # transformers would fill in a missing tensor, or pass over a misnamed one, and go on.
    missing = [
        name for name in loading["missing_keys"] if "vis" not in name and "modal" not in name
    ]
    assert not (missing or loading["unexpected_keys"] or loading["mismatched_keys"]), loading
    return model.eval()


def logits(model, ids, **options):
    return model(torch.tensor([ids]), use_cache=False, **options).logits[0]


def answer_logprobs(model, ids):
    rows = logits(model, ids[:-1])[-len(ANSWER) :].log_softmax(-1)
    return rows[range(len(ANSWER)), list(ANSWER)]


def hiding_masks(config):
    """A ready-made mask takes the place of transformers' own, so it must hold the window too."""

    def mask(window):
        readable = torch.ones(len(IDS), len(IDS), dtype=torch.bool).tril()
        if window:
            readable = readable.triu(1 - window)
        readable[:, HIDDEN] = False
        return torch.where(readable.fill_diagonal_(True), 0, -torch.inf)[None, None]

    window = getattr(config, "sliding_window", None)
    if config.model_type.startswith("gemma"):
        return {"full_attention": mask(None), "sliding_attention": mask(window)}
    return mask(window)


@torch.no_grad()
def compute(model):
    result = model(torch.tensor([IDS]), output_attentions=True)
    masks = hiding_masks(model.config.get_text_config())
    positions = torch.arange(len(IDS))[None]
    return {
        "logits": result.logits[0, ROWS],
        "attention": torch.cat(result.attentions).permute(2, 0, 1, 3)[ROWS],
        "hiding": logits(model, IDS, attention_mask=masks, position_ids=positions)[ROWS],
        "deleting": torch.stack(
            [answer_logprobs(model, IDS[:at] + IDS[at + 1 :]) for at in DELETED]
        ),
    }


if __name__ == "__main__":
    arrays = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, published in MODELS.items():
            model = load(published.save(Path(scratch, name)), published)
            arrays |= {f"{name}.{kind}": np.asarray(one) for kind, one in compute(model).items()}
    np.savez_compressed(HERE / "reference.npz", **arrays)
