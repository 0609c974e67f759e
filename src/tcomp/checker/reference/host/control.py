"""Loops, branches and checks."""

import math
from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from tcomp.checker.reference.arithmetic import DECLARED
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import CheckFailed, Error
from tcomp.dialects import host
from tcomp.ir.attributes import plain
from tcomp.ir.functions import function_named
from tcomp.ir.types import spec_of

rules = Rules()


def _callee(op: Operation, name: SymbolRefAttr, run: Run) -> Callable[..., list[Array]]:
    function = function_named(name, op)
    assert function is not None
    return lambda *arguments: run.call(function, arguments)


@rules.of(host.WhileOp)
def _while(op: host.WhileOp, run: Run, *operands: Array) -> list[Array]:
    goes_on, step = _callee(op, op.condition, run), _callee(op, op.body, run)
    state, count = list(operands), len(op.results)
    budget = iter(range(limit := plain(op.limit)))
    while goes_on(*state)[0]:
        if next(budget, None) is None:
            raise Error(f"this loop has not ended after {limit:,} steps, which is the limit")
        state[:count] = step(*state)
    return state[:count]


@rules.of(host.CaseOp)
def _case(op: host.CaseOp, run: Run, index: Array, *operands: Array) -> list[Array]:
    branches = op.branches.data
    return _callee(op, dict(enumerate(branches)).get(int(index), branches[-1]), run)(*operands)


def _distance(a: float, b: float, measure: str, dtype: DType) -> float:
    if a == b or (measure != "equal" and math.isnan(a) and math.isnan(b)):
        return 0
    if not (math.isfinite(a) and math.isfinite(b)):
        return math.inf
    if measure != "ulps":
        return abs(a - b)
    from_zero = [int(convert(abs(x), dtype).view(f"u{dtype.itemsize}")) for x in (a, b)]
    return abs(from_zero[0] - from_zero[1]) if (a < 0) == (b < 0) else sum(from_zero)


def _strays(run: Run) -> bool:
    """Whether it rounds otherwise than declared on purpose, so that no check need hold."""
    return run.arithmetic is not DECLARED


@rules.of(host.AssertOp)
def _assert(op: host.AssertOp, run: Run, x: Array) -> list[Array]:
    if _strays(run):
        return []
    bounds, values = plain(op.within), x.astype(np.float64)
    for at in np.argwhere(values != values.clip(*bounds) if bounds else values == 0):
        value = f", got {x[*at]!s}" if bounds else ""
        raise Error(op.message.data + value + (f" at {at.tolist()}" if x.size > 1 else ""))
    return []


@rules.of(host.CheckOp)
def _check(op: host.CheckOp, run: Run, actual: Array, expected: Array) -> list[Array]:
    if _strays(run):
        return []
    measure, dtype = op.measure.data, spec_of(op.actual).dtype
    for at in np.ndindex(actual.shape):
        a, b = actual[at].item(), expected[at].item()
        if not plain(op.least) <= _distance(a, b, measure, dtype) <= plain(op.most):
            raise CheckFailed(f"check failed at {list(at)}: got {a}, expected {b}")
    return []
