"""Windows of a table's rows, as a gather or a scatter along one axis of cells."""

import math

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.rows import IndexedRows
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, expanded, reshaped, scalar, sliced


def _cells(op: IndexedRows, emit: Emitter) -> SSAValue:
    """The table as Batch x Cells x Width."""
    table, count = spec_of(op.operands[0]), math.prod(plain(op.sizes))
    width = 1 if plain(op.column) else math.prod(table.shape[2:])
    return reshaped(emit, op.operands[0], (table.shape[0], count, width))


def _places(op: IndexedRows, emit: Emitter, cells: SSAValue) -> tuple[SSAValue, SSAValue]:
    """For each element of the windows, its cell, and whether its window lies inside."""
    indices, sizes, windows = op.operands[1], plain(op.sizes), plain(op.windows)
    offsets = np.ravel_multi_index(tuple(np.indices(windows)), sizes).astype(np.int32)
    places = emit(ttir.ConstantOp(offsets.reshape(1, 1, -1, 1)))
    (shared, _, positions), fits = shape_of(indices), None
    for axis, (size, window) in enumerate(zip(sizes, windows, strict=True)):
        corner = sliced(emit, indices, 1, range(axis, axis + 1))
        corner = reshaped(emit, corner, (shared, positions, 1, 1))
        inside = emit(ttir.ClampScalarOp(corner, 0, size - window))
        stays = emit(ttir.EqualOp(inside, corner))
        fits = stays if fits is None else emit(ttir.LogicalAndOp(fits, stays))
        step = scalar(emit, math.prod(sizes[axis + 1 :]), places)
        places = emit(
            ttir.AddOp(places, emit(ttir.MultiplyOp(cast(emit, inside, DType.I32), step)))
        )
    assert fits is not None
    batch, _, width = shape_of(cells)

    def spread(value: SSAValue) -> SSAValue:
        whole = expanded(emit, value, (batch, positions, offsets.size, width))
        return reshaped(emit, whole, (batch, positions * offsets.size, width))

    return spread(places), spread(fits)


def _gather(op: ttir.RowsGatherOp, emit: Emitter) -> SSAValue:
    places, fits = _places(op, emit, cells := _cells(op, emit))
    taken = emit(ttir.GatherOp(cells, places, 1))
    if plain(op.fill_out_of_bounds):
        taken = emit(ttir.WhereOp(fits, taken, scalar(emit, 0, taken)))
    return reshaped(emit, taken, op.spec.shape)


def _scatter(op: ttir.RowsScatterOp, emit: Emitter) -> SSAValue:
    """What sticks out goes to one more cell, which is then cut off."""
    places, fits = _places(op, emit, cells := _cells(op, emit))
    count, updates = shape_of(cells)[1], reshaped(emit, op.source, shape_of(places))
    places = emit(ttir.WhereOp(fits, places, scalar(emit, count, places)))
    roomy = emit(ttir.PadOp(cells, (0, 0, 0, 1, 0, 0), 0))
    written = emit(ttir.ScatterOp(roomy, places, updates, 1, op.reduce.data))
    return reshaped(emit, sliced(emit, written, 1, range(count)), op.spec.shape)


RULES: dict[type[Operation], Rule] = {ttir.RowsGatherOp: _gather, ttir.RowsScatterOp: _scatter}
