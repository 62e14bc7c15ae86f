"""Reading and writing sites, against the hooks that make_site_reference.py puts in transformers."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from heedmap.engine.experiments import Base, read_sites, rerun, rerun_writes
from heedmap.errors import never_cancel
from heedmap.ops.batch import Batch, Branch
from heedmap.ops.sites import Write
from tests.engine.passes import log_softmax
from tests.engine.small_models import IDS

SITES = ("resid_pre", "z", "mlp_out")
BASE = Base(tuple(IDS[:9]), tuple(IDS[9:12]))
# In transformers: a layer, the module whose input is z, and the one whose output is mlp_out.
MODULES = {
    "qwen3": ("model.layers.{}", ".self_attn.o_proj", ".mlp"),
    "gpt2": ("transformer.h.{}", ".attn.c_proj", ".mlp"),
    "gemma3": ("model.layers.{}", ".self_attn.o_proj", ".post_feedforward_layernorm"),
    "neox": ("gpt_neox.layers.{}", ".attention.dense", ".mlp"),
}


def patches(width, head_dim):
    def values(rows, columns):
        return np.random.default_rng(rows).standard_normal((rows, columns), np.float32)

    return [
        Write("resid_pre", 0, values(1, width), (0,)),
        Write("mlp_out", 0, values(3, width), (6, 2, 3)),
        Write("z", 0, values(2, head_dim), (4, 8), head=2),
        Write("resid_pre", 1, values(2, width), (5, 6)),
        Write("z", 1, values(1, head_dim), (10,), head=1),
    ]


@pytest.fixture(scope="module")
def expected():
    return np.load(Path(__file__).with_name("site_reference.npz"))


@pytest.mark.parametrize("name", MODULES)
def test_reading_equals_hooks(small_engine, expected, name, backend):
    sites = read_sites(small_engine(name, backend), BASE, SITES)[0]
    for site in SITES:
        assert_allclose(sites[site], expected[f"{name}.{site}"], atol=1e-4, strict=True)


@pytest.mark.parametrize("name", MODULES)
def test_patches_equal_hooks(small_engine, expected, name, backend):
    engine, rivals = small_engine(name, backend), (5, 330, 0)
    writes = patches(engine.config.width, engine.config.head_dim)
    results = list(rerun_writes(engine, BASE, writes, rivals=rivals, top=2))
    assert [write for some, _ in results for write in some] == writes

    def found(field):
        return np.concatenate([getattr(scores, field) for _, scores in results])

    logprobs = log_softmax(expected[f"{name}.patched"])
    wanted = logprobs[:, range(3), BASE.answer]
    assert_allclose(found("logprob"), wanted, atol=2e-4)
    assert_allclose(found("log_odds"), wanted - np.log1p(-np.exp(wanted)), atol=2e-4)
    assert_allclose(found("rival_logprob"), logprobs[:, range(3), rivals], atol=2e-4)
    assert_array_equal(found("top_ids"), np.argsort(-logprobs)[..., :2])
    assert found("kl").sum(axis=1).min() > 1e-3


@pytest.mark.parametrize("site", SITES)
def test_writing_a_sites_own_values_changes_nothing(small_engine, site, backend):
    engine = small_engine("qwen3", backend)
    own = read_sites(engine, BASE, [site])[0][site]
    writes = tuple(Write(site, layer, values) for layer, values in enumerate(own))
    (plain,), (written,) = (rerun(engine, BASE, [Branch(BASE.inputs, 0, w)]) for w in ((), writes))
    for before, after in zip(astuple(plain), astuple(written), strict=True):
        assert_array_equal(after, before)


def test_the_later_of_two_writes_stays_and_other_branches_are_untouched(small_engine, backend):
    engine = small_engine("qwen3", backend)
    ones = np.ones((2, engine.config.query_width), np.float32)
    writes = (Write("z", 1, head=0), Write("z", 1, ones, (0, 2)), Write("z", 1, None, (2,), 5))
    branches = (Branch((1, 2, 3)), Branch((1, 2, 3), 0, writes))
    z = engine.run(Batch(branches, reads=frozenset({"z"})), never_cancel).sites["z"][1]
    plain, written = z.reshape(2, 3, engine.config.heads, -1)
    assert plain.all()
    plain[:, 0] = 0
    plain[[0, 2]] = 1
    plain[2, 5] = 0
    assert_allclose(written, plain, atol=1e-5)
