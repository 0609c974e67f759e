"""The generated functions against float64, on floats of every size and on the special ones."""

import numpy as np
import pytest
from scipy import special

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.harness import graph_of
from tests.runtime.native.launching import kinds, needs_vectors

pytestmark = needs_vectors

SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4e38, -3.4e38])
EDGES = np.float32([88.7228, 88.7229, -87.3, -103.9, -104.1, 127.99, 128, -149, -150.1, 2**-126])


def samples():
    random = np.random.default_rng(0)
    anywhere = random.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    near = random.uniform(-1, 1, 100_000) * random.choice([1, 2, 10, 110], 100_000)
    return np.concatenate([SPECIAL, EDGES, anywhere[~np.isnan(anywhere)], np.float32(near)])


def generic(name, size):
    """For a function that only linalg has."""
    tensor, each = f"tensor<{size}xf32>", "affine_map<(i) -> (i)>"
    return tcomp.parse(f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %0 = linalg.generic {{indexing_maps = [{each}, {each}], iterator_types = ["parallel"]}}
          ins(%x : {tensor}) outs(%x : {tensor}) {{
        ^bb0(%a: f32, %b: f32):
          %c = math.{name} %a : f32
          linalg.yield %c : f32
      }} -> {tensor}
      return %0 : {tensor}
    }}""")


def generated(build, x):
    source = generic(build, x.size) if isinstance(build, str) else graph_of(build, x.shape)
    binary = tcomp.compile(source, target="cpu").to("native")
    (result,) = binary.run(x)
    assert kinds(binary) == ["Loops"]
    return result


def steps_off(got, exact):
    with np.errstate(all="ignore"):
        nearest = exact.astype(np.float32)
        is_special = ~np.isfinite(nearest) | (exact == 0)
        np.testing.assert_array_equal(got[is_special], nearest[is_special])
        assert (np.signbit(got) == np.signbit(nearest))[~np.isnan(nearest)].all()
        return np.where(is_special, 0, np.abs(got - exact) / np.spacing(np.abs(nearest)))


@pytest.mark.parametrize(
    ("name", "oracle", "most"),
    [
        ("exp", np.exp, 1.5),
        ("exp2", np.exp2, 1.5),
        ("expm1", np.expm1, 2),
        ("log", np.log, 1),
        ("log2", np.log2, 2),
        ("log1p", np.log1p, 2),
        ("tanh", np.tanh, 3),
        ("erf", special.erf, 3),
    ],
)
def test_within_a_few_steps(name, oracle, most):
    x = samples()
    with np.errstate(all="ignore"):
        exact = oracle(x.astype(np.float64))
    assert steps_off(generated(name, x), exact).max() <= most


def test_gelu_keeps_its_digits_in_the_negative_tail():
    """Rounding x * x costs up to two steps for each unit of the exponent, x * x / 2."""
    x = np.linspace(-12, 12, 100_001, dtype=np.float32)
    exact = x * special.ndtr(x.astype(np.float64))
    assert (steps_off(generated(lambda t: t.gelu(), x), exact) <= 8 + x * x).all()


def test_powers_of_two_are_exact():
    n = np.arange(-149, 128, dtype=np.float32)
    np.testing.assert_array_equal(generated(lambda t: t.exp2(), n), np.ldexp(1.0, n.astype(int)))
    np.testing.assert_array_equal(generated("log2", np.exp2(n)), n)


@pytest.mark.parametrize("dtype", [t for t in DType if t is not DType.F32])
def test_conversions_are_numpys(dtype):
    ties = np.float32(1 + np.arange(4096) * 2.0**-12)
    x = np.concatenate([samples(), ties, np.uint32([0x7FFFFFFF, 0x7F800001]).view(np.float32)])
    got, wanted = generated(lambda t: t.typecast(dtype), x), convert(x, dtype)
    with np.errstate(invalid="ignore"):
        assert np.array_equal(got, wanted, equal_nan=dtype.is_float)
