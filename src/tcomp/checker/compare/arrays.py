"""Comparing one array with what it should be.

Correlation alone would pass `100x + 7` for `x`. This compares shape, type, the places of NaN and
infinity, and then the error of every element, as a share of its `scale_of`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tcomp.checker.compare.scale import errors_of, scale_of
from tcomp.core.dtypes import Array, DType, TensorSpec
from tcomp.core.errors import Error

_MARGIN = 3
"""How many times the error of other correct results is still allowed."""
_UNSTABLE = 0.25
"""An element that correct results disagree on by more than this sits on a discontinuity."""
_UNCALIBRATED = {DType.F64: 1e-10, DType.F32: 1e-4, DType.F16: 5e-3, DType.BF16: 4e-2}
"""What is allowed when there is no program to calibrate to: that of a model of modest depth."""
_STRAYS = 1 / 4
"""The share of elements that may sit on one, before a comparison says too little."""
_LARGE = 1 << 16
NOT_FINITE = "no expected value is finite, so little could differ"
VACUOUS = "rounding alone changes this result too much to tell a fault from it"


class Verdict(StrEnum):
    """From best to worst."""

    PASS = "ok"
    INCONCLUSIVE = "inconclusive"
    DEGRADED = "degraded"
    FAIL = "FAILED"

    @property
    def severity(self) -> int:
        return list(Verdict).index(self)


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
    """The largest, as a share of the element's scale."""
    wrong: int = 0
    """How many values are out of bounds."""

    @property
    def ok(self) -> bool:
        return self.verdict is Verdict.PASS

    def __str__(self) -> str:
        return f"{self.verdict}: {self.detail}"


def worst(comparisons: Iterable[Comparison]) -> Comparison:
    return max(comparisons, key=lambda each: (each.verdict.severity, each.error))


class Calibration(NamedTuple):
    """How far a correct result may be from the expected one. By default, not at all."""

    unit: float = 0.0
    """As a share of the element's scale."""
    step: float = 0.0
    """As a share of the element itself: the cost of rounding the other way."""
    underflow: float = 0.0
    samples: Sequence[Array] = ()
    """Results that are just as correct. Their distances add to the above."""


def compare(
    actual: Array, expected: Array, tolerance: Tolerance, calibration: Calibration | None = None
) -> Comparison:
    spec = TensorSpec.of(expected)
    if TensorSpec.of(actual) != spec:
        return Comparison(Verdict.FAIL, f"got {TensorSpec.of(actual)}, expected {spec}")
    if calibration and tolerance.pcc is None and (used := in_use(actual, expected)):
        actual, expected = actual[used], expected[used]
        calibration = calibration._replace(samples=[x[used] for x in calibration.samples])
    with np.errstate(all="ignore"):
        if spec.dtype.is_float:
            actual, expected = (np.asarray(x, np.float64) for x in (actual, expected))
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


def same(a: Array, b: Array) -> Any:
    return (a == b) | ((a != a) & (b != b))


def in_use(actual: Array, expected: Array) -> tuple[slice, ...]:
    """An index that leaves out the ends of two large arrays where both are 0, as a cache's are.

    >>> cache = np.zeros((3, 2048, 64))
    >>> cache[:, :10] = 1
    >>> cache[in_use(cache, cache)].shape
    (3, 10, 64)
    """
    if expected.size < _LARGE or actual.shape != expected.shape or expected.flat[-1]:
        return ()
    used, ends = actual.astype(bool) | expected.astype(bool), []
    for axis in range(used.ndim):
        others = tuple(other for other in range(used.ndim) if other != axis)
        ends.append(np.flatnonzero(used.any(others)).max(initial=0) + 1)
    return tuple(map(slice, ends))


def identical(a: Array, b: Array) -> bool:
    """Bit for bit."""
    bits = f"u{a.itemsize}"
    return a.shape == b.shape and np.array_equal(a.view(bits), b.view(bits))


def failure(
    actual: Array, expected: Array, wrong: Array, errors: Any = 0, allowed: Array | None = None
) -> Comparison:
    """Names the `wrong` element with the largest of `errors`, which are shares of the scale."""
    badness = np.where(wrong, np.nan_to_num(errors, nan=np.inf) + 1, 0)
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
    """Where correct results differ from one another, they are too many to list."""
    if not (differs := np.asarray(actual != expected)).any():
        return Comparison(Verdict.PASS, "exact")
    results = np.stack([expected, *calibration.samples])
    unstable = (results != expected).any(0)
    if (
        wrong := differs & ~(unstable & (actual >= results.min()) & (actual <= results.max()))
    ).any():
        return failure(actual, expected, wrong)
    unseen = np.count_nonzero((results != actual).all(0))
    if unseen > _STRAYS * expected.size:
        return Comparison(Verdict.INCONCLUSIVE, VACUOUS, wrong=int(unseen))
    return Comparison(Verdict.PASS, f"exact but for {np.count_nonzero(differs):,} near ties")


