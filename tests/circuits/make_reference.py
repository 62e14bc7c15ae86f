"""Regenerate reference.npz with hooks in transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.circuits.make_reference
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.circuits import cases
from tests.engine.make_site_reference import hook
from tests.engine.small_models import MODELS
from tests.engine.test_sites import MODULES
from tests.model.sample_tokenizers import byte_level

FINAL_NORMS = {"gpt2": "transformer.ln_f", "neox": "gpt_neox.final_layer_norm"}


class Hooked:
    def __init__(self, family, folder, answer, rival):
        self.family, self.answer, self.rival = family, answer, rival
        self.model = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        ).eval()
        self.layers = range(self.model.config.num_hidden_layers)
        self.heads = range(self.model.config.num_attention_heads)
        self.final_norm = self.model.get_submodule(FINAL_NORMS.get(family, "model.norm"))
        self.unembedding = self.model.get_output_embeddings().weight

    def logits(self, ids):
        return self.model(torch.tensor([ids])).logits[0, -1]

    def margin(self, logits):
        return logits[self.answer] - logits[self.rival]

    def sites(self, ids):
        """[layer, position, column] for each site, and the final norm's input."""
        sites, last = {"resid_pre": [], "z": [], "mlp_out": []}, []
        with ExitStack() as hooks:
            for site, kept in sites.items():
                for layer in self.layers:
                    keep = lambda rows, kept=kept: kept.append(rows.clone())  # noqa: E731
                    hooks.enter_context(hook(self.model, self.family, site, layer, keep))
            keep = lambda _, inputs: last.append(inputs[0][0])  # noqa: E731
            hooks.enter_context(self.final_norm.register_forward_pre_hook(keep))
            self.logits(ids)
        return {site: torch.stack(kept) for site, kept in sites.items()}, last[0]

    def overwritten(self, ids, site, layer, rows, columns, values):
        def change(tensor):
            tensor[rows, columns] = values

        with hook(self.model, self.family, site, layer, change):
            return self.logits(ids)

    def columns(self, z, head):
        size = z.shape[-1] // len(self.heads)
        return slice(head * size, (head + 1) * size)

    def frozen(self, norm, whole, part):
        """`part` through a norm without its bias, with the divisor that `whole` gives it."""
        if isinstance(norm, torch.nn.LayerNorm):
            return norm.weight * (part - part.mean()) / (whole.var(correction=0) + norm.eps).sqrt()
        gain = norm.weight + (self.family == "gemma3")
        return gain * part / (whole.square().mean() + self.model.config.rms_norm_eps).sqrt()

    def head_output(self, z, layer, head):
        """What one head adds to the residual; with no head, the projection's bias."""
        block, name, _ = MODULES[self.family]
        projection = self.model.get_submodule(block.format(layer) + name)
        alone = torch.zeros_like(z)
        if head is None:
            return projection(alone)
        alone[self.columns(z, head)] = z[self.columns(z, head)]
        output = projection(alone) - projection(torch.zeros_like(z))
        if self.family == "gemma3":
            norm = self.model.model.layers[layer].post_attention_layernorm
            return self.frozen(norm, projection(z), output)
        return output


def direct_shares(hooked, ids):
    sites, last = hooked.sites(ids)
    direction = hooked.unembedding[hooked.answer] - hooked.unembedding[hooked.rival]

    def share(part):
        return float(hooked.frozen(hooked.final_norm, last[-1], part) @ direction)

    def of_head(layer, head):
        return share(hooked.head_output(sites["z"][layer, -1], layer, head))

    bias = getattr(hooked.final_norm, "bias", torch.zeros_like(direction))
    return {
        "margin": float(hooked.margin(hooked.logits(ids))),
        "direct": [[of_head(layer, head) for head in hooked.heads] for layer in hooked.layers],
        "embedding": share(sites["resid_pre"][0, -1]),
        "feed_forward": [share(rows[-1]) for rows in sites["mlp_out"]],
        "biases": sum(of_head(layer, None) for layer in hooked.layers) + float(bias @ direction),
    }


def knock_outs(hooked, ids):
    z, whole = hooked.sites(ids)[0]["z"], hooked.logits(ids)
    logits = torch.stack(
        [
            hooked.overwritten(ids, "z", layer, slice(None), hooked.columns(z, head), 0)
            for layer in hooked.layers
            for head in hooked.heads
        ]
    )

    def log_odds(row):
        others = torch.cat([row[: hooked.answer], row[hooked.answer + 1 :]])
        return row[hooked.answer] - others.logsumexp(0)

    return {
        name: np.reshape([float(of(whole) - of(row)) for row in logits], (len(z), -1))
        for name, of in (("effect", hooked.margin), ("effect_on_odds", log_odds))
    }


