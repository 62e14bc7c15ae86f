"""The text that a trained model is shown: something that it can read, and can go on with."""

from dataclasses import dataclass
from pathlib import Path

from heedmap.errors import InputError
from heedmap.model.checkpoint import read_folder_config
from heedmap.text.chat import encode_prompt, prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.corpus import open_corpus
from heedmap.training.preparing import DataRecord
from heedmap.training.run_folder import RunFolder, read_record
from heedmap.training.sampler import unmarked

_SPAN = "blacksmith"  # no letter of it comes twice
_PROBE_TOKENS = 20
_LARGEST_ALPHABET = 2**17  # bytes of tokenizer.json


@dataclass(frozen=True)
class Probe:
    """What the model is shown at every look. `expected` is the right sample, where there is one."""

    ids: tuple[int, ...]
    labels: tuple[str, ...]
    opening: Conversation
    opening_ids: tuple[int, ...]
    expected: str | None = None


def make_probe(folder: RunFolder, tokenizer: Tokenizer) -> Probe:
    recipe, record = folder.read_recipe(), read_record(folder.data_file, DataRecord)
    limit, expected = read_folder_config(folder.path).token_limit, None
    if recipe.lesson == "induction":
        ids, opening = tokenizer.encode(_SPAN * 2), Conversation.of(_SPAN + _SPAN[:3], raw=True)
        expected = _SPAN[3:] + _SPAN
    elif record.question:
        opening = Conversation.of(record.question)
        ids = prompt_ids(tokenizer, opening)[-_PROBE_TOKENS:]
    else:
        corpus = open_corpus(folder.state / "0", record.sources[0], recipe.context)
        row = corpus.held_row(0) if corpus.held_count else corpus.row(0, 0)
        marks = set(tokenizer.special_ids.values())
        ids = tuple(token for token in unmarked(row).tolist() if token not in marks)
        # It begins with a whole line or word, if one is near.
        texts = [tokenizer.token_text(token) for token in ids[: len(ids) // 2]]
        breaks = [at + 1 for mark in "\n " for at, text in enumerate(texts) if text == mark]
        start = next((at for at in breaks if tokenizer.token_text(ids[at]).strip()), 0)
        ids = ids[start : start + _PROBE_TOKENS] or (0,)
        opening = Conversation.of(tokenizer.decode_answer(ids[: limit // 2], True)[0], raw=True)
    ids = ids[:limit]
    opening_ids = prompt_ids(tokenizer, opening)[1 - limit :] or ids[:1]
    return Probe(ids, tuple(map(tokenizer.token_text, ids)), opening, opening_ids, expected)


def opening_for(model: Path, draft: Conversation | None = None) -> Conversation | None:
    """A prompt for a folder that training made, or for one of its snapshots.

    None for other models, and where the model can read the user's `draft`.
    """
    run = RunFolder(model.parent.parent if model.parent.name == "snapshots" else model)
    try:
        if not run.holds_run and (model / "tokenizer.json").stat().st_size > _LARGEST_ALPHABET:
            return None
        tokenizer = Tokenizer.from_folder(model)
        if draft and _can_read(tokenizer, draft, read_folder_config(model).token_limit - 1):
            return None
        if run.holds_run:
            return make_probe(run, tokenizer).opening
    except (InputError, OSError, ValueError):  # Loading the model says what is wrong with it.
        return None
    # A model of characters whose training/ was deleted: only its vocabulary is known.
    known = [tokenizer.token_text(token) for token in range(tokenizer.size)]
    letters = "".join(text for text in known if text.isalpha())[-6:]
    by_characters = all(len(text) == 1 or text in tokenizer.special_ids for text in known)
    return Conversation.of(letters + letters[:2], raw=True) if letters and by_characters else None


def _can_read(tokenizer: Tokenizer, conversation: Conversation, limit: int) -> bool:
    try:
        encode_prompt(tokenizer, conversation, limit)
    except InputError:
        return False
    return True
