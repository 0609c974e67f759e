"""Elementwise ops in numpy, for when the device refuses them. They take the library's arguments."""

import math
from typing import Any

import numpy as np

from tcomp.backend.python.support.tensors import Array, cast


def relu(x: Array) -> Any:
    return np.maximum(x, np.zeros((), x.dtype))


def relu6(x: Array) -> Any:
    return np.clip(x, 0, 6)


def leaky_relu(x: Array, negative_slope: float) -> Any:
    return np.where(x < 0, x * negative_slope, x)


def clamp(x: Array, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, cast(low, x.dtype)), cast(high, x.dtype))


def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def hardsigmoid(x: Array) -> Any:
    return relu6(x + 3) / 6


def silu(x: Array) -> Any:
    return x * sigmoid(x)


def mish(x: Array) -> Any:
    return x * np.tanh(np.logaddexp(x, 0))


def erf(x: Array) -> Any:
    return np.vectorize(math.erf, [np.float64])(x)


def erfc(x: Array) -> Any:
    return np.vectorize(math.erfc, [np.float64])(x)


def gelu(x: Array) -> Any:
    return x * erfc(-x.astype(np.float64) / math.sqrt(2)) / 2


def gelu_tanh(x: Array) -> Any:
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def divide(a: Array, b: Array) -> Any:
    """Integers round toward zero, and give all ones for a zero divisor."""
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, np.array(-1).astype(a.dtype), (a - np.fmod(a, b)) // b)


def remainder(a: Array, b: Array) -> Any:
    """With the sign of `b`. An integer is left whole by a zero divisor."""
    return a % b if a.dtype.kind == "f" else np.where(b == 0, a, a % b)


def power(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return np.power(a, b)
    magnitude = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, magnitude)


def logical_right_shift(a: Array, b: Array) -> Any:
    unsigned = f"u{a.itemsize}"
    return (a.astype(unsigned) >> b.astype(unsigned)).astype(a.dtype)


def bitcast(x: Array, dtype: Any) -> Any:
    return x.view(dtype)
