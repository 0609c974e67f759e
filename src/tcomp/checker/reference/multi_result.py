"""Rules for the multi-result ops of TTIR and TTNN."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules
from tcomp.checker.reference.window import max_pool2d_with_indices
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import Signature, shape_of
from tcomp.dialects.ops.pooling import PoolingChoice
from tcomp.dialects.ops.sorting import Choice, Ranking
from tcomp.dialects.ttnn.transformer import NLPCreateQKVHeadsDecodeOp
from tcomp.ir.types import spec_of

rules = Rules()


def _held(op: Signature, x: Array) -> Array:
    return convert(x, DType.F64) if op.operand_dtype().is_float else x


def _chosen(op: Choice, x: Array, values: Array, indices: Array) -> Sequence[Array]:
    return values.astype(x.dtype), convert(indices, spec_of(op.indices).dtype)


@rules.of(ttir.SortOp, ttir.TopKOp, ttnn.SortOp, ttnn.TopKOp)
def ranking(op: Ranking, run: Run, x: Array) -> Sequence[Array]:
    values, axis = _held(op, x), op.along()
    ranks = np.unique(values, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if op.is_descending() else ranks, axis, kind="stable")
    indices = np.take(order, np.arange(op.kept()), axis)
    return _chosen(op, x, np.take_along_axis(values, indices, axis), indices)


@rules.of(ttir.MaxPool2dWithIndicesOp, ttnn.MaxPool2dWithIndicesOp)
def pooling(op: PoolingChoice, run: Run, x: Array) -> Sequence[Array]:
    return _chosen(op, x, *max_pool2d_with_indices(op, _held(op, x)))


@rules.of(ttir.SplitQueryKeyValueAndSplitHeadsOp, ttir.SplitQueryKeyValueAndSplitHeadsOp.TTNN)
def split_heads(op: ttir.SplitHeads, run: Run, *operands: Array) -> Sequence[Array]:
    sources, results = dict(zip(op.operands, operands, strict=True)), []
    for source, start, count, width, transposed in op.parts():
        x = sources[source]
        columns = _held(op, x)[..., start : start + count * width]
        heads = np.stack(np.split(columns, count, -1), 1).astype(x.dtype)
        results.append(heads.mT if transposed else heads)
    return results


@rules.of(NLPCreateQKVHeadsDecodeOp)
def decode_heads(
    op: NLPCreateQKVHeadsDecodeOp, run: Run, x: Array, offset: Array | None = None
) -> Sequence[Array]:
    first, (_, users, _, width) = 0 if offset is None else int(offset.flat[0]), shape_of(op.query)
    if not 0 <= first <= x.shape[2] - users:
        raise op.error(f"{users} users from {first} on reach outside the {x.shape[2]}")
    heads = iter(np.split(x[0, :, first : first + users], x.shape[3] // width, -1))
    return [np.stack(list(islice(heads, count)), 2) for count in op.heads()]
