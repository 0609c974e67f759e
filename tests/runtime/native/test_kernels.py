"""Each kernel on ragged shapes, between guard pages, against the reference."""

from contextlib import nullcontext

import numpy as np
import pytest

import tcomp
from tests.harness import graph_of, normal
from tests.runtime.native.launching import SHAPES, guarded, needs_vectors, shaped_for
from tests.runtime.native.ragged import KINDS, Case

pytestmark = needs_vectors


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_ragged(kind, shape):
    """The slow tests take many more."""
    first = 3 * list(SHAPES).index(shape)
    with shaped_for(SHAPES[shape]) if SHAPES[shape] else nullcontext(), guarded():
        assert any([Case(kind, number).check() for number in range(first, first + 3)])  # noqa: C419


def both(build, *arrays):
    binary = tcomp.compile(graph_of(build, *(x.shape for x in arrays)), target="cpu")
    return [binary.to(device).run(*arrays)[0] for device in ("native", "numpy")]


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operand", range(3))
def test_causal_attention_shows_what_it_hides(operand, special):
    arrays = [normal(1, 2, 70, 8, seed=i) for i in range(3)]
    arrays[operand][0, 1, 66, 3] = special
    got, wanted = both(
        lambda q, k, v: q.scaled_dot_product_attention(k, v, is_causal=True), *arrays
    )
    assert np.isfinite(got[0, 0]).all() and not np.isfinite(got[0, 1]).all()
    np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "build",
    [
        lambda x: x.softmax(-1),
        lambda x: x.softmax(1),
        lambda x: x.max(-1),
        lambda x: x.min(2),
        lambda x: x.sum(-1),
        lambda x: x.layer_norm(),
        lambda x: x.max_pool2d(3, stride=2, padding=1),
        lambda x: x.conv2d(np.ones((5, 37, 3, 3), np.float32), padding=1).relu(),
        lambda x: (x @ np.zeros((37, 19), np.float32)).gelu(),
    ],
)
def test_special_values_spread_as_in_numpy(build, special):
    x = normal(2, 5, 6, 37)
    x[0, 1, 2, 36] = x[1, 4, 0, 0] = special
    np.testing.assert_allclose(*both(build, x), rtol=1e-4, atol=1e-4)


def test_a_long_sum_does_not_drift():
    x = np.full((1 << 22,), 0.1, np.float32)
    assert both(lambda t: t.sum(), x)[0] == np.float32(x.astype(np.float64).sum())


@pytest.mark.parametrize("bits", [0x7FC00000, 0x7FE00001, 0xFFFFFFFF])
def test_any_constant_nan_wins_a_maximum(bits):
    nan = np.array(bits, np.uint32).view(np.float32)
    assert np.isnan(both(lambda x: x.maximum(nan), normal(9))).all()


@pytest.mark.parametrize("length", [7, 32, 100, 768])
def test_a_row_of_equal_values_is_normalized_to_zero(length):
    x = np.repeat(normal(40, 1), length, 1)
    assert not both(lambda t: t.layer_norm(), x)[0].any()
