"""Regenerate site_reference.npz with hooks in transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.engine.make_site_reference
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from tests.engine.small_models import MODELS
from tests.engine.test_sites import BASE, MODULES, patches


def hook(model, name, site, layer, change):
    """`change` gets the site's [position, column] tensor, and may alter it in place."""
    block, projection, feed = MODULES[name]
    path = block.format(layer) + {"resid_pre": "", "z": projection, "mlp_out": feed}[site]
    module = model.get_submodule(path)
    if site == "mlp_out":
        return module.register_forward_hook(lambda _, inputs, output: change(output[0]))
    return module.register_forward_pre_hook(lambda _, inputs: change(inputs[0][0]))


def answer_logits(model):
    return model(torch.tensor([BASE.inputs])).logits[0, -len(BASE.answer) :].numpy()


def compute(name, folder):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    sites = {"resid_pre": [], "z": [], "mlp_out": []}
    with ExitStack() as hooks:
        for site, kept in sites.items():
            for layer in range(model.config.num_hidden_layers):
                keep = hook(model, name, site, layer, lambda rows, k=kept: k.append(rows.clone()))
                hooks.enter_context(keep)
        answer_logits(model)
    arrays = {site: torch.stack(kept).numpy() for site, kept in sites.items()}

    head_dim = arrays["z"].shape[2] // model.config.num_attention_heads
    patched = []
    for write in patches(model.config.hidden_size, head_dim):

        def change(rows, write=write):
            first = (write.head or 0) * head_dim
            values = torch.from_numpy(write.values)
            rows[list(write.rows), first : first + values.shape[1]] = values

        with hook(model, name, write.site, write.layer, change):
            patched.append(answer_logits(model))
    return arrays | {"patched": np.stack(patched)}


if __name__ == "__main__":
    arrays = {}
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name in MODULES:
            for kind, values in compute(name, MODELS[name].save(Path(scratch, name))).items():
                arrays[f"{name}.{kind}"] = values
    np.savez_compressed(Path(__file__).with_name("site_reference.npz"), **arrays)
