"""Elementwise kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tcomp.dtypes import Array, TensorSpec
from tcomp.runtime.kernels import special
from tcomp.runtime.kernels.kernel import Kernels, stored_as

kernels = Kernels()

_BLOCK = 1 << 16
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
    return np.maximum(x, 0, out=out)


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


def _gelu(x: Array) -> Array:
    # From the tail, since 1 + erf cancels where x is negative.
    tail = special.erfc(np.abs(x) * 0.5**0.5)
    tail *= 0.5
    result: Array = x * np.abs((x > 0) - tail)
    return result


@kernels.add("gelu")
def gelu(x: Array, *, out: Array | None = None) -> Array:
    return _in_blocks(_gelu, x, out)


@kernels.add("divide", reuses_any=True)
def divide(a: Array, b: Array, *, out: Array | None = None) -> Any:
    if a.dtype.kind == "f":
        return np.divide(a, b, out=out)
    return np.where(b == 0, ~np.zeros((), a.dtype), (a - np.fmod(a, b)) // b)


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
