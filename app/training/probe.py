"""The text that a trained model is shown: something that it can read, and can go on with."""

from dataclasses import dataclass
from pathlib import Path
from string import ascii_letters

from heedmap.errors import InputError
from heedmap.model.checkpoint import read_folder_config
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.corpus import open_corpus
from heedmap.training.preparing import DataRecord
from heedmap.training.run_folder import RunFolder, read_record
from heedmap.training.sampler import unmarked

_SPAN = "blacksmith"  # no letter of it comes twice
_PROBE_TOKENS = 20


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


def opening_for(model: Path) -> Conversation | None:
    """A prompt for a folder that training made, or one of its snapshots. None for other models."""
    run = RunFolder(model.parent.parent if model.parent.name == "snapshots" else model)
    try:
        if not (model / "tokenizer.json").is_file():
            return None
        tokenizer = Tokenizer.from_folder(model)
        if run.holds_run:
            return make_probe(run, tokenizer).opening
    except (InputError, OSError, ValueError):  # Loading the model says what is wrong with it.
        return None
    if all(map(tokenizer.can_read, f"{ascii_letters} \n.,?“”")):
        return None
    # A model of characters whose training/ was deleted: only its vocabulary is known.
    known = map(tokenizer.token_text, range(tokenizer.size))
    letters = "".join(text for text in known if len(text) == 1 and text.isalpha())[-6:]
    return Conversation.of(letters + letters[:2], raw=True) if letters else None
