"""tcomp's comparison, for other people's test suites."""

from numpy.typing import ArrayLike

from tcomp.checker.compare.arrays import Tolerance, compare
from tcomp.core.interop import as_array

__all__ = ["assert_close"]


def assert_close(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    pcc: float | None = None,
) -> None:
    """Raise `AssertionError` unless shape, type, non-finite values and numbers all agree.

    Integers must be equal. Floats may differ by a share that depends on their type, or, if either
    is given, by `atol + rtol * |expected|`. `pcc` adds a least correlation. Two arrays that are
    all NaN do not agree: they show nothing.

    >>> import numpy as np
    >>> assert_close(np.float32([1, 2]), np.float32([1, 2.00001]))
    >>> assert_close([1.0], [-500.0])
    Traceback (most recent call last):
    AssertionError: FAILED: 1 of 1 values differ; at [0] got 1, expected -500 within 1e-07
    """
    __tracebackhide__ = True
    result = compare(as_array(actual), as_array(expected), Tolerance(atol, rtol, pcc))
    if not result.ok:
        raise AssertionError(str(result))
