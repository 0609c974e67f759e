"""Memrefs as numpy views, loops as loops, and a DMA as two lists of addresses.

New buffers hold zeros. Parallel loops run in order, which is one of the orders that they allow.
"""

import math
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from itertools import product
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue

from tcomp.checker.reference.interpreter import GeneralRule, Run
from tcomp.core.dtypes import Array, DType, convert, format_shape
from tcomp.core.errors import byte_size, plural
from tcomp.dialects import amdaie, buffers
from tcomp.dialects.buffers.indices import Index
from tcomp.dialects.buffers.loops import ranges_of
from tcomp.ir.types import dtype_of, spec_of
from tcomp.ir.verify import error_at

MAX_ITERATIONS = 2**18
"""Of a loop's body, counting the loops around it."""

_enclosing_iterations = ContextVar("enclosing_iterations", default=1)


def _number(run: Run, index: Index) -> int:
    return index if isinstance(index, int) else int(run.values[index])


def _integer(value: SSAValue, number: int) -> Array:
    dtype = DType.I64 if isinstance(value.type, IndexType) else dtype_of(value.type)
    return convert((number + 2**63) % 2**64 - 2**63, dtype)


def _alloc(op: buffers.AllocOp, run: Run) -> list[Array]:
    spec = spec_of(op.memref)
    try:
        return [np.zeros(spec.shape, spec.dtype.numpy)]
    except (MemoryError, ValueError):
        raise error_at(op, f"there is no memory for {byte_size(spec.nbytes)}") from None


def _subview(op: buffers.SubviewOp, run: Run, source: Array, *_: Any) -> list[Array]:
    slices: list[Any] = []
    for axis, (start, size, stride) in enumerate(op.slices()):
        first, step = _number(run, start), _number(run, stride)
        op.require_inside(axis, first, size, step)
        slices.append(slice(first, first + size * step, step))
    return _reshape(op, run, source[(*slices, ...)])


def _reshape(op: buffers.ViewOp, run: Run, source: Array) -> list[Array]:
    view = source.reshape(spec_of(op.result).shape)
    if view.size and not np.may_share_memory(view, source):
        raise error_at(op, "only contiguous axes can be collapsed")
    return [view]


def _element(op: Operation, buffer: Array, subscripts: Sequence[Any]) -> Array:
    at: list[Any] = list(map(int, subscripts))
    if not all(0 <= index < size for index, size in zip(at, buffer.shape, strict=True)):
        raise error_at(op, f"{at} is out of bounds for {format_shape(buffer.shape)}")
    return buffer[(*at, ...)]


def _store(op: buffers.StoreOp, run: Run, value: Any, buffer: Array, *at: Any) -> list[Array]:
    _element(op, buffer, at)[...] = convert(value, spec_of(op.memref).dtype)
    return []


def _copy(op: buffers.CopyOp, run: Run, source: Array, target: Array) -> list[Array]:
    target[...] = source
    return []


def _apply(op: buffers.ApplyOp, run: Run, *operands: Any) -> list[Array]:
    numbers, affine = list(map(int, operands)), op.map.data
    (number,) = affine.eval(numbers[: affine.num_dims], numbers[affine.num_dims :])
    return [_integer(op.result, number)]


def _loop(op: buffers.Loop, run: Run, *operands: Any) -> list[Any]:
    bounds = [[_number(run, index) for index in each] for each in ranges_of(op)]
    for _, _, step in bounds:
        if step < 1:
            raise error_at(op, f"a step must be positive, got {step}")
    trips = math.prod(max(-((start - stop) // step), 0) for start, stop, step in bounds)
    if (total := trips * _enclosing_iterations.get()) > MAX_ITERATIONS:
        raise error_at(op, f"the body runs {total:,} times, and the limit is {MAX_ITERATIONS:,}")
    block, carried = op.body.block, list(operands[len(operands) - len(op.results) :])
    outside = _enclosing_iterations.set(total)
    try:
        for point in product(*(range(*each) for each in bounds)) if trips else ():
            carried = run.block(block, [*map(_integer, block.args, point), *carried])
    finally:
        _enclosing_iterations.reset(outside)
    return carried


def _if(op: buffers.IfOp, run: Run, condition: Any) -> list[Any]:
    taken = op.true_region if condition else op.false_region
    return run.block(taken.block, []) if taken.blocks else []


def visits(dims: Iterable[Sequence[int]], start: int = 0) -> Array:
    """The addresses of a walk over sizes and strides, the last fastest."""
    addresses = np.array(start)
    for size, stride in dims:
        addresses = np.add.outer(addresses, np.arange(size) * stride)
    return addresses.ravel()


def _addresses(op: amdaie.DmaCpyNdOp, run: Run, side: amdaie.Side) -> Array:
    lists = ([_number(run, index) for index in each] for each in side.explicit()[1:])
    dims = list(zip(*lists, strict=True))
    if not all(size for _, size, _ in dims):
        return np.zeros(0, np.int64)
    first = sum(offset * stride for offset, _, stride in dims)
    last = first + sum((size - 1) * stride for _, size, stride in dims)
    if first < 0 or last >= side.spec.size:
        raise error_at(
            op,
            f"a walk from element {first} to {last} is out of bounds "
            f"for a buffer of {plural(side.spec.size, 'element')}",
        )
    return visits([dim[1:] for dim in dims], first)


def _dma(op: amdaie.DmaCpyNdOp, run: Run, *_: Any) -> list[Any]:
    writing, reading = (_addresses(op, run, side) for side in op.sides())
    run.values[op.target].flat[writing] = run.values[op.source].flat[reading]
    return [_integer(op.result, 0)]


rules: dict[type, GeneralRule] = {
    buffers.AllocOp: _alloc,
    buffers.AllocaOp: _alloc,
    buffers.DeallocOp: lambda op, run, buffer: [],
    buffers.SubviewOp: _subview,
    buffers.ExpandShapeOp: _reshape,
    buffers.CollapseShapeOp: _reshape,
    buffers.CastOp: _reshape,
    buffers.AssumeAlignmentOp: _reshape,
    buffers.LoadOp: lambda op, run, buffer, *at: [_element(op, buffer, at).copy()],
    buffers.StoreOp: _store,
    buffers.CopyOp: _copy,
    buffers.ApplyOp: _apply,
    buffers.ForOp: _loop,
    buffers.ParallelOp: _loop,
    buffers.ForallOp: _loop,
    buffers.IfOp: _if,
    amdaie.TileOp: lambda op, run, column, row: [_integer(op.result, 0)],
    amdaie.FromMemrefOp: lambda op, run, buffer, *tiles: [buffer],
    amdaie.DmaCpyNdOp: _dma,
}
