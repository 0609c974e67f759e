"""Scripts against the reference, on the stand-in for the library."""

import pytest

import tcomp
from tcomp.testing import assert_close
from tests.emit.cases import MODELS, OPS, Case
from tests.emit.standin import Device


def assert_computes(emit, case, *flags):
    results = emit(case.graph, *flags)["forward"](Device(), *case.arrays)
    for result, expected in zip(results, tcomp.interpret(case.graph, *case.arrays), strict=True):
        assert_close(result, expected)


@pytest.mark.parametrize("dtype", ["bf16", "f64"])  # On the device, and on the host.
@pytest.mark.parametrize("name", OPS)
def test_op(emit, name, dtype):
    if (name, dtype) == ("assign", "f64"):
        pytest.xfail("a cache that is copied on the host is not marked so")
    assert_computes(emit, Case(OPS[name], dtype))


@pytest.mark.parametrize("dtype", ["i64", "ui8"])
@pytest.mark.parametrize(
    "name", ["div", "pow", "relu", "sum", "min", "pad", "conv2d", "max_pool2d"]
)
def test_integers_on_the_host(emit, name, dtype):
    assert_computes(emit, Case(OPS[name], dtype))


@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize("name", MODELS)
def test_model(emit, name, flags):
    assert_computes(emit, Case(MODELS[name], "f32"), *flags)
