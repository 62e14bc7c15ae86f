"""Bringing a model of one's own into the window."""

import json
import shutil

import pytest
from gguf import GGMLQuantizationType as Type
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtWidgets import QPushButton

from heedmap.ui import drops
from heedmap.ui.dialogs.model_picker import ModelPicker
from tests.engine.small_models import save_with_tokenizer
from tests.model.gguf_files import SMALL, write_gguf
from tests.model.test_adapters import ADAPTERS


@pytest.fixture
def gguf_at(tmp_path):
    def write(name):
        save_with_tokenizer(tmp_path / "llama", SMALL["llama"])
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return write_gguf(tmp_path / "llama", tmp_path / name, Type.Q4_0)

    return write


def carrying(url):
    data = QMimeData()
    data.setUrls([url if isinstance(url, QUrl) else QUrl.fromLocalFile(str(url))])
    return data


def test_a_dropped_model_answers_the_same_prompt(app, tmp_path, gguf_at):
    save_with_tokenizer(tmp_path / "base")
    adapter = shutil.copytree(ADAPTERS / "llama.usual", tmp_path / "tuned")
    blob, prompt = gguf_at("blob"), app.run.request.conversation.text
    for dropped, loaded in [
        (tmp_path / "base/model.safetensors", tmp_path / "base"),
        (adapter, adapter),
        (blob, blob),
    ]:
        app.drop(app.window, QPoint(300, 300), carrying(dropped))
        assert (app.run.model.name, app.run.request.conversation.text) == (str(loaded), prompt)
    assert any("blob is a rounded model (Q4_0)" in notice for notice in app.notices)
    status = app.window.status
    assert "rounded model: Q4_0" in status.rounded.text() and "full" not in status.engine.text()


def test_only_what_is_meant_as_a_model_is_taken_for_one(app, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "notes.txt").write_text("GGUF is a file format.")
    others = (
        tmp_path,
        tmp_path / "config.json",
        tmp_path / "notes.txt",
        QUrl("https://example.org/a"),
    )
    assert not any(drops.of_model(app.state, carrying(one), app.window) for one in others)
    link = carrying(QUrl("https://huggingface.co/openai-community/gpt2"))
    assert drops.of_model(app.state, link, app.window).hint == "Drop to load the model gpt2"


def test_the_picker_lists_what_ollama_has_and_takes_a_file(app, tmp_path, gguf_at, monkeypatch):
    blob = gguf_at(f"store/blobs/sha256-{'0' * 64}")
    manifest = tmp_path / "store/manifests/registry.ollama.ai/library/small/1b"
    manifest.parent.mkdir(parents=True)
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{'0' * 64}"}
    manifest.write_text(json.dumps({"layers": [layer]}))
    monkeypatch.setenv("OLLAMA_MODELS", str(blob.parents[1]))

    app.click(app.window.top_bar.model)
    picker = app.dialog(ModelPicker)
    buttons = picker.findChildren(QPushButton)
    app.click(next(button for button in buttons if button.text() == "GGUF file…"))
    app.choose_file(blob)
    assert picker.name.text() == str(blob)
    (item,) = picker.models.findItems("small:1b", Qt.MatchFlag.MatchExactly)
    app.until(lambda: item.text(2).endswith(" GB"))
    packed = picker.models.topLevelItem(0).text(2)
    picker.backend.setCurrentIndex(picker.backend.count() - 1)
    assert float(picker.models.topLevelItem(0).text(2)[:-3]) > float(packed[:-3])
    app.click(picker.models, picker.models.visualItemRect(item).center())
    app.click(picker.load)
    app.settle()
    assert app.run.model.name == app.state.settings.values.model.name == "small:1b"


def test_the_notice_of_a_special_token_names_a_switch_that_reads_it(app):
    app.menu("Run", "Plain text")
    app.ask("<|endoftext|>When Mary")
    assert any("Tokens in plain text" in notice for notice in app.notices)
    assert app.run.base.prompt[0] != 0
    for switch, opening in [("Read special", (0,)), ("Open with the start", (1, 0))]:
        app.menu("Run", "Tokens in plain text", switch)
        app.settle()
        assert app.run.base.prompt[: len(opening)] == opening
