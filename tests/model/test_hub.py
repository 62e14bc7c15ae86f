import json
import random
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

from app.errors import Cancelled, InputError
from app.model.hub import ModelUnavailable, is_cached, locate
from app.progress import Reporter
from tests.model.mock_hub import COMMIT, NAME, MockHub

WEIGHTS = "model.safetensors"
NEEDED = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"version": "1.0"}',
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    WEIGHTS: random.Random(0).randbytes(3_000_000),
}
UNNEEDED = {"pytorch_model.bin": b"1", "onnx/model.onnx": b"2", "modeling.py": b"3"}


def shard_index(*shards):
    weight_map = {f"tensor{index}": shard for index, shard in enumerate(shards)}
    return {f"{WEIGHTS}.index.json": json.dumps({"weight_map": weight_map}).encode()}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = MockHub(NEEDED | UNNEEDED)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    no_pauses = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
    monkeypatch.setattr(file_download, "time", no_pauses)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def folder(tmp_path):
    for name, data in NEEDED.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_only_needed_files_come_and_they_land_in_the_standard_cache(hub, tmp_path):
    assert not is_cached(NAME)
    files = locate(NAME)
    assert (files.name, files.revision) == (NAME, COMMIT)
    assert contents(files.folder) == NEEDED
    assert sorted(hub.downloads) == sorted(NEEDED)
    standard = huggingface_hub.try_to_load_from_cache(NAME, WEIGHTS, tmp_path / "cache")
    assert standard == str(files.folder / WEIGHTS)
    assert is_cached(NAME)


def test_progress_counts_bytes_and_nothing_else_is_printed(hub, capfd):
    reports = []
    locate(NAME, Reporter(progress=lambda *report: reports.append(report)))
    done = [done for _, done, total in reports if total == 3_000_000]
    assert done == sorted(done)
    assert (done[0], done[-1]) == (0, 3_000_000)
    assert len(set(done)) > 4
    assert capfd.readouterr() == ("", "")


def test_no_telemetry_is_sent(hub):
    locate(NAME)
    assert all(NAME in path for _, path in hub.requests)
    fields = {field.split("/")[0] for agent in hub.user_agents for field in agent.split("; ")}
    assert fields == {"unknown", "hf_hub", "python"}


