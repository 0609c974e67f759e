"""Comparing one array with what it should be.

Correlation alone would pass `100x + 7` for `x`. This compares shape, type, the places of NaN and
infinity, and then the error of every element, as a share of `|expected| + typical`. The typical
magnitude is there so that a value near zero is not held to more than its neighbours' precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Any

import numpy as np

from tcomp.dtypes import Array, DType, TensorSpec
from tcomp.errors import Error

_MARGIN = 3
"""How many times the error of other correct results is still allowed."""
_KERNEL_ULPS = 4
"""The error, in f32's last places, that is allowed before any calibration."""
_UNSTABLE = 0.25
"""An element that correct results disagree on by more than this sits on a discontinuity."""
_UNCALIBRATED = {DType.F64: 1e-10, DType.F32: 1e-4, DType.F16: 5e-3, DType.BF16: 4e-2}
"""What is allowed when there is no program to calibrate to: that of a model of modest depth."""
_VACUOUS = "rounding alone changes this result too much to tell a fault from it"


class Verdict(StrEnum):
    PASS = "ok"
    INCONCLUSIVE = "inconclusive"
    FAIL = "FAILED"


@dataclass(frozen=True)
class Tolerance:
    """The user's own bounds. `atol` and `rtol` replace ours; `pcc` only adds to them."""

    atol: float | None = None
    rtol: float | None = None
    pcc: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most, allowed = (1, "from 0 to 1") if name == "pcc" else (np.inf, "0 or more")
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= most):
                raise Error(f"{name} must be a number, {allowed}, got {value!r}")

    @property
    def is_explicit(self) -> bool:
        return self.atol is not None or self.rtol is not None


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    detail: str
    error: float = 0.0
    """The largest, as a share of the expected element and of a typical one."""
    wrong: int = 0
    """How many values are out of bounds."""

    @property
    def ok(self) -> bool:
        return self.verdict is Verdict.PASS

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


@dataclass(frozen=True)
class Calibration:
    """What is known of the program that gave the expected array."""

    exact: bool = False
    """It rounds nothing."""
    samples: Sequence[Array] = ()
    """Results that are just as correct, from other ways of rounding."""
    ties: Array | None = None
    """Where an index has chosen a value as good as the expected one."""


def compare(
    actual: Array, expected: Array, tolerance: Tolerance, calibration: Calibration | None = None
) -> Comparison:
    spec = TensorSpec.of(expected)
    if TensorSpec.of(actual) != spec:
        return Comparison(Verdict.FAIL, f"got {TensorSpec.of(actual)}, expected {spec}")
    with np.errstate(all="ignore"):
        if spec.dtype.is_float:
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        if spec.dtype.is_float or tolerance.is_explicit:
            result = _compare_numbers(actual, expected, spec.dtype, tolerance, calibration)
        else:
            result = _compare_integers(actual, expected, calibration or Calibration())
        if tolerance.pcc is not None and result.ok:
            correlation = _correlation(actual, expected)
            verdict = Verdict.PASS if correlation >= tolerance.pcc else Verdict.FAIL
            return Comparison(
                verdict,
                f"{result.detail}; pcc {correlation:.6f}, required {tolerance.pcc}",
                result.error,
            )
    return result


def _same(a: Array, b: Array) -> Any:
    return (a == b) | ((a != a) & (b != b))


def _accepted(actual: Array, expected: Array, calibration: Calibration) -> Any:
    """Where `actual` is what some correct result has."""
    accepted = _same(actual, expected) | (False if calibration.ties is None else calibration.ties)
    for sample in calibration.samples:
        accepted = accepted | _same(actual, sample.astype(actual.dtype))
    return accepted


def _may_be_finite(calibration: Calibration) -> Any:
    """Where some other correct result is, as with the root of a difference that is nearly 0."""
    return np.any([np.isfinite(sample) for sample in calibration.samples], axis=0)


def _failure(
    actual: Array, expected: Array, badness: Array, allowed: Array | None = None
) -> Comparison:
    worst = np.unravel_index(np.argmax(badness), badness.shape)
    got, wanted = (
        f"{x[worst]:.9g}" if x.dtype.kind == "f" else x[worst] for x in (actual, expected)
    )
    bound = "" if allowed is None or not allowed[worst] > 0 else f" within {allowed[worst]:.2g}"
    return Comparison(
        Verdict.FAIL,
        f"{np.count_nonzero(badness):,} of {badness.size:,} values differ; "
        f"at {list(map(int, worst))} got {got}, expected {wanted}{bound}",
        float(badness[worst]) - 1 if actual.dtype.kind == "f" else np.inf,
        int(np.count_nonzero(badness)),
    )


def _compare_integers(actual: Array, expected: Array, calibration: Calibration) -> Comparison:
    wrong = np.asarray(~_accepted(actual, expected, calibration))
    if wrong.any():
        if calibration.ties is None and _within_scatter(actual, expected, calibration.samples):
            return Comparison(Verdict.INCONCLUSIVE, _VACUOUS, wrong=int(np.count_nonzero(wrong)))
        return _failure(actual, expected, wrong)
    ties = np.count_nonzero(actual != expected)
    return Comparison(Verdict.PASS, f"exact but for {ties:,} near ties" if ties else "exact")


def _within_scatter(actual: Array, expected: Array, samples: Sequence[Array]) -> bool:
    """Whether correct results differ too widely to be listed, and as far as `actual` does."""
    error, noise = _farthest([actual], expected), _farthest(samples, expected)
    return bool(np.mean(noise > 1) > _UNSTABLE and error.max() <= _MARGIN * noise.max())


