"""The fitted error functions, against the C library's."""

import math

import numpy as np
import pytest

import tcomp
from tests.harness import graph_of

X = np.linspace(-14, 14, 56_001, dtype=np.float32)
F32 = np.finfo(np.float32)


def run(name, x):
    return tcomp.compile(graph_of(lambda t: getattr(t, name)(), x.shape)).run(x)[0]


@pytest.mark.parametrize(
    ("name", "function", "steepness"),
    [
        ("erf", math.erf, 0),
        ("erfc", math.erfc, 2 * np.maximum(X, 0) ** 2),
        ("gelu", lambda x: x * math.erfc(-x / 2**0.5) / 2, np.minimum(X, 0) ** 2),
    ],
    ids=["erf", "erfc", "gelu"],
)
def test_the_relative_error_holds_far_into_the_tails(name, function, steepness):
    expected = np.array([function(x) for x in X.tolist()])
    allowed = 3 * F32.eps * (1 + steepness) * np.abs(expected) + F32.tiny
    assert (np.abs(run(name, X) - expected) <= allowed).all()


def test_the_ends_and_the_middle_are_exact():
    x = np.array([-np.inf, -1e30, 0, 1e30, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(run("erfc", x), [2, 2, 1, 0, 0, np.nan])
    np.testing.assert_array_equal(run("gelu", x), [np.nan, 0, 0, x[3], np.inf, np.nan])


def test_gelu_passes_no_subnormals_on():
    sizes = np.abs(run("gelu", X))
    assert sizes[sizes > 0].min() > 0.98 * F32.tiny
