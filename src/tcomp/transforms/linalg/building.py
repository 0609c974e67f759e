"""Making linalg ops on tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from xdsl.dialects.builtin import IndexType, StringAttr, i1
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from tcomp.core.dtypes import Shape, convert
from tcomp.dialects import linalg
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.ir.definition import copied
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import dtype_of

Read = tuple[SSAValue, Axes]
"""A tensor, and the loop that indexes each of its axes."""

Indexed = tuple[SSAValue, Sequence[AffineExpr]]
"""A tensor, and an index for each of its axes."""

Body = Callable[..., SSAValue]
"""From `Scalars` and some elements, one more."""


def empty(emit: Emitter, shape: Sequence[int], element: Attribute) -> SSAValue:
    return emit(linalg.EmptyOp(linalg.tensor_of(element, tuple(shape))))


def filled(emit: Emitter, shape: Shape, element: Attribute, number: Any) -> SSAValue:
    if not linalg.is_signless(element):
        return _with_sign(emit, filled(emit, shape, *_as_signless(element, number)), element)
    value = emit(linalg.ConstantOp.of(number, element))
    return emit(linalg.FillOp([value], [empty(emit, shape, element)]))


def _as_signless(element: Attribute, number: Any) -> tuple[Attribute, Any]:
    """arith has no unsigned constants."""
    bits = linalg.signless_type(element)
    return bits, convert(number, dtype_of(bits))


def _with_sign(emit: Emitter, x: SSAValue, element: Attribute) -> SSAValue:
    shape = linalg.extents(x)
    read, output = (x, counters(len(shape))), empty(emit, shape, element)
    return nest(emit, shape, [read], output, lambda s, x, _: s.cast(x, element))


def padded(
    emit: Emitter, x: SSAValue, low: Sequence[int], high: Sequence[int], number: Any
) -> SSAValue:
    if not any((*low, *high)):
        return x
    if not linalg.is_signless(element := linalg.element_of(x)):
        bits, number = _as_signless(element, number)
        return _with_sign(emit, padded(emit, _with_sign(emit, x, bits), low, high, number), element)
    return emit(linalg.PadOp(x, emit(linalg.ConstantOp.of(number, element)), low, high))


def sliced(emit: Emitter, x: SSAValue, kept: Sequence[range]) -> SSAValue:
    """The elements at these indices along each axis."""
    if list(kept) == list(map(range, linalg.extents(x))):
        return x
    offsets, sizes = [each.start for each in kept], tuple(map(len, kept))
    strides = [each.step if len(each) > 1 else 1 for each in kept]
    if min(strides) > 0:
        return emit(linalg.ExtractSliceOp(x, offsets, sizes, strides))
    steps = zip(counters(len(kept)), strides, offsets, strict=True)
    indices = [counter * stride + offset for counter, stride, offset in steps]
    return nest(
        emit, sizes, [(x, indices)], empty(emit, sizes, linalg.element_of(x)), lambda s, x, _: x
    )


def concatenated(emit: Emitter, parts: Sequence[SSAValue], axis: int) -> SSAValue:
    return emit(linalg.ConcatOp(parts, axis)) if len(parts) > 1 else parts[0]


def loop_counters(s: Scalars, count: int) -> list[SSAValue]:
    """In a body, those of its first loops."""
    return [s.add(linalg.IndexOp(loop)) for loop in range(count)]


def extracted(
    s: Scalars, x: SSAValue, indices: Sequence[SSAValue], counts: str | None = None
) -> SSAValue:
    """In a body, one element of `x`. The indices are integers of any type."""
    op = linalg.ExtractOp(x, [s.cast(index, IndexType(), index.type == i1) for index in indices])
    if counts:
        op.attributes[op.COUNTS] = StringAttr(counts)
    return s.add(op)


def generic(
    emit: Emitter, loops: int, inputs: Sequence[Read], output: Read, body_of: Body
) -> SSAValue:
    """`body_of` gets the output's element last. The loops that the output lacks are reduced."""
    values, axes = zip(*inputs, output, strict=True)
    body = _body(values, body_of)
    maps = [linalg.map_of(loops, each) for each in axes]
    reduced = [loop for loop in range(loops) if loop not in output[1]]
    return emit(linalg.GenericOp(values[:-1], values[-1:], maps, body, reduced))


def _body(operands: Sequence[SSAValue], body_of: Body) -> Block:
    body = Block(arg_types=map(linalg.element_of, operands))
    body.add_op(linalg.YieldOp(body_of(Scalars(body), *body.args)))
    return body


def counters(count: int) -> list[AffineExpr]:
    return list(map(AffineExpr.dimension, range(count)))


def nest(
    emit: Emitter, loops: Shape, inputs: Sequence[Indexed], output: SSAValue, body_of: Body
) -> SSAValue:
    """A generic whose first loops are the output's axes. It reduces the others."""
    rank = len(linalg.extents(output))
    values, indices = zip(*inputs, (output, counters(rank)), strict=True)
    body = _body(values, body_of)
    maps = [AffineMap(len(loops), 0, tuple(each)) for each in indices]
    return emit(linalg.GenericOp(values[:-1], [output], maps, body, range(rank, len(loops))))


def on_operands(
    emit: Emitter, op: linalg.Structured, operands: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    """The results of a copy of `op`, on operands that suit its maps."""
    emit.insert(copy := copied(op, {}))
    copy.operands = operands
    for result, output in zip(copy.results, copy.outputs, strict=True):
        retype(result, output.type)
    return copy.results


def is_parallel_generic(op: object) -> TypeGuard[linalg.GenericOp]:
    """Whether it is a generic on tensors that neither reduces nor computes an index."""
    return (
        isinstance(op, linalg.GenericOp)
        and bool(op.results)
        and not op.reduced()
        and None not in map(linalg.axes_of, op.maps())
        and not op.extracts()
    )


def reads(op: linalg.Structured) -> list[Read]:
    """Each operand, of an op whose maps compute no index."""
    pairs = [(v, linalg.axes_of(m)) for v, m in zip(op.operands, op.maps(), strict=True)]
    assert all(axes is not None for _, axes in pairs)
    return [(value, axes or ()) for value, axes in pairs]
