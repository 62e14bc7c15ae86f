"""From a GGUF file's settings to the config.json that its family would have."""

from typing import Any

from heedmap.errors import InputError
from heedmap.model.config import Config
from heedmap.model.families import read_config
from heedmap.model.gguf.architectures import OWN_SETTINGS
from heedmap.model.gguf.file import GgufFile

# llama.cpp files Mistral under llama.
_MODEL_TYPES = {
    "gemma2": "gemma2",
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "gpt2": "gpt2",
    "gptneox": "gpt_neox",
    "llama": "llama",
    "phi3": "phi3",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen35": "qwen3_5_text",
    "qwen3vl": "qwen3",
    "smollm3": "smollm3",
}
_SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "use_parallel_residual": "use_parallel_residual",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_epsilon": "layer_norm_eps",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "rope.freq_base": "rope_theta",
    "rope.global.freq_base": "rope_theta",
    "rope.freq_base_swa": "rope_local_base_freq",
    "rope.local.freq_base": "rope_local_base_freq",
}
_OWN_NAMES = {
    "gpt2": {
        "block_count": "n_layer",
        "context_length": "n_positions",
        "embedding_length": "n_embd",
        "feed_forward_length": "n_inner",
        "attention.head_count": "n_head",
        "attention.layer_norm_epsilon": "layer_norm_epsilon",
    },
    "gptneox": {"rope.freq_base": "rotary_emb_base"},
}
# Read below, or without effect: the tensors' shapes are checked anyway.
_OTHERS = {
    "vocab_size",
    "attention.head_dim",  # Ollama writes it beside key_length
    "rope.scale_linear",
    "attention.value_length",
    "rope.dimension_count",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
}
_FOR_IMAGES = ("vision.", "audio.", "mm.")
_GEMMA_27B_LAYERS = 62
_GEMMA_LONG_CONTEXT = 131_072  # from 4B up, which stretch their positions


def read_gguf_config(file: GgufFile) -> Config:
    fields = config_fields(file)
    try:
        config = read_config(fields)
    except InputError as error:
        raise InputError(str(error).replace("config.json", str(file.path))) from error
    rope = config.attention[-1 if config.shapes else 0].rope
    name = f"{file.settings['general.architecture']}.rope.dimension_count"
    if rope and file.settings.get(name, rope.size) != rope.size:
        raise _not_implemented(file, name, file.settings[name])
    return config


def config_fields(file: GgufFile) -> dict[str, Any]:
    if "general.architecture" not in file.settings:
        raise InputError(f"{file.path} names no architecture, so it is not a model from GGUF.")
    architecture = str(file.settings["general.architecture"])
    if file.settings.get(f"{architecture}.expert_count"):
        raise InputError(
            f"{file.path} holds a mixture of experts ({architecture[:80]}), which Heedmap does "
            "not run. Choose a dense model."
        )
    if architecture not in _MODEL_TYPES or file.settings.get("general.type", "model") != "model":
        kind = f"{architecture} {file.settings.get('general.type', 'model')}"
        raise InputError(
            f"{file.path} holds a {kind[:80]}, and Heedmap runs only {', '.join(_MODEL_TYPES)} "
            "models from GGUF. Choose one of those."
        )
    own = {
        name.removeprefix(f"{architecture}."): value
        for name, value in file.settings.items()
        if name.startswith(f"{architecture}.")
    }
    if file.is_gemma_of_ollama:
        own.pop("final_logit_softcapping", None)  # Gemma 2's; Gemma 3 has none
        if own.get("context_length") == _GEMMA_LONG_CONTEXT:
            own.setdefault("rope.scaling.factor", 8)
    if not own.pop("attention.causal", True):
        raise _not_implemented(file, f"{architecture}.attention.causal", False)
    try:
        particular = OWN_SETTINGS[architecture](file, own) if architecture in OWN_SETTINGS else {}
        for name, value in own.items():
            if value and not (name in _SETTINGS or name in _OTHERS or name.startswith(_FOR_IMAGES)):
                raise _not_implemented(file, f"{architecture}.{name}", value)
        return _fields(file, architecture, own) | particular
    except (TypeError, ValueError, ArithmeticError, LookupError) as error:
        raise file.damaged(f"a setting is missing or wrong: {error}") from error


def _fields(file: GgufFile, architecture: str, own: dict[str, Any]) -> dict[str, Any]:
    names = _SETTINGS | _OWN_NAMES.get(architecture, {})
    fields = {name: own[key] for key, name in names.items() if key in own}
    width, heads = own["embedding_length"], own["attention.head_count"]
    head_dim = fields.setdefault("head_dim", width // heads)
    fields.setdefault("num_key_value_heads", heads)
    fields |= {
        "model_type": _MODEL_TYPES[architecture],
        "vocab_size": file.tensors["token_embd.weight"].shape[0],
        "tie_word_embeddings": "output.weight" not in file.tensors,
        "attention_bias": "blk.0.attn_output.bias" in file.tensors,
        "mlp_bias": "blk.0.ffn_down.bias" in file.tensors,
    }
    scaling = own.get("rope.scaling.type", "linear")
    factor = own.get("rope.scaling.factor", own.get("rope.scale_linear", 1))  # its older name
    if scaling != "none" and factor not in (0, 1):
        fields["rope_scaling"] = {"rope_type": scaling, "factor": factor}
    if architecture == "llama" and fields.get("sliding_window"):
        fields["model_type"] = "mistral"
    if architecture == "gemma3":
        # The file does not hold the scale of attention; only the largest model's is unusual.
        largest = own["block_count"] == _GEMMA_27B_LAYERS
        fields["query_pre_attn_scalar"] = width // heads if largest else head_dim
        if not fields.get("sliding_window"):
            fields |= {"sliding_window": None, "sliding_window_pattern": 1}
        elif isinstance(pattern := fields.get("sliding_window_pattern"), list):
            kinds = ["sliding_attention" if slides else "full_attention" for slides in pattern]
            fields |= {"layer_types": kinds, "sliding_window_pattern": None}
    return fields


def _not_implemented(file: GgufFile, name: str, value: object) -> InputError:
    return InputError(
        f"{file.path} sets {name[:80]} to {str(value)[:80]}, which Heedmap does not implement. "
        "Choose another model."
    )
