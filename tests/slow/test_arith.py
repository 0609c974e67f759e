"""Every step of a generic's body in every type: its values, and what GPUs' back ends make of it."""

import re

import mpmath
import numpy as np
import pytest
from scipy import special

from tcomp.core.dtypes import DType
from tcomp.runtime.devices.gpu.cuda import Cuda
from tcomp.runtime.devices.gpu.emulator import Emulator
from tcomp.runtime.native.gpu.assembly import assembly
from tests.runtime.gpu.assemblers import assert_assembles
from tests.runtime.native.launching import needs_vectors
from tests.runtime.native.steps import CASES, Case, drawn

pytestmark = needs_vectors

EVERY = [case for cases in CASES.values() for case in cases]
ORACLES = {
    **{
        name: (getattr(np, name), getattr(mpmath, name))
        for name in (
            *("exp", "expm1", "log", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan"),
            *("atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
    },
    "exp2": (np.exp2, lambda x: 2**x),
    "log2": (np.log2, lambda x: mpmath.log(x, 2)),
    "cbrt": (np.cbrt, lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))),
    "powf": (np.power, mpmath.power),
    "erf": (special.erf, mpmath.erf),
    "erfc": (special.erfc, mpmath.erfc),
}
"""For f32, and for f64."""


@pytest.mark.parametrize("spelt", CASES)
def test_values_are_numpys(spelt):
    for turn, case in enumerate(CASES[spelt], len(spelt)):
        case.check(10_000, width=1 + turn % 8)


def steps_off(name, *arrays):
    """The most, where the result is finite and not 0."""
    dtype, (for_f32, for_f64) = DType.of(arrays[0].dtype), ORACLES[name]
    got = Case(f"math.{name}", (dtype,) * len(arrays), dtype).generated(*arrays)
    with np.errstate(all="ignore"):
        rough = for_f32(*(x.astype(np.float64) for x in arrays))
        kept = np.isfinite([*arrays, rough.astype(got.dtype)]).all(0) & (rough != 0)
    got, steps = got[kept], np.spacing(np.abs(rough[kept].astype(got.dtype)))
    if dtype is DType.F32:
        return np.max(np.abs(got - rough[kept]) / steps)
    with mpmath.workprec(80):
        exact = (for_f64(*map(mpmath.mpf, point)) for point in np.transpose(arrays)[kept])
        return max(abs(a - b) / step for a, b, step in zip(exact, got, steps, strict=True))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, t) for name in ORACLES for t in (DType.F32, DType.F64) if (name, t) != ("erfc", "f32")],
)
def test_within_three_steps(name, dtype):
    """In f32, erfc is the approximation that numpy's kernel has."""
    random, count = np.random.default_rng(1), 200_000 if dtype is DType.F32 else 1000
    arrays = [drawn(random, dtype, count) for _ in range(1 + (name in ("atan2", "powf")))]
    if name == "erfc":  # mpmath is slow far out.
        arrays = [arrays[0].clip(-30, 30)]
    assert steps_off(name, *arrays) <= 3


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_a_power_near_the_ends_of_the_range(dtype):
    random = np.random.default_rng(2)
    x = np.exp(random.uniform(-1, 1, 2000) * random.choice([1e-3, 0.4, 80], 2000))
    y = random.uniform(-1.05, 1, 2000) * np.log(dtype.largest) / np.log(x)
    assert steps_off("powf", x.astype(dtype.numpy), y.astype(dtype.numpy)) <= 1


def nearly_right_angles(dtype):
    """At each exponent, the float that is nearest a multiple of pi / 2, by continued fractions."""
    info = np.finfo(dtype.numpy)
    with mpmath.workprec(1400):
        for exponent in range(-info.nmant, info.maxexp - info.nmant):
            rest, before, best = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while (following := int(1 / rest) * best + before) < 2 << info.nmant:
                rest, before, best = mpmath.frac(1 / rest), best, following
            yield np.ldexp(float(best), exponent)


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_angles_that_cancel_most(dtype):
    x = np.array([*nearly_right_angles(dtype)], dtype.numpy)
    assert max(steps_off(name, np.concatenate([x, -x])) for name in ("sin", "cos", "tan")) <= 3


def listing(cases, chip):
    """The widths take turns."""
    return assembly([case.entry(chip, 1 << turn % 3) for turn, case in enumerate(cases)])


def test_ptx_rounds_each_step_as_ieee_does(tmp_path):
    """By the PTX ISA, a sum or a product that names its rounding is never fused with another."""
    ptx = listing(EVERY, "sm_80")
    assert not re.findall(r"\bcall\b|\.local|\.ftz|\.approx|\.full", ptx)
    assert {*re.findall(r"\b(?:add|sub|mul|div|rcp|sqrt|fma|mad)(\S*)\.b?f\d+", ptx)} == {".rn"}
    assert assert_assembles(ptx, "sm_80", tmp_path) == len(EVERY)


@pytest.mark.parametrize(("chip", "first"), [("gfx90a", 0), ("gfx942", 1)])
def test_amdgcn_keeps_subnormals_and_calls_nothing(chip, first, tmp_path):
    text = listing(cases := EVERY[first::2], chip)
    assert not re.findall(r"s_swappc|_legacy_f", text)
    for kernel in text.split(".globl"):  # These flush, which only a division of integers allows.
        assert not re.search(r"v_ma[cd]\w*_f\d", kernel) or re.match(
            r"\s*\w+(div|rem)[su]i", kernel
        )
    assert {*re.findall(r"amdhsa_float_denorm_mode_\w+ (\d)", text)} == {"3"}
    assert assert_assembles(text, chip, tmp_path) == len(cases)


def test_a_sign_is_copied_in_one_lane():
    """LLVM has aborted on these."""
    cases = [*CASES["math.copysign"], *CASES["math.sin"]]
    text = assembly([case.entry("gfx942", 1) for case in cases])
    assert text.count(".amdhsa_kernel ") == len(cases)


def test_bytes_may_be_divided_by_any_constant():
    """Four bytes share one of NVIDIA's registers, and LLVM has aborted on some of these."""
    byte = DType.I8
    cases = [
        Case(name, (byte, byte), byte, divisor)
        for name in ("arith.divsi", "arith.divui", "arith.remui")
        for divisor in (-128, -1, 0, 3)
    ]
    assert assembly([case.entry("sm_80", 4) for case in cases]).count(".entry") == len(cases)
    for case in cases:
        case.check(200)


def test_values_on_the_emulator():
    for turn, cases in enumerate(CASES.values()):
        cases[turn % len(cases)].check(200, width=1 << turn % 3, on=(Emulator(), "gfx942"))


def test_values_through_cuda(cuda):
    """A stand-in would only run the emulator again, so it gets a few."""
    device = Cuda(0, "sm_80")
    for turn, case in enumerate(EVERY if cuda.is_real else EVERY[::40]):
        case.check(10_000, width=1 << turn % 3, on=(device, "sm_80"))
