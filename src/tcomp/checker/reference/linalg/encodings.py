"""Encoded tensors. One with an explicit layout is held as it is stored, with zeros for padding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.linalg.tiles import packed, unpacked
from tcomp.checker.reference.rule import Rule, Rules
from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.dialects import encoding, linalg

if TYPE_CHECKING:
    from tcomp.layout.swizzle import Packing

rules = Rules()


def _swizzled(x: Array, packing: "Packing") -> Array:
    """Splits and reorders the last axes, which are the tiles."""
    rank = x.ndim - len(packing.inner_tiles)
    split = x.reshape([*x.shape[:rank], *(n for sizes in packing.expand_shape for n in sizes)])
    return split.transpose([*range(rank), *(rank + axis for axis in packing.permutation)])


def _unswizzled(x: Array, packing: "Packing", rank: int) -> Array:
    factors, outer = [n for sizes in packing.expand_shape for n in sizes], x.shape[:rank]
    x = x.reshape([*outer, *(factors[axis] for axis in packing.permutation)])
    split = x.transpose([*range(rank), *(rank + np.argsort(packing.permutation).astype(int))])
    return split.reshape([*outer, *packing.inner_tiles])


def _stored(x: Array, packing: "Packing") -> Array:
    tiles = packed(x, packing.inner_dims_pos, packing.inner_tiles, packing.outer_dims_perm)
    return _swizzled(tiles, packing)


def _logical(x: Array, packing: "Packing", shape: Shape) -> Array:
    tiles = _unswizzled(x, packing, len(shape))
    return unpacked(tiles, packing.inner_dims_pos, packing.outer_dims_perm, shape)


def _packing(value: SSAValue) -> "Packing | None":
    layout, rank = encoding.encoding_of(value), len(linalg.extents(value))
    return layout.packing(rank) if isinstance(layout, encoding.LayoutAttr) else None


def seeing_through_layouts(rule: Rule) -> Rule:
    """A rule on logical arrays, as one on stored arrays."""

    def wrapped(op: Operation, run: Run, *arrays: Any) -> Sequence[Any]:
        operands = (
            _logical(x, packing, linalg.extents(value)) if (packing := _packing(value)) else x
            for value, x in zip(op.operands, arrays, strict=True)
        )
        return [
            _stored(x, packing) if (packing := _packing(value)) else x
            for value, x in zip(op.results, rule(op, run, *operands), strict=True)
        ]

    return wrapped


@rules.of(encoding.SetEncodingOp, encoding.UnsetEncodingOp)
def recode(op: encoding.Recoding, run: Run, x: Array, *sizes: Any) -> list[Array]:
    return [x]


@rules.of(encoding.RepackOp)
def repack(op: encoding.RepackOp, run: Run, x: Array) -> list[Array]:
    before, after = op.packings()
    return [_stored(_logical(x, before, op.logical_shape), after)]


@rules.of(encoding.InnerTiledOp)
def inner_tiled(op: encoding.InnerTiledOp, run: Run, *operands: Array) -> list[Array]:
    dtype, outer = linalg.scalar_dtype(op.result), op.outer_loops()
    packings = list(map(op.kind.data.packing, range(3)))
    a, b, start = (
        convert(_unswizzled(x, packing, len(loops)), DType.F64 if dtype.is_float else DType.I64)
        for x, packing, loops in zip(operands, packings, outer, strict=True)
    )
    m, n, k = (len(op.iterator_types) + i for i in range(3))
    left, right, result = (*outer[0], m, k), (*outer[1], n, k), (*outer[2], m, n)

    def total(power: int) -> Array:
        matmul = np.einsum(a**power, left, b**power, right, result, optimize=True)
        return _swizzled(start**power + matmul, packings[2]).reshape(operands[2].shape)

    return [run.arithmetic.result(total(1), dtype, lambda: np.sqrt(total(2)))]
