import numpy as np
import pytest

from heedmap.explain.heads import HEADS, badges, probe_roles
from heedmap.explain.lens import LENS
from heedmap.progress import SILENT
from heedmap.report.documents import run_report
from tests.explain.samples import ask


def best(scores, count):
    return [divmod(int(at), scores.shape[1]) for at in np.argsort(-scores, axis=None)[:count]]


def test_gpt2_has_the_heads_that_the_literature_found(gpt2):
    roles = probe_roles(gpt2, SILENT)
    assert best(roles.previous_token, 1) == [(4, 11)]
    assert {(5, 5), (6, 9)} <= set(best(roles.induction, 5))
    assert (3, 0) in best(roles.duplicate_token, 3)
    named = [badges(roles, head) for head in ((4, 11), (5, 5), (3, 0))]
    assert named == [["previous-token"], ["induction"], ["duplicate-token"]]


def test_pythias_induction_heads_are_found_after_a_start_token(model_named):
    roles = probe_roles(model_named("EleutherAI/pythia-70m", "cpu"), SILENT)
    named = {head for head in np.ndindex(6, 8) if "induction" in badges(roles, head)}
    assert named == {(3, 0), (3, 1), (3, 5), (3, 6), (4, 7)}
    assert roles.induction[3, 6] == pytest.approx(0.93, abs=0.03)


def test_each_heads_effect_equals_a_whole_pass_without_it(tiny):
    already = frozenset({(0, 1)})
    run = ask(tiny, "red green blue", raw=True, heads_off=already)
    steps = list(HEADS.measure(tiny, run))
    first, final = next(s for s in steps if np.isfinite(s.result(HEADS).kl).any()), steps[-1]
    assert np.isnan(first.result(HEADS).kl[1]).all() and not HEADS.is_done(first)
    for head in np.ndindex(2, 6):
        alone = ask(
            tiny, "red green blue", raw=True, answer=run.base.answer, heads_off=already | {head}
        )
        drop = (run.logprobs - alone.logprobs).sum()
        assert final.result(HEADS).logprob_drop[head] == pytest.approx(drop, abs=1e-4)
    assert np.argwhere(final.result(HEADS).kl < 1e-5).tolist() == [[0, 1]]


def test_a_knock_out_reuses_the_layers_below_it(tiny, monkeypatch):
    run, batches = ask(tiny, "red green blue", raw=True), []
    submit = tiny.engine.submit
    monkeypatch.setattr(
        tiny.engine, "submit", lambda b, check: batches.append(b) or submit(b, check)
    )
    list(HEADS.measure(tiny, run))
    starts = {(w.layer, w.head): b.layers.start for b in batches for w, _ in b.writes}
    assert starts == {head: head[0] for head in np.ndindex(2, 6)}


def test_the_lens_after_every_layer(smol, gravity, expected):
    lens = LENS.finish(smol, gravity).result(LENS).rows(gravity.answer_tokens)
    logprobs = [[guess.choice.logprob for guess in layer] for layer in lens]
    np.testing.assert_allclose(logprobs, expected["gravity"]["lens_logprobs"], rtol=0, atol=0.002)
    likeliest = [[guess.choice.top_ids[0] for guess in layer] for layer in lens]
    assert likeliest == expected["gravity"]["lens_top_ids"]
    assert "".join(guess.top_texts[0] for guess in lens[-1]) == gravity.answer


@pytest.mark.parametrize("field", ["attention", "value_weighted"])
def test_what_the_answer_read(gravity, expected, field):
    shares = [token[field] for token in run_report(gravity)["tokens"]]
    np.testing.assert_allclose(shares, expected["gravity"][field], rtol=0, atol=0.001)


def test_sinks_are_found_with_their_share(gravity, reference_run, expected):
    share = pytest.approx(expected["gravity"]["attention"][0], abs=0.001)
    assert run_report(gravity)["sinks"] == [{"token": 0, "attention": share}]
    assert reference_run(3).sinks == (0,)


def test_a_sink_comes_from_the_data_and_not_from_its_place(reference_run):
    run = reference_run(2)  # "What is the capital of France?": SmolLM2 parks on the first " the"
    assert [run.tokens[at].text for at in run.sinks] == ["<|im_start|>", " the"]


def test_random_weights_have_no_sink(tiny):
    assert ask(tiny, "Name one big animal that lives in the cold sea.").sinks == ()