def _compare_numbers(
    actual: Array,
    expected: Array,
    dtype: DType,
    tolerance: Tolerance,
    calibration: Calibration | None,
) -> Comparison:
    finite, scale = np.isfinite(expected), scale_of(expected.astype(np.float64, copy=False))
    error = np.abs(np.subtract(actual, expected, dtype=np.float64))
    if tolerance.is_explicit:
        atol = 1e-8 if tolerance.atol is None else tolerance.atol  # ttrt's defaults.
        rtol = 1e-5 if tolerance.rtol is None else tolerance.rtol
        bounds, calibration = _Bounds(atol + rtol * np.abs(expected)), None
    elif calibration is None:
        bounds = _Bounds(_UNCALIBRATED[dtype] * scale)
    else:
        bounds = _calibrated(expected, scale, calibration)

    wrong = ~same(actual, expected) & ~(finite & (error <= bounds.each))
    for sample in calibration.samples if calibration else ():
        wrong &= ~same(actual, sample.astype(np.float64))
    unjudged = wrong & bounds.anything
    if (wrong := wrong & ~unjudged).any():
        return failure(actual, expected, wrong, error / scale, np.where(finite, bounds.each, 0))

    shares = np.asarray(error / scale)[bounds.stable & np.isfinite(error)]
    if _rms(shares) > bounds.overall:
        detail = (
            f"the overall error is {_rms(shares):.1e}, and rounding explains {bounds.overall:.1e}"
        )
        return Comparison(Verdict.FAIL, detail, float(shares.max()), shares.size)
    if calibration is None and expected.size and np.isnan(expected).all():
        return Comparison(Verdict.INCONCLUSIVE, NOT_FINITE)
    if np.count_nonzero(unjudged) > _STRAYS * expected.size or bounds.vacuous:
        return Comparison(Verdict.INCONCLUSIVE, VACUOUS, wrong=int(np.count_nonzero(unjudged)))
    return agreement(actual, expected, float(shares.max(initial=0)))


def closeness(actual: Array, expected: Array, pcc: float | None) -> Comparison:
    """How near a result is that has been found right. Only the user's `pcc` can still fail it."""
    if pcc is not None and not (answer := compare(actual, expected, Tolerance(np.inf, pcc=pcc))).ok:
        return answer
    if not DType.of(actual.dtype).is_float:
        return agreement(actual, expected, 0)
    used = in_use(actual, expected)
    a, e = (np.asarray(x[used], np.float64) for x in (actual, expected))
    return agreement(a, e, float(np.nan_to_num(errors_of(a, e), posinf=0).max(initial=0)))


def agreement(actual: Array, expected: Array, error: float) -> Comparison:
    if actual.dtype.kind in "biu":
        differing = np.count_nonzero(actual != expected)
        return Comparison(Verdict.PASS, f"exact but for {differing:,}" if differing else "exact")
    closeness = "exact" if same(actual, expected).all() else f"error {error:.1e}"
    values = expected[np.isfinite(expected)]
    extent = f", values from {values.min():.4g} to {values.max():.4g}" if values.size else ""
    others = f", {expected.size - values.size:,} not finite" if values.size < expected.size else ""
    return Comparison(Verdict.PASS, closeness + extent + others, error)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


@dataclass(frozen=True)
class _Bounds:
    each: Array
    overall: float = np.inf
    """On the root mean square of the errors' shares, which a small bias in every element fails."""
    stable: Any = True
    anything: Any = False
    """Where rounding alone decides whether the value is finite, and so it could be any."""
    vacuous: bool = False


def _calibrated(expected: Array, scale: Array, calibration: Calibration) -> _Bounds:
    unit, step, underflow, samples = calibration
    floor = np.nan_to_num(step * np.abs(expected) + unit * scale + underflow)
    if not samples:
        return _Bounds(floor)
    results = np.stack(samples).astype(np.float64)
    noise = np.where(same(results, expected), 0, np.abs(results - expected)).max(0)
    stable = np.asarray(np.isfinite(expected) & (noise <= floor + _UNSTABLE * scale))
    shares, anything = np.asarray(noise / scale)[stable], ~np.isfinite(noise)
    if 2 * shares.size < np.count_nonzero(np.isfinite(expected)):
        return _Bounds(floor + _MARGIN * noise, anything=anything, stable=stable, vacuous=True)
    # One element's own samples are few, so all elements lend it their usual worst.
    # Those that are only copied, as most of a cache is, do not count; but a handful lend nothing.
    unusual = min(shares.size, max(int(np.count_nonzero(shares)), 16_000)) / 1000
    usual = float(np.quantile(shares, 1 - unusual / shares.size)) if shares.size else 0.0
    overall = _MARGIN * _rms(shares) + _rms(np.asarray(floor / scale)[stable])
    return _Bounds(floor + _MARGIN * np.fmax(noise, usual * scale), overall, stable, anything)


def _correlation(actual: Array, expected: Array) -> float:
    finite = np.isfinite(actual) & np.isfinite(expected)
    a, b = (x[finite].astype(np.float64) for x in (actual, expected))
    if a.size == 0 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return 1.0  # It is not defined for a constant, and the errors have been compared already.
    return 1.0 if np.array_equal(a, b) else float(np.corrcoef(a, b)[0, 1])
