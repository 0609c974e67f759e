"""Ops that read or write at positions known only when the program runs."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
)

from tcomp.core.dtypes import Shape, TensorSpec, format_shape
from tcomp.core.errors import plural
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo.attributes import Dimensions, GatherDimensions, ScatterDimensions
from tcomp.dialects.stablehlo.base import INTEGERS, Ints, Op
from tcomp.dialects.stablehlo.movement import Movement, require_sizes
from tcomp.dialects.stablehlo.reduction import HasBodies, InRegions
from tcomp.dialects.stablehlo.syntax import integers
from tcomp.ir.attributes import plain
from tcomp.ir.types import spec_of


def _require_fit(op: Op, sizes: Shape, shape: Shape) -> None:
    if len(sizes) != len(shape) or not all(0 <= n <= m for n, m in zip(sizes, shape, strict=True)):
        raise op.error(f"a slice of {list(sizes)} does not fit in {format_shape(shape)}")


def _require_starts(op: Movement, starts: Sequence[SSAValue]) -> None:
    if len(starts) != op.source.rank:
        raise op.error(f"{op.source} needs a start for each axis, got {len(starts)}")
    for start in starts:
        op.require_dtype("a start index", start, INTEGERS)
        op.require("each start index", start, TensorSpec((), spec_of(starts[0]).dtype))


class DynamicSlice(Movement):
    """The starts are clamped so that the slice lies inside the operand."""

    CLAUSES: ClassVar = {"sizes": integers("slice_sizes")}
    operand = operand_def(TensorType)
    start_indices = var_operand_def(TensorType)
    slice_sizes = prop_def(Ints)

    def infer_shape(self) -> Shape:
        _require_starts(self, self.start_indices)
        _require_fit(self, self.ints("slice_sizes"), self.source.shape)
        return self.ints("slice_sizes")


class DynamicSliceOp(DynamicSlice):
    name = "stablehlo.dynamic_slice"


class RealDynamicSliceOp(Movement):
    name = "stablehlo.real_dynamic_slice"
    operand = operand_def(TensorType)
    start_indices = operand_def(TensorType)
    limit_indices = operand_def(TensorType)
    strides = operand_def(TensorType)

    def infer_shape(self) -> Shape:
        require_sizes(self, self.source.rank, *self.operands[1:])
        _require_fit(self, self.spec.shape, self.source.shape)
        return self.spec.shape


class DynamicUpdateSlice(Movement):
    """The starts are clamped so that the update lies inside the operand."""

    operand = operand_def(TensorType)
    update = operand_def(TensorType)
    start_indices = var_operand_def(TensorType)

    def infer_shape(self) -> Shape:
        self.common_dtype(self.operand, self.update)
        _require_starts(self, self.start_indices)
        _require_fit(self, shape_of(self.update), self.source.shape)
        return self.source.shape


class DynamicUpdateSliceOp(DynamicUpdateSlice):
    name = "stablehlo.dynamic_update_slice"


class Indexing(NamedTuple):
    """How a gather's result, or a scatter's updates, is made of slices of the operand."""

    window: Shape
    """The axes of the result that run within a slice. The others run over the indices."""
    collapsed: Shape
    """Axes of the operand along which a slice has one element, and the result no axis."""
    batch: Shape
    """Axes of the operand that keep step with `index_batch`."""
    index_batch: Shape
    indexed: Shape
    """The axis of the operand that each entry of an index vector starts."""
    vector: int
    """The axis of the indices that holds those vectors. If it is their rank, each is one number."""

    @staticmethod
    def of(dimensions: Dimensions) -> "Indexing":
        fields: Any = dimensions.data
        return Indexing(*fields)

    def spanned(self, rank: int) -> list[int]:
        """The axis of the operand for each of `window`."""
        return [axis for axis in range(rank) if axis not in self.collapsed + self.batch]

    def result_shape(self, op: Op, operand: Shape, indices: SSAValue, window: Shape) -> Shape:
        """For slices whose spanned axes have the sizes `window`."""
        op.require_dtype("the indices", indices, INTEGERS)
        shape, rank = shape_of(indices), len(operand)
        if not 0 <= self.vector <= len(shape):
            raise op.error(f"index_vector_dim {self.vector} is out of range for {spec_of(indices)}")
        if len(self.indexed) != (length := (*shape, 1)[self.vector]):
            raise op.error(
                f"an index has {plural(length, 'number')}, "
                f"but they are mapped to axes {list(self.indexed)}"
            )
        op.require_axes("the collapsed and batch dimensions", self.collapsed + self.batch, rank)
        op.require_axes("the indexed and batch dimensions", self.indexed + self.batch, rank)
        axes = (*self.index_batch, self.vector)
        op.require_axes(
            "the indices' batch and vector dimensions", axes, max(len(shape), axes[-1] + 1)
        )
        mine, theirs = [operand[i] for i in self.batch], [shape[i] for i in self.index_batch]
        if mine != theirs:
            raise op.error(f"the operand's batch is {mine}, and that of the indices {theirs}")
        sizes = [size for axis, size in enumerate(shape) if axis != self.vector]
        spanned, total = self.spanned(rank), len(sizes) + len(self.window)
        if len(self.window) != len(spanned) or list(self.window) != sorted(self.window):
            raise op.error(
                f"a slice spans axes {spanned}, which needs as many window dimensions in rising "
                f"order, got {list(self.window)}"
            )
        op.require_axes("the window dimensions", self.window, total)
        _require_fit(op, window, tuple(operand[axis] for axis in spanned))
        for axis, size in zip(self.window, window, strict=True):
            sizes.insert(axis, size)
        return tuple(sizes)

    def window_of(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self.window if 0 <= axis < len(shape))


class Gather(Movement):
    """One slice for each index. The starts are clamped so that it lies inside the operand."""

    dimension_numbers = prop_def(GatherDimensions)
    indices_are_sorted = opt_prop_def(BoolAttr)

    @property
    def indexing(self) -> Indexing:
        return Indexing.of(self.dimension_numbers)

    def window(self) -> Shape:
        return self.indexing.window_of(self.spec.shape)

    def infer_shape(self) -> Shape:
        shape = self.indexing.result_shape(self, self.source.shape, self.operands[1], self.window())
        if 0 in self.source.shape and 0 not in shape:
            raise self.error(f"{self.source} has no element to take")
        return shape


class GatherOp(Gather):
    name = "stablehlo.gather"
    operand = operand_def(TensorType)
    start_indices = operand_def(TensorType)
    slice_sizes = prop_def(Ints)

    def window(self) -> Shape:
        sizes = self.ints("slice_sizes", self.source.rank)
        spanned = self.indexing.spanned(len(sizes))
        if any(size not in (0, 1) for axis, size in enumerate(sizes) if axis not in spanned):
            raise self.error(f"slice_sizes must be 1 but on axes {spanned}, got {list(sizes)}")
        return tuple(sizes[axis] for axis in spanned)


class DynamicGatherOp(Gather):
    name = "stablehlo.dynamic_gather"
    operand = operand_def(TensorType)
    start_indices = operand_def(TensorType)
    slice_sizes = operand_def(TensorType)

    def infer_shape(self) -> Shape:
        require_sizes(self, self.source.rank, self.slice_sizes)
        return super().infer_shape()


class TorchIndexSelectOp(Movement):
    name = "stablehlo.torch_index_select"
    operand = operand_def(TensorType)
    index = operand_def(TensorType)
    dim = prop_def(IntegerAttr)
    batch_dims = prop_def(IntegerAttr)

    def as_gather(self) -> GatherDimensions:
        rank, index_rank = self.source.rank, spec_of(self.index).rank
        dim, batch = self.axis("dim", rank), plain(self.batch_dims)
        if not 0 <= batch <= min(dim, index_rank):
            raise self.error(f"batch_dims must be from 0 to {min(dim, index_rank)}, got {batch}")
        after = dim + index_rank - batch
        return GatherDimensions.of(
            offset_dims=(*range(batch, dim), *range(after, after + rank - dim - 1)),
            collapsed_slice_dims=(dim,),
            operand_batching_dims=tuple(range(batch)),
            start_indices_batching_dims=tuple(range(batch)),
            start_index_map=(dim,),
            index_vector_dim=index_rank,
        )

    def infer_shape(self) -> Shape:
        indexing, shape = Indexing.of(self.as_gather()), self.source.shape
        window = tuple(shape[axis] for axis in indexing.spanned(len(shape)))
        return indexing.result_shape(self, shape, self.index, window)


class Scatter(HasBodies):
    """Takes inputs, the indices, and updates for each input. What falls outside is dropped."""

    scatter_dimension_numbers = prop_def(ScatterDimensions)
    indices_are_sorted = opt_prop_def(BoolAttr)
    unique_indices = opt_prop_def(BoolAttr)

    @property
    def indexing(self) -> Indexing:
        return Indexing.of(self.scatter_dimension_numbers)

    def infer(self) -> list[TensorSpec]:
        count = len(self.results)
        data = self.data(2 * count + 1)
        inputs, indices, updates = data[:count], data[count], data[count + 1 :]
        shape, given = self.common_shape(*inputs), self.common_shape(*updates)
        wanted = self.indexing.result_shape(self, shape, indices, self.indexing.window_of(given))
        if given != wanted:
            raise self.error(
                f"the updates must have shape {format_shape(wanted)}, got {format_shape(given)}"
            )
        dtypes = [self.common_dtype(*pair) for pair in zip(inputs, updates, strict=True)]
        return [TensorSpec(shape, dtype) for dtype in self.combined(0, dtypes)]


class ScatterOp(InRegions, Scatter):
    name = "stablehlo.scatter"
    update_computation = region_def()
