"""Loops, branches and checks."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from tcomp.checker.reference.arithmetic import DECLARED
from tcomp.checker.reference.chips import alike, held, on
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules
from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import CheckFailed, Error
from tcomp.dialects import host
from tcomp.ir.attributes import plain
from tcomp.ir.functions import function_named
from tcomp.ir.mesh import mesh_of
from tcomp.ir.types import spec_of

rules = Rules()

Way = TypeVar("Way")


def _callee(op: Operation, name: SymbolRefAttr, run: Run) -> Callable[..., list[Any]]:
    """It takes the chips that run it, or none for all, and then its arguments."""
    function = function_named(name, op)
    assert function is not None
    everyone = {*range(mesh_of(op).size)}

    def call(chips: Collection[int], *arguments: Any) -> list[Any]:
        before, run.absent = run.absent, everyone.difference(chips) if chips else run.absent
        try:
            return run.call(function, arguments)
        finally:
            run.absent = before

    return call


def _merged(op: Operation, parts: Sequence[tuple[Collection[int], Sequence[Any]]]) -> list[Any]:
    """Each chip's values from the last of `parts` that is for it. No chips stands for all."""
    if len(parts) == 1 or not parts[-1][0]:
        return list(parts[-1][1])
    everyone = range(mesh_of(op).size)
    taken = {chip: values for chips, values in parts for chip in chips or everyone}
    return [
        held([on(chip, taken[chip][i]) if chip in taken else None for chip in everyone])
        for i in range(len(op.results))
    ]


def _ways(run: Run, value: Any, choose: Callable[[Array], Way]) -> dict[Way, list[int]]:
    """The chips that go each way. If all go the same, none are listed."""
    ways: dict[Way, list[int]] = {}
    for chips, (x,) in alike([value], run.absent):
        ways.setdefault(choose(x), []).extend(chips)
    return ways if len(ways) > 1 else {way: [] for way in ways}


@rules.of(host.WhileOp)
def _while(op: host.WhileOp, run: Run, *operands: Any) -> list[Any]:
    goes_on, step = _callee(op, op.condition, run), _callee(op, op.body, run)
    state, count, chips = list(operands), len(op.results), list[int]()
    budget = iter(range(limit := plain(op.limit)))
    while True in (ways := _ways(run, _only(op, chips, goes_on(chips, *state)[0]), bool)):
        if next(budget, None) is None:
            raise Error(f"this loop has not ended after {limit:,} steps, which is the limit")
        chips = ways[True] or chips
        state[:count] = _merged(op, [((), state), (chips, step(chips, *state))])
    return state[:count]


def _only(op: Operation, chips: Collection[int], value: Any) -> Any:
    """A chip that has left a loop has no say in it."""
    everyone = range(mesh_of(op).size)
    return (
        held([on(chip, value) if chip in chips else None for chip in everyone]) if chips else value
    )


@rules.of(host.CaseOp)
def _case(op: host.CaseOp, run: Run, index: Any, *operands: Any) -> list[Any]:
    last = len(op.branches) - 1
    ways = _ways(run, index, lambda x: int(x) if 0 <= int(x) <= last else last).items()
    branches = ((chips, _callee(op, op.branches.data[way], run)) for way, chips in ways)
    return _merged(op, [(chips, branch(chips, *operands)) for chips, branch in branches])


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
