"""`reduce`. Sums, products, extremes, any, all, argmax and argmin become TTIR."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import host, stablehlo, ttir
from tcomp.dialects.host.formula import Formula
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.attributes import plain
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, expanded
from tcomp.transforms.stablehlo.elementwise import applied
from tcomp.transforms.stablehlo.hosting import formula_of, on_host, spelt
from tcomp.transforms.stablehlo.known import known, unconstrained

_ON_NUMBERS: dict[str, type[Reduction]] = {
    "add": ttir.SumOp,
    "multiply": ttir.ProdOp,
    "maximum": ttir.MaxOp,
    "minimum": ttir.MinOp,
}
_ON_BOOLEANS: dict[str, type[Reduction]] = {
    **dict.fromkeys(("or", "add", "maximum"), ttir.ReduceOrOp),
    **dict.fromkeys(("and", "multiply", "minimum"), ttir.ReduceAndOp),
}


def reduction_for(function: str, value: SSAValue) -> type[Reduction] | None:
    return (_ON_BOOLEANS if spec_of(value).dtype is DType.BOOL else _ON_NUMBERS).get(function)


def is_identity(value: SSAValue, function: str) -> bool:
    """Whether combining anything with this scalar is known to leave it as it is."""
    if (element := known(value)) is None:
        return False
    dtype = spec_of(value).dtype
    if dtype.is_float or dtype is DType.BOOL:
        lowest, highest = (-np.inf, np.inf) if dtype.is_float else (0, 1)
    else:
        lowest, highest = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    ones = highest if not dtype.is_signed else -1
    identities = {"multiply": 1, "maximum": lowest, "minimum": highest, "and": ones}
    return bool(element.item() == identities.get(function, 0))


def accumulands(op: stablehlo.HasBodies, emit: Emitter) -> list[SSAValue]:
    """The inputs and the initial values, in the types that the body works in."""
    dtypes = [spec_of(result).dtype for result in op.results] * 2
    return [cast(emit, *pair) for pair in zip(op.operands, dtypes, strict=True)]


def reduced(
    emit: Emitter, function: str, x: SSAValue, initial: SSAValue, axes: Sequence[int]
) -> SSAValue:
    reduction = reduction_for(function, x)
    assert reduction is not None, function
    if not spec_of(x).size:
        return expanded(emit, initial, tuple(n for i, n in enumerate(shape_of(x)) if i not in axes))
    total = emit(reduction(x, sorted(axes), False)) if axes else x
    return total if is_identity(initial, function) else applied(emit, function, initial, total)


def _reduce(op: stablehlo.ReduceOp, emit: Emitter) -> Sequence[SSAValue]:
    operands, count, axes = accumulands(op, emit), len(op.results), op.ints("dimensions")
    body = formula_of(op.body, [])
    if (functions := body.combiners()) and all(map(reduction_for, functions, operands)):
        rows = zip(functions, operands[:count], operands[count:], strict=True)
        return [reduced(emit, *row, axes) for row in rows]
    if count == 2 and len(axes) == 1 and (found := _arg_extreme(emit, body, axes[0], *operands)):
        return found
    return on_host(host.ReduceOp, op, emit, operands)


def _arg_extreme(
    emit: Emitter,
    body: Formula,
    axis: int,
    x: SSAValue,
    indices: SSAValue,
    initial: SSAValue,
    initial_index: SSAValue,
) -> list[SSAValue] | None:
    """JAX's argmax and argmin, in which NaN wins and then the lower index, as in TTIR's."""
    for function, order in (("maximum", "gt"), ("minimum", "lt")):
        keep = f"or({order}(a, c), ne(a, a))"
        wanted = [f"select({keep}, a, c)", f"select(or({keep}, and(eq(a, c), lt(b, d))), b, d)"]
        if spelt(body) == wanted and is_identity(initial, function):
            break
    else:
        return None
    if not (
        shape_of(x)[axis] and is_identity(initial_index, "add") and counts_along(indices, axis)
    ):
        return None
    reverse = "negate" if spec_of(x).dtype.is_float else "not"
    keys = x if function == "maximum" else applied(emit, reverse, x)
    where = cast(emit, emit(ttir.ArgMaxOp(keys, [axis], False)), spec_of(indices).dtype)
    return [reduced(emit, function, x, initial, [axis]), where]


def counts_along(value: SSAValue, axis: int) -> bool:
    """Whether each element is known to be its own position along `axis`."""
    shape, dtype = spec_of(value)
    if dtype not in stablehlo.INTEGERS or shape[axis] - 1 > np.iinfo(dtype.numpy).max:
        return False
    value = unconstrained(value)
    if isinstance(op := value.owner, ttir.BroadcastOp) and op.repeats[axis] == 1:
        value = unconstrained(op.input)
    if isinstance(op := value.owner, ttir.ReshapeOp) and op.spec.size == shape[axis]:
        value, axis = unconstrained(op.input), 0
    return (
        isinstance(op := value.owner, ttir.ArangeOp)
        and (plain(op.start), plain(op.step), plain(op.arange_dimension)) == (0, 1, axis)
        and (op.spec.shape == shape or op.spec.size == op.spec.shape[axis])
    )


RULES: dict[type[Operation], Rule] = {stablehlo.ReduceOp: _reduce}
