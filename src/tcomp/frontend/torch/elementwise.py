"""ATen's pointwise ops. Operands are converted to the type that PyTorch promotes them to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_arg

from tcomp.dtypes import DType
from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.arrays import dtype_of
from tcomp.frontend.torch.rule import Call, Operand, Rule, Rules
from tcomp.frontend.torch.values import cast, expand, type_of, widened

rules = Rules()

Function = Callable[..., Tensor]


def _promoting(function: Function) -> Rule:
    return lambda call, *operands: function(*_promoted(call, *operands))


def _promoted(call: Call, *operands: Operand) -> list[Tensor]:
    """In the result's type, unless that is f16 and would make one of the numbers 0 or infinite."""
    numbers = [abs(x) for x in operands if not isinstance(x, Tensor) and x and math.isfinite(x)]
    is_lost = call.dtype is DType.F16 and not all(2**-14 <= x <= 65504 for x in numbers)
    return [call.operand(x, DType.F32 if is_lost else None) for x in operands]


def _rounding(function: Function) -> Rule:
    return lambda call, x: function(x) if call.dtype.is_float else x


def _composed(function: Function) -> Rule:
    return lambda call, x, *settings: function(widened(x), *settings)


def _comparing(function: Function) -> Rule:
    def rule(call: Call, a: Operand, b: Operand) -> Tensor:
        examples = map_arg(call.node.args, lambda node: node.meta["val"])
        dtype = dtype_of(torch.result_type(*examples))
        return function(call.operand(a, dtype), call.operand(b, dtype))

    return rule


def _bitwise(on_masks: Function, on_integers: Function) -> Rule:
    def rule(call: Call, *operands: Operand) -> Tensor:
        function = on_masks if call.dtype is DType.BOOL else on_integers
        return function(*map(call.operand, operands))

    return rule


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """With the sign of `y`, as in Python. TTIR's has that of `x`, as in C."""
    rest = x.remainder(y)
    return _falls_short(rest, y).where(rest + y, rest)


def _falls_short(rest: Tensor, y: Tensor) -> Tensor:
    """Whether a division by `y` that truncated, leaving `rest`, gave more than its floor."""
    return (rest != 0) & ((rest < 0) ^ (y < 0))


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """Not `floor(x / y)`: 1 / 0.1 rounds up to 10, where 1 // 0.1 is 9."""
    rest = x.remainder(y)
    quotient = (x - rest).div(y) - cast(_falls_short(rest, y), type_of(x))
    return (y == 0).where(x.div(y), _nearest_even(quotient)) if type_of(x).is_float else quotient


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    """Scaled, so that the squares cannot overflow."""
    large, small = x.abs().maximum(y.abs()), x.abs().minimum(y.abs())
    ratio = (large == small).where(1, small / large)
    is_infinite = (x.abs() == math.inf) | (y.abs() == math.inf)
    return is_infinite.where(math.inf, large * (ratio * ratio + 1).sqrt())


def _ignoring_nan(extreme: Function) -> Function:
    return lambda x, y: extreme((x == x).where(x, y), (y == y).where(y, x))


def _acosh(x: Tensor) -> Tensor:
    above = x - 1
    return (above + above.sqrt() * (x + 1).sqrt()).log1p()


def _nearest_even(x: Tensor) -> Tensor:
    below = x.floor()
    is_odd = (below * 0.5).floor() * 2 != below
    return is_odd.where(x - below >= 0.5, x - below > 0.5).where(below + 1, below)


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return (x * beta > threshold).where(x, (x * beta).exp().log1p() / beta)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return (x > 0).where(x * scale, (x * input_scale).expm1() * (alpha * scale))


for _name in """
    abs neg relu exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan tanh erf sigmoid silu
    asin acos atan atan2 asinh erfc exp2 mish hardsigmoid
    logical_not logical_and logical_or logical_xor maximum minimum
""".split():  # noqa: SIM905
    rules.add(_name)(_promoting(getattr(Tensor, _name)))

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rules.add(f"{_name}.Tensor {_name}.Scalar")(_comparing(getattr(Tensor, _name)))

for _side, _shift in (("left", Tensor.logical_left_shift), ("right", Tensor.right_shift)):
    _name, _operator = f"bitwise_{_side}_shift", f"__{_side[0]}shift__"
    _names = f"{_name}.Tensor {_name}.Tensor_Scalar {_operator}.Tensor {_operator}.Scalar"
    rules.add(f"{_names} {_name}.Scalar_Tensor")(_promoting(_shift))

