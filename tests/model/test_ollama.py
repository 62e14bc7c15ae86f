"""Ollama's models against Ollama, whose prompts make_ollama_reference.py stores."""

import json
from pathlib import Path

import pytest

from heedmap.cli.main import main
from heedmap.errors import InputError
from heedmap.model import choices, hub, ollama
from heedmap.progress import Reporter
from heedmap.runs.model import ModelOptions, load_model
from heedmap.text.chat import prompt_ids
from heedmap.text.conversation import Conversation, Message
from heedmap.text.go_template import to_jinja
from heedmap.text.ollama import with_defaults, without_defaults
from tests.engine.small_models import save_with_tokenizer
from tests.model.gguf_files import SMALL, write_gguf
from tests.model.ollama_files import (
    CHATS,
    MESSAGES,
    RENDERERS,
    SYSTEM,
    TEMPLATES,
    add_blob,
    add_model,
    manifest,
)

OLLAMA = json.loads(Path(__file__).with_name("ollama_reference.json").read_bytes())
CHATML = TEMPLATES["every-message"].encode()
DEFAULTS = {"system": SYSTEM.encode(), "messages": MESSAGES}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", f'"{tmp_path / "store"}"')
    return tmp_path / "store"


@pytest.fixture
def create(store, tmp_path):
    def create(name, edit=lambda writer: None, **layers):
        save_with_tokenizer(tmp_path / "folder", SMALL["llama"])
        weights = write_gguf(tmp_path / "folder", tmp_path / "model.gguf", edit=edit).read_bytes()
        add_model(store, name, manifest(store, model=weights, **layers))

    return create


def load(name, notices=None):
    reporter = Reporter(notice=(notices if notices is not None else []).append)
    return load_model(ModelOptions(str(name), "numpy"), reporter)


def prompt(model, conversation):
    return model.tokenizer.spell(prompt_ids(model.tokenizer, conversation))[0]


