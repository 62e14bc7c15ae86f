import json

import pytest

from heedmap.cli.main import main
from tests.engine.small_models import save_with_tokenizer


@pytest.fixture
def tax(tmp_path, capsys):
    model = save_with_tokenizer(tmp_path / "model")

    def run(*arguments):
        status = main(["tax", "--model", model, "--backend=numpy", "--max-tokens=6", *arguments])
        return status, *capsys.readouterr()

    return run


def test_json_is_alone_on_standard_output_and_the_table_says_the_same(tax):
    status, printed, notices = tax("red fox ran", "--json")
    report = json.loads(printed)
    assert status == 0 and notices.count("no chat template") == 1
    assert report["questions"] == [{"text": "red fox ran", "kind": "given"}]
    full, q8, q4 = report["precisions"]
    assert full["mean_kl"] == 0 < q8["mean_kl"] < q4["mean_kl"]
    assert q4["mean_kl"] == pytest.approx(sum(q4["prompts"][0]["kl_per_token"]) / 6)
    assert q4["tokens_per_second"] > 0 and q4["resident_bytes"] > 0

    (line,) = [line for line in tax("red fox ran")[1].splitlines() if "KL per token" in line]
    assert float(line.split()[-1]) == pytest.approx(q4["mean_kl"], abs=0.001)


def test_a_prompt_from_a_file_is_printed_literally(tax, tmp_path):
    (tmp_path / "prompt.txt").write_bytes(b"[b]a[/b] \x1b[2J\r\n")
    status, printed, _ = tax("--prompt-file", str(tmp_path / "prompt.txt"), "--raw")
    assert status == 0 and "[b]a[/b]" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "empty or blank"),
        (["a" * 200], "the limit is 128"),
        (["a", "--max-tokens=0"], "--max-tokens"),
        (["a", "--prompt-file=b"], "either"),
    ],
)
def test_bad_input_exits_2(tax, arguments, cause):
    status, printed, message = tax(*arguments)
    assert (status, printed) == (2, "") and cause in message
