"""ATen's sums, products, quotients and powers, rounded where eager mode rounds them on the CPU.

Beside a 16-bit float, a Python number or a 0-D tensor first becomes such a float too. But as the
second operand of a product or a quotient, it keeps the range and the digits of an f32.
"""

import operator
from collections.abc import Callable

import torch

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.arrays import dtype_of
from tcomp.frontend.torch.assertions import require_nonzero
from tcomp.frontend.torch.rule import Call, Operand, Rule, Rules
from tcomp.frontend.torch.values import HALVES, cast, type_of, widened

rules = Rules()


def _adding(combine: Callable[[Tensor, Tensor], Tensor]) -> Rule:
    def rule(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
        x, y, factor = call.operand(a), call.operand(b), call.fitting(alpha)
        if alpha == 1:
            return combine(x, y)
        if call.dtype in HALVES:
            x, y, factor = map(widened, (x, y, factor))
        return combine(x, y * factor)

    return rule


rules.add("add.Tensor add.Scalar")(_adding(operator.add))
rules.add("sub.Tensor sub.Scalar")(_adding(operator.sub))


@rules.add("mul.Tensor mul.Scalar")
def mul(call: Call, a: Operand, b: Operand) -> Tensor:
    if _scales_halves(call) and not call.holds(b):
        return widened(call.operand(a)) * call.operand(b, DType.F32)
    return call.operand(a) * call.operand(b)


@rules.add("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def div(call: Call, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if _scales_halves(call) and (rounding_mode or not call.holds(b)):
        x, y = widened(call.operand(a)), call.operand(b, DType.F32)
    else:
        x, y = call.operand(a), _divisor(call, b)
    if rounding_mode == "floor":
        return floor_divide(x, y)
    return x.div(y).trunc() if rounding_mode and call.dtype.is_float else x.div(y)


def _scales_halves(call: Call) -> bool:
    """Whether the result is of 16-bit floats, and the second operand is one number in memory."""
    second = call.examples[1]
    if call.dtype not in HALVES or not isinstance(second, torch.Tensor):
        return call.dtype in HALVES
    is_broadcast = not any(second.stride()) and dtype_of(second.dtype) is call.dtype
    return bool(second.numel() == 1 or is_broadcast)


def _divisor(call: Call, value: Operand) -> Tensor:
    divisor = call.operand(value)
    if not call.dtype.is_float:
        require_nonzero(divisor, "integer division by zero")
    return divisor


@rules.add("fmod.Tensor fmod.Scalar")
def fmod(call: Call, a: Operand, b: Operand) -> Tensor:
    return call.operand(a).remainder(_divisor(call, b))


@rules.add("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")
def remainder(call: Call, a: Operand, b: Operand) -> Tensor:
    return floor_remainder(call.operand(a), _divisor(call, b))


def floor_remainder(x: Tensor, y: Tensor) -> Tensor:
    """With the sign of `y`, as in Python. TTIR's has that of `x`, as in C."""
    rest = x.remainder(y)
    return _falls_short(rest, y).where(rest + y, rest)


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Not `floor(x / y)`: 1 / 0.1 rounds up to 10, where 1 // 0.1 is 9."""
    rest = x.remainder(y)
    quotient = (x - rest).div(y) - cast(_falls_short(rest, y), type_of(x))
    if not type_of(x).is_float:
        return quotient
    below, exact = quotient.floor(), x.div(y)
    nearest = (quotient - below > 0.5).where(below + 1, below)
    return (y == 0).where(exact, (quotient == 0).where(exact * 0, nearest))


def _falls_short(rest: Tensor, y: Tensor) -> Tensor:
    """Whether a division by `y` that truncated, leaving `rest`, gave more than its floor."""
    return (rest != 0) & ((rest < 0) ^ (y < 0))


@rules.add("pow.Tensor_Tensor pow.Scalar")
def power(call: Call, base: Operand, exponent: Tensor) -> Tensor:
    return call.operand(base).pow(call.operand(exponent))


@rules.add("pow.Tensor_Scalar")
def fixed_power(call: Call, base: Tensor, exponent: float) -> Tensor:
    if exponent < 0 and not call.dtype.is_float:
        raise Error(f"an integer has no negative powers, got {exponent}")
    x = call.operand(base)
    match exponent:
        case 2:
            return x * x
        case 3:
            x = widened(x) if call.dtype is DType.F16 else x  # In bf16, eager rounds twice.
            return x * x * x
        case 0.5:
            return x.sqrt()
        case -0.5:
            return x.rsqrt()
    return x.pow(call.fitting(exponent))
