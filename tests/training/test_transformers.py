"""transformers loads a trained folder, and agrees about it. These run where it is installed."""

import pytest

from heedmap.engine.backends import load_engine
from heedmap.errors import never_cancel
from heedmap.files import resource
from heedmap.model.checkpoint import Checkpoint
from heedmap.training.induction_score import induction_scores
from tests.engine.small_models import MODELS, save_with_tokenizer
from tests.training.small_runs import conversation_lines, finish, prose, start

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def assert_same_validation_loss(training):
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        training.folder.path, output_loading_info=True
    )
    assert not any(loading.values())
    corpus = training.data.corpora[0]
    rows = [torch.tensor(corpus.held_row(at)) for at in range(corpus.held_count)]
    with torch.no_grad():
        logits = torch.cat([model(row[None, :-1]).logits[0] for row in rows])
    loss = torch.nn.functional.cross_entropy(logits, torch.cat([row[1:] for row in rows]))
    assert training.status.validation_loss == pytest.approx(float(loss), rel=1e-5)


@pytest.mark.parametrize("kind", ["chars", "bytes", "bpe:280"])
def test_a_new_model(text, out, kind):
    training = finish(start(out, text, tokenizer=kind, batch=16))
    assert_same_validation_loss(training)
    tokenizer = transformers.AutoTokenizer.from_pretrained(out)
    ids = tokenizer(prose())["input_ids"]
    assert ids == training.data.corpora[0].tokens.tolist() and tokenizer.decode(ids) == prose()


@pytest.mark.parametrize("family", ["llama3", "qwen3", "gpt2", "gemma3", "neox"])
def test_a_fine_tuned_model(text, out, tmp_path, family):
    base = save_with_tokenizer(tmp_path / "base", MODELS[family])
    assert_same_validation_loss(finish(start(out, text, base=base, context=32, steps=2)))


def test_the_chat_template(tmp_path, out):
    (tmp_path / "talks.jsonl").write_text(conversation_lines(("Hi", "Hello")))
    training = finish(start(out, tmp_path / "talks.jsonl", tokenizer="bytes"))
    row = training.data.corpora[0].row(0, 0)
    prompt = transformers.AutoTokenizer.from_pretrained(out).apply_chat_template(
        [{"role": "user", "content": "Hi"}], add_generation_prompt=True, return_dict=True
    )
    assert prompt["input_ids"] == (~row[row < 0]).tolist()


def test_the_induction_score_of_each_head():
    folder = resource("models/tiny")
    engine = load_engine(Checkpoint(folder), "numpy")
    scores = induction_scores(engine, range(300, 340), never_cancel, [9])
    ids = list(engine.cache.ids)
    assert ids[:9] == ids[9:] and len(set(ids)) == 9
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    with torch.no_grad():
        maps = torch.cat(model(torch.tensor([ids]), output_attentions=True).attentions)
    expected = sum(maps[:, :, at, ids.index(ids[at]) + 1] for at in range(9, 18)) / 9
    assert scores == pytest.approx(expected.numpy(), abs=1e-5)
