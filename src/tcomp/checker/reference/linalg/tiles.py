"""Packing, by pad, reshape and transpose; and the tensor ops that go with it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.linalg.structured import written
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.dialects import linalg
from tcomp.ir.types import spec_of

rules = Rules()


def _tile_order(axes: Shape, order: Shape) -> list[int]:
    """Of a tensor with every axis split in two, (tile, element): the packed axes, then the 1s."""
    untiled = [axis for axis in order if axis not in axes]
    return [*(2 * axis for axis in order), *(2 * axis + 1 for axis in (*axes, *untiled))]


def packed(x: Array, axes: Shape, tiles: Shape, order: Shape, padding: Any = 0) -> Array:
    sizes = [tiles[axes.index(axis)] if axis in axes else 1 for axis in range(x.ndim)]
    counts = [-(-extent // size) for extent, size in zip(x.shape, sizes, strict=True)]
    padded = np.full([n * size for n, size in zip(counts, sizes, strict=True)], padding, x.dtype)
    padded[tuple(map(slice, x.shape))] = x
    split = padded.reshape([n for pair in zip(counts, sizes, strict=True) for n in pair])
    return split.transpose(_tile_order(axes, order)).reshape([*(counts[a] for a in order), *tiles])


def unpacked(x: Array, axes: Shape, order: Shape, shape: Shape) -> Array:
    x = x.reshape(x.shape + (1,) * (len(shape) - len(axes)))
    split = x.transpose(np.argsort(_tile_order(axes, order)))
    padded = split.reshape([split.shape[2 * a] * split.shape[2 * a + 1] for a in range(len(shape))])
    return np.asarray(padded[tuple(map(slice, shape))])


@rules.of(linalg.PackOp)
def pack(op: linalg.PackOp, run: Run, x: Array, dest: Array, padding: Any = 0) -> list[Array]:
    return written(op.dest, [dest], [packed(x, op.tiled_axes, op.tiles, op.outer_order, padding)])


@rules.of(linalg.UnpackOp)
def unpack(op: linalg.UnpackOp, run: Run, x: Array, dest: Array) -> list[Array]:
    return written(op.dest, [dest], [unpacked(x, op.tiled_axes, op.outer_order, dest.shape)])


@rules.of(linalg.EmptyOp)
def empty(op: linalg.EmptyOp, run: Run) -> list[Array]:
    shape, dtype = spec_of(op.result)
    return [np.broadcast_to(np.zeros((), dtype.numpy), shape)]


@rules.of(linalg.ExtractSliceOp)
def extract_slice(op: linalg.ExtractSliceOp, run: Run, x: Array) -> list[Array]:
    bounds = zip(*op.bounds().values(), strict=True)
    return [np.asarray(x[np.ix_(*(start + step * np.arange(n) for start, n, step in bounds))])]


@rules.of(linalg.PadOp)
def pad(op: linalg.PadOp, run: Run, x: Array, value: Any) -> list[Array]:
    x, value = _alike([x, value])
    widths = list(zip(*op.bounds().values(), strict=True))
    return [np.pad(x, widths, constant_values=value) if widths else x]


@rules.of(linalg.ConcatOp)
def concat(op: linalg.ConcatOp, run: Run, *parts: Array) -> list[Array]:
    return [np.concatenate(_alike(parts), op.axis)]


@rules.of(linalg.ScatterOp)
def scatter(
    op: linalg.ScatterOp, run: Run, source: Array, dest: Array, indices: Array
) -> list[Array]:
    source, dest = _alike([source, dest])
    written, seen = dest.copy(), set[Shape]()
    for nth in np.ndindex(indices.shape[:-1]):
        cuts = [slice(None)] * dest.ndim
        for axis, index in zip(op.axes, place := tuple(indices[nth].tolist()), strict=True):
            if not 0 <= index < (size := dest.shape[axis]):
                raise op.error(f"index {index} is outside the {size} elements of dimension {axis}")
            cuts[axis] = slice(index, index + 1)
        if place in seen:
            raise op.error(f"its places must be unique, and {list(place)} comes twice")
        seen.add(place)
        written[tuple(cuts)] = source[nth].reshape(written[tuple(cuts)].shape)
    return [written]


def _alike(values: Sequence[Any]) -> list[Array]:
    """With rounding off, floats of one declared type may be held in several."""
    arrays = list(map(np.asarray, values))
    return (
        arrays if len({x.dtype for x in arrays}) == 1 else [convert(x, DType.F64) for x in arrays]
    )


@rules.of(linalg.ExpandShapeOp, linalg.CollapseShapeOp)
def reshape(op: linalg.Regrouping, run: Run, x: Array) -> list[Array]:
    return [np.reshape(x, spec_of(op.result).shape)]
