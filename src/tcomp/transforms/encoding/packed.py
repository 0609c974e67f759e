"""A tensor as it is stored, and the ops that store it another way."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg
from tcomp.dialects.encoding import RepackOp
from tcomp.ir.rewrite import Emitter
from tcomp.layout.swizzle import Packing
from tcomp.transforms.linalg.building import empty

ITERATION_SIZES = "tcomp.iteration_sizes"
"""An attribute of an `inner_tiled`: the trips of its matmul's loops, before they were padded."""


@dataclass(frozen=True)
class Packed:
    value: SSAValue
    shape: Shape
    """What it stands for."""
    packing: Packing
    zero_padded: bool = False
    """A generic computes on the padding too, and may leave anything there, even NaN."""

    @staticmethod
    def plain(value: SSAValue) -> "Packed":
        shape = linalg.extents(value)
        return Packed(value, shape, Packing.plain(len(shape)), zero_padded=True)

    def stored_as(self, emit: Emitter, packing: Packing, zeroed: Shape = ()) -> "Packed":
        """In `packing`, and with zeros in any padding of the axes `zeroed`."""
        ragged = any(self.shape[axis] % packing.tile(axis) for axis in zeroed)
        alike = packing.places(self.shape) == self.packing.places(self.shape)
        if alike and (self.zero_padded or not ragged):
            return replace(self, packing=packing)
        if self.packing.is_plain:
            value = _swizzle(emit, _pack(emit, self.value, packing), packing)
        elif packing.is_plain:
            value = _unpack(emit, _unswizzle(emit, self.value, self.packing), self)
        else:
            value = emit(RepackOp(self.value, self.shape, self.packing, packing))
        return Packed(value, self.shape, packing, zero_padded=True)


def _tiling(packing: Packing) -> tuple[Shape, Shape, Shape]:
    return packing.inner_dims_pos, packing.inner_tiles, packing.outer_dims_perm


def _pack(emit: Emitter, value: SSAValue, packing: Packing) -> SSAValue:
    shape, element = linalg.extents(value), linalg.element_of(value)
    ragged = packing.padded_shape(shape) != shape
    zero = emit(linalg.ConstantOp.of(0, element)) if ragged else None
    tiles = empty(emit, Packing.tiled(*_tiling(packing)).stored_shape(shape), element)
    return emit(linalg.PackOp(value, tiles, *_tiling(packing), zero))


def _unpack(emit: Emitter, value: SSAValue, whole: Packed) -> SSAValue:
    plain = empty(emit, whole.shape, linalg.element_of(value))
    return emit(linalg.UnpackOp(value, plain, *_tiling(whole.packing)))


def _groups(packing: Packing) -> list[range]:
    counts = [*[1] * packing.rank, *map(len, packing.expand_shape)]
    return [range(*ends) for ends in pairwise(accumulate(counts, initial=0))]


def _order(packing: Packing) -> list[int]:
    return [*range(packing.rank), *(packing.rank + factor for factor in packing.permutation)]


def _swizzle(emit: Emitter, value: SSAValue, packing: Packing) -> SSAValue:
    factors = [size for sizes in packing.expand_shape for size in sizes]
    if len(factors) > len(packing.inner_tiles):
        shape = (*linalg.extents(value)[: packing.rank], *factors)
        split = linalg.tensor_of(linalg.element_of(value), shape)
        value = emit(linalg.ExpandShapeOp(value, _groups(packing), split))
    return _transposed(emit, value, _order(packing))


def _unswizzle(emit: Emitter, value: SSAValue, packing: Packing) -> SSAValue:
    order = _order(packing)
    value = _transposed(emit, value, [order.index(axis) for axis in range(len(order))])
    if len(packing.permutation) == len(packing.inner_tiles):
        return value
    shape = (*linalg.extents(value)[: packing.rank], *packing.inner_tiles)
    tiles = linalg.tensor_of(linalg.element_of(value), shape)
    return emit(linalg.CollapseShapeOp(value, _groups(packing), tiles))


def _transposed(emit: Emitter, value: SSAValue, order: list[int]) -> SSAValue:
    if order == sorted(order):
        return value
    output = empty(emit, [linalg.extents(value)[axis] for axis in order], linalg.element_of(value))
    return emit(linalg.TransposeOp(value, output, order))
