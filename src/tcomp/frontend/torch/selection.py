"""Choosing elements along one axis. Positions that are known become slices where they can."""

import math
from collections.abc import Sequence

import numpy as np

from tcomp.core.dtypes import Array, DType
from tcomp.core.errors import Error
from tcomp.dialects.ops.base import resized
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.values import Known, cast, expand, reshape

_MOST_SLICES = 16
"""Past this many, one gather is smaller than a concat of slices."""


def along(x: Tensor, axis: int, key: int | slice) -> Tensor:
    if isinstance(key, slice) and range(x.shape[axis])[key] == range(x.shape[axis]):
        return x
    return x[(*[slice(None)] * (axis % x.ndim), key)]


def padded(x: Tensor, widths: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """A negative width cuts off."""
    if any(width > 0 for pair in widths for width in pair):
        x = x.pad([(max(before, 0), max(after, 0)) for before, after in widths], value)
    for axis, (before, after) in enumerate(widths):
        x = along(x, axis, slice(max(-before, 0), x.shape[axis] + min(after, 0)))
    return x


def take(x: Tensor, axis: int, positions: Array) -> Tensor:
    """As `numpy.take`: the axis gives way to those of `positions`."""
    axis %= x.ndim
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    flat = _in_range(positions.reshape(-1), size)
    times = flat.size // size
    if times > 1 and np.array_equal(flat, np.arange(size).repeat(times)):
        taken = x.repeat_interleave(times, axis)
    elif (runs := _runs(flat)) is None:
        taken = lookup(x, axis, x._graph.constant(flat, DType.U32))
    else:
        parts = [along(x, axis, run) for run in runs]
        taken = parts[0] if len(parts) == 1 else x._graph.concat(parts, axis)
    return reshape(taken, (*before, *positions.shape, *after))


def lookup(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """`take`, by indices that need not be known."""
    axis %= x.ndim
    count = math.prod(indices.shape)
    column = reshape(indices, resized((1,) * x.ndim, axis, count))
    gathered = x.gather(expand(column, resized(x.shape, axis, count)), axis)
    return reshape(gathered, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def from_the_front(indices: Tensor, size: int) -> Tensor:
    """Negative indices count from the end."""
    indices = cast(indices, DType.I64)
    return (indices < 0).where(indices + size, indices)


def with_replaced(x: Tensor, axis: int, positions: Array, source: Tensor) -> Tensor:
    """`x` with the slices of `source` at `positions`. Of several at one place, the last wins."""
    size = x.shape[axis]
    origins = np.arange(size)
    origins[_in_range(positions, size)] = size + np.arange(positions.size)
    if (runs := _runs(origins, apart=size)) is None:
        return take(x._graph.concat([x, source], axis), axis, origins)
    parts = [
        along(x, axis, run)
        if run.start < size
        else along(source, axis, slice(run.start - size, run.stop - size, run.step))
        for run in runs
    ]
    return parts[0] if len(parts) == 1 else x._graph.concat(parts, axis)


def true_count(mask: Tensor) -> Tensor:
    if isinstance(mask, Known):
        return mask._graph.constant(np.count_nonzero(mask.array))
    return cast(mask, DType.BOOL).reshape(-1).sum()


def _in_range(positions: Array, size: int) -> Array:
    if (outside := positions[(positions < 0) | (positions >= size)]).size:
        raise Error(f"index {outside[0]} is out of range for a dimension of size {size}")
    return positions


def _runs(positions: Array, apart: int = 0) -> list[slice] | None:
    """As a few rising slices, if that can be done, of which none crosses over to `apart`.

    >>> _runs(np.array([1, 0, 1, 2, 4, 6]))
    [slice(1, 2, 1), slice(0, 3, 1), slice(4, 7, 2)]
    """
    runs: list[slice] = []
    while positions.size:
        if len(runs) == _MOST_SLICES:
            return None
        first, steps = int(positions[0]), np.diff(positions)
        step = max(int(steps[0]), 1) if steps.size else 1
        goes_on = (steps == step) & ((positions[1:] < apart) == (first < apart))
        count = 1 + int(np.append(goes_on, False).argmin())
        runs.append(slice(first, int(positions[count - 1]) + 1, step if count > 1 else 1))
        positions = positions[count:]
    return runs
