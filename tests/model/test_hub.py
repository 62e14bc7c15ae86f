import hashlib
import json
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from heedmap.errors import Cancelled, InputError
from heedmap.model import download
from heedmap.model.hub import ModelUnavailable, is_cached, locate
from heedmap.model.revision import same_revision
from heedmap.progress import Reporter
from heedmap.runs import model as loading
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
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("HF_ENDPOINT", address + "/")  # for other processes
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(download, "_PAUSES", (0,) * len(download._PAUSES))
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


def test_importing_leaves_the_librarys_settings_alone():
    script = """
from huggingface_hub import constants
before = dict(vars(constants))
import heedmap.model.download
assert vars(constants) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_cached_model_needs_neither_the_network_nor_the_hub_client(hub):
    locate(NAME)
    hub.requests.clear()
    script = f"""
import sys
from heedmap.model.hub import locate
print(locate({NAME!r}).revision, "httpx" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert output.decode().split() == [COMMIT, "False"]
    assert hub.requests == []


def test_a_file_that_the_hub_lacks_is_not_asked_for_again(hub):
    del hub.files["tokenizer_config.json"], hub.files["chat_template.jinja"]
    locate(NAME)
    hub.requests.clear()
    assert locate(NAME).revision == COMMIT
    assert hub.requests == []


@pytest.mark.parametrize("file", ["tokenizer_config.json", "chat_template.jinja", "tokenizer.json"])
def test_a_cache_that_another_program_half_filled_is_completed(hub, file):
    (locate(NAME).folder / file).unlink()
    assert contents(locate(NAME).folder) == NEEDED
    assert hub.downloads.count(WEIGHTS) == 1


def test_offline_a_template_that_may_be_missing_gets_a_notice(hub, monkeypatch):
    (locate(NAME).folder / "chat_template.jinja").unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    notices = []
    assert locate(NAME, Reporter(notice=notices.append)).revision == COMMIT
    assert len(notices) == 1 and "no chat template" in notices[0]


@pytest.mark.parametrize(
    "address",
    [
        "https://huggingface.co/{}",
        "https://huggingface.co/{}/tree/main",
        "https://huggingface.co/{}/blob/main/config.json",
        "huggingface.co/{}/?library=transformers",
        "hf.co/{}",
        " https://huggingface.co/{}.git\n",
    ],
)
def test_the_address_of_its_page_names_a_model(hub, address):
    assert locate(address.format(NAME)).name == NAME and is_cached(address.format(NAME))


def test_another_branch_is_not_taken_for_main(hub):
    with pytest.raises(InputError, match=f"hf download {NAME} --revision step1000"):
        locate(f"https://huggingface.co/{NAME}/tree/step1000")


def test_an_adapter_on_the_hub_comes_with_its_base(hub, tmp_path):
    (tmp_path / "base").mkdir()
    for name, data in NEEDED.items():
        (tmp_path / "base" / name).write_bytes(data)
    settings = {"peft_type": "LORA", "base_model_name_or_path": str(tmp_path / "base")}
    hub.files = {"adapter_config.json": json.dumps(settings).encode()}
    hub.files["adapter_model.safetensors"] = b"weights"
    files = locate(NAME)
    assert files.folder == tmp_path / "base" and contents(files.adapter) == hub.files


def test_shards_are_fetched_as_the_index_lists_them(hub):
    del hub.files[WEIGHTS]
    shards = {"part-1.safetensors": b"one", "part-2.safetensors": b"two"}
    hub.files |= shards | shard_index(*shards) | {"consolidated.safetensors": b"all"}
    snapshot = locate(NAME).folder
    assert {path.name: path.read_bytes() for path in snapshot.glob("*.safetensors")} == shards
    (snapshot / "part-2.safetensors").unlink()
    assert not is_cached(NAME)


@pytest.mark.parametrize("outage", [[], [503], [0] * 10, [0, 502, 429, 500, 504]])
def test_a_download_goes_on_from_where_it_was_after_an_outage(hub, outage):
    hub.cuts[WEIGHTS], hub.after_cut = 1, list(outage)
    assert contents(locate(NAME).folder) == NEEDED
    first, second = (start for file, start in hub.starts if file == WEIGHTS)
    assert first == 0 and second > 1_000_000 and hub.outage == []


def test_a_download_waits_for_a_hub_that_has_gone_offline(hub, monkeypatch):
    hub.cuts[WEIGHTS], waits, again = 1, [], []

    def go_offline(label, done, total):
        if done > 500_000 and not hub.closed.is_set():
            hub.shutdown()
            hub.server_close()

    def wait(repository, seconds):
        waits.append(seconds)
        if len(waits) == 5:
            again.append(MockHub(hub.files, hub.server_port))
            threading.Thread(target=again[0].serve_forever, args=[0.01], daemon=True).start()

    monkeypatch.setattr(download._Repository, "_wait", wait)
    assert contents(locate(NAME, Reporter(go_offline)).folder) == NEEDED
    again[0].shutdown()
    again[0].server_close()
    assert [start > 1_000_000 for _, start in again[0].starts] == [True]


def test_a_part_that_is_longer_than_its_file_is_fetched_afresh(hub, tmp_path):
    digest = hashlib.sha256(NEEDED[WEIGHTS]).hexdigest()
    part = tmp_path / f"cache/models--someone--tiny/blobs/{digest}.incomplete"
    part.parent.mkdir(parents=True)
    part.write_bytes(bytes(4_000_000))
    assert contents(locate(NAME).folder) == NEEDED


def test_a_busy_hub_is_asked_again_from_the_first_request(hub):
    hub.outage = [503, 0]
    assert contents(locate(NAME).folder) == NEEDED


def test_a_mirror_that_sends_only_whole_files_gives_the_right_one(hub):
    hub.cuts[WEIGHTS], hub.ignores_ranges = 1, True
    assert contents(locate(NAME).folder) == NEEDED


def test_weights_that_arrive_damaged_are_not_kept(hub):
    hub.damages = True
    with pytest.raises(ModelUnavailable, match=f"{WEIGHTS} of {NAME} arrived damaged"):
        locate(NAME)
    assert not is_cached(NAME)
    hub.damages = False
    assert (locate(NAME).folder / WEIGHTS).read_bytes() == NEEDED[WEIGHTS]


def test_two_downloads_at_once_fetch_each_file_once(hub):
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(locate, [NAME, NAME])
    assert contents(one.folder) == contents(other.folder) == NEEDED
    assert hub.downloads.count(WEIGHTS) == 1


def test_a_download_that_is_reset_goes_on_where_it_was(hub):
    hub.resets[WEIGHTS] = 1
    assert contents(locate(NAME).folder) == NEEDED
    first, second = (start for file, start in hub.starts if file == WEIGHTS)
    assert first == 0 and second > 2_000_000


def test_a_wait_that_the_hub_asks_for_is_shown_and_can_be_cancelled(hub):
    hub.waits, notices, totals = [0, 3000], [], []

    def check():
        if 3000 in totals:
            raise Cancelled

    with pytest.raises(Cancelled):
        locate(NAME, Reporter(lambda _, done, total: totals.append(total), notices.append, check))
    assert "3,000 seconds" in notices[-1]
    hub.waits = [0]
    assert contents(locate(NAME).folder) == NEEDED


def test_an_expired_token_is_named_and_a_public_model_comes_anyway(hub, monkeypatch):
    hub.bad_token, notices = "hf_expired", []
    monkeypatch.setenv("HF_TOKEN", hub.bad_token)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    assert contents(locate(NAME, Reporter(notice=notices.append)).folder) == NEEDED
    assert len(notices) == 1 and "HF_TOKEN" in notices[0]
    hub.refusal = (401, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(ModelUnavailable, match=r"token was refused.*HF_TOKEN"):
        locate("someone/gated")


@pytest.fixture
def use_proxy(hub, monkeypatch):
    def use(scheme):
        for name in list(os.environ):
            if name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{hub.server_port}")
        huggingface_hub.close_session()

    yield use
    huggingface_hub.close_session()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_is_used(hub, use_proxy, scheme):
    use_proxy(scheme)
    assert contents(locate(NAME).folder) == NEEDED
    assert hub.proxied == len(hub.requests)


def test_a_proxy_of_another_kind_is_named(hub, use_proxy):
    use_proxy("socks4")
    with pytest.raises(ModelUnavailable, match="ALL_PROXY"):
        locate(NAME)


def test_when_the_default_of_a_gpu_cannot_be_fetched_the_notice_says_why(hub, monkeypatch):
    locate(NAME)
    hub.refusal, notices = (503, {}), []
    monkeypatch.setattr("heedmap.model.hub.CPU_DEFAULT", NAME)
    monkeypatch.setattr(loading, "uses_gpu", lambda *_: True)
    files = loading.locate_model(loading.ModelOptions(), Reporter(notice=notices.append))
    assert files.name == NAME and "HTTP 503" in notices[0]


def test_after_a_download_is_cut_off_a_later_try_succeeds(hub):
    hub.cuts[WEIGHTS], hub.after_cut = 1, [0] * 100
    with pytest.raises(ModelUnavailable, match=r"cut off.*Try again"):
        locate(NAME)
    assert not is_cached(NAME)
    hub.outage.clear()
    assert contents(locate(NAME).folder) == NEEDED
    assert hub.downloads.count("tokenizer.json") == 1 and hub.starts[-1][1] > 1_000_000


def test_a_download_can_be_cancelled_midway(hub, tmp_path):
    received = [0]

    def check():
        if received[-1] > 500_000:
            raise Cancelled

    with pytest.raises(Cancelled):
        locate(NAME, Reporter(lambda label, done, total: received.append(done), check=check))
    assert received[-1] < 1_500_000
    assert not is_cached(NAME)
    assert contents(locate(NAME).folder) == NEEDED
    assert hub.starts[-1] == (WEIGHTS, received[-1])
    assert not list(tmp_path.rglob("*.incomplete"))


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


FINE_GRAINED = "Please enable access to public gated repositories in your fine-grained token"


@pytest.mark.parametrize(
    ("token", "status", "headers", "cause"),
    [
        ("", 403, {"X-Error-Code": "GatedRepo"}, "gated.*HF_TOKEN"),
        ("", 403, {}, "HTTP 403.*Set HF_TOKEN.*firewall"),
        ("hf_a", 403, {"X-Error-Message": FINE_GRAINED}, "Please enable.*give it read access"),
        ("hf_“a”", 200, {}, "HF_TOKEN holds a character"),
        ("", 404, {}, "HTTP 404.*HF_ENDPOINT"),
        ("", 200, {}, "does not answer as a model hub.*sign in"),
        ("", 503, {}, "HTTP 503.*Try again later"),
    ],
)
def test_a_refusal_names_its_cause(hub, monkeypatch, token, status, headers, cause):
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", not token)
    hub.refusal = status, headers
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


@pytest.mark.parametrize("name", ["smol.gguf", "models/Smol.GGUF", "run/model.safetensors"])
def test_a_missing_file_is_not_sought_on_the_hub(hub, name):
    with pytest.raises(InputError, match="There is no file"):
        locate(name)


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
    unchanged = locate(str(folder))
    assert not unchanged.changed()
    # Between the blocks that the released version sampled.
    (folder / WEIGHTS).write_bytes(NEEDED[WEIGHTS][:20_000] + b"?" + NEEDED[WEIGHTS][20_001:])
    os.utime(folder / WEIGHTS, (0, 0))
    assert unchanged.changed() and not same_revision(locate(str(folder)).revision, before.revision)


def test_a_revision_that_the_released_version_saved_still_names_its_folder(folder):
    assert same_revision(locate(str(folder)).revision, "fa72b3877aeceff5")


def test_a_large_file_is_read_once_until_it_changes(folder, monkeypatch):
    monkeypatch.setattr("heedmap.model.revision._REMEMBERED_FROM", 2**20)
    labels = []
    reporter = Reporter(progress=lambda label, done, total: labels.append(label))
    first = locate(str(folder), reporter)
    assert locate(str(folder), reporter) == first and labels == [f"Reading {WEIGHTS}"]
    (folder / WEIGHTS).write_bytes(NEEDED[WEIGHTS] + b"?")
    assert locate(str(folder), reporter) != first


@pytest.mark.parametrize(
    ("removed", "added", "cause"),
    [
        ("config.json", {}, "no config.json"),
        ("tokenizer.json", {"optimizer.pt": b""}, "no tokenizer.json. Copy it .* trained from"),
        ("tokenizer.json", {"tokenizer.model": b""}, r"only tokenizer.model.*save_pretrained"),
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


def test_a_file_of_the_model_stands_for_its_folder_and_another_file_does_not(folder):
    assert (
        locate(str(folder / WEIGHTS)) == locate(str(folder / "config.json")) == locate(str(folder))
    )
    for name, cause in [("notes.txt", "is a file"), ("tuned.safetensors", "not in tuned")]:
        (folder / name).touch()
        with pytest.raises(InputError, match=cause):
            locate(str(folder / name))
