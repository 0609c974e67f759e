"""ATen's pointwise ops. Operands are converted to the type that PyTorch promotes them to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tcomp.core.dtypes import DType
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.arrays import dtype_of
from tcomp.frontend.torch.assertions import require_within
from tcomp.frontend.torch.rule import Call, Operand, Rule, Rules
from tcomp.frontend.torch.values import HALVES, cast, expand, type_of, widened

rules = Rules()

Function = Callable[..., Tensor]


def _promoting(function: Function) -> Rule:
    return lambda call, *operands: function(*map(call.operand, operands))


def _rounding(function: Function) -> Rule:
    return lambda call, x: function(x) if call.dtype.is_float else x


def _composed(function: Function) -> Rule:
    return lambda call, x, *settings: function(widened(x), *settings)


def _comparing(function: Function) -> Rule:
    def rule(call: Call, a: Operand, b: Operand) -> Tensor:
        dtype = dtype_of(torch.result_type(*call.examples))
        return function(call.operand(a, dtype), call.operand(b, dtype))

    return rule


def _bitwise(on_masks: Function, on_integers: Function) -> Rule:
    def rule(call: Call, *operands: Operand) -> Tensor:
        function = on_masks if call.dtype is DType.BOOL else on_integers
        return function(*map(call.operand, operands))

    return rule


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    """Scaled, so that the squares cannot overflow."""
    x, y = widened(x), widened(y)
    large, small = x.abs().maximum(y.abs()), x.abs().minimum(y.abs())
    ratio = (large == small).where(1, small / large)
    is_infinite = (x.abs() == math.inf) | (y.abs() == math.inf)
    return is_infinite.where(math.inf, large * (ratio * ratio + 1).sqrt())


def _ignoring_nan(extreme: Function) -> Function:
    return lambda x, y: extreme((x == x).where(x, y), (y == y).where(y, x))


def _sinh(x: Tensor) -> Tensor:
    """As 2 sinh(x / 2) cosh(x / 2), since exp(x) overflows before the result does."""
    half = x * 0.5
    return (half.expm1() - (-half).expm1()) * 0.5 * (half.exp() + (-half).exp())


def _cosh(x: Tensor) -> Tensor:
    root = (x.abs() * 0.5).exp()
    return root * 0.5 * root + 0.5 / root / root


def _acosh(x: Tensor) -> Tensor:
    above = x - 1
    near = (above + above.sqrt() * (x + 1).sqrt()).log1p()
    return (x > 2**30).where(x.log() + math.log(2), near)


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return (x * beta > threshold).where(x, (x * beta).exp().log1p() / beta)


for _name in """
    abs neg relu exp expm1 log log1p sqrt rsqrt reciprocal sin cos tan tanh erf sigmoid silu
    asin acos atan atan2 asinh erfc exp2 mish hardsigmoid
    logical_not maximum minimum
""".split():  # noqa: SIM905
    rules.add(_name)(_promoting(getattr(Tensor, _name)))

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rules.add(f"{_name}.Tensor {_name}.Scalar")(_comparing(getattr(Tensor, _name)))

for _name in ("logical_and", "logical_or", "logical_xor"):
    rules.add(_name)(_comparing(getattr(Tensor, _name)))

for _side, _shift in (("left", Tensor.logical_left_shift), ("right", Tensor.right_shift)):
    _name, _operator = f"bitwise_{_side}_shift", f"__{_side[0]}shift__"
    _names = f"{_name}.Tensor {_name}.Tensor_Scalar {_operator}.Tensor {_operator}.Scalar"
    rules.add(f"{_names} {_name}.Scalar_Tensor")(_promoting(_shift))

for _names, _rule in {
    "floor": _rounding(Tensor.floor),
    "ceil": _rounding(Tensor.ceil),
    "trunc": _rounding(Tensor.trunc),
    "round": _rounding(Tensor.round),
    "log2": _composed(lambda x: x.log() / math.log(2)),
    "log10": _composed(lambda x: x.log() / math.log(10)),
    "sinh": _composed(_sinh),
    "cosh": _composed(_cosh),
    "acosh": _composed(_acosh),
    "atanh": _composed(lambda x: (x.log1p() - (-x).log1p()) * 0.5),
    "softplus": _composed(_softplus),
    "hypot": _promoting(_hypot),
    "fmax": _promoting(_ignoring_nan(Tensor.maximum)),
    "fmin": _promoting(_ignoring_nan(Tensor.minimum)),
    "copysign.Tensor copysign.Scalar": _promoting(lambda x, y: y.signbit().where(-abs(x), abs(x))),
    "bitwise_not": _bitwise(Tensor.logical_not, Tensor.bitwise_not),
    "bitwise_and.Tensor bitwise_and.Scalar": _bitwise(Tensor.logical_and, Tensor.bitwise_and),
    "bitwise_or.Tensor bitwise_or.Scalar": _bitwise(Tensor.logical_or, Tensor.bitwise_or),
    "bitwise_xor.Tensor bitwise_xor.Scalar": _bitwise(Tensor.logical_xor, Tensor.bitwise_xor),
}.items():
    rules.add(_names)(_rule)


@rules.add("round.decimals")
def round_to(call: Call, x: Tensor, *, decimals: int) -> Tensor:
    x, unit = widened(x), 10.0 ** abs(decimals)
    return (x * unit).round() / unit if decimals >= 0 else (x / unit).round() * unit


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
    return x.leaky_relu(slope) if call.takes_as_f32(slope) else (x > 0).where(x, x * slope)


@rules.add("threshold")
def threshold(call: Call, x: Tensor, level: float, value: float) -> Tensor:
    dtype = DType.F32 if call.dtype in HALVES else call.dtype
    return (cast(x, dtype) <= call.fitting(level, dtype)).where(call.fitting(value), x)


@rules.add("logit")
def logit(call: Call, x: Tensor, eps: float | None = None) -> Tensor:
    """The bounds have the result's type: in bf16, 1 - 1e-4 is 1."""
    x = call.operand(x)
    if eps is not None and eps >= 0:
        low = call.operand(eps)
        x = (x < low).where(low, x.minimum(1 - low))
    return (x / (1 - x)).log()


