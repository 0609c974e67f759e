"""The cases on which an op's meaning turns, such as less, equal and greater."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from tcomp.checker.edges import FAR
from tcomp.core.dtypes import Array, DType
from tcomp.dialects import host, ttir
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.elementwise import ClampScalar, ClampTensor, Extremum, Typecast
from tcomp.dialects.ops.reduction import ArgMax, LogicalReduction
from tcomp.dialects.ops.sorting import Ranking
from tcomp.ir.attributes import plain
from tcomp.ir.types import spec_of
from tcomp.transforms.ttir.fold_literals import literal_of

_ORDERINGS = (
    ttir.EqualOp,
    ttir.NotEqualOp,
    ttir.LessThanOp,
    ttir.LessEqualOp,
    ttir.GreaterThanOp,
    ttir.GreaterEqualOp,
)
_LOGICAL = (ttir.LogicalAndOp, ttir.LogicalOrOp, ttir.LogicalXorOp, ttir.LogicalNotOp)
_WHOLE = (ttir.FloorOp, ttir.CeilOp, ttir.TruncOp, ttir.FracOp)
_SIGNED = (ttir.AbsOp, ttir.LeakyReluOp, ttir.ReluOp, ttir.SeluOp)
_SATURATING = (
    ttir.ErfOp,
    ttir.GeluOp,
    ttir.GeluTanhOp,
    ttir.MishOp,
    ttir.SigmoidOp,
    ttir.SiluOp,
    ttir.SoftmaxOp,
    ttir.TanhOp,
)
_BOUNDS: dict[type, tuple[int, int]] = {ttir.Relu6Op: (0, 6), ttir.HardsigmoidOp: (-3, 3)}
_EPSILONS = 1e-3
"""A number below this is added to keep a sum from 0."""

Cases = Callable[..., dict[str, Any]]
"""From an op's operands, where each of its cases holds."""


def cases_of(op: Operation, lesser_too: bool) -> Cases | None:
    """A lesser case matters to few of the op's values, and may be out of any draw's reach."""
    if isinstance(op, host.CaseOp):
        return partial(_branches, len(op.branches))
    if not isinstance(op, Signature) or not all(spec_of(v).size for v in op.tensor_operands()):
        return None
    kind, is_float = op.meaning, bool(op.operands) and op.operand_dtype().is_float
    if kind in _ORDERINGS:
        if op.operands[0] is op.operands[1]:
            return (lambda a, _: {"a number": a == a, "NaN": a != a}) if is_float else None
        return lambda a, b: {"less": a < b, "equal": a == b, "greater": a > b}
    if isinstance(op, Extremum) and all(map(math.isfinite, landmarks_of(op, finite=False))):
        return lambda a, b: {"less": a < b, "greater": a > b}
    if isinstance(op, ClampScalar | ClampTensor) or kind in _BOUNDS:
        return lambda x, *ends: _clamped(x, *(ends or _bounds(op)))
    if kind is ttir.IsFiniteOp and is_float:
        return lambda x: {"finite": np.isfinite(x), "infinite": np.isinf(x), "NaN": x != x}
    if kind in (ttir.SignOp, ttir.SignbitOp):
        return lambda x: {"negative": x < 0, "zero": x == 0, "positive": x > 0}
    if kind in _LOGICAL or isinstance(op, LogicalReduction):
        return _zero_or_not
    if kind is ttir.WhereOp or (isinstance(op, Typecast) and op.spec.dtype is DType.BOOL):
        return lambda x, *_: _zero_or_not(x)
    return _lesser_cases_of(op, is_float) if lesser_too else None


def _lesser_cases_of(op: Signature, is_float: bool) -> Cases | None:
    if isinstance(op, ArgMax) and op.count() > 1:
        return lambda x: {"tie": (x == x.max(op.axes(), keepdims=True)).sum(op.axes()) > 1}
    if isinstance(op, Ranking) and op.count() > 1:
        return lambda x: {"tie": np.diff(np.sort(x, op.along()), axis=op.along()) == 0}
    if isinstance(op, Typecast) and is_float and not op.spec.dtype.is_float:
        return lambda x: {"negative": x < 0, "beyond 8 bits": abs(x) > 256}
    if op.meaning in _WHOLE and is_float:
        return lambda x: {"whole": x % 1 == 0, "negative": x < 0}
    if op.meaning in _SIGNED:
        return lambda x: {"negative": x < 0, "positive": x > 0}
    if op.meaning in _SATURATING:
        return lambda x: {"near 0": abs(x) < 4, "saturated": abs(x) > FAR}
    if "epsilon" in op.properties:
        return lambda x, *_: _beside(plain(op.properties["epsilon"]), np.var(np.atleast_1d(x), -1))
    if isinstance(op, ttir.AddOp) and is_float:
        epsilon = max(landmarks_of(op), default=0)
        if 0 < epsilon < _EPSILONS:
            return lambda a, b: _beside(epsilon, a + b - epsilon)
    return None


def _beside(epsilon: float, x: Array) -> dict[str, Any]:
    return {"nothing but epsilon": x == 0, "near epsilon": (x != 0) & (abs(x) < 10 * epsilon)}


def _branches(count: int, index: Array, *_: Array) -> dict[str, Any]:
    taken = index if 0 <= index < count else count - 1
    return {f"branch {number}": taken == number for number in range(count)}


def _clamped(x: Array, low: Any, high: Any) -> dict[str, Any]:
    """A bound as far out as the end of i32 stands for none."""
    below, above = (x < low) | (low <= -(2**31)), (x > high) | (high >= 2**31 - 1)
    return {"below": below, "within": (x >= low) & (x <= high), "above": above}


def _zero_or_not(*operands: Array) -> dict[str, Any]:
    cases: dict[str, Any] = {}
    for name, x in zip(("", " on the right"), operands, strict=False):
        cases |= {f"zero{name}": x == 0, f"not zero{name}": x != 0}
    return cases


def _bounds(op: Signature) -> Sequence[float]:
    return (
        list(map(float, op.bounds()))
        if isinstance(op, ClampScalar)
        else _BOUNDS.get(op.meaning, ())
    )


def landmarks_of(op: Operation, finite: bool = True) -> list[float]:
    """The numbers that the op compares with."""
    if isinstance(op, host.CaseOp):
        return list(range(len(op.branches)))
    assert isinstance(op, Signature)
    literals = (x for x in map(literal_of, op.tensor_operands()) if x is not None)
    return [n for n in (*_bounds(op), *map(float, literals)) if not finite or abs(n) < 1e15]
