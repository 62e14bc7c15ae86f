"""Writing GGUF files with the gguf package, by llama.cpp's conventions and none of Heedmap's."""

import json
from functools import cache

import gguf
import ml_dtypes  # noqa: F401  (lets safetensors read bfloat16)
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import TokenType
from safetensors.numpy import load_file

from heedmap.model.hub import locate
from tests.engine.small_models import GPT2, LLAMA, LLAMA3_ROPE, NEOX, SmallModel

# Rows are whole blocks of 32, and the vocabulary is that of `byte_level`.
_SHAPE = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "vocab_size": 265}
_LLAMA = LLAMA | _SHAPE | {"rms_norm_eps": 1e-5, "rope_theta": 500.0}
_GEMMA = {"num_hidden_layers": 6, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 11}
SMALL = {
    name: SmallModel(fields, np.float32)
    for name, fields in {
        "llama": _LLAMA,
        "llama3": _LLAMA | {"tie_word_embeddings": False, "rope_scaling": LLAMA3_ROPE},
        "qwen2": _LLAMA | {"model_type": "qwen2"},
        "qwen3": _LLAMA | {"model_type": "qwen3", "head_dim": 32},
        "gemma3": _LLAMA | _GEMMA | {"model_type": "gemma3_text"},
        "neox": NEOX | _SHAPE | {"rotary_pct": 0.5, "rotary_emb_base": 10_000},
        "gpt2": GPT2 | {"n_embd": 64, "n_head": 4, "vocab_size": 265},
    }.items()
}
PROMPT = "A-prompt-that-is-longer-than-any-window"
TEXTS = [
    "Hello there, it's 1234567 o'clock; I'LL go/come (now)!\n\n  Two  spaces\tand a tab ",
    "naïve café, 日本語 and 🦙 in camelCase, HTTPServer.\r\n$100.50 — ok?",
    "In 2024, x^2+1=|y| <b>don't</b> ~ 3.14159",
]
MARKED = "<s> one</s> \n two"
SPLITTERS = ["gpt-2", "olmo", "smollm", "qwen2", "llama-bpe", "tekken"]
SPLITTERS += ["default", "smaug-bpe", "qwen35", "gpt-4o", "deepseek-coder"]
VOCABULARIES = [*SPLITTERS, "sentencepiece", "sentencepiece-no-prefix", "gemma4", "phi3"]

_ARCHITECTURES = {"gemma3_text": "gemma3", "gpt_neox": "gptneox"}


def write_gguf(folder, path, kind=Type.F32, pre="gpt-2", edit=lambda writer: None, part_tensors=0):
    """The model in `folder`, with its matrices as `kind`. `edit` may change the writer last."""
    config = json.loads((folder / "config.json").read_bytes())
    architecture = _ARCHITECTURES.get(config["model_type"], config["model_type"])
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=part_tensors)
    _add_settings(writer, config)
    _add_tokenizer(writer, folder, pre)
    (known,) = [key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture]
    names = gguf.get_tensor_name_map(known, 100)
    for name, stored in load_file(folder / "model.safetensors").items():
        theirs = names.get_name(name, (".weight", ".bias"))
        values = np.ascontiguousarray(_as_llama_cpp_keeps(theirs, stored, config))
        own = kind if values.ndim == 2 else Type.F32
        writer.add_tensor(theirs, gguf.quantize(values, own), raw_dtype=own)
    edit(writer)
    return _finish(writer, path)


