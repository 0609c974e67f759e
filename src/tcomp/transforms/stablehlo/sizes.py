"""The arithmetic on sizes in a dynamic program, and the shapes that follow from it.

Sizes are small tensors of integers. Once the operands of an op are static, and those that hold
sizes are constants, the op says what its results are.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp import scalar
from tcomp.core.dtypes import Array, Shape, TensorSpec, convert, format_shape
from tcomp.core.limits import LOWERED_RANK
from tcomp.dialects import stablehlo
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr, Elements, Elided
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import tensor_type

_MOST = 2 * LOWERED_RANK
"""Elements in a tensor of sizes. The largest is a padding, with two for each axis."""

_ARITHMETIC = """
    add subtract multiply divide remainder maximum minimum abs negate sign clamp convert
    eq ne lt le gt ge select and or xor not
""".split()  # noqa: SIM905

_MOVES: dict[type[Operation], Callable[..., Array]] = {
    stablehlo.ReshapeOp: lambda op, x: x.reshape(op.spec.shape),
    stablehlo.ConcatenateOp: lambda op, *parts: np.concatenate(parts, plain(op.dimension)),
    stablehlo.SliceOp: lambda op, x: x[np.ix_(*op.ranges())],
    stablehlo.BroadcastOp: lambda op, x: np.broadcast_to(x, op.spec.shape),
    stablehlo.BroadcastInDimOp: lambda op, x: _broadcast(
        x, op.ints("broadcast_dimensions"), op.spec
    ),
}


def _broadcast(x: Array, dims: Shape, result: TensorSpec) -> Array:
    added = [axis for axis in range(result.rank) if axis not in dims]
    return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(dims)), added), result.shape)


def _could_be_sizes(spec: TensorSpec) -> bool:
    return not spec.dtype.is_float and spec.size <= _MOST


def constant_of(value: SSAValue) -> Array | None:
    """The elements of a constant that could be sizes."""
    op = value.owner
    if not isinstance(op, stablehlo.Constant) or isinstance(op.value.data, Elided):
        return None
    return op.value.plain() if _could_be_sizes(op.spec) else None


def constant(emit: Emitter, array: Array) -> SSAValue:
    types, value = [tensor_type(TensorSpec.of(array))], DenseAttr(Elements(array))
    return emit(stablehlo.ConstantOp.create(result_types=types, properties={"value": value}))


def folded(op: stablehlo.OneResult) -> Array | None:
    """The result of a verified op, if it is arithmetic on sizes that are known."""
    if isinstance(op, stablehlo.GetDimensionSizeOp):
        if (size := convert(op.size(), op.spec.dtype)) != op.size():
            raise op.error(f"{op.spec.dtype} cannot hold the size {op.size():,}")
        return size
    if not _could_be_sizes(op.spec) or (function := _function_of(op)) is None:
        return None
    operands = list(map(constant_of, op.operands))
    if any(operand is None for operand in operands):
        return None
    with np.errstate(all="ignore"):
        return convert(function(*operands), op.spec.dtype)


def _function_of(op: Operation) -> Callable[..., Any] | None:
    if isinstance(op, stablehlo.Elementwise) and not isinstance(op, stablehlo.Broadcasting):
        return scalar.BY_NAME[op.function()].on_arrays if op.function() in _ARITHMETIC else None
    return partial(_MOVES[type(op)], op) if type(op) in _MOVES else None


def sizes_in(op: stablehlo.Op, role: str, value: SSAValue, count: int) -> Shape:
    if (sizes := constant_of(value)) is None:
        raise op.error(f"{role} must follow from the inputs' shapes, and not from their values")
    if sizes.size != count:
        raise op.error(f"{role} needs {count} entries, got {sizes.tolist()}")
    return tuple(map(int, sizes.flat))


def shape_given(op: stablehlo.OneResult) -> Shape | None:
    """That of a `dynamic_` op's result, which its operands' values decide. None for other ops."""
    match op:
        case (
            stablehlo.DynamicIotaOp()
            | stablehlo.DynamicReshapeOp()
            | stablehlo.DynamicBroadcastInDimOp()
        ):
            return sizes_in(op, "the result's shape", op.output_shape, op.spec.rank)
        case stablehlo.DynamicPadOp():
            rank = op.source.rank
            return op.padded_shape(*(sizes_in(op, "the padding", x, rank) for x in op.operands[2:]))
        case stablehlo.DynamicConvOp():
            sides = sizes_in(op, "the padding", op.padding, 2 * (len(op.shapes()[0]) - 2))
            return op.convolved(sides[::2], sides[1::2]).shape
        case stablehlo.DynamicGatherOp():
            sizes = sizes_in(op, "slice_sizes", op.slice_sizes, op.source.rank)
            window = tuple(sizes[axis] for axis in op.indexing.spanned(len(sizes)))
            return op.indexing.result_shape(op, op.source.shape, op.start_indices, window)
        case stablehlo.RealDynamicSliceOp():
            strides = sizes_in(op, "the strides", op.strides, op.source.rank)
            if min(strides, default=1) < 1:
                raise op.error(f"the strides must be positive, got {list(strides)}")
            return tuple(-(-span // step) for span, step in zip(_spans(op), strides, strict=True))
    return None


def _spans(op: stablehlo.RealDynamicSliceOp) -> Shape:
    """From each start to its limit. Where the starts are data, JAX adds the sizes to them."""
    shape, adding = op.source.shape, op.limit_indices.owner
    if isinstance(adding, stablehlo.AddOp) and op.start_indices in adding.operands:
        sizes = adding.rhs if adding.lhs is op.start_indices else adding.lhs
        return sizes_in(op, "the slice's size", sizes, len(shape))
    starts, limits = (sizes_in(op, "the slice's size", x, len(shape)) for x in op.operands[1:3])
    if not all(0 <= a <= b <= n for a, b, n in zip(starts, limits, shape, strict=True)):
        raise op.error(f"{list(starts)} to {list(limits)} is no slice of {format_shape(shape)}")
    return tuple(limit - start for start, limit in zip(starts, limits, strict=True))
