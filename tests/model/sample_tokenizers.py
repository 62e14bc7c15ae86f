"""The published tokenizers, and small ones of the kinds that those do not cover."""

import json
from functools import cache
from pathlib import Path

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from heedmap.model.hub import locate
from heedmap.text.tokenizer import Tokenizer

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


@cache
def published(name: str) -> Tokenizer:
    return Tokenizer.from_folder(locate(name).folder)


@cache
def library(name: str) -> tokenizers.Tokenizer:
    """The same tokenizer.json with none of Heedmap's code: the source of expected ids."""
    return tokenizers.Tokenizer.from_file(str(locate(name).folder / "tokenizer.json"))


def sentencepiece(legacy: bool = False, byte_fallback: bool = True) -> tokenizers.Tokenizer:
    """As Llama 2's. Older files mark spaces in the normaliser, newer ones in the pre-tokeniser."""
    merges = [("▁", "c"), ("o", "l"), ("ol", "d"), ("▁c", "old"), ("▁", "H"), ("▁H", "i")]
    entries = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    entries += [*"▁coldHi", *(left + right for left, right in merges)]
    vocabulary = {entry: index for index, entry in enumerate(entries)}
    backend = tokenizers.Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=byte_fallback)
    )
    if legacy:
        backend.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.add_special_tokens(["<unk>", "<s>", "</s>"])
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return backend


def byte_level() -> tokenizers.Tokenizer:
    """As Qwen's: it composes accents, and has added tokens that are not special."""
    merges = [("Ċ", "Ċ"), ("H", "i"), ("Ġ", "Hi"), ("Ã", "©")]
    entries = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *(a + b for a, b in merges)]
    vocabulary = {entry: index for index, entry in enumerate(entries)}
    backend = tokenizers.Tokenizer(models.BPE(vocabulary, merges))
    backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.post_processor = processors.ByteLevel(trim_offsets=True)
    backend.add_special_tokens(["<s>", "</s>", tokenizers.AddedToken("<end>", rstrip=True)])
    backend.add_tokens(["<think>", "</think>"])
    return backend


def install(folder: Path, backend: tokenizers.Tokenizer, **config: object) -> Tokenizer:
    """Save `backend` with a tokenizer_config.json, and load it as a model's."""
    backend.save(str(folder / "tokenizer.json"))
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>"} | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
    return Tokenizer.from_folder(folder)
