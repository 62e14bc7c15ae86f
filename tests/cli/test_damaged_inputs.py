"""Whatever a file of messages or prompts holds, the command answers or gives a clean error."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.cli import fallback
from heedmap.cli.main import main
from heedmap.runs.model import ModelOptions, load_model
from heedmap.runs.prompts import LARGEST_FILE
from heedmap.text.files import LARGEST_BYTES
from tests.engine.small_models import MODELS
from tests.model.sample_tokenizers import byte_level, install

SEEDED = settings(derandomize=True, deadline=None, max_examples=120, database=None)
TEMPLATE = "{% for turn in messages %}<s>{{ turn.content }}</s>{% endfor %}"

texts = st.text(max_size=6) | st.sampled_from(["Hi", " ", "\ud800", "\x1b[2J", "<s>", "a" * 200])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
roles = st.sampled_from(["user", "user", "assistant", "system", "tool"])
message = st.fixed_dictionaries({"role": roles, "content": texts})
messages = st.lists(message, max_size=4) | st.lists(message | anything, max_size=3)
FIELDS = {
    "answer": texts,
    "versus": texts,
    "system": texts,
    "raw": st.booleans(),
    "for_tokens": st.lists(st.integers(-2, 2) | st.integers(), max_size=2),
}
line = (
    st.fixed_dictionaries({"prompt": texts}, optional=FIELDS)
    | st.fixed_dictionaries({"messages": messages}, optional=FIELDS)
    | st.dictionaries(st.sampled_from(["prompt", "messages", *FIELDS]), anything)
    | anything
)


@st.composite
def saved(draw, text):
    """As an editor saved it, and perhaps with some bytes changed or cut off."""
    data = draw(text).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    at = draw(st.integers(0, len(data)))
    patched = data[:at] + draw(st.binary(max_size=3)) + data[at + 1 :]
    return draw(st.sampled_from([data, data, patched, data[:at]]))


@pytest.fixture(scope="module")
def reading(tmp_path_factory):
    """Runs a command on a file. An unexpected exception exits 1."""
    folder = MODELS["llama"].save(tmp_path_factory.mktemp("model"))
    install(folder, byte_level(), chat_template=TEMPLATE)
    model = load_model(ModelOptions(str(folder), "numpy"))

    def run(command, option, data):
        with (folder / "input").open("wb") as file:
            file.truncate(data) if isinstance(data, int) else file.write(data)
        out, err = io.StringIO(), io.StringIO()
        brief = ["--no-steer"] if command == "run" else ["--check", "1"]
        with redirect_stdout(out), redirect_stderr(err), pytest.MonkeyPatch.context() as patch:
            patch.setattr(fallback, "load_model", lambda *_: model)
            status = main(
                [command, option, str(folder / "input"), "--max-tokens=1", "--json", *brief]
            )
        assert status in (0, 2) and "\x1b" not in err.getvalue(), err.getvalue()
        return status, [json.loads(line) for line in out.getvalue().splitlines()], err.getvalue()

    return run


@SEEDED
@given(saved((messages | anything).map(json.dumps)))
def test_any_file_of_messages(reading, data):
    status, printed, err = reading("run", "--messages", data)
    assert len(printed) == (status == 0) and ("heedmap: " in err) == (status == 2)


@SEEDED
@given(saved(st.lists(line.map(json.dumps), max_size=3).map("\r\n".join)))
def test_any_file_of_prompts(reading, data):
    status, printed, _ = reading("run", "--prompts", data)
    assert (status == 0) == (bool(printed) and not any("error" in one for one in printed))


@SEEDED
@given(st.sampled_from(["run", "why"]), line)
def test_no_line_stops_those_after_it(reading, command, first):
    printed = reading(command, "--prompts", f'{json.dumps(first)}\n{{"prompt": "Hi"}}'.encode())[1]
    assert len(printed) == 2 and printed[1]["prompt"] == "Hi" and "error" not in printed[1]


@pytest.mark.parametrize(
    ("option", "limit"),
    [("--messages", LARGEST_BYTES), ("--prompts", LARGEST_FILE)],
)
def test_a_file_past_its_limit_is_refused_by_its_size(reading, option, limit):
    status, _, err = reading("run", option, limit + 1)
    assert status == 2 and f"over {limit:,} bytes, the limit" in err


@pytest.mark.parametrize("option", ["--messages", "--prompts"])
def test_endless_nesting(reading, option):
    nested = b'{"prompt": "Hi", "more": ' + b"[" * 100_000
    assert reading("run", option, b"[" * (option == "--messages") + nested)[0] == 2
