"""Matmuls. Every float type reaches BLAS, since bf16 and f16 are held as f32."""

import math

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.runtime.kernels.elementwise import activate
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels()

_FEW_ROWS = 256
_FEW_COLUMNS = 4096
"""Up to this size, `(w @ x.T).T` beats `x @ w.T` by 10 to 30% in OpenBLAS.

The result is then stored by columns, and a larger one would cost more than that to rearrange.
"""


def for_blas(matrix: Array) -> Array:
    """On strides that BLAS cannot take, such as a broadcast's, numpy runs a far slower loop."""
    strides = matrix.strides[-2:]
    return matrix if min(strides) == matrix.itemsize else np.ascontiguousarray(matrix)


def multiply(a: Array, b: Array) -> Array:
    """Integers go through BLAS too, as floats, if every partial sum is then still exact."""
    if a.dtype.kind in "iu" and a.size and b.size:
        largest = math.prod(max(int(x.max()), -int(x.min())) for x in (a, b)) * a.shape[-1]
        if largest <= 2**53:
            exact = np.float32 if largest <= 2**24 else np.float64
            return multiply(a.astype(exact), b.astype(exact)).astype(np.int64).astype(a.dtype)
    product: Array = for_blas(a) @ for_blas(b)
    return product


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    a = a.swapaxes(-1, -2) if transpose_a else a
    b = b.swapaxes(-1, -2) if transpose_b else b
    if not a.ndim >= b.ndim == 2:
        return multiply(a, b)
    # One large matmul is faster than many small ones.
    rows = a.reshape(count := math.prod(a.shape[:-1]), a.shape[-1])
    flips = b.flags.f_contiguous and count <= _FEW_ROWS and count < b.shape[1] <= _FEW_COLUMNS
    product = multiply(b.T, rows.T).T if flips else multiply(rows, b)
    return product.reshape(*a.shape[:-1], b.shape[1])


@kernels.add("matmul", "linear")
def linear(
    a: Array,
    b: Array,
    bias: Array | None = None,
    *,
    transpose_a: bool,
    transpose_b: bool,
    activation: str | None = None,
) -> Array:
    total = np.asarray(_matmul(a, b, transpose_a, transpose_b))
    if bias is not None:
        fits = np.broadcast_shapes(total.shape, bias.shape) == total.shape
        total = np.add(total, bias, out=total if fits else None)
    return total if activation is None else activate(total, activation)