def write_vocabulary(path, name):
    """A file with only a tokenizer, made of GPT-2's first 12,000 tokens."""
    model = _gpt2_model()
    tokens = sorted(model["vocab"], key=model["vocab"].get)[:12_000]
    writer = gguf.GGUFWriter(path, "llama")
    if name in SPLITTERS:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(name)
        writer.add_token_merges(model["merges"][: len(tokens) - 256])
        kinds = [TokenType.NORMAL] * len(tokens)
    else:
        tokens = [token.replace("Ġ", "▁") for token in tokens]
        tokens = [token for token in tokens if token.replace("▁", "").isascii()]
        kinds = [TokenType.NORMAL] * len(tokens) + [TokenType.BYTE] * 256
        tokens += [f"<0x{byte:02X}>" for byte in range(256)]
        writer.add_tokenizer_model("gemma4" if name == "gemma4" else "llama")
        if name == "gemma4":
            merges = (merge.replace("Ġ", "▁") for merge in model["merges"][: 12_000 - 256])
            writer.add_token_merges([one for one in merges if one.replace("▁", "").isascii()])
        writer.add_name(name)
        writer.add_token_scores([-float(rank) for rank in range(len(tokens) + 3)])
        if name.endswith("no-prefix"):
            writer.add_add_space_prefix(False)
    if name == "phi3":
        tokens[-257], kinds[-257] = "<|endoftext|>", TokenType.CONTROL
    writer.add_token_list(["<unk>", "<s>", "</s>", *tokens])
    writer.add_token_types([TokenType.UNKNOWN, TokenType.CONTROL, TokenType.CONTROL, *kinds])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    return _finish(writer, path)


@cache
def _gpt2_model():
    folder = locate("openai-community/gpt2").folder
    return json.loads((folder / "tokenizer.json").read_bytes())["model"]


def _finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_settings(writer, config):
    width = config.get("hidden_size") or config["n_embd"]
    heads = config.get("num_attention_heads") or config["n_head"]
    size = config.get("head_dim", width // heads)
    writer.add_block_count(config.get("num_hidden_layers") or config["n_layer"])
    writer.add_context_length(config.get("max_position_embeddings") or config["n_positions"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config.get("intermediate_size", 4 * width))
    writer.add_head_count(heads)
    if config["model_type"] == "gpt_neox":
        writer.add_rope_dimension_count(int(size * config["rotary_pct"]))
        writer.add_parallel_residual(True)
    if config["model_type"] in ("gpt2", "gpt_neox"):
        writer.add_layer_norm_eps(1e-5)
        return
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if config["model_type"] == "gemma3_text":
        writer.add_sliding_window(config["sliding_window"])
    if scaling := config.get("rope_scaling"):
        waves = 2 * np.pi * config["rope_theta"] ** (np.arange(0, size, 2) / size)
        turns = scaling["original_max_position_embeddings"] / waves
        band = scaling["low_freq_factor"], scaling["high_freq_factor"]
        speeds = np.interp(turns, band, (1 / scaling["factor"], 1))
        writer.add_tensor("rope_freqs.weight", (1 / speeds).astype(np.float32))


def _add_tokenizer(writer, folder, pre):
    described = json.loads((folder / "tokenizer.json").read_bytes())
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    added = {one["content"]: one for one in described["added_tokens"]}
    ids = described["model"]["vocab"] | {text: one["id"] for text, one in added.items()}
    tokens = sorted(ids, key=ids.get)
    kinds = {True: TokenType.CONTROL, False: TokenType.USER_DEFINED, None: TokenType.NORMAL}
    merges = described["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[added.get(token, {}).get("special")] for token in tokens])
    writer.add_token_merges([one if isinstance(one, str) else " ".join(one) for one in merges])
    start = settings["bos_token"]
    writer.add_bos_token_id(ids[start["content"] if isinstance(start, dict) else start])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    if "chat_template" in settings:
        writer.add_chat_template(settings["chat_template"])


def _as_llama_cpp_keeps(name, stored, config):
    values, family = stored.astype(np.float32), config["model_type"]
    if family == "llama" and (".attn_q." in name or ".attn_k." in name):
        heads = config["num_attention_heads" if ".attn_q." in name else "num_key_value_heads"]
        return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    if family == "gpt_neox" and ".attn_qkv." in name:
        by_head = values.reshape(config["num_attention_heads"], 3, -1)
        return by_head.swapaxes(0, 1).reshape(values.shape)
    if family == "gpt2" and name.startswith("blk."):
        return values.T
    return values + 1 if family == "gemma3_text" and "norm" in name else values