for _names, _rule in {
    "mul.Tensor mul.Scalar": _promoting(Tensor.multiply),
    "pow.Tensor_Tensor pow.Scalar": _promoting(Tensor.pow),
    "floor": _rounding(Tensor.floor),
    "ceil": _rounding(Tensor.ceil),
    "trunc": _rounding(Tensor.trunc),
    "round": _rounding(_nearest_even),
    "log2": _composed(lambda x: x.log() / math.log(2)),
    "log10": _composed(lambda x: x.log() / math.log(10)),
    "sinh": _composed(lambda x: (x.expm1() - (-x).expm1()) * 0.5),
    "cosh": _composed(lambda x: (x.exp() + (-x).exp()) * 0.5),
    "acosh": _composed(_acosh),
    "atanh": _composed(lambda x: (x.log1p() - (-x).log1p()) * 0.5),
    "softplus": _composed(_softplus),
    "elu": _composed(_elu),
    "hypot": _promoting(_hypot),
    "fmax": _promoting(_ignoring_nan(Tensor.maximum)),
    "fmin": _promoting(_ignoring_nan(Tensor.minimum)),
    "fmod.Tensor fmod.Scalar": _promoting(Tensor.remainder),
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": _promoting(_remainder),
    "copysign.Tensor copysign.Scalar": _promoting(lambda x, y: y.signbit().where(-abs(x), abs(x))),
    "bitwise_not": _bitwise(Tensor.logical_not, Tensor.bitwise_not),
    "bitwise_and.Tensor bitwise_and.Scalar": _bitwise(Tensor.logical_and, Tensor.bitwise_and),
    "bitwise_or.Tensor bitwise_or.Scalar": _bitwise(Tensor.logical_or, Tensor.bitwise_or),
    "bitwise_xor.Tensor bitwise_xor.Scalar": _bitwise(Tensor.logical_xor, Tensor.bitwise_xor),
}.items():
    rules.add(_names)(_rule)


@rules.add("add.Tensor add.Scalar")
def add(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    x, y, factor = _promoted(call, a, b, alpha)
    return x + (y if alpha == 1 else y * factor)


@rules.add("sub.Tensor sub.Scalar")
def sub(call: Call, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
    x, y, factor = _promoted(call, a, b, alpha)
    return x - (y if alpha == 1 else y * factor)


@rules.add("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def div(call: Call, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Tensor:
    x, y = _promoted(call, a, b)
    if rounding_mode is None:
        return x.div(y)
    if rounding_mode == "trunc":
        return x.div(y).trunc() if call.dtype.is_float else x.div(y)
    return floor_divide(x, y)


@rules.add("round.decimals")
def round_to(call: Call, x: Tensor, *, decimals: int) -> Tensor:
    x, unit = widened(x), 10.0 ** abs(decimals)
    return _nearest_even(x * unit) / unit if decimals >= 0 else _nearest_even(x / unit) * unit


@rules.add("pow.Tensor_Scalar")
def power(call: Call, base: Tensor, exponent: float) -> Tensor:
    x = call.operand(base)
    match exponent:
        case 2:
            return x * x
        case 3:
            return x * x * x
        case 0.5:
            return x.sqrt()
        case -0.5:
            return x.rsqrt()
    return x.pow(call.operand(exponent))


@rules.add("sign")
def sign(call: Call, x: Tensor) -> Tensor:
    """PyTorch gives 0 for NaN."""
    return (x == x).where(x.sign(), 0) if call.dtype.is_float else x.sign()


@rules.add("signbit")
def signbit(call: Call, x: Tensor) -> Tensor:
    return x.signbit() if type_of(x).is_float else x < 0


@rules.add("isnan")
def isnan(call: Call, x: Tensor) -> Tensor:
    return x != x


@rules.add("isinf")
def isinf(call: Call, x: Tensor) -> Tensor:
    return x.abs() == math.inf if type_of(x).is_float else x != x


@rules.add("isfinite")
def isfinite(call: Call, x: Tensor) -> Tensor:
    return x.isfinite() if type_of(x).is_float else x == x


@rules.add("gelu")
def gelu(call: Call, x: Tensor, *, approximate: str = "none") -> Tensor:
    return x.gelu(approximate)


@rules.add("leaky_relu")
def leaky_relu(call: Call, x: Tensor, slope: float = 0.01) -> Tensor:
    # TTIR holds the slope as an f32.
    return (x > 0).where(x, x * slope) if call.dtype is DType.F64 else x.leaky_relu(slope)


@rules.add("clamp clamp.Tensor")
def clamp(call: Call, x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    x = call.operand(x)
    x = x if low is None else x.maximum(call.operand(low))
    return x if high is None else x.minimum(call.operand(high))


@rules.add("hardtanh")
def hardtanh(call: Call, x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return clamp(call, x, low, high)


@rules.add("where.self where.Scalar where.ScalarSelf where.ScalarOther")
def where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return cast(condition, DType.BOOL).where(call.operand(a), call.operand(b))


@rules.add("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return mask.where(call.operand(value), x)


@rules.add("tril")
def tril(call: Call, x: Tensor, diagonal: int = 0) -> Tensor:
    kept = np.tri(x.shape[-2], x.shape[-1], diagonal, bool)
    return call.graph.where(kept, x, call.operand(0))


@rules.add("triu")
def triu(call: Call, x: Tensor, diagonal: int = 0) -> Tensor:
    dropped = np.tri(x.shape[-2], x.shape[-1], diagonal - 1, bool)
    return call.graph.where(dropped, call.operand(0), x)


@rules.add("_to_copy clone alias detach lift_fresh_copy")
def same(call: Call, x: Tensor, **placement: Any) -> Tensor:
    return x


@rules.add("copy")
def copy(call: Call, _: Tensor, source: Operand, non_blocking: bool = False) -> Tensor:
    return expand(call.operand(source), call.shape)


@rules.add("full_like fill.Scalar")
def full_like(call: Call, _: Tensor, value: float, **placement: Any) -> Tensor:
    return call.graph.constant(np.broadcast_to(value, call.shape)).typecast(call.dtype)