@rules.add("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other")
def xlogy(call: Call, a: Operand, b: Operand) -> Tensor:
    x, y = call.operand(a), call.operand(b)
    return ((x == 0) & (y == y)).where(0, x * y.log())


@rules.add("clamp clamp.Tensor")
def clamp(call: Call, x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    x = call.operand(x)
    for bound, extreme in ((low, Tensor.maximum), (high, Tensor.minimum)):
        if bound is not None:
            x = extreme(
                x, call.operand(bound) if isinstance(bound, Tensor) else call.fitting(bound)
            )
    return x


@rules.add("hardtanh")
def hardtanh(call: Call, x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return clamp(call, x, low, high)


@rules.add("where.self where.Scalar where.ScalarSelf where.ScalarOther")
def where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return cast(condition, DType.BOOL).where(call.operand(a), call.operand(b))


@rules.add("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return mask.where(call.fitting(value), x)


@rules.add("binary_cross_entropy")
def binary_cross_entropy(
    call: Call, x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1
) -> Tensor:
    require_within(x, 0, 1, "binary_cross_entropy takes inputs from 0 to 1")
    require_within(target, 0, 1, "binary_cross_entropy takes targets from 0 to 1")
    x, target = widened(x), widened(target)
    loss = (target - 1) * (-x).log1p().maximum(-100) - target * x.log().maximum(-100)
    loss = loss if weight is None else loss * widened(weight)
    return (
        loss if reduction == 0 or not loss.ndim else loss.mean() if reduction == 1 else loss.sum()
    )


@rules.add("tril")
def tril(call: Call, x: Tensor, diagonal: int = 0) -> Tensor:
    kept = np.tri(x.shape[-2], x.shape[-1], diagonal, bool)
    return call.graph.where(kept, x, call.operand(0))


@rules.add("triu")
def triu(call: Call, x: Tensor, diagonal: int = 0) -> Tensor:
    dropped = np.tri(x.shape[-2], x.shape[-1], diagonal - 1, bool)
    return call.graph.where(dropped, call.operand(0), x)


@rules.add("clone alias detach lift_fresh_copy")
def same(call: Call, x: Tensor, **placement: Any) -> Tensor:
    return x


@rules.add("_to_copy")
def converted(call: Call, x: Operand, **placement: Any) -> Tensor:
    """A float that is too large for a short integer wraps around, where TTIR's cast saturates."""
    is_short = call.dtype in (DType.U8, DType.I8, DType.U16, DType.I16)
    if is_short and isinstance(x, Tensor) and type_of(x).is_float:
        x = cast(x, DType.I32)
    return call.operand(x)


@rules.add("copy")
def copy(call: Call, _: Tensor, source: Operand, non_blocking: bool = False) -> Tensor:
    return expand(converted(call, source), call.shape)


@rules.add("full_like fill.Scalar")
def full_like(call: Call, _: Tensor, value: float, **placement: Any) -> Tensor:
    return expand(call.fitting(value), call.shape)
