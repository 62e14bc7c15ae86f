import numpy as np
import pytest

from heedmap.attention import maps, thumbnails
from heedmap.attention.gpu_atlas import GpuAtlas
from heedmap.attention.maps import GAP, AttentionPlane, Target, Viewport, render, shown_tokens
from heedmap.attention.thumbnails import ThumbnailBuilder
from heedmap.explain.aligned_maps import DifferencePlane, align, head_changes
from heedmap.explain.comparison import compare
from heedmap.kernels import pooling
from heedmap.runs.answering import last, stream_answer
from heedmap.runs.run import Request
from heedmap.text.conversation import Conversation
from tests.engine.machines import use_adapters
from tests.explain.samples import ask, plain_attention

HEAD = Target(1, 4)


@pytest.fixture(scope="module")
def run(tiny):
    return ask(tiny, "one two three four five " * 54, 6)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)


def causal(square):
    return np.where(np.tri(len(square), dtype=bool), square, np.nan)


def pooled(values, pool):
    """The largest of each pool × pool cells of the last two axes."""
    rows, columns = (np.arange(0, size, pool) for size in values.shape[-2:])
    return np.fmax.reduceat(np.fmax.reduceat(values, rows, -2), columns, -1)


def plane_of(run, target=HEAD, by_value=False, fold=False, set_aside=()):
    return AttentionPlane(run.activations, target, by_value, shown_tokens(run, fold), set_aside)


@pytest.mark.parametrize("by_value", [False, True])
def test_a_head_a_layer_and_the_mean_of_all(run, by_value):
    attention = plain_attention(run, by_value)
    means = {
        HEAD: attention[1, 4],
        Target(1): attention[1].mean(0),
        Target(): attention.mean((0, 1)),
    }
    for target, wanted in means.items():
        assert_close(last(render(plane_of(run, target, by_value))).values, causal(wanted))


def test_a_map_holds_the_rows_of_the_reference(gravity, reference):
    for row in reference[0]["attention_rows"]:
        drawn = last(render(plane_of(gravity, Target(row["layer"], row["head"])))).values
        np.testing.assert_allclose(drawn[row["row"], : row["row"] + 1], row["weights"], 0, 0.001)


def test_folding_and_setting_aside_rescale_nothing(run):
    kept = shown_tokens(run, fold=True)
    assert [at for at in kept if run.tokens[at].role == "template"] == [run.prompt_length - 1]
    wanted = causal(plain_attention(run)[1, 4][np.ix_(kept, kept)])
    wanted[:, 2] = np.nan
    assert_close(last(render(plane_of(run, fold=True, set_aside=(kept[2],)))).values, wanted)


def test_a_large_map_is_pooled_until_it_is_zoomed_into(run, monkeypatch):
    monkeypatch.setattr(maps, "LARGEST_SIDE", 100)
    monkeypatch.setattr(maps, "_WEIGHTS_AT_ONCE", 10_000)
    wanted = causal(plain_attention(run)[1, 4])
    *partial, whole = render(plane_of(run))
    assert partial and not any(block.complete for block in partial) and whole.pool == 4
    assert_close(whole.values, pooled(wanted, 4))
    zoomed = last(render(plane_of(run), Viewport(130, 260, 170, 300)))
    assert (zoomed.top, zoomed.left, zoomed.pool) == (256, 128, 1)
    assert_close(zoomed.values, wanted[256:, 128:256])


@pytest.mark.parametrize("largest", [768, 9])
def test_a_map_that_grows_row_by_row_equals_one_drawn_at_once(tiny, monkeypatch, largest):
    monkeypatch.setattr(maps, "LARGEST_SIDE", largest)
    block = None
    for step in stream_answer(tiny, Request(Conversation.of("Hi"), 9)):
        block = last(render(plane_of(step), earlier=block))
        assert_close(block.values, pooled(causal(plain_attention(step)[1, 4]), block.pool))


def assert_thumbnails(found, attention):
    pool = next(size for size in (1, 2, 4, 8) if attention.shape[-1] <= 64 * size)
    cells = pooled(attention, pool)
    peaks = np.maximum(cells.max(axis=(2, 3)), 0.05)
    assert_close(found.peaks, peaks)
    wanted = np.tril(1 + 254 * cells / peaks[:, :, None, None])
    np.testing.assert_allclose(found.levels, wanted, rtol=0, atol=0.51)


@pytest.mark.parametrize("by_value", [False, True])
@pytest.mark.parametrize("fold", [False, True])
def test_thumbnails_are_pooled_maps_at_every_step(tiny, fold, by_value):
    builder = None
    # The answer crosses 64 shown tokens, where cells begin to pool.
    for step in stream_answer(tiny, Request(Conversation.of("one " * (58 if fold else 28)), 8)):
        kept = shown_tokens(step, fold)
        builder = builder or ThumbnailBuilder(step, fold, by_value, (kept[0],))
        list(builder.extend(step))
        attention = plain_attention(step, by_value)[:, :, kept][..., kept]
        attention[..., 0] = 0
        assert_thumbnails(builder.snapshot(), attention)
    assert len(kept) - 8 <= 64 < len(kept)


