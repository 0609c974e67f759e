"""Elementwise kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.runtime.kernels import special
from tcomp.runtime.kernels.kernel import Kernels, highest, stored_as

kernels = Kernels()

_BLOCK = 1 << 15
"""Elements at a time for a formula of many steps, so that its temporaries stay in cache."""


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda x, *, out=None: ufunc(x, out=out)


def _binary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, b, *, out=None: ufunc(a, b, out=out)


def _add_ufuncs(exact: bool, **ufuncs: np.ufunc) -> None:
    for name, ufunc in ufuncs.items():
        kernels.add(name, exact=exact, reuses_any=True)(
            _unary(ufunc) if ufunc.nin == 1 else _binary(ufunc)
        )


_add_ufuncs(False, add=np.add, subtract=np.subtract, multiply=np.multiply)
_add_ufuncs(False, exp=np.exp, expm1=np.expm1, log=np.log, log1p=np.log1p, sqrt=np.sqrt)
_add_ufuncs(False, reciprocal=np.reciprocal, sin=np.sin, cos=np.cos, tan=np.tan, tanh=np.tanh)
_add_ufuncs(False, asin=np.arcsin, acos=np.arccos, atan=np.arctan, atan2=np.arctan2)
_add_ufuncs(False, asinh=np.arcsinh, cbrt=np.cbrt)
_add_ufuncs(True, bitwise_not=np.invert, bitwise_and=np.bitwise_and, bitwise_or=np.bitwise_or)
_add_ufuncs(True, bitwise_xor=np.bitwise_xor, logical_left_shift=np.left_shift)
_add_ufuncs(True, abs=np.abs, neg=np.negative, sign=np.sign, floor=np.floor, ceil=np.ceil)
_add_ufuncs(True, maximum=np.maximum, minimum=np.minimum, isfinite=np.isfinite)
_add_ufuncs(True, eq=np.equal, ne=np.not_equal, lt=np.less, le=np.less_equal)
_add_ufuncs(True, gt=np.greater, ge=np.greater_equal, logical_not=np.logical_not)
_add_ufuncs(True, logical_and=np.logical_and, logical_or=np.logical_or, logical_xor=np.logical_xor)


def _in_blocks(formula: Callable[[Array], Array], x: Array, out: Array | None) -> Array:
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    modes: Any = [["readonly"], ["writeonly", "allocate"]]
    blocks: Any = np.nditer([x, out], flags, modes, buffersize=_BLOCK)
    with blocks:
        for source, target in blocks:
            target[...] = formula(source)
        result: Array = blocks.operands[1]
    return result


@kernels.add("relu", exact=True)
def relu(x: Array, *, out: Array | None = None) -> Any:
    return np.clip(x, 0, highest(x.dtype), out=out)  # Three times as fast as `maximum`.


@kernels.add("clamp_tensor", exact=True)
def clamp_tensor(x: Array, low: Array, high: Array) -> Any:
    return np.clip(x, low, high)


@kernels.add("clamp_scalar", exact=True)
def clamp_scalar(
    x: Array, *, min: float, max: float, result: TensorSpec, out: Array | None = None
) -> Any:
    return np.clip(
        x, stored_as(float(min), result.dtype), stored_as(float(max), result.dtype), out=out
    )


@kernels.add("relu6", exact=True)
def relu6(x: Array, *, out: Array | None = None) -> Any:
    return np.clip(x, 0, 6, out=out)


@kernels.add("leaky_relu")
def leaky_relu(x: Array, *, parameter: float, out: Array | None = None) -> Array:
    return _in_blocks(lambda block: np.maximum(block, 0) + np.minimum(block, 0) * parameter, x, out)


@kernels.add("hardsigmoid")
def hardsigmoid(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(lambda block: np.clip(block + 3, 0, 6) / 6, x, out)


@kernels.add("mish")
def mish(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(lambda block: block * np.tanh(np.log1p(np.exp(block))), x, out)


@kernels.add("rsqrt")
def rsqrt(x: Array, *, out: Array | None = None) -> Any:
    return np.reciprocal(np.sqrt(x, out=out), out=out)


def _sigmoid(x: Array) -> Any:
    # exp(-x) overflows while the result is still a subnormal number, and gives 0 for it.
    return 1 / (1 + np.exp(-x))


@kernels.add("sigmoid")
def sigmoid(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(_sigmoid, x, out)


@kernels.add("silu")
def silu(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(lambda block: block * _sigmoid(block), x, out)


@kernels.add("erf")
def erf(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(special.erf, x, out)


def _erfc(x: Array) -> Array:
    tail = special.erfc(np.abs(x))
    return np.where(x < 0, 2 - tail, tail)


@kernels.add("erfc")
def erfc(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(_erfc, x, out)


def _gelu(x: Array) -> Array:
    # From the tail, since 1 + erf cancels where x is negative.
    tail = special.normal_tail(x)
    tail -= (x > 0).astype(x.dtype)
    np.abs(tail, out=tail)
    tail *= x
    return tail


@kernels.add("gelu")
def gelu(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(_gelu, x, out)


def _gelu_tanh(x: Array) -> Array:
    # (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel where x is negative.
    t = x * x
    t *= -0.044715 * (8 / np.pi) ** 0.5
    t -= (8 / np.pi) ** 0.5
    t *= x
    np.exp(t, out=t)
    t += 1
    np.divide(x, t, out=t)
    return t


@kernels.add("gelu_tanh")
def gelu_tanh(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(_gelu_tanh, x, out)


@kernels.add("divide", reuses_any=True)
def divide(a: Array, b: Array, *, out: Array | None = None) -> Any:
    if a.dtype.kind == "f":
        return np.divide(a, b, out=out)
    return np.where(b == 0, ~np.zeros((), a.dtype), (a - np.fmod(a, b)) // b)


@kernels.add("remainder")
def remainder(a: Array, b: Array) -> Any:
    return np.remainder(a, b) if a.dtype.kind == "f" else np.where(b == 0, a, np.remainder(a, b))


@kernels.add("logical_right_shift", exact=True)
def logical_right_shift(a: Array, b: Array) -> Any:
    unsigned = f"u{a.itemsize}"
    return np.right_shift(a.view(unsigned), b.view(unsigned)).view(a.dtype)


@kernels.add("pow_tensor")
def power(a: Array, b: Array, *, out: Array | None = None) -> Any:
    if a.dtype.kind != "f":
        return np.where(b >= 0, a ** np.maximum(b, 0), (np.abs(a) == 1) * a ** (b & 1))
    if b.size == 1 and b.ndim <= a.ndim and b.flat[0] == 2:  # As norms spell a square.
        return np.square(a, out=out)
    return np.power(a, b, out=out)


@kernels.add("where", exact=True)
def where(condition: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(condition, if_true, if_false)


@kernels.add("typecast", exact=True, view=True)
def typecast(x: Array, *, result: TensorSpec) -> Array:
    return stored_as(x, result.dtype)


@kernels.add("bitcast_convert", exact=True, view=True, binds=True)
def bitcast(op: Op, program: Program) -> Callable[[Array], Array]:
    """Bound, since an array of f32 does not tell whether it stands for bf16 or for f16."""
    source, target = (program.tensors[t].spec.dtype for t in (op.operands[0], op.results[0]))
    if source.bits != target.bits:
        raise Error(f"{op.name}: {source} and {target} are not equally wide")
    return lambda x: stored_as(convert(x, source).view(target.numpy), target)
