"""The settings that Heedmap 0.1 stored open whole, and become their owner's alone."""

import asyncio
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from heedmap.ui.state.messages import Notifications
from heedmap.ui.state.settings import Settings

STORED = Path(__file__).parents[1] / "data/0.1"
# The last two chose a view of words that is gone.
RESHAPED = {"format", "draft", "compared", "wordings", "unit", "tab"}


@pytest.fixture
def reopen(tmp_path):
    def reopen():
        """The values at a start, which are written again at its end."""
        loop, messages = asyncio.new_event_loop(), Notifications()
        settings = Settings(loop, tmp_path / "settings.json", messages)
        settings.close()
        loop.close()
        assert messages.shown == []
        return settings.values

    shutil.copy(STORED / "settings.json", tmp_path)
    return reopen


def texts(card):
    if "whole" in card:
        return [message["content"] for message in card["whole"]["messages"]], card["raw"]
    return [text for text in (card["system"], card["text"]) if text], card["raw"]


def test_every_field_is_kept(reopen):
    old, values = json.loads((STORED / "settings.json").read_bytes()), reopen()
    new = json.loads(msgspec.json.encode(values))
    assert {name: new[name] for name in old.keys() - RESHAPED} == {
        name: old[name] for name in old.keys() - RESHAPED
    }
    wordings = values.draft, *values.compared, *(card.wording for card in values.history)
    found = [([message.content for message in one.messages], one.raw) for one in wordings]
    assert found == list(map(texts, (old["draft"], *old["compared"], *old["wordings"])))
    answers = [card.get("answer") for card in old["wordings"]]
    assert [card["answer"] for card in new["history"]] == answers
    assert reopen() == values


def test_each_file_with_the_users_text_is_made_private(reopen, tmp_path):
    names = "settings.json", "settings-20260101-120000.json", "trial.json", "other.json"
    for name in names:
        (tmp_path / name).touch()
        (tmp_path / name).chmod(0o644)
    reopen()
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in names] == [0o600] * 3 + [0o644]
