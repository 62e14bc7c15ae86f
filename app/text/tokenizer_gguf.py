"""Building the tokenizer that a GGUF file holds."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import tokenizers
from gguf import TokenType
from msgspec import Meta, Struct
from tokenizers import AddedToken, decoders, models, normalizers

from heedmap.errors import InputError
from heedmap.model.gguf.file import GgufFile
from heedmap.model.schema import parse
from heedmap.text import byte_pairs, renderers
from heedmap.text.spelling import SENTENCEPIECE_SPACE
from heedmap.text.tokenizer_files import TokenizerParts

LONGEST_TOKEN = 1024

# By llama.cpp's names for them.
_SPLITTERS = {
    "default": byte_pairs.UNNAMED,
    **dict.fromkeys(("gpt-2", "phi-2"), byte_pairs.GPT2),
    **dict.fromkeys(("olmo", "mpt"), byte_pairs.NEOX),
    **dict.fromkeys(("smollm", "starcoder", "refact"), byte_pairs.SMOLLM),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), byte_pairs.QWEN2),
    "qwen35": byte_pairs.QWEN3_5,
    **dict.fromkeys(("smaug-bpe", "dbrx"), byte_pairs.GPT4),
    **dict.fromkeys(("llama-bpe", "llama3", "llama-v3", "falcon3"), byte_pairs.LLAMA3),
    "gpt-4o": byte_pairs.GPT4O,
    **dict.fromkeys(("tekken", "pixtral"), byte_pairs.TEKKEN),
    "deepseek-coder": byte_pairs.DEEPSEEK_CODER,
}
# A file names one end token, where generation_config.json had several. llama.cpp knows these.
_ENDS = frozenset(
    (
        *("<|im_end|>", "<|endoftext|>", "<|end|>", "<｜end▁of▁sentence｜>", "<EOT>"),
        *("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
        *("<end_of_turn>", "<eos>", "<turn|>", "<|tool_response>"),
    )
)
_LLAMA3_MARKS = ("<|begin_of_text|>", "<|start_header_id|>", "<|eot_id|>")
_GEMMA_ADDED = re.compile(r"\n+|\t+|▁▁+|<.+>")
_GEMMA_MARKS = ("<start_of_turn>", "<end_of_turn>")
_PREFIX = "tokenizer.ggml."
_Id = Annotated[int, Meta(ge=0)]


class _TokenizerSettings(Struct, kw_only=True):
    model: Literal["gpt2", "llama", "gemma4"]  # BPE of bytes, SentencePiece, BPE of characters
    pre: str = "default"
    tokens: list[Annotated[str, Meta(max_length=LONGEST_TOKEN)]]
    token_type: list[int] = []
    scores: list[float] = []
    merges: list[str] = []
    bos_token_id: _Id | None = None
    eos_token_id: _Id | None = None
    eot_token_id: _Id | None = None
    eom_token_id: _Id | None = None
    eos_token_ids: list[_Id] = []
    unknown_token_id: _Id | None = None
    padding_token_id: _Id | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool = False
    add_space_prefix: bool | None = None
    remove_extra_whitespaces: Literal[False] = False
    is_phi3: bool = False  # whose special tokens swallow the white space after them


def read_gguf_tokenizer(file: GgufFile, vocabulary: int) -> TokenizerParts:
    own = {
        name.removeprefix(_PREFIX): value
        for name, value in file.settings.items()
        if name.startswith(_PREFIX)
    }
    settings = parse(own, _TokenizerSettings, f"The tokenizer in {file.path}")
    template = file.settings.get("tokenizer.chat_template")
    if file.is_gemma_of_ollama:
        template = template or renderers.GEMMA3
    _fill_gaps(settings, file)
    if settings.model == "gpt2" and settings.pre not in _SPLITTERS:
        raise InputError(
            f"{file.path} sets {_PREFIX}pre to {settings.pre[:80]}, and Heedmap splits text only "
            f"as {', '.join(_SPLITTERS)} do. Choose another file, or the model's safetensors."
        )
    try:
        parts = _build(settings, template, vocabulary)
    except Exception as error:  # The library raises nothing narrower.
        raise file.damaged(f"its tokenizer cannot be built: {error}") from error
    if (settings.model, settings.pre) != ("gpt2", "default"):
        return parts
    notice = (
        "This GGUF file does not say how to split text into words, so it is split as llama.cpp "
        "does by default. Numbers and punctuation may get other tokens than the model learnt on."
    )
    return replace(parts, notices=(notice,))


def _fill_gaps(settings: _TokenizerSettings, file: GgufFile) -> None:
    """Restore what a converter left out, because the program that runs the file knows it."""
    settings.pre = settings.pre or "default"
    settings.is_phi3 = bool(re.search("(?i)phi-?3", str(file.settings.get("general.name"))))
    if settings.model == "gpt2" and all(mark in settings.tokens for mark in _LLAMA3_MARKS):
        if settings.pre == "default":
            settings.pre = "llama-bpe"
        # Only Ollama gives such tokens scores. Up to 0.24, it wrote false for "not stated".
        starts = settings.bos_token_id == settings.tokens.index(_LLAMA3_MARKS[0])
        if starts and settings.scores:
            settings.add_bos_token = True
    if settings.pre == "gemma4":
        settings.model = "gemma4"
    is_gemma = str(file.settings.get("general.architecture")).startswith("gemma")
    if settings.model == "gemma4" or (is_gemma and settings.model == "llama"):
        settings.add_bos_token = True
        settings.add_space_prefix = bool(settings.add_space_prefix)
    if file.is_gemma_of_ollama:  # It files added tokens as plain ones, but they have no score.
        for at, (token, score, kind) in enumerate(
            zip(settings.tokens, settings.scores, settings.token_type, strict=False)
        ):
            if kind == TokenType.NORMAL and not score and _GEMMA_ADDED.fullmatch(token):
                settings.token_type[at] = TokenType.USER_DEFINED


def _build(settings: _TokenizerSettings, template: Any, vocabulary: int) -> TokenizerParts:
    tokens = settings.tokens
    ids: dict[str, int] = {}
    for token_id, token in enumerate(tokens):
        ids[f"<id {token_id}>" if token in ids or not token else token] = token_id
    is_sentencepiece = settings.model != "gpt2"
    if is_sentencepiece:
        backend = _sentencepiece(settings, ids)
    else:
        model = models.BPE(ids, byte_pairs.parse_merges(settings.merges))
        backend = _SPLITTERS[settings.pre].tokenizer(model)

    named_ids = {
        "bos_token": settings.bos_token_id,
        "eos_token": settings.eos_token_id,
        "unk_token": settings.unknown_token_id,
        "pad_token": settings.padding_token_id,
    }
    known = range(len(tokens))
    named = {name: tokens[at] for name, at in named_ids.items() if at is not None and at in known}
    kinds = dict(zip(ids, settings.token_type or [TokenType.NORMAL] * len(ids), strict=True))
    special = {token for token, kind in kinds.items() if kind == TokenType.CONTROL}
    special |= {named[name] for name in ("bos_token", "eos_token") if name in named}
    # Some converters file these as plain tokens.
    special |= {token for token in _ENDS if kinds.get(token) == TokenType.NORMAL} | {*_GEMMA_MARKS}
    added = []
    for token, kind in kinds.items():
        if token in special or kind == TokenType.USER_DEFINED:
            spaces = token.startswith("▁▁") and settings.add_space_prefix is False
            strips = settings.is_phi3 and token not in ("<unk>", "<s>", "<|endoftext|>")
            added.append(
                AddedToken(token, special=token in special, normalized=spaces, rstrip=strips)
            )
    backend.add_tokens(added)

    adds_start = settings.add_bos_token
    if adds_start is None:
        adds_start = is_sentencepiece or _SPLITTERS[settings.pre].whole_words
    start_id = ids.get(named.get("bos_token", ""))
    end_id = ids.get(named.get("eos_token", ""))
    byte_pairs.frame_texts(
        backend, start_id if adds_start else None, end_id if settings.add_eos_token else None
    )
    ends = [end_id, settings.eot_token_id, settings.eom_token_id, *settings.eos_token_ids]
    ends += [ids[token] for token in _ENDS if token in ids]
    ends += [ids["</s>"]] if "</s>" in special else []  # To Gemma, it is a tag of HTML.
    return TokenizerParts(
        backend,
        named,
        frozenset(end for end in ends if end is not None),
        start_id,
        template if template and isinstance(template, str) else None,
        vocabulary,
    )


def _sentencepiece(settings: _TokenizerSettings, ids: dict[str, int]) -> tokenizers.Tokenizer:
    if settings.model == "gemma4":
        merges = byte_pairs.parse_merges(settings.merges)
    else:  # SentencePiece lists none: of all neighbours, it joins those whose token scores best.
        scores = dict(zip(ids, settings.scores, strict=True))
        merges = [
            (token[:cut], token[cut:])
            for token in sorted(ids, key=lambda token: -scores[token])
            for cut in range(1, len(token))
            if token[:cut] in ids and token[cut:] in ids
        ]
    unknown = "<unk>" if "<unk>" in ids else None
    backend = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token=unknown, byte_fallback=True))
    marking: list[normalizers.Normalizer] = [normalizers.Replace(" ", SENTENCEPIECE_SPACE)]
    if settings.add_space_prefix is not False:
        marking.insert(0, normalizers.Prepend(SENTENCEPIECE_SPACE))
    backend.normalizer = normalizers.Sequence(marking)
    backend.decoder = decoders.Sequence(
        [decoders.Replace(SENTENCEPIECE_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return backend
