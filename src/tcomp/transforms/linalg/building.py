"""Making linalg ops on tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from xdsl.ir import Attribute, Block, SSAValue

from tcomp.core.dtypes import Shape
from tcomp.dialects import linalg
from tcomp.dialects.linalg import Axes, Scalars
from tcomp.ir.definition import copied
from tcomp.ir.rewrite import Emitter, retype

Read = tuple[SSAValue, Axes]
"""A tensor, and the loop that indexes each of its axes."""

Body = Callable[..., SSAValue]
"""From `Scalars` and some elements, one more."""


def empty(emit: Emitter, shape: Sequence[int], element: Attribute) -> SSAValue:
    return emit(linalg.EmptyOp(linalg.tensor_of(element, tuple(shape))))


def filled(emit: Emitter, shape: Shape, element: Attribute, number: Any) -> SSAValue:
    value = emit(linalg.ConstantOp.of(number, element))
    return emit(linalg.FillOp([value], [empty(emit, shape, element)]))


def generic(
    emit: Emitter, loops: int, inputs: Sequence[Read], output: Read, body_of: Body
) -> SSAValue:
    """`body_of` gets the output's element last. The loops that the output lacks are reduced."""
    values, axes = zip(*inputs, output, strict=True)
    body = Block(arg_types=map(linalg.element_of, values))
    body.add_op(linalg.YieldOp(body_of(Scalars(body), *body.args)))
    maps = [linalg.map_of(loops, each) for each in axes]
    reduced = [loop for loop in range(loops) if loop not in output[1]]
    return emit(linalg.GenericOp(values[:-1], values[-1:], maps, body, reduced))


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
    )


def reads(op: linalg.Structured) -> list[Read]:
    """Each operand, of an op whose maps compute no index."""
    pairs = [(v, linalg.axes_of(m)) for v, m in zip(op.operands, op.maps(), strict=True)]
    assert all(axes is not None for _, axes in pairs)
    return [(value, axes or ()) for value, axes in pairs]
