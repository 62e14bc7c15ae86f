"""GPT-2: LayerNorm, learned positions, GELU, biases everywhere and transposed matrices."""

from app.errors import InputError
from app.model.config import Config, Settings, uniform_attention
from app.model.families.family import Family, TensorNames

NAMES = TensorNames(
    prefix="transformer.",
    embedding="wte",
    positions="wpe",
    final_norm="ln_f",
    layer="h.{}.",
    attention_norm="ln_1",
    qkv=("attn.c_attn",),
    out="attn.c_proj",
    feed_norm="ln_2",
    up=("mlp.c_fc",),
    down="mlp.c_proj",
    transposed=True,
)


def read_config(settings: Settings) -> Config:
    settings.only("activation_function", "gelu_new", "gelu_pytorch_tanh")
    settings.only("scale_attn_weights", True)
    settings.only("scale_attn_by_inverse_layer_idx", False)
    settings.only("add_cross_attention", False)
    width = settings.count("n_embd")
    heads = settings.count("n_head")
    if width % heads:
        raise InputError(f"config.json: n_embd ({width}) is not a multiple of n_head ({heads}).")
    return Config(
        family="gpt2",
        layers=settings.count("n_layer"),
        width=width,
        feed_width=settings.count("n_inner", 4 * width),
        heads=heads,
        key_heads=heads,
        head_size=width // heads,
        vocabulary=settings.count("vocab_size"),
        positions=settings.count("n_positions"),
        epsilon=settings.number("layer_norm_epsilon", 1e-5),
        norm="layer",
        activation="gelu",
        attention=uniform_attention(settings.count("n_layer"), width // heads, None),
        tied=settings.flag("tie_word_embeddings", True),
        biased=frozenset({"qkv", "out", "up", "down"}),
    )


FAMILY = Family(read_config, NAMES, ("GPT2LMHeadModel", "GPT2DoubleHeadsModel", "GPT2Model"))
