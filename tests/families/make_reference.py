"""Regenerate reference.npz with transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.families.make_reference
"""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5

from tests.engine.gradient_cases import digest_all
from tests.families.models import (
    ANSWER,
    CHATS,
    DELETED,
    HERE,
    HIDDEN,
    IDS,
    MODELS,
    PROMOTING,
    ROWS,
    TEMPLATES,
    TRAINED,
)
from tests.model.sample_tokenizers import byte_level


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
    found = {
        "logits": result.logits[0, ROWS],
        "attention": torch.cat([one for one in result.attentions if one is not None]).permute(
            2, 0, 1, 3
        )[ROWS],
        "deleting": torch.stack(
            [answer_logprobs(model, IDS[:at] + IDS[at + 1 :]) for at in DELETED]
        ),
    }
    if model.config.model_type == "qwen3_5":  # transformers has no mask for a recurrent layer.
        return found | {"signed": signed_maps(model)}
    masks, positions = hiding_masks(model.config.get_text_config()), torch.arange(len(IDS))[None]
    return found | {
        "hiding": logits(model, IDS, attention_mask=masks, position_ids=positions)[ROWS]
    }


def signed_maps(model):
    """[row, recurrent layer, head, key]: transformers' own recurrence, run on one-hot values."""
    maps, chunked = [], qwen3_5.torch_chunk_gated_delta_rule

    def watch(query, key, value, **options):
        one_hot = torch.eye(len(IDS))[None, :, None].expand(-1, -1, value.shape[2], -1)
        maps.append(qwen3_5.torch_recurrent_gated_delta_rule(query, key, one_hot, **options)[0][0])
        return chunked(query, key, value, **options)

    with patch.object(qwen3_5, "torch_chunk_gated_delta_rule", watch):
        logits(model, IDS)
    return torch.stack(maps, dim=1)[ROWS]


def gradients(model):
    """Of the mean loss over IDS, for every tensor."""
    ids = torch.tensor([IDS])
    model(ids, labels=ids).loss.backward()
    return digest_all({name: one.grad.numpy() for name, one in model.named_parameters()})


@torch.no_grad()
def promoted(model, layer, head):
    """What a Gemma's head adds to each logit after 30 tokens, before the cap and less the mean."""
    text, seen = getattr(model.model, "language_model", model.model), {}
    block = text.layers[layer]
    watched = {
        "z": block.self_attn.o_proj,
        "out": block.post_attention_layernorm,
        "last": text.norm,
    }
    hooks = [
        module.register_forward_pre_hook(
            lambda _, given, name=name: seen.update({name: given[0][0, -1]})
        )
        for name, module in watched.items()
    ]
    logits(model, IDS[:30])
    for hook in hooks:
        hook.remove()
    alone = torch.zeros_like(seen["z"]).view(text.config.num_attention_heads, -1)
    alone[head] = seen["z"].view(alone.shape)[head]
    # With its divisor fixed, a norm is a gain.
    added = watched["z"](alone.ravel()) * watched["out"](seen["out"]) / seen["out"]
    for later in text.layers[layer:]:
        added *= getattr(later, "layer_scalar", 1)
    added = model.lm_head(added * text.norm(seen["last"]) / seen["last"])
    return (added - added.mean()).numpy()


def rendered(name):
    source = (HERE / f"templates/{name}.jinja").read_text(encoding="utf-8")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=byte_level(), bos_token="<s>", eos_token="</s>", chat_template=source
    )
    return {
        f"{name}.{chat}.thinking={thinking}": tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in turns],
            add_generation_prompt=True,
            enable_thinking=thinking,
        )["input_ids"]
        for chat, turns in CHATS.items()
        for thinking in (False, True)
    }


if __name__ == "__main__":
    arrays = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, published in MODELS.items():
            model = load(published.save(Path(scratch, name)), published)
            arrays |= {f"{name}.{kind}": np.asarray(one) for kind, one in compute(model).items()}
            if name in PROMOTING:
                arrays[f"{name}.promoted"] = promoted(model, *PROMOTING[name])
            if name in TRAINED:
                arrays[f"{name}.gradients"] = gradients(model)
    for name in TEMPLATES:
        arrays |= rendered(name)
    np.savez_compressed(HERE / "reference.npz", **arrays)
