"""The gradients of a margin, against PyTorch's autograd."""

import numpy as np
import pytest

from app.engine.gradients import Objective, expected_embeddings, find_gradients
from tests.engine import gradient_cases as cases
from tests.engine.gradient_cases import ANSWER, PROMPT, SITES, digest, digest_all, stored

MARGINS = [Objective(*one) for one in cases.MARGINS.values()]
VARIANTS = {
    "plain": {"rules": False},
    "rules": {"rules": True},
    "heads_off": {"rules": False, "heads_off": cases.HEADS_OFF},
}
TOLERANCE = 1e-4  # of an array's root mean square


def assert_close(found, expected, tolerance=TOLERANCE):
    """Each row on its own scale."""
    errors = np.abs(found - expected).max(axis=-1) / np.sqrt(np.mean(expected**2, axis=-1))
    assert errors.max() < tolerance, errors


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", cases.stored_models())
def test_gradients_equal_autograd(small_engine, backend, name, variant):
    engine = small_engine(name, backend)
    both = find_gradients(engine, PROMPT, ANSWER, MARGINS, sites=(*SITES, "v"), **VARIANTS[variant])
    for margin, one in zip(cases.MARGINS, both, strict=True):
        rows = np.arange(len(one.embedding))
        found = {"embedding": one.embedding, "attention": one.attention_gradient(*cases.HEAD, rows)}
        for site in SITES:
            found |= {site: one.values[site], f"d_{site}": one.gradients[site]}
        key = f"{name}.{margin}.{variant}"
        np.testing.assert_allclose(one.terms, stored()[f"{key}.terms"], atol=1e-4)
        assert_close(digest_all(found), stored()[f"{key}.all"])


@pytest.mark.parametrize("name", cases.stored_models())
def test_expected_embeddings_equal_pytorch(small_engine, backend, name):
    engine = small_engine(name, backend)
    (found,) = find_gradients(engine, PROMPT, ANSWER, [Objective((0,))], rules=False)
    thirds = np.arange(engine.config.vocabulary) % 3 == 0
    both = [digest(expected_embeddings(engine, found.residual, among)) for among in (None, thirds)]
    assert_close(np.stack(both), stored()[f"{name}.expected"])
