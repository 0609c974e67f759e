"""linalg in a binary. Whatever computes is stored as a generic: loops, maps and a list of steps.

The values of a body are numbered: the elements of the operands, then the result of each step.
A tensor that the body names in a `tensor.extract` is an operand with the map `()`, and stays whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr

from tcomp.backend.serialize import Serializer
from tcomp.binary.model import Op, TensorType
from tcomp.core.dtypes import TensorSpec
from tcomp.dialects import linalg
from tcomp.ir.types import is_tensor
from tcomp.layout.placement import ON_HOST

_BY_NAME = (
    linalg.MatmulOp,
    linalg.BatchMatmulOp,
    linalg.ContractOp,
    linalg.FillOp,
    linalg.TransposeOp,
)
"""Other structured ops are stored as the generics that they stand for."""


def describe(op: linalg.Structured) -> tuple[list[SSAValue], dict[str, Any]]:
    """The op's operands and the values that its body takes from outside; and its attributes.

    These are what `tcomp.runtime.kernels.linalg.Generic` runs.
    """
    body = op.body()
    *steps, end = body.ops
    used = dict.fromkeys(value for step in body.ops for value in step.operands)
    outer = [v for v in used if v.owner is not body and v.owner.parent is not body]
    constants = [
        c for v in outer if isinstance(c := v.owner, linalg.ConstantOp) and not is_tensor(v)
    ]
    captured = [v for v in outer if v.owner not in constants]
    maps = [tuple(map(_index, affine.results)) for affine in op.maps()]
    return [*op.operands, *captured], {
        "loops": op.loops(),
        "reduced": op.reduced(),
        "maps": (*maps, *[()] * len(captured)),
        "outputs": tuple(range(len(op.inputs), len(op.operands))),
        **_body([*body.args, *captured], [*constants, *steps], end.operands),
    }


def _index(expression: AffineExpr) -> Any:
    """A loop's number, or a tuple: ("constant", 3), or an operator such as ("mod", a, b)."""
    if isinstance(expression, AffineBinaryOpExpr):
        return expression.kind.get_token(), _index(expression.lhs), _index(expression.rhs)
    if isinstance(expression, AffineConstantExpr):
        return "constant", expression.value
    assert isinstance(expression, AffineDimExpr)
    return expression.position


def _body(
    arguments: Sequence[SSAValue], ops: Sequence[Operation], yielded: Sequence[SSAValue]
) -> dict[str, Any]:
    values = [*arguments, *(op.results[0] for op in ops)]
    numbers = {value: number for number, value in enumerate(values)}
    return {
        "types": tuple(linalg.scalar_dtype(value).value for value in values),
        "steps": tuple(
            {"op": _name(op), "operands": tuple(numbers[v] for v in op.operands), **_details(op)}
            for op in ops
        ),
        "yielded": tuple(numbers[value] for value in yielded),
    }


def _name(op: Operation) -> str:
    return "arith.bitcast" if isinstance(op, linalg.SignCastOp) else op.name


def _details(op: Operation) -> dict[str, Any]:
    if isinstance(op, linalg.ConstantOp):
        return {"value": op.array()}
    if isinstance(op, linalg.IndexOp):
        return {"loop": op.loop}
    if isinstance(op, linalg.ExtractOp) and op.counts:
        return {"counts": op.counts}
    return {"predicate": linalg.predicate_of(op)} if "predicate" in op.properties else {}


class LinalgSerializer(Serializer):
    """For `tcomp.runtime.kernels.linalg`. A scalar is stored as a tensor of rank 0."""

    def tensor_type(self, value: SSAValue) -> TensorType:
        if linalg.element_of(value) != value.type:
            return super().tensor_type(value)
        return TensorType(TensorSpec((), linalg.scalar_dtype(value)), ON_HOST)

    def op(self, op: Operation) -> Op:
        if isinstance(op, linalg.ScatterOp):
            return self.stored(op, [op.dest, op.source, op.indices], axes=op.axes)
        if not isinstance(op, linalg.Structured):
            return super().op(op)
        if isinstance(op, linalg.TransposeOp):
            operands, attributes = list(op.inputs), super().attributes(op)
        else:
            operands, attributes = describe(op)
        stored = self.stored(op, operands, **attributes)
        return stored if isinstance(op, _BY_NAME) else replace(stored, name=linalg.GenericOp.name)

    def attributes(self, op: Operation) -> dict[str, Any]:
        if isinstance(op, linalg.ConstantOp):
            return _details(op)
        if linalg.is_scalar_op(op):
            linalg.check_scalar_op(op)
            return _body(op.operands, [op], op.results)
        if isinstance(op, linalg.ExtractSliceOp | linalg.PadOp):
            return op.bounds()
        if isinstance(op, linalg.Tiling):
            return {"packing": op.packing().fields()}
        return {} if isinstance(op, linalg.Regrouping) else super().attributes(op)
