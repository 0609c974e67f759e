"""Ops that read or write windows of a table's rows, as StableHLO's gather and scatter do."""

import math
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, TensorType
from xdsl.irdl import operand_def, prop_def

from tcomp.core.dtypes import Shape, format_shape
from tcomp.dialects.ops.attributes import SCATTERING, ReduceTypeAttr
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.attributes import IntList, plain


class IndexedRows(TensorOp):
    """A table is Batch x Rows x ..., and its rows are a grid of `sizes` in row-major order.

    Indices are Batch x Axes x Positions, or one batch for all. Each position is the corner of a
    window of `windows` in the grid. With `column`, the grid's last axis lies within a row.
    """

    SELECTOR: ClassVar = 1

    sizes = prop_def(IntList)
    windows = prop_def(IntList)
    column = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def windows_shape(self) -> Shape:
        """Of all the windows, one after the other."""
        (table, indices), sizes, windows = self.operands[:2], plain(self.sizes), plain(self.windows)
        self.require_rank("table", table, 3, 3 if plain(self.column) else None)
        self.require_integers("indices", indices)
        batch, rows, *row = shape_of(table)
        shared, axes, positions = self.of_rank("indices", indices, 3)
        if not (0 < axes == len(sizes) == len(windows) and shared in (1, batch)):
            raise self.error(
                f"a batch of {batch} with sizes {list(sizes)} and windows {list(windows)} cannot "
                f"take indices of {format_shape(shape_of(indices))}"
            )
        if not all(1 <= window <= size for window, size in zip(windows, sizes, strict=True)):
            raise self.error(f"windows {list(windows)} must fit in sizes {list(sizes)}")
        within = (sizes[-1],) if plain(self.column) else ()
        if math.prod(sizes) != rows * math.prod(within) or within not in ((), tuple(row)):
            raise self.error(f"sizes {list(sizes)} do not fill {format_shape(shape_of(table))}")
        return (batch, positions * math.prod(windows), *(() if within else row))


class RowsGather(IndexedRows, Movement):
    """A window that sticks out is moved inside, or with `fill_out_of_bounds` gives zeros."""

    table = operand_def(TensorType)
    indices = operand_def(TensorType)
    fill_out_of_bounds = prop_def(BoolAttr, default_value=BoolAttr.from_bool(False))

    def infer_shape(self) -> Shape:
        return self.windows_shape()


class RowsGatherOp(RowsGather):
    name = "ttir.rows_gather"

    class TTNN(RowsGather):
        name = "ttnn.rows_gather"


class RowsScatter(IndexedRows):
    """The windows of `source` are combined into the table in order. One that sticks out is not."""

    table = operand_def(TensorType)
    indices = operand_def(TensorType)
    source = operand_def(TensorType)
    reduce = prop_def(ReduceTypeAttr)

    def infer_shape(self) -> Shape:
        if (combiner := self.reduce.data) not in SCATTERING:
            raise self.error(
                f"combines by sum, prod, min, max or invalid (replace), not {combiner}"
            )
        self.require_shape("source", self.source, self.windows_shape())
        return shape_of(self.table)


class RowsScatterOp(RowsScatter):
    name = "ttir.rows_scatter"

    class TTNN(RowsScatter):
        name = "ttnn.rows_scatter"
