"""settings.json."""

import json
from pathlib import Path

import pytest

from heedmap.text.conversation import Conversation, Message
from heedmap.ui.state.stored import Stored, read_stored, write_stored

VERSION_1 = Path(__file__).parents[2] / "data" / "settings-v1.json"


def test_version_1_opens_whole_and_is_written_back_with_the_same_meaning(tmp_path):
    stored, whole = read_stored(VERSION_1)
    assert whole and stored.draft == Conversation.of(
        "A 🦙 met Seán.\nThen what?", False, "Be brief."
    )
    write_stored(stored, tmp_path / "settings.json")
    before, now = (json.loads(path.read_text()) for path in (VERSION_1, tmp_path / "settings.json"))
    assert {name: now[name] for name in before} == before


def test_turns_and_odd_text_survive(tmp_path):
    turns = Message("user", "Hi \ud83e"), Message("assistant", "Hello"), Message("user", "")
    cards = Conversation(turns), Conversation(turns[:1], raw=True, start_token=True)
    stored = Stored(draft=cards[0], wordings=cards)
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
    assert [card.text for card in stored.wordings] == ["a", "b"] and not whole


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00", b"[" * 100_000])
def test_an_unreadable_file_gives_the_defaults(tmp_path, content):
    (tmp_path / "settings.json").write_bytes(content)
    assert read_stored(tmp_path / "settings.json") == (Stored(), False)
