"""Rules for the halves of a norm that stand before and after an all-gather of its sums."""

from typing import Any

import numpy as np

from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import TILE, Array
from tcomp.dialects.ttnn import mesh
from tcomp.ir.attributes import plain

rules = Rules()


@rules.of(mesh.RMSNormPreAllGatherOp, mesh.LayerNormPreAllGatherOp)
def sums(op: mesh.PreAllGather, x: Array, residual: Array | None, *_table: Array | None) -> Array:
    x = x if residual is None else x + residual
    totals = [np.sum(x**power, -1, keepdims=True) for power in (2, 1)[: op.SUMS]]
    rest = np.zeros((*x.shape[:-1], TILE - 1))
    return np.concatenate([part for total in totals for part in (total, rest)], -1)


@rules.of(mesh.LayerNormPostAllGatherOp)
def normalized(
    op: mesh.LayerNormPostAllGatherOp,
    x: Array,
    stats: Array,
    weight: Array | None,
    bias: Array | None,
) -> Any:
    squares, elements = stats[..., :: 2 * TILE], stats[..., TILE :: 2 * TILE]
    count = x.shape[-1] * squares.shape[-1]
    mean = np.sum(elements, -1, keepdims=True) / count
    variance = np.sum(squares, -1, keepdims=True) / count - mean**2
    scale = 1 if weight is None else weight.reshape(-1)
    shift = 0 if bias is None else bias.reshape(-1)
    return (x - mean) / np.sqrt(variance + plain(op.epsilon)) * scale + shift
