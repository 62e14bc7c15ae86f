"""Reading a tokenizer from a model's folder, as transformers puts it together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import AddedToken, models

from heedmap.errors import InputError
from heedmap.model.families.wrappers import text_fields
from heedmap.model.folder import file_names, has_tokenizer, require_tokenizer_files
from heedmap.model.text_files import read_settings, read_text
from heedmap.text import byte_pairs
from heedmap.text.template import find_template_source

_LARGEST_GAP = 2**16  # of unused ids before an added token
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_SPLITTERS = {
    "GPT2Tokenizer": byte_pairs.GPT2,
    "GPTNeoXTokenizer": byte_pairs.NEOX,
    "Qwen2Tokenizer": byte_pairs.QWEN2,
}
_USUAL_CLASSES = {"gpt_neox": "GPTNeoX", "qwen2": "Qwen2", "qwen3": "Qwen2"}


@dataclass(frozen=True)
class TokenizerParts:
    """What a `Tokenizer` is made of, whichever files held it."""

    backend: tokenizers.Tokenizer
    named: Mapping[str, str]  # bos_token and its kin
    end_ids: frozenset[int]
    start_id: int | None
    template: str | None
    vocabulary: int | None  # the rows of the model's embedding, where that is known
    notices: tuple[str, ...] = ()  # where it may not read text as the published model does


def read_tokenizer_folder(folder: Path, adapter: Path | None = None) -> TokenizerParts:
    """What an adapter's folder holds takes the place of its base's."""
    own = adapter if adapter and has_tokenizer(file_names(adapter)) else folder
    config = text_fields(read_settings(folder / "config.json"))
    settings = read_settings(own / "tokenizer_config.json")
    naming = read_settings(own / "special_tokens_map.json") | {
        name: value for name, value in settings.items() if value
    }
    named = _named_tokens(naming)
    if (own / "tokenizer.json").exists():
        backend = _load_backend(own / "tokenizer.json")
    else:
        require_tokenizer_files(str(own), file_names(own))
        backend = _build_from_merges(own, settings, config)
        if backend.token_to_id("<|endoftext|>") is not None:
            named.setdefault("eos_token", "<|endoftext|>")  # these classes' default
    _add_listed_tokens(backend, own, settings)
    _add_special_tokens(backend, [*named.values(), *_extra_special_tokens(naming)])

    places = [adapter, folder] if adapter else [folder]
    end_ids = [backend.token_to_id(named["eos_token"])] if "eos_token" in named else []
    for source in (config, *(read_settings(at / "generation_config.json") for at in places)):
        listed = source.get("eos_token_id")
        end_ids += listed if isinstance(listed, list) else [listed]
    start_id = config.get("bos_token_id")
    if "bos_token" in named:
        start_id = backend.token_to_id(named["bos_token"])
    templates = (
        find_template_source(at, read_settings(at / "tokenizer_config.json")) for at in places
    )
    return TokenizerParts(
        backend,
        named,
        frozenset(end_id for end_id in end_ids if isinstance(end_id, int) and end_id >= 0),
        start_id if start_id in range(backend.get_vocab_size()) else None,
        next(filter(None, templates), None),
        config["vocab_size"] if isinstance(config.get("vocab_size"), int) else None,
    )


def plain_settings(token_limit: int) -> dict[str, Any]:
    """The tokenizer_config.json that makes transformers read tokenizer.json as it is."""
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": token_limit,
        "clean_up_tokenization_spaces": False,
    }


def _load_backend(path: Path) -> tokenizers.Tokenizer:
    text = read_text(path)
    try:
        return tokenizers.Tokenizer.from_str(text)
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(
            f"{path} is cut off or damaged ({error}). Download the model again."
        ) from error


def _build_from_merges(
    folder: Path, settings: Mapping[str, Any], config: Mapping[str, Any]
) -> tokenizers.Tokenizer:
    """vocab.json and merges.txt do not say how text is split into words. The class does."""
    usual = f"{_USUAL_CLASSES.get(str(config.get('model_type')), 'GPT2')}Tokenizer"
    kind = str(settings.get("tokenizer_class") or usual).removesuffix("Fast")
    if kind not in _SPLITTERS:
        raise InputError(
            f"{folder} has no tokenizer.json, and Heedmap cannot build a {kind[:80]} from "
            "vocab.json and merges.txt. With transformers installed, this writes one: "
            "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"
        )
    vocabulary = read_settings(folder / "vocab.json")
    lines = read_text(folder / "merges.txt").splitlines()
    try:
        merges = byte_pairs.parse_merges(
            line for line in lines if line and not line.startswith("#version")
        )
        model = models.BPE(vocabulary, merges)
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(
            f"vocab.json and merges.txt in {folder} are damaged, or do not belong together "
            f"({str(error)[:200]}). Download the model again."
        ) from error
    backend = _SPLITTERS[kind].tokenizer(model, bool(settings.get("add_prefix_space")))
    if settings.get("add_bos_token") and (start := _named_tokens(settings).get("bos_token")):
        byte_pairs.frame_texts(backend, backend.token_to_id(start), None)
    return backend


def _add_listed_tokens(
    backend: tokenizers.Tokenizer, folder: Path, settings: Mapping[str, Any]
) -> None:
    """Tokens that only tokenizer_config.json or added_tokens.json lists, each at its own id."""
    file, entries = "tokenizer_config.json", settings.get("added_tokens_decoder")
    if not entries and not (folder / "tokenizer.json").exists():
        file = "added_tokens.json"
        entries = {key: {"content": text} for text, key in read_settings(folder / file).items()}
    try:
        listed = {
            int(key): AddedToken(one["content"], **{f: bool(one[f]) for f in _FLAGS if f in one})
            for key, one in (entries or {}).items()
        }
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The added tokens in {folder / file} are damaged ({error}).") from error
    known = {token.content: token for token in backend.get_added_tokens_decoder().values()}
    for token_id, token in sorted(listed.items()):
        if token.content in known and (known[token.content].special or not token.special):
            continue
        if backend.token_to_id(token.content) is None:
            free = backend.get_vocab_size()
            if token_id - free <= _LARGEST_GAP:
                backend.add_special_tokens([f"<id {unused}>" for unused in range(free, token_id)])
        backend.add_tokens([token])
        if backend.token_to_id(token.content) != token_id:
            raise InputError(
                f"{folder / file} gives {token.content[:80]} the id {token_id}, which does not fit "
                "the tokenizer beside it. They belong to different models."
            )


def _add_special_tokens(backend: tokenizers.Tokenizer, contents: list[str]) -> None:
    added = {token.content for token in backend.get_added_tokens_decoder().values()}
    backend.add_special_tokens([text for text in dict.fromkeys(contents) if text not in added])


def _named_tokens(settings: Mapping[str, Any]) -> dict[str, str]:
    contents = {name: _content(one) for name, one in settings.items() if name.endswith("_token")}
    return {name: content for name, content in contents.items() if content}


def _extra_special_tokens(settings: Mapping[str, Any]) -> Iterator[str]:
    for name in ("additional_special_tokens", "extra_special_tokens"):
        listed = settings.get(name)
        if isinstance(listed, dict | list):
            entries = listed.values() if isinstance(listed, dict) else listed
            yield from filter(None, map(_content, entries))


def _content(token: object) -> str | None:
    """Older files write a token as an object."""
    content = token.get("content") if isinstance(token, dict) else token
    return content if isinstance(content, str) else None
