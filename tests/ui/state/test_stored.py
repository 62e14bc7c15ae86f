"""settings.json."""

import json
from pathlib import Path

import pytest

from heedmap.text.conversation import Conversation, Message
from heedmap.ui.state.stored import Card, CardAnswer, Stored, read_stored, write_stored

DATA = Path(__file__).parents[2] / "data"


def test_format_1_opens_whole(tmp_path):
    stored, whole = read_stored(DATA / "0.1" / "settings.json")
    bird, turns, cat = stored.history
    assert whole and (stored.mode, stored.tab, stored.max_tokens) == ("engine", "Heads", 20)
    assert bird == Card(
        Conversation.of("Name a bird.", system="Be brief."), CardAnswer("A robin.", "tiny")
    )
    assert turns.wording == stored.draft and len(stored.draft.messages) == 4
    assert stored.compared == (bird.wording, Conversation.of("The cat sat on the", raw=True))
    assert cat.answer is None and (stored.held_answer, stored.method) == ("A robin.", "hide")
    write_stored(stored, tmp_path / "settings.json")
    assert read_stored(tmp_path / "settings.json") == (stored, True)

    stored, whole = read_stored(DATA / "settings-v1.json")
    assert whole and (stored.tab, stored.sampling.seed, stored.paper.dpi) == ("Layers", 5, 300)
    assert stored.draft == Conversation.of("A 🦙 met Seán.\nThen what?", False, "Be brief.")


def test_turns_names_and_odd_text_survive(tmp_path):
    turns = Message("user", "Hi \ud83e"), Message("assistant", "Hello"), Message("user", "")
    wordings = Conversation(turns), Conversation(turns[:1], raw=True, start_token=True)
    stored = Stored(draft=wordings[0], history=(Card(wordings[0], name="Best"), Card(wordings[1])))
    write_stored(stored, tmp_path / "settings.json")
    assert read_stored(tmp_path / "settings.json") == (stored, True)


@pytest.mark.parametrize(
    "bad",
    [
        7,
        None,
        {},
        {"text": 7},
        {"text": "x", "raw": "yes"},
        {"text": "x", "whole": {"messages": []}},
        {"text": "x", "whole": {"messages": [{"role": "robot", "content": "x"}]}},
    ],
)
def test_a_malformed_card_loses_only_itself(tmp_path, bad):
    path = tmp_path / "settings.json"
    path.write_text(json.dumps({"format": 1, "wordings": [{"text": "a"}, bad, {"text": "b"}]}))
    stored, whole = read_stored(path)
    assert [card.wording.text for card in stored.history] == ["a", "b"] and not whole


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00", b"[" * 100_000])
def test_an_unreadable_file_gives_the_defaults(tmp_path, content):
    (tmp_path / "settings.json").write_bytes(content)
    assert read_stored(tmp_path / "settings.json") == (Stored(), False)
