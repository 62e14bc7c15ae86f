"""Building a byte-level BPE tokenizer, for files that hold only its vocabulary and merges."""

from collections.abc import Iterable
from dataclasses import dataclass

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_NO_WORD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


@dataclass(frozen=True)
class PairSplitter:
    """How text is cut into the words within which pairs merge."""

    patterns: tuple[str, ...]  # each cuts the pieces that the one before it left
    composes: bool = False  # text is brought to Unicode's form NFC
    whole_words: bool = False  # a word in the vocabulary is one token, whatever the merges say

    def tokenizer(self, model: models.BPE, prefix_space: bool = False) -> Tokenizer:
        model.ignore_merges = self.whole_words
        backend = Tokenizer(model)
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in self.patterns]
        if self.patterns == (_GPT2,):  # Only so does a space go before the text, not each word.
            steps = []
        to_bytes = pre_tokenizers.ByteLevel(prefix_space, use_regex=not steps)
        backend.pre_tokenizer = pre_tokenizers.Sequence([*steps, to_bytes])
        backend.decoder = decoders.ByteLevel()
        if self.composes:
            backend.normalizer = normalizers.NFC()
        return backend


def _words_and(number: str, letters: str = r"\p{L}") -> tuple[str]:
    others = rf" ?[^\s{letters}\p{{N}}]+[\r\n]*"
    return (rf"{_CONTRACTIONS}|{_NO_WORD}[{letters}]+|{number}|{others}|{_SPACES}",)


def _cased_words_and(number: str, ending: str = "") -> tuple[str]:
    words = rf"{_NO_WORD}{_UPPER}*{_LOWER}+{ending}|{_NO_WORD}{_UPPER}+{_LOWER}*{ending}"
    return (rf"{words}|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",)


GPT2 = PairSplitter((_GPT2,))
NEOX = PairSplitter((_GPT2,), composes=True)
SMOLLM = PairSplitter((r"\p{N}", _GPT2))
QWEN2 = PairSplitter(_words_and(r"\p{N}"), composes=True)
QWEN3_5 = PairSplitter(_words_and(r"\p{N}", r"\p{L}\p{M}"), composes=True)
GPT4 = PairSplitter(_words_and(r"\p{N}{1,3}"))
LLAMA3 = PairSplitter(GPT4.patterns, whole_words=True)
GPT4O = PairSplitter(_cased_words_and(r"\p{N}{1,3}", f"{_CONTRACTIONS}?"))
TEKKEN = PairSplitter(_cased_words_and(r"\p{N}"), whole_words=True)
DEEPSEEK_CODER = PairSplitter(
    (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff]+", r"\p{N}")
)
# What llama.cpp does with a file that names no way of its own.
UNNAMED = PairSplitter((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"))


def parse_merges(lines: Iterable[str]) -> list[tuple[str, str]]:
    return [(left, right) for left, right in (line.split(" ") for line in lines)]


def frame_texts(backend: Tokenizer, start_id: int | None, end_id: int | None) -> None:
    """Have `backend` put these tokens around every text."""
    marks = {name: at for name, at in (("start", start_id), ("end", end_id)) if at is not None}
    pieces = [piece for piece in ("start", "$A", "end") if piece in (*marks, "$A")]
    tokens = [
        {"id": name, "ids": [at], "tokens": [backend.id_to_token(at)]} for name, at in marks.items()
    ]
    backend.post_processor = processors.TemplateProcessing(pieces, special_tokens=tokens)
