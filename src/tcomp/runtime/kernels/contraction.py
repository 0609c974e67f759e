"""Matrix products. Every float type reaches BLAS, since bf16 and f16 are held as f32."""

import math

import numpy as np

from tcomp.dtypes import Array
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels()


def for_blas(matrix: Array) -> Array:
    """On strides that BLAS cannot take, such as a broadcast's, numpy runs a far slower loop."""
    strides = matrix.strides[-2:]
    return matrix if min(strides) == matrix.itemsize else np.ascontiguousarray(matrix)


@kernels.add("matmul")
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    if a.ndim > b.ndim == 2:  # One large product is faster than many small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return (for_blas(rows) @ for_blas(b)).reshape(*a.shape[:-1], b.shape[1])
    product: Array = for_blas(a) @ for_blas(b)
    return product


@kernels.add("linear")
def linear(
    a: Array, b: Array, bias: Array | None, *, transpose_a: bool, transpose_b: bool
) -> Array:
    product = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    if bias is None:
        return product
    fits = np.broadcast_shapes(product.shape, bias.shape) == product.shape
    total: Array = np.add(product, bias, out=product if fits else None)
    return total
