"""llama.cpp's names for a family's tensors."""

from heedmap.model.config import Config
from heedmap.model.families import FAMILIES


def stored_names(config: Config) -> dict[str, str]:
    """llama.cpp's name for each of the family's, both without ".weight" or ".bias"."""
    names = FAMILIES[config.family].names
    qkv = ("attn_qkv",) if len(names.qkv) == 1 else ("attn_q", "attn_k", "attn_v")
    in_layer = {
        names.attention_norm: "attn_norm",
        names.query_norm: "attn_q_norm",
        names.key_norm: "attn_k_norm",
        names.out: "attn_output",
        names.attention_post_norm: "post_attention_norm",
        names.feed_norm: "post_attention_norm" if names.delta else "ffn_norm",
        names.down: "ffn_down",
        names.feed_post_norm: "post_ffw_norm",
        names.output_scale: "layer_output_scale",
        **dict(zip(names.qkv, qkv, strict=True)),
        **dict(zip(names.up[::-1], ("ffn_up", "ffn_gate"), strict=False)),
    }
    outside = {
        names.embedding: "token_embd",
        names.positions: "position_embd",
        names.final_norm: "output_norm",
    }
    if own := names.per_layer:
        in_layer |= {own.gates: "inp_gate", own.out: "proj", own.post_norm: "post_norm"}
        outside |= {
            own.table: "per_layer_token_embd",
            own.projection: "per_layer_model_proj",
            own.norm: "per_layer_proj_norm",
        }
    if delta := names.delta:
        in_layer |= {
            delta.qkv: "attn_qkv",
            delta.gates: "attn_gate",
            delta.strengths: "ssm_beta",
            delta.decays: "ssm_alpha",
            delta.convolution: "ssm_conv1d",
            delta.norm: "ssm_norm",
            delta.out: "ssm_out",
            delta.log_rate: "ssm_a",
            delta.decay_bias: "ssm_dt",
        }
    return {
        names.head: "output",
        **{names.prefix + ours: theirs for ours, theirs in outside.items() if ours},
        **{
            f"{names.prefix}{names.layer.format(layer)}{ours}": f"blk.{layer}.{theirs}"
            for layer in range(config.layers)
            for ours, theirs in in_layer.items()
            if ours
        },
    }
