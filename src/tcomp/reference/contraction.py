"""Rules for matrix products."""

from typing import Any

import numpy as np

from tcomp.dialects import ttir
from tcomp.dialects.signatures.contraction import Product
from tcomp.dtypes import Array
from tcomp.reference.rule import Rules

rules = Rules()


@rules.of(ttir.MatmulOp, ttir.LinearOp)
def product(op: Product, a: Array, b: Array, bias: Array | None = None) -> Any:
    a, b = (
        np.swapaxes(x, -1, -2) if flip else x
        for x, flip in zip((a, b), op.transposes(), strict=True)
    )
    total = np.matmul(a, b) if bias is None else np.matmul(a, b) + bias
    return np.reshape(total, op.spec.shape)


@rules.of(ttir.DotGeneralOp)
def dot_general(op: ttir.DotGeneralOp, lhs: Array, rhs: Array) -> Array:
    a, b = op.factors()
    lhs = np.transpose(lhs, a.batch + a.contracted + a.free)
    rhs = np.transpose(rhs, b.batch + b.contracted + b.free)
    summed = range(len(a.contracted))
    result = np.empty(op.spec.shape, lhs.dtype)
    for batch in np.ndindex(a.sizes(a.batch)):
        result[batch] = np.tensordot(lhs[batch], rhs[batch], (summed, summed))
    return result