def _compare_numbers(
    actual: Array,
    expected: Array,
    dtype: DType,
    tolerance: Tolerance,
    calibration: Calibration | None,
) -> Comparison:
    finite = np.isfinite(expected)
    error = np.abs(np.subtract(actual, expected, dtype=np.float64))
    scale = np.where(finite, np.abs(expected) + _typical(expected[finite]), np.inf)
    if tolerance.is_explicit:
        atol = 1e-8 if tolerance.atol is None else tolerance.atol  # ttrt's defaults.
        rtol = 1e-5 if tolerance.rtol is None else tolerance.rtol
        bounds, calibration = _Bounds(atol + rtol * np.abs(expected)), None
    elif calibration is None:
        bounds = _Bounds(_UNCALIBRATED[dtype] * scale)
    else:
        bounds = _calibrated(expected, scale, dtype, calibration)

    accepted = _accepted(actual, expected, calibration or Calibration())
    wrong = ~accepted & ~(finite & (error <= bounds.each))
    unjudged = wrong & ~finite & np.isfinite(actual) & _may_be_finite(calibration or Calibration())
    if (wrong := wrong & ~unjudged).any():
        badness = np.where(wrong, np.nan_to_num(error / scale, nan=np.inf) + 1, 0)
        return _failure(actual, expected, badness, np.where(finite, bounds.each, 0))

    shares = np.asarray(error / scale)[bounds.stable & np.isfinite(error)]
    if _rms(shares) > bounds.overall:
        detail = (
            f"the overall error is {_rms(shares):.1e}, and rounding explains {bounds.overall:.1e}"
        )
        return Comparison(Verdict.FAIL, detail, float(shares.max()), shares.size)
    if expected.size and (
        np.isnan(expected).all() or not (finite.any() or calibration is None or calibration.exact)
    ):
        return Comparison(
            Verdict.INCONCLUSIVE, "no expected value is finite, so little could differ"
        )
    if count := int(np.count_nonzero(unjudged)):
        detail = f"rounding alone decides whether {count:,} of {expected.size:,} values are finite"
        return Comparison(Verdict.INCONCLUSIVE, detail, wrong=count)
    if bounds.vacuous:
        return Comparison(Verdict.INCONCLUSIVE, _VACUOUS)
    agreement = "exact" if _same(actual, expected).all() else f"error {shares.max(initial=0):.1e}"
    values = expected[finite]
    spread = f", values from {values.min():.4g} to {values.max():.4g}" if values.size else ""
    others = f", {expected.size - values.size:,} not finite" if values.size < expected.size else ""
    return Comparison(Verdict.PASS, agreement + spread + others, float(shares.max(initial=0)))


def _farthest(results: Sequence[Array], expected: Array) -> Array:
    """For each element, the largest distance of any of `results` from `expected`."""
    distance = np.zeros(expected.shape)
    for result in results:
        distance = np.maximum(distance, np.abs(result.astype(np.float64) - expected))
    return distance


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def _typical(values: Array) -> float:
    """The median magnitude, leaving out zeros and any value as common as a mask's -1e38."""
    sizes = np.abs(values[:: values.size // 65536 * 2 + 1])
    distinct, counts = np.unique(sizes[sizes > 0], return_counts=True)
    if not distinct.size:
        return float(np.finfo(np.float64).tiny)
    weights = np.where(counts > sizes.size / 20, 1, counts)
    return float(np.quantile(distinct, 0.5, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True)
class _Bounds:
    each: Array
    overall: float = np.inf
    """On the root mean square of the errors' shares, which a small bias in every element fails."""
    stable: Any = True
    vacuous: bool = False


def _calibrated(expected: Array, scale: Array, dtype: DType, calibration: Calibration) -> _Bounds:
    if calibration.exact:
        return _Bounds(np.zeros(expected.shape))
    # Rounding the other way costs one step of the result's type; kernels may flush subnormals.
    working = DType.F64 if dtype is DType.F64 else DType.F32
    underflow = 2.0**-24 if dtype is DType.F16 else float(np.finfo(working.numpy).tiny)
    floor = dtype.epsilon * np.abs(expected) + _KERNEL_ULPS * working.epsilon * scale + underflow
    if not calibration.samples:
        return _Bounds(floor)

    noise = _farthest(calibration.samples, expected)
    stable = np.asarray(noise / scale <= _UNSTABLE)
    shares = np.asarray(noise / scale)[stable]
    if 2 * shares.size < np.count_nonzero(np.isfinite(expected)) or not shares.size:
        return _Bounds(floor + _MARGIN * noise, vacuous=True)
    # One element's own samples are few, so all elements lend it their usual worst.
    # Those that are only copied, as most of a cache is, do not count; but a handful lend nothing.
    unusual = min(shares.size, max(int(np.count_nonzero(shares)), 16_000)) / 1000
    usual = float(np.quantile(shares, 1 - unusual / shares.size))
    overall = _MARGIN * _rms(shares) + _rms(np.asarray(floor / scale)[stable])
    return _Bounds(
        floor + _MARGIN * np.fmax(noise, usual * scale), overall, stable, overall > _UNSTABLE
    )


def _correlation(actual: Array, expected: Array) -> float:
    finite = np.isfinite(actual) & np.isfinite(expected)
    a, b = (x[finite].astype(np.float64) for x in (actual, expected))
    if a.size == 0 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return 1.0  # It is not defined for a constant, and the errors have been compared already.
    return 1.0 if np.array_equal(a, b) else float(np.corrcoef(a, b)[0, 1])
