"""Building a byte-level BPE tokenizer, for files that hold only its vocabulary and merges."""

from collections.abc import Iterable
from dataclasses import dataclass

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_NO_WORD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


@dataclass(frozen=True)
class PairSplitter:
    """How text is cut into the words within which pairs merge."""

    pattern: str | None = None  # None: GPT-2's, which the library has built in
    single_digits: bool = False  # they are cut out first
    composes: bool = False  # text is brought to Unicode's form NFC
    whole_words: bool = False  # a word in the vocabulary is one token, whatever the merges say

    def tokenizer(self, model: models.BPE, prefix_space: bool = False) -> Tokenizer:
        model.ignore_merges = self.whole_words
        backend = Tokenizer(model)
        steps: list[pre_tokenizers.PreTokenizer] = []
        if self.single_digits:
            steps.append(pre_tokenizers.Digits(individual_digits=True))
        if self.pattern:
            steps.append(pre_tokenizers.Split(Regex(self.pattern), "isolated"))
        steps.append(pre_tokenizers.ByteLevel(prefix_space, use_regex=not self.pattern))
        backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
        backend.decoder = decoders.ByteLevel()
        if self.composes:
            backend.normalizer = normalizers.NFC()
        return backend


def _words_and(number: str) -> str:
    return rf"{_CONTRACTIONS}|{_NO_WORD}\p{{L}}+|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"


GPT2 = PairSplitter()
NEOX = PairSplitter(composes=True)
SMOLLM = PairSplitter(single_digits=True)
QWEN2 = PairSplitter(_words_and(r"\p{N}"), composes=True)
LLAMA3 = PairSplitter(_words_and(r"\p{N}{1,3}"), whole_words=True)
TEKKEN = PairSplitter(
    rf"{_NO_WORD}{_UPPER}*{_LOWER}+|{_NO_WORD}{_UPPER}+{_LOWER}*|\p{{N}}"
    rf"| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
    whole_words=True,
)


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
