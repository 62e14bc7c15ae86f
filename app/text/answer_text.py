"""An answer's text and tokens, spelt out as its ids arrive."""

from collections.abc import Sequence

from heedmap.text.tokenizer import Token, Tokenizer


def reply_of(text: str, tokens: Sequence[Token], reply_start: int) -> str:
    """An answer's text from the first token after its reasoning."""
    if not reply_start:
        return text
    return text[tokens[reply_start].start :].lstrip() if reply_start < len(tokens) else ""


class AnswerText:
    """Spells an answer out as its ids arrive.

    Only the ids of an unfinished character are spelt again, so a long answer costs no more.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._text = ""
        self._tokens: tuple[Token, ...] = ()
        self._pending: list[int] = []

    def add(self, token_id: int) -> tuple[str, tuple[Token, ...]]:
        """As `decode_answer` of all ids so far, while more may follow."""
        if self._tokenizer.starts_character(token_id):
            self._settle(*self._spell(final=True))
        self._pending.append(token_id)
        text, tokens = self._spell(final=False)
        if text != self._spell(final=True)[0]:
            return self._text + text, self._tokens + tokens
        self._settle(text, tokens)
        return self._text, self._tokens

    def _spell(self, final: bool) -> tuple[str, tuple[Token, ...]]:
        return self._tokenizer.decode_answer(self._pending, final, len(self._text))

    def _settle(self, text: str, tokens: tuple[Token, ...]) -> None:
        self._text += text
        self._tokens += tokens
        self._pending = []
