"""Regenerate gradient_reference.npz with PyTorch's autograd, from the repository's root:

pip install -e '.[race]' && python -m tests.engine.make_gradient_reference
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from transformers import AttentionInterface, AttentionMaskInterface, AutoModelForCausalLM
from transformers.masking_utils import eager_mask

from tests.engine import gradient_cases as cases
from tests.engine.small_models import MODELS

# The endings of transformers' names for the same modules, in the several families.
OUTPUT_PROJECTIONS = ("o_proj", "attn.c_proj", "attention.dense")


def load(folder, attention="eager"):
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation=attention
    )
    return model.eval()  # no dropout


def make_attention(seen):
    def attention(module, query, key, value, mask, scaling=None, **_):
        group = query.shape[1] // key.shape[1]
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        weights = (query @ key.mT * (scaling or query.shape[-1] ** -0.5) + mask).softmax(-1)
        seen["weights"].append(weights)
        return (weights @ value).transpose(1, 2).contiguous(), weights

    return attention


def watch_sites(model, heads_off, seen):
    def before_output_projection(module, inputs):
        seen["z"].append(inputs[0])
        by_head = inputs[0].unflatten(-1, (model.config.num_attention_heads, -1))
        kept = torch.ones(by_head.shape[-2], 1)
        kept[[head for layer, head in heads_off if layer == len(seen["z"]) - 1]] = 0
        seen["z after"].append((by_head * kept).flatten(-2))
        return seen["z after"][-1]

    layers = next(one for one in model.modules() if isinstance(one, torch.nn.ModuleList))
    for layer in layers:
        layer.register_forward_pre_hook(lambda _, inputs: seen["resid_pre"].append(inputs[0]))
        last = getattr(layer, "post_feedforward_layernorm", layer.mlp)
        last.register_forward_hook(lambda _, inputs, output: seen["mlp_out"].append(output))
        for name, module in layer.named_modules():
            if name.endswith(OUTPUT_PROJECTIONS):
                module.register_forward_pre_hook(before_output_projection)


def explain(folder, heads_off, tokens, rival):
    seen = defaultdict(list)
    AttentionInterface.register("watched", make_attention(seen))
    AttentionMaskInterface.register("watched", eager_mask)
    model = load(folder, "watched")
    watch_sites(model, heads_off, seen)

    ids = torch.tensor([cases.PROMPT + cases.ANSWER[: max(tokens)]])
    table = model.get_input_embeddings()
    rows = table.weight[ids].detach().requires_grad_()
    scaled = rows * getattr(table, "embed_scale", 1)
    logits = (
        model(inputs_embeds=scaled, use_cache=False).logits[0, len(cases.PROMPT) - 1 :].double()
    )
    if rival is None:
        chances = torch.stack([logits[at].softmax(-1)[cases.ANSWER[at]] for at in tokens])
        terms = chances.log() - (1 - chances).log()
    else:
        terms = logits[tokens, cases.ANSWER[tokens[0]]] - logits[tokens, rival]

    def gradient(tensors):
        return torch.cat(torch.autograd.grad(terms.sum(), tensors, retain_graph=True))

    found = {"embedding": gradient([rows]), "attention": gradient(seen["weights"])[cases.HEAD]}
    for site in cases.SITES:
        found[site] = torch.cat(seen["z after" if site == "z" else site]).detach()
        found[f"d_{site}"] = gradient(seen[site])
    return {"terms": terms.detach().numpy(), "all": cases.digest_all(found)}


def train(folder):
    model = load(folder)
    model.get_input_embeddings().padding_idx = None  # Here the padding token is one like any other.
    named = {
        name.replace("lm_head", "embed_out") if model.config.model_type == "gpt_neox" else name: one
        for name, one in model.named_parameters()
    }
    start = {name: one.detach().clone() for name, one in named.items()}
    settings = cases.OPTIMISER
    optimiser = torch.optim.AdamW(
        [
            {"params": [one for one in named.values() if one.ndim == 2]},
            {"params": [one for one in named.values() if one.ndim == 1], "weight_decay": 0},
        ],
        betas=(settings["beta1"], settings["beta2"]),
        eps=settings["epsilon"],
        weight_decay=settings["weight_decay"],
    )
    found = defaultdict(list)
    for step in range(cases.STEPS):
        losses = [
            torch.nn.functional.cross_entropy(
                model(ids).logits[mask], targets[mask], reduction="none"
            )
            for ids, targets, mask in (map(torch.tensor, one) for one in cases.batches_at(step))
        ]
        loss = torch.cat(losses).mean()
        optimiser.zero_grad()
        loss.backward()
        if not step:
            found["gradients"] = cases.digest_all({name: one.grad for name, one in named.items()})
        found["losses"].append(loss.item())
        found["norms"].append(
            torch.nn.utils.clip_grad_norm_(named.values(), settings["clip"]).item()
        )
        for group in optimiser.param_groups:
            group["lr"] = cases.rate_at(step)
        optimiser.step()
    # The change is stored, since a weight's own size would hide a wrong one.
    found["changes"] = cases.digest_all(
        {name: named[name].detach() - start[name] for name in named}
    )
    return found


def compute(folder):
    found = {f"training.{kind}": values for kind, values in train(folder).items()}
    for margin, (tokens, rival) in cases.MARGINS.items():
        for variant, heads_off in {"plain": (), "heads_off": cases.HEADS_OFF}.items():
            for kind, values in explain(folder, heads_off, tokens, rival).items():
                found[f"{margin}.{variant}.{kind}"] = values
    return found


if __name__ == "__main__":
    arrays = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, small in MODELS.items():
            for kind, values in compute(small.save(Path(scratch, name))).items():
                arrays[f"{name}.{kind}"] = np.asarray(values, np.float32)
    np.savez_compressed(cases.STORED, **arrays)
