"""Rules for elementwise ops, most of which are the function of their name in `scalar`."""

from functools import partial

from tcomp.checker.reference import scalar
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.elementwise import Bitcast, ClampScalar, Elementwise
from tcomp.ir.attributes import plain_properties


def _function(name: str, op: Elementwise, *operands: Array) -> Array:
    return scalar.evaluate(name, *operands, **plain_properties(op))


rules = Rules(
    (op, partial(_function, op.name.removeprefix("ttir.")))
    for op in ttir.TTIR.operations
    if issubclass(op, Elementwise)
)
rules[ttir.SignOp] = partial(_function, "signum")
rules[ttnn.RemainderOp] = partial(_function, "floored_remainder")


@rules.of(ttir.TypecastOp, ttnn.ToTensorSpecOp)
def unchanged(op: Elementwise, x: Array) -> Array:
    return x


@rules.of(ttir.ClampTensorOp)
def clamp_tensor(op: Elementwise, x: Array, low: Array, high: Array) -> Array:
    return scalar.evaluate("clamp", low, x, high)


@rules.of(ttir.ClampScalarOp)
def clamp_scalar(op: ClampScalar, x: Array) -> Array:
    return clamp_tensor(op, x, *(bound.astype(x.dtype) for bound in op.bounds()))


@rules.of(ttir.BitcastConvertOp)
def bitcast(op: Bitcast, x: Array) -> Array:
    return convert(x, op.operand_dtype()).view(op.spec.dtype.numpy)
