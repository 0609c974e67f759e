"""Linear algebra, in f64, one row or column at a time for the whole batch."""

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels("host")


def _transposed(x: Array) -> Array:
    return x.swapaxes(-1, -2)  # numpy 1 has no `mT`.


@kernels.add("cholesky")
def cholesky(a: Array, *, lower: bool) -> Array:
    """numpy's own would refuse a whole batch for one matrix that is not positive definite."""
    factor = np.tril(a if lower else _transposed(a)).astype(np.float64)
    for j in range(a.shape[-1]):
        column = factor[..., j:, j : j + 1]
        column -= factor[..., j:, :j] @ _transposed(factor[..., j : j + 1, :j])
        column /= np.sqrt(column[..., :1, :])
    failed = np.isnan(factor).any(axis=(-2, -1), keepdims=True)
    factor = np.tril(np.where(failed, np.nan, factor))
    return factor if lower else _transposed(factor)


@kernels.add("triangular_solve")
def triangular_solve(
    a: Array, b: Array, *, left_side: bool, lower: bool, unit_diagonal: bool, transpose_a: str
) -> Array:
    if (transpose_a == "NO_TRANSPOSE") != left_side:  # x @ a = b is a.T @ x.T = b.T.
        a, lower = _transposed(a), not lower
    a, x = a.astype(np.float64), (b if left_side else _transposed(b)).astype(np.float64)
    size = a.shape[-1]
    for i in range(size) if lower else reversed(range(size)):
        row, solved = slice(i, i + 1), slice(i) if lower else slice(i + 1, size)
        x[..., row, :] -= a[..., row, solved] @ x[..., solved, :]
        if not unit_diagonal:
            x[..., row, :] /= a[..., row, row]
    return x if left_side else _transposed(x)
