"""What an element's error is measured against, where nothing is known of the terms that made it."""

import numpy as np

from tcomp.core.dtypes import Array

_MASK = 100
_PART = 4
"""The fewest elements that show a row or a column to be small by nature, and not by chance."""


def errors_of(actual: Array, expected: Array) -> Array:
    """That of each element, as a share of its scale."""
    with np.errstate(all="ignore"):
        a, e = actual.astype(np.float64), expected.astype(np.float64)
        return np.asarray(np.abs(a - e) / scale_of(e))


def scale_of(expected: Array) -> Array:
    """Its own magnitude and a typical one, so that a value near 0 is held to its neighbours'.

    A column of scores beside columns of pixels has its own neighbours:

    >>> scale_of(np.array([[600, 0.5], [200, 0.0], [400, 0.25], [500, 0.25]]))[:, 1]
    array([1.  , 0.5 , 0.75, 0.75])
    """
    finite = np.isfinite(expected)
    sizes = np.where(finite, np.abs(expected), 0)
    floor = np.asarray(typical(sizes))
    for axis, count in enumerate(sizes.shape):
        if count > 1 and sizes.size >= _PART * count:
            others = tuple(other for other in range(sizes.ndim) if other != axis)
            if ((largest := sizes.max(others, keepdims=True)) < floor).any():
                floor = np.where(largest > 0, np.minimum(largest, floor), floor)
    return np.where(finite, sizes + floor, np.inf)


def typical(sizes: Array) -> float:
    """The median of some magnitudes, leaving out zeros and masks.

    >>> typical(np.array([0.9, 0, 9999.5, 10000.2, 10001]))
    0.9
    """
    sizes = sizes.ravel()[:: sizes.size // 16384 * 2 + 1]
    if not (sizes := np.sort(sizes[(sizes > 0) & ~is_mask(sizes)])).size:
        return float(np.finfo(np.float64).tiny)
    return float(sizes[(sizes.size - 1) // 2])


def is_mask(sizes: Array) -> Array:
    """Where a magnitude is large and shared by many elements, to two digits, but not by all."""
    if not (large := np.asarray(sizes >= _MASK)).any():
        return large
    levels = (128 * np.log2(np.minimum(sizes[large], 1e300))).astype(int)
    alike = np.convolve(np.bincount(levels), np.ones(5, int), "same")[levels]
    large[large.copy()] = alike > max(sizes.size / 20, 1)
    return large & ((sizes > 0) & ~large).any()