@pytest.mark.parametrize("kind", ["plain", "defaults"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_the_prompt_is_the_one_that_ollama_builds(create, template, kind):
    create("own", template=TEMPLATES[template].encode(), **(DEFAULTS if kind == "defaults" else {}))
    model = load("own")
    for name, chat in CHATS.items():
        asked = Conversation(tuple(Message(**message) for message in chat))
        assert (
            prompt(model, with_defaults(asked, model.files.ollama)) == OLLAMA[template][kind][name]
        )


@pytest.mark.parametrize("kind", ["plain", "defaults"])
@pytest.mark.parametrize("renderer", RENDERERS)
def test_a_format_that_ollama_has_in_its_code_gives_the_same_prompt(create, store, renderer, kind):
    create("own", template=b"{{ .Prompt }}", **(DEFAULTS if kind == "defaults" else {}))
    content = json.loads(ollama.find("own").manifest.read_bytes())
    add_model(
        store, "own", content | {"config": {"digest": add_blob(store, {"renderer": renderer})}}
    )
    model = load("own")
    asked = Conversation((Message(**CHATS["question"][0]),), thinking=kind == "plain")
    ours = prompt(model, with_defaults(asked, model.files.ollama))
    assert ours.replace("<s>", "<bos>") == OLLAMA[renderer][kind]["question"]


@pytest.mark.parametrize(
    ("options", "system"), [((), "Sail."), (("--system", "Be brief."), "Be brief.")]
)
def test_a_command_takes_system_and_message_as_its_defaults(capsys, create, options, system):
    def run(*more):
        asked = ["Hi", "--model=purser", "--backend=numpy", "--max-tokens=1", "--no-steer"]
        assert main(["run", *asked, "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)

    create("purser", template=CHATML, system=b"Sail.", messages=MESSAGES)
    turns = [{"role": "system", "content": system}, *MESSAGES, {"role": "user", "content": "Hi"}]
    assert run(*options)["messages"] == turns
    assert run("--raw")["tokens"][0]["text"] == "Hi"


def test_defaults_come_once_and_leave_with_the_model_unless_they_were_edited(create):
    create("purser", **DEFAULTS)
    model, asked = ollama.find("purser"), Conversation.of("Hi")
    filled = with_defaults(asked, model)
    assert len(filled.messages) == 4 and with_defaults(filled, model) == filled
    assert without_defaults(filled, model) == asked
    assert without_defaults(filled.with_system("Mine"), model) == asked.with_system("Mine")


def test_the_start_token_and_stop_tokens_are_those_of_ollama(create):
    create(
        "own", lambda w: w.add_add_bos_token(True), template=CHATML, params={"stop": ["<s>", "U:"]}
    )
    model = load("own")
    assert prompt(model, Conversation.of("Hi")) == "<s><user>\nHi</s>\n<assistant>\n"
    assert {model.tokenizer.token_text(end) for end in model.tokenizer.end_ids} == {"<s>", "</s>"}


@pytest.mark.parametrize(
    ("in_file", "theirs", "read", "notice"),
    [
        ("J{{ messages[-1].content }}", "G{{ .Prompt }}", "GHi", None),
        ("J{{ messages[-1].content }}", "{{ .Prompt }}\n", "JHi", None),
        ("J{{ messages[-1].content }}{{ tools or '' }}", "J{{ .Prompt }}", "JHi", None),
        ("J{{ messages[-1].content }}{{ tools or '' }}", "G{{ .Prompt }}", "JHi", "otherwise"),
        ("J{{ messages[-1].content }}", '{{ printf "%q" .Prompt }}', "JHi", "“printf”"),
    ],
)
def test_which_template_is_used(create, in_file, theirs, read, notice):
    create("own", lambda writer: writer.add_chat_template(in_file), template=theirs.encode())
    assert prompt(load("own", notices := []), Conversation.of("Hi")) == read
    assert [notice in said for said in notices] == ([True] if notice else [])


def test_tools_are_refused_where_only_a_template_in_go_could_write_them(create):
    create("own", template=TEMPLATES["last-message"].encode())
    asked = Conversation.of("Hi").with_tools((Message("tool_definition", '{"name": "sail"}'),))
    with pytest.raises(InputError, match="cannot write tools"):
        prompt(load("own"), asked)


@pytest.mark.parametrize(
    "source",
    [
        "{{ .Prompt",
        "{{ if .System }}",
        "{{ end }}",
        "{{ else }}",
        "{{ $x }}",
        "{{ (len }}",
        "{{ if }}",
    ],
)
def test_a_malformed_template_is_refused(source):
    with pytest.raises(ValueError):
        to_jinja(source)


def test_a_model_is_found_by_any_name_that_ollama_takes(create, store):
    create("small")
    create("manifests/hf.co/Someone/Small-GGUF/Q8_0")
    create("a-persona", **DEFAULTS)
    for name in ("small", "Small:latest", "library/small", "registry.ollama.ai/library/small"):
        assert hub.is_cached(name) and hub.locate(name).name == "small:latest"
    assert hub.locate("hf.co/someone/small-gguf:q8_0").name == "hf.co/Someone/Small-GGUF:Q8_0"
    assert not hub.locate(str(hub.locate("a-persona").gguf)).ollama.system
    listed = {one.name for one in choices.other_models() if one.note == "From Ollama"}
    assert listed == {"small:latest", "a-persona:latest", "hf.co/Someone/Small-GGUF:Q8_0"}
    with pytest.raises(InputError, match=r"store.*ollama list"):
        hub.locate("small:2b")


def test_a_cached_hub_model_keeps_its_name(create):
    create(f"manifests/registry.ollama.ai/{hub.CPU_DEFAULT}/latest", **DEFAULTS)
    assert hub.ollama_model(hub.CPU_DEFAULT) is hub.locate(hub.CPU_DEFAULT).ollama is None
    assert hub.ollama_model(f"{hub.CPU_DEFAULT}:latest").system == SYSTEM


def test_a_model_that_is_created_again_has_changed(create):
    create("own")
    files = hub.locate("own")
    assert not files.changed()
    add_model(files.ollama.manifest.parents[4], "own", {"layers": []})
    assert files.changed()


@pytest.mark.parametrize("listed", [False, True])
def test_the_layout_of_ollama_0_40_comes_first(store, listed):
    add_model(store, "own", manifest(store, model=b"old"))
    content = manifest(store, model=b"new")
    if listed:
        mlx = {"runner": "mlx", "digest": add_blob(store, manifest(store, tensor=b"1"))}
        absent = {"runner": "llamacpp", "digest": f"sha256:{'0' * 64}"}
        content = {
            "manifests": [mlx, absent, {"runner": "ggml", "digest": add_blob(store, content)}]
        }
    link = store / "manifests-v2/ollama.com/library/own/latest"
    link.parent.mkdir(parents=True)
    link.symlink_to(f"../../../../blobs/{add_blob(store, content).replace(':', '-')}")
    (model,) = ollama.models()
    assert (model.name, model.weights.read_bytes()) == ("own:latest", b"new")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda store: manifest(store, model=b"1", adapter=b"2"), "has an ADAPTER"),
        (lambda store: manifest(store, tensor=b"1"), "MLX"),
        (lambda store: {"layers": None}, "cloud model"),
        (lambda store: manifest(store.parent, model=b"1"), "lacks its weights.*ollama pull"),
        (lambda store: {"layers": manifest(store, model=b"1")["layers"] * 2}, "several parts"),
        (lambda store: {"layers": [{"mediaType": "", "digest": "../x"}]}, "cannot be read"),
        (lambda store: manifest(store, model=b"1", messages=b"["), "cannot be read"),
    ],
)
def test_a_model_that_cannot_be_run_is_named_with_its_cause(store, content, cause):
    add_model(store, "own", content(store))
    assert ollama.models() == []
    with pytest.raises(InputError, match=cause):
        hub.locate("own")
