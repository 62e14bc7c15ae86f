"""Building the tokenizer that a GGUF file holds."""

from typing import Annotated, Any, Literal

import tokenizers
from gguf import TokenType
from msgspec import Meta, Struct
from tokenizers import AddedToken, decoders, models, normalizers

from heedmap.errors import InputError
from heedmap.model.gguf.file import GgufFile
from heedmap.model.schema import parse
from heedmap.text import byte_pairs
from heedmap.text.spelling import SENTENCEPIECE_SPACE
from heedmap.text.tokenizer_files import TokenizerParts

LONGEST_TOKEN = 1024

# By llama.cpp's names for them.
_SPLITTERS = {
    **dict.fromkeys(("gpt-2", "phi-2"), byte_pairs.GPT2),
    **dict.fromkeys(("olmo", "mpt"), byte_pairs.NEOX),
    **dict.fromkeys(("smollm", "starcoder", "refact"), byte_pairs.SMOLLM),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), byte_pairs.QWEN2),
    **dict.fromkeys(("llama-bpe", "llama3", "llama-v3"), byte_pairs.LLAMA3),
    "tekken": byte_pairs.TEKKEN,
}
# A file names one end token, where generation_config.json had several. llama.cpp knows these.
_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<|endoftext|>", "<eos>")
_GEMMA_MARKS = ("<start_of_turn>", "<end_of_turn>")
_GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}"
    "{% if loop.first or loop.previtem.role != 'system' %}"
    "<start_of_turn>{{ 'model' if turn.role == 'assistant' else 'user' }}{{ '\\n' }}{% endif %}"
    "{{ turn.content + '\\n\\n' if turn.role == 'system' "
    "else turn.content | trim + '<end_of_turn>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model{{ '\\n' }}{% endif %}"
)
_PREFIX = "tokenizer.ggml."
_Id = Annotated[int, Meta(ge=0)]


class _TokenizerSettings(Struct, kw_only=True):
    model: Literal["gpt2", "llama"]  # byte-level BPE, or SentencePiece's
    pre: str = "default"
    tokens: list[Annotated[str, Meta(max_length=LONGEST_TOKEN)]]
    token_type: list[int] = []
    scores: list[float] = []
    merges: list[str] = []
    bos_token_id: _Id | None = None
    eos_token_id: _Id | None = None
    eot_token_id: _Id | None = None
    eos_token_ids: list[_Id] = []
    unknown_token_id: _Id | None = None
    padding_token_id: _Id | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool = False
    add_space_prefix: bool | None = None
    remove_extra_whitespaces: Literal[False] = False


def read_gguf_tokenizer(file: GgufFile, vocabulary: int) -> TokenizerParts:
    own = {
        name.removeprefix(_PREFIX): value
        for name, value in file.settings.items()
        if name.startswith(_PREFIX)
    }
    template = file.settings.get("tokenizer.chat_template")
    if file.is_gemma_of_ollama:
        own.setdefault("add_space_prefix", False)
        template = template or _GEMMA_TEMPLATE
    settings = parse(own, _TokenizerSettings, f"The tokenizer in {file.path}")
    if settings.model == "gpt2" and settings.pre not in _SPLITTERS:
        raise InputError(
            f"{file.path} sets {_PREFIX}pre to {settings.pre[:80]}, and Heedmap splits text only "
            f"as {', '.join(_SPLITTERS)} do. Choose another file, or the model's safetensors."
        )
    try:
        return _build(settings, template, vocabulary)
    except Exception as error:  # The library raises nothing narrower.
        raise file.damaged(f"its tokenizer cannot be built: {error}") from error


def _build(settings: _TokenizerSettings, template: Any, vocabulary: int) -> TokenizerParts:
    tokens = settings.tokens
    ids: dict[str, int] = {}
    for token_id, token in enumerate(tokens):
        ids[f"<id {token_id}>" if token in ids or not token else token] = token_id
    is_sentencepiece = settings.model == "llama"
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
    special.update(_GEMMA_MARKS)  # Some converters file these as plain tokens.
    added = [
        AddedToken(token, special=token in special, normalized=False)
        for token, kind in kinds.items()
        if token in special or kind == TokenType.USER_DEFINED
    ]
    backend.add_tokens(added)

    adds_start = settings.add_bos_token
    if adds_start is None:
        adds_start = is_sentencepiece or _SPLITTERS[settings.pre].whole_words
    start_id = ids.get(named.get("bos_token", ""))
    end_id = ids.get(named.get("eos_token", ""))
    byte_pairs.frame_texts(
        backend, start_id if adds_start else None, end_id if settings.add_eos_token else None
    )
    ends = [end_id, settings.eot_token_id, *settings.eos_token_ids]
    ends += [ids[one.content] for one in added if one.content in _ENDS]
    return TokenizerParts(
        backend,
        named,
        frozenset(end for end in ends if end is not None),
        start_id,
        template if template and isinstance(template, str) else None,
        vocabulary,
    )


def _sentencepiece(settings: _TokenizerSettings, ids: dict[str, int]) -> tokenizers.Tokenizer:
    """SentencePiece lists no merges: of all neighbours, it joins those whose token scores best."""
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
