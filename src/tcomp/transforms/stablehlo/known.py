"""Values that are known at compile time: sizes, paddings and the identities of reductions.

They steer the choice of ops. Nothing is folded: floats are only moved and converted here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import Array, Shape, convert
from tcomp.dialects import stablehlo, ttir
from tcomp.ir.attributes import plain
from tcomp.ir.types import spec_of

_LIMIT = 256
"""On the ops looked at for one value, and on the elements of each."""

_MOVES: dict[type[Operation], Callable[..., Any]] = {
    ttir.ConstantOp: lambda op: op.value.plain(),
    ttir.TypecastOp: lambda op, x: x,
    ttir.ReshapeOp: lambda op, x: x.reshape(op.spec.shape),
    ttir.BroadcastOp: lambda op, x: np.broadcast_to(x, op.spec.shape),
    ttir.PermuteOp: lambda op, x: x.transpose(plain(op.permutation)),
    ttir.ConcatOp: lambda op, *parts: np.concatenate(parts, plain(op.dim)),
    ttir.SliceStaticOp: lambda op, x: x[np.ix_(*op.ranges())],
    ttir.WhereOp: lambda op, *operands: np.where(*operands),
}
_ON_INTEGERS: dict[type[Operation], np.ufunc] = {
    ttir.AddOp: np.add,
    ttir.SubtractOp: np.subtract,
    ttir.MultiplyOp: np.multiply,
    ttir.MaximumOp: np.maximum,
    ttir.MinimumOp: np.minimum,
    ttir.LessThanOp: np.less,
}


def known(value: SSAValue) -> Array | None:
    """The elements of a small TTIR value, if constants alone decide them."""
    seen: dict[SSAValue, Array | None] = {}

    def visit(value: SSAValue) -> Array | None:
        if value not in seen and len(seen) < _LIMIT and spec_of(value).size <= _LIMIT:
            seen[value] = None
            seen[value] = evaluate(value)
        return seen.get(value)

    def evaluate(value: SSAValue) -> Array | None:
        op = value.owner
        if not isinstance(op, Operation) or (
            type(op) not in _MOVES and type(op) not in _ON_INTEGERS
        ):
            return None
        operands = [x for x in map(visit, op.operands) if x is not None]
        if len(operands) < len(op.operands):
            return None
        if type(op) in _MOVES:
            return convert(_MOVES[type(op)](op, *operands), spec_of(value).dtype)
        if any(x.dtype.kind not in "iu" for x in operands):
            return None
        return convert(_ON_INTEGERS[type(op)](*operands), spec_of(value).dtype)

    return visit(value)


def static_sizes(op: stablehlo.Op, role: str, value: SSAValue) -> Shape:
    if (sizes := known(value)) is None:
        raise op.error(f"{role} must be constant, since shapes are static")
    return tuple(map(int, sizes.flat))


def require_static_shape(op: stablehlo.OneResult, *sizes: SSAValue) -> None:
    """A `dynamic_` op's own word on its result's shape must agree with the type."""
    for given in map(known, sizes):
        if given is not None and tuple(given.tolist()) != op.spec.shape:
            raise op.error(f"the shape is given as {given.tolist()}, but is declared {op.spec}")