def test_a_cached_model_needs_neither_the_network_nor_the_hub_client(hub):
    locate(NAME)
    hub.requests.clear()
    script = f"""
import sys
from app.model.hub import locate
print(locate({NAME!r}).revision, "huggingface_hub" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert output.decode().split() == [COMMIT, "False"]
    assert hub.requests == []


def test_a_file_that_the_hub_lacks_is_not_asked_for_again(hub):
    del hub.files["tokenizer_config.json"]
    locate(NAME)
    hub.requests.clear()
    assert locate(NAME).revision == COMMIT
    assert hub.requests == []


def test_a_cache_that_another_program_half_filled_is_completed(hub):
    (locate(NAME).folder / "tokenizer_config.json").unlink()
    assert not is_cached(NAME)
    assert contents(locate(NAME).folder) == NEEDED


def test_shards_are_fetched_as_the_index_lists_them(hub):
    del hub.files[WEIGHTS]
    shards = {"part-1.safetensors": b"one", "part-2.safetensors": b"two"}
    hub.files |= shards | shard_index(*shards) | {"consolidated.safetensors": b"all"}
    snapshot = locate(NAME).folder
    assert {path.name: path.read_bytes() for path in snapshot.glob("*.safetensors")} == shards
    (snapshot / "part-2.safetensors").unlink()
    assert not is_cached(NAME)


def test_a_brief_break_is_resumed(hub):
    hub.cuts[WEIGHTS] = 1
    assert contents(locate(NAME).folder) == NEEDED


def test_after_a_download_is_cut_off_a_later_try_succeeds(hub):
    hub.cuts[WEIGHTS] = 1000
    with pytest.raises(ModelUnavailable, match=r"cut off.*Try again"):
        locate(NAME)
    assert not is_cached(NAME)
    hub.cuts.clear()
    assert contents(locate(NAME).folder) == NEEDED
    assert hub.downloads.count("tokenizer.json") == 1


def test_a_download_can_be_cancelled_midway(hub, tmp_path):
    received = [0]

    def check():
        if received[-1] > 500_000:
            raise Cancelled

    with pytest.raises(Cancelled):
        locate(NAME, Reporter(lambda label, done, total: received.append(done), check=check))
    assert received[-1] < 1_500_000
    assert not is_cached(NAME)
    assert not list(tmp_path.rglob("*.incomplete"))
    assert contents(locate(NAME).folder) == NEEDED


def test_without_a_network_the_message_says_how_to_get_the_model(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ModelUnavailable, match=f"{NAME} is not cached.*Connect.*folder"):
        locate(NAME)


def test_offline_mode_is_respected(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelUnavailable, match="HF_HUB_OFFLINE"):
        locate(NAME)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("refusal", "cause"), [((403, "GatedRepo"), "gated.*HF_TOKEN"), ((403, ""), "HTTP 403")]
)
def test_a_refusal_is_explained(hub, refusal, cause):
    hub.refusal = refusal
    with pytest.raises(ModelUnavailable, match=cause):
        locate(NAME)


def test_a_misspelt_name_is_bad_input_and_unavailable(hub):
    with pytest.raises(InputError, match="Check the spelling") as raised:
        locate("someone/tyni")
    assert isinstance(raised.value, ModelUnavailable)


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    with pytest.raises(ModelUnavailable, match=r"Cannot store .*cache.*HF_HOME"):
        locate(NAME)


def test_pickled_weights_are_never_downloaded(hub):
    del hub.files[WEIGHTS]
    with pytest.raises(InputError, match=r"only pytorch_model\.bin"):
        locate(NAME)
    assert hub.downloads == []


def test_a_model_can_be_refused_before_its_weights_are_downloaded(hub):
    def vet(snapshot):
        raise InputError((snapshot / "config.json").read_text())

    with pytest.raises(InputError, match="llama"):
        locate(NAME, vet=vet)
    assert WEIGHTS not in hub.downloads


@pytest.mark.parametrize("name", ["", "./missing", "~/no/such/folder", "two words", "x" * 5000])
def test_what_is_neither_a_folder_nor_a_name_never_reaches_the_hub(hub, name):
    with pytest.raises(InputError, match="There is no folder"):
        locate(name)
    assert hub.requests == []


def test_a_folder_is_known_by_its_contents(folder):
    before = locate(str(folder))
    assert before.folder == folder
    (folder / WEIGHTS).write_bytes(NEEDED[WEIGHTS])
    (folder / "notes.txt").write_text("not part of the model")
    assert locate(str(folder)).revision == before.revision
    (folder / WEIGHTS).write_bytes(NEEDED[WEIGHTS][:2_000_000] + bytes(1_000_000))
    assert locate(str(folder)).revision != before.revision


@pytest.mark.parametrize(
    ("removed", "added", "cause"),
    [
        ("config.json", {}, "no config.json"),
        ("tokenizer.json", {}, "no tokenizer.json"),
        (WEIGHTS, {}, "no model.safetensors"),
        (WEIGHTS, {"pytorch_model.bin": b""}, "only pytorch_model.bin"),
        (WEIGHTS, {WEIGHTS: b"version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
        (WEIGHTS, shard_index("part-1.safetensors"), "lacks part-1.safetensors"),
        (WEIGHTS, shard_index("../other.safetensors"), "not a safetensors file beside it"),
    ],
)
def test_what_a_folder_lacks_is_named(folder, removed, added, cause):
    (folder / removed).unlink()
    for name, data in added.items():
        (folder / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        locate(str(folder))


def test_a_file_in_place_of_its_folder(folder):
    with pytest.raises(InputError, match="is a file"):
        locate(str(folder / WEIGHTS))
