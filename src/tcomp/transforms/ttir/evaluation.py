"""TTIR's ops on elements that are known at compile time. Each caller says which it may fold."""

from collections.abc import Callable, Mapping

import numpy as np
from xdsl.ir import Attribute, SSAValue

from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.attributes import plain
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import tensor_type
from tcomp.transforms.ttir.functions import function_of

_RESHAPES = (ttir.ReshapeOp, ttir.SqueezeOp, ttir.UnsqueezeOp)
MOVES: dict[type[TensorOp], Callable[..., Array]] = {
    **dict.fromkeys(_RESHAPES, lambda op, x: x.reshape(op.spec.shape)),
    ttir.ConstantOp: lambda op: op.value.plain(),
    ttir.TypecastOp: lambda op, x: x,
    ttir.BroadcastOp: lambda op, x: np.broadcast_to(x, op.spec.shape),
    ttir.PermuteOp: lambda op, x: x.transpose(plain(op.permutation)),
    ttir.TransposeOp: lambda op, x: x.transpose(op.permutation()),
    ttir.ConcatOp: lambda op, *parts: np.concatenate(parts, plain(op.dim)),
    ttir.SliceStaticOp: lambda op, x: x[np.ix_(*op.ranges())],
}


def evaluated(op: TensorOp, *operands: Array | float) -> Array:
    """One of `MOVES`, or an elementwise op with no attributes. The caller rounds the result."""
    if move := MOVES.get(type(op)):
        return move(op, *operands)
    with np.errstate(all="ignore"):
        return np.asarray(function_of(op).on_arrays(*operands))


def constant(emit: Emitter, elements: Elements, marks: Mapping[str, Attribute] = {}) -> SSAValue:
    types, value = [tensor_type(elements.spec)], DenseAttr(elements)
    return emit(
        ttir.ConstantOp.create(result_types=types, properties={"value": value}, attributes=marks)
    )


def splat_element(value: SSAValue) -> Array | None:
    """The one element that fills a constant."""
    if isinstance(op := value.owner, ttir.ConstantOp) and op.value.data.is_splat:
        return op.value.data.stored
    return None