def test_thumbnails_of_a_long_run_start_from_a_sample_and_end_exact(run, monkeypatch):
    monkeypatch.setattr(thumbnails, "SAMPLED_PAST", 100)
    builder = ThumbnailBuilder(run, False, False, ())
    list(builder.extend(run, exact=False))
    sampled = builder.snapshot()
    assert not sampled.exact and sampled.levels[:, :, :, 0].all()
    list(builder.extend(run))
    assert builder.snapshot().exact
    assert_thumbnails(builder.snapshot(), plain_attention(run))


@pytest.mark.parametrize(("fold", "by_value"), [(False, False), (True, True)])
def test_thumbnails_of_a_long_run_are_exact_at_once_on_a_gpu(run, monkeypatch, fold, by_value):
    monkeypatch.setattr(thumbnails, "SAMPLED_PAST", 100)
    monkeypatch.setattr(thumbnails, "_WEIGHTS_WORTH_A_GPU", 1000)
    monkeypatch.setattr(pooling, "_ROWS_AT_ONCE", 100)
    monkeypatch.setattr(ThumbnailBuilder, "_add", None)
    kept = shown_tokens(run, fold)
    builder = ThumbnailBuilder(run, fold, by_value, (kept[3],), GpuAtlas())
    list(builder.extend(run, exact=False))
    attention = plain_attention(run, by_value)[:, :, kept][..., kept]
    attention[..., 3] = 0
    assert builder.snapshot().exact
    assert_thumbnails(builder.snapshot(), attention)


def test_thumbnails_outlive_a_gpu_that_fails(run, monkeypatch):
    monkeypatch.setattr(thumbnails, "_WEIGHTS_WORTH_A_GPU", 1000)
    use_adapters(monkeypatch)
    builder = ThumbnailBuilder(run, False, False, (), GpuAtlas())
    list(builder.extend(run))
    assert_thumbnails(builder.snapshot(), plain_attention(run))


def difference(aligned):
    planes = (aligned.plane(side, HEAD, False, False) for side in (0, 1))
    return last(render(DifferencePlane(*planes, aligned.comparable))).values


def compared(model, *texts):
    return compare(model, *(ask(model, text, 3, raw=True) for text in texts))


def test_a_shared_prefix_has_no_difference(tiny):
    values = difference(align(compared(tiny, "red green blue", "red green cat")))
    assert_close(values[:2, :2], [[0, np.nan], [0, 0]])
    assert np.isnan(values[np.triu_indices(len(values), 1)]).all()
    assert np.nanmax(np.abs(values[2:])) > 0.01


def test_a_swapped_word_shares_its_row_and_column(tiny):
    comparison = compared(tiny, "red green blue", "red cat blue")
    aligned = align(comparison)
    assert aligned.swapped.tolist() == [False, True, False, False, False, False]
    moved = plain_attention(comparison.over_a.run) - plain_attention(comparison.a)
    assert_close(difference(aligned), causal(moved[1, 4]))
    shares = np.abs(moved[:, :, 1:]).sum(axis=-1).mean(axis=-1) / 2
    assert_close(head_changes(comparison, own_answers=False, by_value=False), shares)


def test_an_inserted_word_leaves_a_gap_and_shifts_nothing(tiny):
    comparison = compared(tiny, "red blue", "red green blue")
    aligned = align(comparison)
    assert [side.tolist() for side in aligned.tokens] == [[0, GAP, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]]
    a, b = plain_attention(comparison.a), plain_attention(comparison.over_a.run)
    moved = b - np.insert(np.insert(a, 1, 0, axis=2), 1, 0, axis=3)
    wanted = causal(moved[1, 4])
    wanted[1] = np.nan
    assert_close(difference(aligned), wanted)
    shares = np.abs(moved[:, :, 2:]).sum(axis=-1).mean(axis=-1) / 2
    assert_close(head_changes(comparison, own_answers=False, by_value=False), shares)


def test_a_pooled_difference_keeps_the_largest_change_with_its_sign(tiny, monkeypatch):
    aligned = align(compared(tiny, "red blue", "red green blue"))
    exact = difference(aligned)
    monkeypatch.setattr(maps, "LARGEST_SIDE", 3)
    found = difference(aligned)
    assert_close(np.abs(found), pooled(np.abs(exact), 2))
    assert np.isin(found[~np.isnan(found)], exact).all() and np.nanmin(found) < -0.01


def test_own_answers_are_comparable_only_until_they_part(tiny):
    a, b = (ask(tiny, "red", raw=True, answer=text) for text in (" one two", " one six ten"))
    aligned = align(compare(tiny, a, b), own_answers=True)
    assert aligned.comparable.tolist() == [True, True, False, False]
    assert aligned.tokens[0].tolist() == [0, 1, 2, GAP]