def patches(hooked, clean, corrupted, pairs):
    sites, (in_a, in_b) = hooked.sites(clean)[0], map(list, zip(*pairs, strict=True))
    residual, heads, everything = [], [], slice(None)
    for layer in hooked.layers:
        for a, b in pairs:
            values = sites["resid_pre"][layer, a]
            residual.append(
                hooked.overwritten(corrupted, "resid_pre", layer, b, everything, values)
            )
        for head in hooked.heads:
            columns = hooked.columns(sites["z"], head)
            values = sites["z"][layer, in_a, columns]
            heads.append(hooked.overwritten(corrupted, "z", layer, in_b, columns, values))
    found = {"margin_b": float(hooked.margin(hooked.logits(corrupted)))}
    for name, rows in (("residual", residual), ("heads", heads)):
        logits = torch.stack(rows).reshape(len(hooked.layers), -1, len(rows[0]))
        found[name] = logits[..., hooked.answer] - logits[..., hooked.rival]
        found[f"{name}_top"] = logits.log_softmax(-1).max(-1).values
    return found


def attention(hooked, ids, cell):
    layer, head, query, _ = cell
    with torch.enable_grad():
        output = hooked.model(torch.tensor([ids]), output_attentions=True)
        gradients = torch.autograd.grad(hooked.margin(output.logits[0, -1]), output.attentions)
    mattered = torch.cat(output.attentions).detach() * torch.cat(gradients)
    sites, last = hooked.sites(ids)
    added = hooked.head_output(sites["z"][layer, query], layer, head)
    logits = hooked.unembedding @ hooked.frozen(hooked.final_norm, last[query], added)
    top = (logits - logits.mean()).topk(8)
    return {
        "estimate": mattered.sum((2, 3)),
        "mattered": mattered[layer, head],
        "weights": output.attentions[layer][0, head, query, : query + 1].detach(),
        "promoted_ids": top.indices,
        "promoted": top.values,
    }


def unrotated_scores(hooked, ids, cell):
    """Qwen3 norms each head's query and key just before it turns them."""
    layer, head, query, _ = cell
    block, kept = hooked.model.model.layers[layer].self_attn, []
    with ExitStack() as hooks:
        for norm in (block.q_norm, block.k_norm):
            hooks.enter_context(norm.register_forward_hook(lambda *call: kept.append(call[2][0])))
        hooked.logits(ids)
    keys = kept[1][: query + 1, head // block.num_key_value_groups]
    return {"unrotated_scores": keys @ kept[0][query, head] * block.scaling}


def compute(hooked, clean, corrupted, pairs, cell):
    found = direct_shares(hooked, clean) | knock_outs(hooked, clean)
    found |= patches(hooked, clean, corrupted, pairs) | attention(hooked, clean, cell)
    return found | (unrotated_scores(hooked, clean, cell) if hooked.family == "qwen3" else {})


def main(scratch):
    found = {}
    clean, corrupted, answer, rival = (
        byte_level().encode(text).ids
        for text in (cases.CLEAN, cases.CORRUPTED, cases.ANSWER, cases.RIVAL)
    )
    for name in cases.SMALL:
        hooked = Hooked(name, MODELS[name].save(scratch / name), answer[1], rival[1])
        wordings = clean + answer[:1], corrupted + answer[:1]
        found[name] = compute(hooked, *wordings, cases.PAIRS, cases.CELL)

    encode = AutoTokenizer.from_pretrained("openai-community/gpt2").encode
    hooked = Hooked("gpt2", "openai-community/gpt2", *encode(" Mary John"))
    wordings = [encode(f"<|endoftext|>{text}") for text in (cases.IOI_CLEAN, cases.IOI_CORRUPTED)]
    pairs = [(at, at) for at in range(len(wordings[0]))]
    found["ioi"] = compute(hooked, *wordings, pairs, cases.IOI_CELL)
    arrays = {
        f"{name}.{kind}": np.asarray(values, np.float32)
        for name, kinds in found.items()
        for kind, values in kinds.items()
    }
    np.savez_compressed(cases.REFERENCE, **arrays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        main(Path(scratch))
