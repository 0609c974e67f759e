"""How far a lower precision has moved a result, in the whole or in its worst part.

A part is a range of indices along one axis: a column, a channel, the last thousand positions.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tcomp.checker.compare.arrays import in_use, same
from tcomp.checker.compare.scale import is_mask, typical
from tcomp.checker.reference.kernel_error import UNDERFLOW
from tcomp.core.dtypes import Array

RUINED = 0.25

_OUTLIER = 8
"""An element counts for at most this many typical ones; a mask that stays one, for nothing."""
_TAIL = 2.0**-24
"""Below this share of the largest element, one may underflow."""
_FEWEST_FLOATS, _FEWEST_INTEGERS = 4, 64
"""In a part."""


class Drift(NamedTuple):
    share: float
    """The root mean square of the change, over that of the values."""
    description: str

    @property
    def ruins(self) -> bool:
        return self.share > RUINED


def drift(actual: Array, expected: Array, in_parts: bool = True) -> Drift:
    """That of the whole, unless only a part is ruined.

    >>> boxes = np.linspace([0, 0], [640, 1], 100)
    >>> drift(boxes * [1, 0.5], boxes).description
    'it moves by 0.5 of its size in [:, 1]'
    """
    counts, used = expected.dtype.kind in "biu", in_use(actual, expected)
    with np.errstate(all="ignore"):
        a, e = (np.asarray(x[used], np.float64) for x in (actual, expected))
        finite = np.isfinite(a) & np.isfinite(e)
        if (lost := ~finite & ~same(a, e)).any():
            at = np.unravel_index(np.argmax(lost), lost.shape)
            change = f"at {list(map(int, at))} got {a[at]:.6g}, expected {e[at]:.6g}"
            many = f"{np.count_nonzero(lost):,} of {e.size:,} values"
            return Drift(np.inf, f"it changes whether {many} are finite; {change}")
        a, e = np.where(finite, a, 0), np.where(finite, e, 0)
        if expected.dtype != np.float64:  # The tail of a window, where f32 has few digits too.
            a = np.where(np.abs(a - e) < min(UNDERFLOW, _TAIL * np.abs(e).max(initial=0)), e, a)
        errors, sizes = _of_integers(a, e) if counts else _of_floats(a, e)
        whole = float(_shares(errors.sum(), sizes.sum(), counts))
        parts = _parts(errors, sizes, counts) if in_parts and 0 < whole <= RUINED else ()
        share, where = max(parts, default=(0, ""))
    if share <= RUINED:
        share, where = whole, ""
    how = f"{share:.0%} of its values change" if counts else f"it moves by {share:.2g} of its size"
    return Drift(share, how + where)


def relative_error(actual: Array, expected: Array) -> float:
    """As a ratio of root mean squares. Expected values as huge as a mask's are left out."""
    with np.errstate(all="ignore"):
        a, b = actual.astype(np.float64), expected.astype(np.float64)
        counted = np.abs(b) < 1e30
        size, difference = np.linalg.norm(b[counted]), np.linalg.norm((a - b)[counted])
        if not difference:
            return 0.0
        return float(np.nan_to_num(difference / size, nan=np.inf, posinf=np.inf))


def _of_floats(actual: Array, expected: Array) -> tuple[Array, Array]:
    """The squares of the changes and of the values."""
    magnitudes = np.abs(expected)
    masks, unit = is_mask(magnitudes), np.maximum(magnitudes, _OUTLIER * typical(magnitudes))
    for level in _levels(magnitudes, ~masks & (magnitudes > 0)):
        unit = np.fmax(unit, level)
    errors, sizes = np.square((actual - expected) / unit), np.square(expected / unit)
    left_out = masks & (sizes == 1) & (errors < RUINED**2)
    return np.where(left_out, 0, errors), np.where(left_out, 0, sizes)


def _levels(magnitudes: Array, counted: Array) -> Iterator[Array]:
    """Each row's and column's geometric mean. In a loud row, an element may be near 0 by chance."""
    logs = np.log(np.where(counted, magnitudes, 1))
    for axis in (axis for axis, length in enumerate(logs.shape) if length > 1):
        others = tuple(other for other in range(logs.ndim) if other != axis)
        yield np.exp(logs.sum(others, keepdims=True) / counted.sum(others, keepdims=True))


def _of_integers(actual: Array, expected: Array) -> tuple[Array, Array]:
    """Which have changed by a quarter, and which count. Among many levels, one step is rounding."""
    step = np.abs(expected).max(initial=0) > 16
    changed = np.abs(actual - expected) > np.maximum(RUINED * np.abs(expected), step)
    return changed.astype(np.float64), ((actual != 0) | (expected != 0)).astype(np.float64)


def _shares(errors: Array, sizes: Array, counts: bool) -> Array:
    ratios = np.where(errors > 0, errors / sizes, 0)
    return ratios if counts else np.sqrt(ratios)


def _parts(errors: Array, sizes: Array, counts: bool) -> Iterator[tuple[float, str]]:
    """The worst of each axis, among single indices, then pairs of them, fours, and so on."""
    for axis, length in enumerate(sizes.shape):
        others = tuple(other for other in range(sizes.ndim) if other != axis)
        columns = [x.sum(others) for x in (errors, sizes, sizes > 0, np.ones(sizes.shape, int))]
        for width in (1 << bit for bit in range((length - 1).bit_length())):
            starts = np.arange(0, length, width)
            error, size, nonzero, count = (np.add.reduceat(x, starts) for x in columns)
            if counts:
                size = np.where(size >= _FEWEST_INTEGERS, size, np.inf)
            else:
                size = np.where(count >= _FEWEST_FLOATS, size, np.inf)
                size = np.fmax(size, np.fmin(_by_chance(size, nonzero), count * sizes.mean()))
            shares = _shares(error, size, counts)
            first = int(np.argmax(shares)) * width
            taken = f"{first}:{min(first + width, length)}" if width > 1 else str(first)
            subscripts = (taken if each == axis else ":" for each in range(sizes.ndim))
            yield float(shares.max()), f" in [{', '.join(subscripts)}]"


def _by_chance(squares: Array, count: Array) -> Array:
    """How large the sums of `count` squares might have been, were it not for bad luck.

    Among thousands of short columns some are all near 0, and an ordinary error is large beside
    them. The sum of k normal squares is r times its mean with a chance below `(e * r) ** (k / 2)`.
    """
    return np.asarray(squares * (1000 * len(squares)) ** (2 / count) / np.e)
