"""Rules for elementwise ops, most of which are the function of their name in `scalar`."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from tcomp.checker.reference import scalar
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.elementwise import Bitcast, ClampScalar, Elementwise
from tcomp.dialects.ttnn import arithmetic
from tcomp.dialects.ttnn.activations import FusedBinaryOp
from tcomp.ir.attributes import plain, plain_properties
from tcomp.targets.ttnn.activations import call_of


def _function(name: str, op: Elementwise, *operands: Array) -> Array:
    return scalar.evaluate(name, *operands, **plain_properties(op))


rules = Rules(
    (op, partial(_function, op.name.removeprefix("ttir.")))
    for op in ttir.TTIR.operations
    if issubclass(op, Elementwise)
)
rules[ttir.SignOp] = partial(_function, "signum")
rules[ttnn.RemainderOp] = partial(_function, "floored_remainder")
rules[arithmetic.RoundOp] = partial(_function, "round_nearest_even")
rules[arithmetic.MulHiOp] = partial(_function, "mulhi")


@rules.of(ttir.TypecastOp, ttnn.ToTensorSpecOp)
def unchanged(op: Elementwise, x: Array) -> Array:
    return x


@rules.of(ttir.ClampTensorOp)
def clamp_tensor(op: Elementwise, x: Array, low: Array, high: Array) -> Array:
    return scalar.evaluate("clamp", low, x, high)


@rules.of(ttir.ClampScalarOp)
def clamp_scalar(op: ClampScalar, x: Array) -> Array:
    return clamp_tensor(op, x, *(bound.astype(x.dtype) for bound in op.bounds()))


@rules.of(arithmetic.PowScalarOp)
def pow_scalar(op: arithmetic.PowScalarOp, x: Array) -> Array:
    return scalar.evaluate("power", x, np.asarray(plain(op.rhs)).astype(x.dtype))


@rules.of(arithmetic.ReducePrecisionOp)
def reduce_precision(op: arithmetic.ReducePrecisionOp, x: Array) -> Any:
    bits = plain(op.exponent_bits), plain(op.mantissa_bits)
    return scalar.reduce_precision(x, op.spec.dtype, *bits)


@rules.of(ttir.BitcastConvertOp)
def bitcast(op: Bitcast, x: Array) -> Array:
    return convert(x, op.operand_dtype()).view(op.spec.dtype.numpy)


StepError = Callable[[str, Array], Array]
"""From a function's name and its exact result, what a kernel might give."""

_BINARY_NAMES = {
    "pow_tensor": "power",
    "remainder": "floored_remainder",
    "bitwise_right_shift": "right_shift",
}


@rules.of(FusedBinaryOp)
def fused_binary(
    op: FusedBinaryOp, a: Array, b: Array, errors: Mapping[int, StepError] | None = None
) -> Array:
    """`errors` change the results of some steps, by their number."""
    steps = count()

    def step(name: str, *operands: Array) -> Array:
        value, error = scalar.evaluate(name, *operands), (errors or {}).get(next(steps))
        return np.asarray(error(name, value) if error and scalar.rounds(name) else value, a.dtype)

    def chain(x: Array, activations: Attribute) -> Array:
        for name, numbers in map(call_of, plain(activations)):
            x = step(name, x, *map(np.asarray, numbers))
        return x

    operands = chain(a, op.input_tensor_a_activations), chain(b, op.input_tensor_b_activations)
    name = op.function.data
    return chain(step(_BINARY_NAMES.get(name, name), *operands), op.activations)
