"""Opening a model's tensors and tokenizer, whichever way its files keep them."""

import json
from dataclasses import replace

from heedmap.errors import InputError
from heedmap.model.checkpoint import Checkpoint, Tensors
from heedmap.model.config import PairScaling
from heedmap.model.families.wrappers import text_fields
from heedmap.model.folder import file_names, small_names
from heedmap.model.hub import ModelFiles
from heedmap.model.text_files import read_settings, read_text
from heedmap.text.tokenizer_files import TokenizerParts, plain_settings, read_tokenizer_folder


def open_files(files: ModelFiles) -> tuple[Tensors, TokenizerParts]:
    """Open a model's tensors and its tokenizer.

    Reads no weights yet. The imports are late, since most models need none of them.
    """
    if files.gguf:
        from heedmap.model.gguf.tensors import GgufTensors
        from heedmap.text.ollama import with_modelfile
        from heedmap.text.tokenizer_gguf import read_gguf_tokenizer

        stored = GgufTensors(files.gguf)
        parts = read_gguf_tokenizer(stored.file, stored.config.vocabulary)
        return stored, with_modelfile(parts, files.ollama) if files.ollama else parts
    tensors: Tensors
    tensors = base = Checkpoint(files.folder)
    if files.adapter:
        from heedmap.model.adapter import MergedTensors

        tensors = MergedTensors(base, files.adapter)
    parts = read_tokenizer_folder(files.folder, files.adapter)
    # Added tokens may lie past the embedding. Only a prompt that uses one is refused.
    size = parts.backend.get_vocab_size(with_added_tokens=False)
    if size > tensors.config.vocabulary:
        raise InputError(
            f"The tokenizer of {files.name} has {size:,} tokens, but the model's vocab_size is "
            f"{tensors.config.vocabulary:,}. They belong to different models."
        )
    return tensors, replace(parts, vocabulary=tensors.config.vocabulary)


def folder_files(files: ModelFiles) -> dict[str, str]:
    """By name, the text of what a plain transformers folder holds beside this model's weights."""
    names = small_names(file_names(files.folder))
    if not (files.gguf or files.adapter) and "tokenizer.json" in names:
        return {name: read_text(files.folder / name) for name in names}
    tensors, parts = open_files(files)
    config = tensors.config
    rope = config.attention[0].rope
    if config.family != "phi3" and rope and isinstance(rope.scaling, PairScaling):
        raise InputError(
            f"{files.name} holds its rope scaling in a form that no config.json can. "
            "Start from the model's safetensors."
        )
    if files.gguf:
        from heedmap.model.gguf.config import config_fields
        from heedmap.model.gguf.file import GgufFile

        fields = config_fields(GgufFile(files.gguf))
    else:
        fields = text_fields(read_settings(files.folder / "config.json"))
    settings = {
        "config.json": fields
        | {"tie_word_embeddings": config.tied, "vocab_size": config.vocabulary},
        "generation_config.json": {
            "bos_token_id": parts.start_id,
            "eos_token_id": sorted(parts.end_ids) or None,
        },
        "tokenizer_config.json": {**plain_settings(config.positions), **parts.named},
    }
    texts = {name: json.dumps(value, indent=2) for name, value in settings.items()}
    texts["tokenizer.json"] = parts.backend.to_str()
    return texts | ({"chat_template.jinja": parts.template} if parts.template else {})
