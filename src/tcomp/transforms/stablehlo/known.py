"""Values that are known at compile time: sizes, paddings and the identities of reductions.

They steer the choice of ops. Nothing is folded: floats are only moved and converted here.
"""

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, Shape, convert
from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.dense import Elided
from tcomp.ir.types import spec_of
from tcomp.transforms.ttir.evaluation import MOVES, evaluated

_LIMIT = 256
"""On the ops looked at for one value, and on the elements of each."""

_ON_INTEGERS = (
    ttir.AddOp,
    ttir.SubtractOp,
    ttir.MultiplyOp,
    ttir.MaximumOp,
    ttir.MinimumOp,
    ttir.LessThanOp,
)
_FOLLOWED: tuple[type[TensorOp], ...] = (*MOVES, ttir.WhereOp, *_ON_INTEGERS)


def unconstrained(value: SSAValue) -> SSAValue:
    """Under JAX's explicit axes, a constraint follows every op."""
    while isinstance(value.owner, ttir.ShardingConstraintOp):
        value = value.owner.input
    return value


def known(value: SSAValue) -> Array | None:
    """The elements of a small TTIR value, if constants alone decide them."""
    seen: dict[SSAValue, Array | None] = {}

    def visit(value: SSAValue) -> Array | None:
        value = unconstrained(value)
        if value not in seen and len(seen) < _LIMIT and spec_of(value).size <= _LIMIT:
            seen[value] = None
            seen[value] = evaluate(value)
        return seen.get(value)

    def evaluate(value: SSAValue) -> Array | None:
        if not isinstance(op := value.owner, _FOLLOWED):
            return None
        if isinstance(op, ttir.ConstantOp) and isinstance(op.value.data, Elided):
            return None
        operands = [x for x in map(visit, op.operands) if x is not None]
        if len(operands) < len(op.operands):
            return None
        if isinstance(op, _ON_INTEGERS) and any(x.dtype.kind not in "iu" for x in operands):
            return None
        return convert(evaluated(op, *operands), op.spec.dtype)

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
