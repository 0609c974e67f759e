"""The errors that eager mode raises on values. Each is a `host.assert`, unless it cannot fail.

x // n              ->      host.assert(%n); divide(%x, %n)
x // n.clamp(1)     ->      divide(%x, maximum(%n, 1))
"""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, DType, unbroadcast
from tcomp.dialects import host, ttir
from tcomp.dialects.ops.movement import Movement, Pad
from tcomp.dialects.ops.sorting import Ranking
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.values import Stored
from tcomp.ir.attributes import i64_array
from tcomp.ir.dense import Elided
from tcomp.ir.types import spec_of

_DEPTH = 8
"""How many ops a value is followed back through, in search of its bounds."""


def require_nonzero(x: Tensor, message: str) -> None:
    low, high = _intervals(x)
    if not ((low > 0) | (high < 0)).all():
        _assert(x, message)


def require_within(x: Tensor, least: int, most: int, message: str) -> None:
    low, high = _intervals(x)
    if not ((low >= least) & (high <= most)).all():
        _assert(x, message, within=i64_array([least, most]))


def _assert(x: Tensor, message: str, **bounds: Any) -> None:
    properties = {"message": StringAttr(message), **bounds}
    x._graph._add_multi_result(
        lambda: host.AssertOp.create(operands=[x._value], properties=properties)
    )


def _intervals(x: Tensor) -> tuple[Array, Array]:
    """The lower and the upper ends of intervals that between them hold every element."""
    if isinstance(x, Stored):
        return (values := unbroadcast(x.array).astype(float)), values
    return _intervals_of(x._value, _DEPTH)


def _intervals_of(value: SSAValue, depth: int) -> tuple[Array, Array]:
    dtype = spec_of(value).dtype
    match op := value.owner if depth else None:
        case ttir.ConstantOp() if not isinstance(op.value.data, Elided):
            return (values := op.value.data.stored.astype(float)), values
        case Movement() if len(op.operands) == 1 and not isinstance(op, Pad):
            return _intervals_of(op.operands[0], depth - 1)
        case ttir.TypecastOp() if dtype.holds(spec_of(op.input).dtype):
            return _intervals_of(op.input, depth - 1)
        case ttir.MaximumOp() | ttir.MinimumOp() if not dtype.is_float:
            extreme = max if isinstance(op, ttir.MaximumOp) else min
            lows, highs = zip(*(_intervals_of(v, depth - 1) for v in op.operands), strict=True)
            return np.array(extreme(map(np.min, lows))), np.array(extreme(map(np.max, highs)))
        case ttir.ArgMaxOp():
            return np.array(0), np.array(op.count() - 1)
        case Ranking() if value is op.indices:
            return np.array(0), np.array(op.count() - 1)
    if dtype is DType.BOOL:
        return np.array(0), np.array(1)
    return np.array(-np.inf if dtype.is_signed else 0), np.array(np.inf)
