"""A batch that becomes one matrix gives the same values, and reads its weights once."""

import numpy as np
import pytest

import tcomp
from tests.harness import graph_of, normal


def _layer(x, w, scale):
    """Each kind of op that may change shape, and some that end a region."""
    y = (x * scale) @ w
    half = y.shape[-1] // 2
    y = y._graph.concat([-y[..., half:], y[..., :half]], -1) + x
    y = (y - y.max(-1, keepdims=True)).softmax(-1) @ w
    return y[1:] @ w + y.sum(0, keepdims=True), y.softmax(0) @ w


@pytest.mark.parametrize("scale", [(64,), (4, 1, 1), (1, 1, 64)])
@pytest.mark.parametrize("shape", [(4, 1, 64), (4, 32, 64), (8, 4, 1, 64)])
def test_values(shape, scale):
    shapes = shape, (64, 64), scale
    g, arrays = graph_of(_layer, *shapes), [normal(*s, seed=i) for i, s in enumerate(shapes)]
    for got, wanted in zip(tcomp.compile(g).run(*arrays), tcomp.interpret(g, *arrays), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)


def test_32_users_take_little_longer_than_one():
    def seconds(users, **options):
        shapes = (users, 1, 4096), (4096, 4096)
        g = graph_of(lambda x, w: (x @ w).relu() @ w + x, *shapes, dtype="bf16")
        return tcomp.inspect(g, **options)["programs"][0]["estimate"]["seconds"]

    assert seconds(32) < 1.4 * seconds(1) < seconds(32, optimize=False) / 16
