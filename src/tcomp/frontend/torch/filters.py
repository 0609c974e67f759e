"""Which elements of an axis go into each element of its resized form, and with what weights.

Positions are worked out in the type that eager mode uses. Far along an f32 signal they are only
good to a few bits, and exact ones would give other results.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tcomp.core.dtypes import Array


class Taps(NamedTuple):
    """Each array has a row for every element of the result."""

    positions: Array
    weights: Array
    is_tap: Array
    """False where a short row is filled up, by repeating its last position with a weight of 0."""


class Filter(IntEnum):
    """Its value is how far it reaches on either side."""

    LINEAR = 1
    CUBIC = 2

    def at(self, distances: Array, slope: float) -> Array:
        """`slope` is the parameter of Keys's cubic: its slope at a distance of 1."""
        d = abs(distances)
        if self is Filter.LINEAR:
            return np.where(d < 1, 1 - d, 0)
        inner, outer = (d - 1) * ((slope + 2) * d * d - d - 1), slope * (d - 1) * (d - 2) ** 2
        return np.where(d < 1, inner, np.where(d < 2, outer, 0))


class Resize(NamedTuple):
    old: int
    new: int
    step: float
    """The distance between two new elements, counted in old ones."""
    align_corners: bool
    real: type[np.floating]

    @staticmethod
    def of(
        old: int, new: int, factor: float | None, align_corners: bool, real: type[np.floating]
    ) -> "Resize":
        if align_corners:
            step = (old - 1) / (new - 1) if new > 1 else 0.0
        else:
            step = 1 / factor if factor else old / new
        return Resize(old, new, float(real(step)), align_corners, real)

    def rounded(self, values: Array) -> Array:
        return values.astype(self.real).astype(np.float64)


def interpolated(kernel: Filter, resize: Resize) -> Taps:
    """Past either end, the last element repeats.

    >>> taps = interpolated(Filter.LINEAR, Resize.of(2, 4, None, False, np.float32))
    >>> taps.positions.tolist(), taps.weights[1].tolist()
    ([[0, 1], [0, 1], [0, 1], [1, 1]], [0.75, 0.25])
    """
    steps = np.arange(resize.new)
    if kernel is Filter.LINEAR and resize.old == resize.new:
        return Taps(steps[:, None], np.ones((resize.new, 1)), np.ones((resize.new, 1), bool))
    shift = 0 if resize.align_corners else 0.5
    centres = resize.rounded((steps + shift) * resize.step - shift)
    centres = centres.clip(0) if kernel is Filter.LINEAR else centres
    below = np.minimum(np.floor(centres), resize.old - 1)[:, None]
    offsets = np.arange(1 - kernel, 1 + kernel)
    weights = kernel.at((centres[:, None] - below).clip(0, 1) - offsets, slope=-0.75)
    positions = (below + offsets).astype(int).clip(0, resize.old - 1)
    return Taps(positions, weights, np.ones(positions.shape, bool))


def antialiased(kernel: Filter, resize: Resize) -> Taps:
    """The filter is stretched as much as the axis shrinks, and cut off at either end.

    >>> antialiased(Filter.LINEAR, Resize.of(6, 3, None, False, np.float32)).weights[1].tolist()
    [0.125, 0.375, 0.375, 0.125]
    """
    stretch = max(resize.step, 1.0)
    reach, centres = kernel * stretch, resize.rounded((np.arange(resize.new) + 0.5) * resize.step)
    starts, ends = (
        (resize.rounded(centres + side) + 0.5).astype(int).clip(0, resize.old)
        for side in (-reach, reach)
    )
    positions, is_tap = _windows(starts, np.minimum(ends, starts + 2 * math.ceil(reach) + 1))
    weights = is_tap * kernel.at((positions + 0.5 - centres[:, None]) / stretch, slope=-0.5)
    totals = weights.sum(1, keepdims=True)
    return Taps(positions.clip(0, resize.old - 1), weights / np.where(totals, totals, 1), is_tap)


def adaptive(old: int, new: int) -> Taps:
    """The mean of whatever each of `new` equal parts touches.

    >>> adaptive(5, 3).positions.tolist()
    [[0, 1, 1], [1, 2, 3], [3, 4, 4]]
    """
    edges = np.arange(new + 1) * old
    positions, is_tap = _windows(edges[:-1] // new, -(-edges[1:] // new))
    return Taps(positions, is_tap / is_tap.sum(1, keepdims=True), is_tap)


def _windows(starts: Array, ends: Array) -> tuple[Array, Array]:
    positions = starts[:, None] + np.arange(max((ends - starts).max(), 1))
    return np.minimum(positions, ends[:, None] - 1), positions < ends[:, None]


def in_fixed_point(taps: Taps) -> tuple[Taps, int]:
    """With weights of 16 bits, as an image of bytes has; and how many follow the point.

    Taps that read one position are first made one, since each weight is rounded by itself.

    >>> whole, bits = in_fixed_point(adaptive(3, 1))
    >>> whole.weights.tolist(), bits
    ([[21845, 21845, 21845]], 16)
    """
    first, (count, width) = taps.positions[:, :1], taps.positions.shape
    merged = np.zeros((count, width))
    np.add.at(merged, (np.arange(count)[:, None], taps.positions - first), taps.weights)
    positions = np.minimum(first + np.arange(width), taps.positions[:, -1:])
    bits = next((n for n in range(22) if merged.max() * 2 ** (n + 1) + 0.5 >= 2**15), 22)
    weights = np.trunc(merged * 2**bits + np.copysign(0.5, merged)).astype(int)
    return Taps(positions, weights, np.ones(merged.shape, bool)), bits
