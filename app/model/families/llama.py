"""Llama, which SmolLM2 also uses: RMSNorm, rotary positions, grouped queries and SwiGLU."""

from app.model.config import Config, Llama3Scaling, Rope, Settings, uniform_attention
from app.model.families.family import Family, TensorNames

NAMES = TensorNames(
    prefix="model.",
    embedding="embed_tokens",
    final_norm="norm",
    layer="layers.{}.",
    attention_norm="input_layernorm",
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    out="self_attn.o_proj",
    feed_norm="post_attention_layernorm",
    up=("mlp.gate_proj", "mlp.up_proj"),
    down="mlp.down_proj",
)
_ROPE_SETTINGS = ("rope_type", "type", "rope_theta", "partial_rotary_factor")
_LLAMA3_SETTINGS = (
    "factor",
    "low_freq_factor",
    "high_freq_factor",
    "original_max_position_embeddings",
)


def read_config(settings: Settings) -> Config:
    settings.only("sliding_window")
    return read_shape(settings)


def read_shape(settings: Settings) -> Config:
    """What the families that build on Llama share with it."""
    settings.each_only("layer_types", "full_attention")
    settings.only("hidden_act", "silu", "swish")
    width = settings.count("hidden_size")
    heads = settings.count("num_attention_heads")
    layers = settings.count("num_hidden_layers")
    head_size = settings.count("head_dim", width // heads)
    biased: set[str] = set()
    if settings.flag("attention_bias", False):
        biased |= {"qkv", "out"}
    if settings.flag("mlp_bias", False):
        biased |= {"up", "down"}
    return Config(
        family="llama",
        layers=layers,
        width=width,
        feed_width=settings.count("intermediate_size"),
        heads=heads,
        key_heads=settings.count("num_key_value_heads", heads),
        head_size=head_size,
        vocabulary=settings.count("vocab_size"),
        positions=settings.count("max_position_embeddings"),
        epsilon=settings.number("rms_norm_eps", 1e-6),
        norm="rms",
        activation="swiglu",
        attention=uniform_attention(layers, head_size, _read_rope(settings, head_size)),
        tied=settings.flag("tie_word_embeddings", False),
        biased=frozenset(biased),
    )


def _read_rope(settings: Settings, size: int) -> Rope:
    # transformers 4 writes rope_theta and rope_scaling; 5 puts both in rope_parameters.
    rope = settings.section("rope_scaling") or settings.section("rope_parameters") or Settings({})
    for fields in (settings, rope):
        fields.only("partial_rotary_factor", 1)
    for name in ("rope_type", "type"):
        rope.only(name, "default", "llama3")
    theta = rope.number("rope_theta", settings.number("rope_theta", 10_000))
    if rope.get("rope_type", rope.get("type")) != "llama3":
        rope.nothing_but(*_ROPE_SETTINGS)
        return Rope(theta, size)
    rope.nothing_but(*_ROPE_SETTINGS, *_LLAMA3_SETTINGS)
    scaling = Llama3Scaling(
        factor=rope.number("factor"),
        low_freq_factor=rope.number("low_freq_factor"),
        high_freq_factor=rope.number("high_freq_factor"),
        original_positions=rope.count("original_max_position_embeddings"),
    )
    return Rope(theta, size, scaling)


FAMILY = Family(read_config, NAMES, ("LlamaForCausalLM", "LlamaModel"))
