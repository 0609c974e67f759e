"""Further arguments, for the cases that ordinary random ones never reach.

Normal values never tie, are never 0 or infinite, and seldom pass 6. On them `>=` is `>`, `isfinite`
is true and `relu6` is `relu`. So each such op lists its cases, the reference tries arguments of
other kinds, and those that reach a new case are worth a check.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.binary.model import Program
from tcomp.checker.blank import is_blank
from tcomp.checker.edges import FAR, KINDS, Draw
from tcomp.dialects import ttir
from tcomp.dialects.signatures.base import Signature
from tcomp.dialects.signatures.elementwise import ClampScalar, ClampTensor, Extremum, Typecast
from tcomp.dialects.signatures.reduction import ArgMax, LogicalReduction
from tcomp.dialects.signatures.sorting import Ranking
from tcomp.dtypes import Array, DType, saturated
from tcomp.errors import Error, plural
from tcomp.golden.inputs import generate
from tcomp.ir.functions import cone, functions_named_by, outputs_of
from tcomp.ir.locations import location_of
from tcomp.ir.types import is_tensor, spec_of
from tcomp.reference.interpreter import Run
from tcomp.transforms.ttir.dataflow import Dataflow
from tcomp.transforms.ttir.fold_literals import literal_of

_SMALL = 1 << 21
"""A program whose values have fewer elements gets more draws, and for its lesser cases too."""

_STEPS = 50_000
"""The most ops that the reference runs to try a draw."""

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

Cases = Callable[..., dict[str, Any]]
"""From an op's operands, where each of its cases holds."""


def _stays_blank(result: Array) -> bool:
    """What an infinite argument makes of it does not count."""
    return is_blank(np.where(np.isfinite(result), result.astype(np.float64), np.nan))


class Coverage:
    """The cases that no arguments have reached yet: of ops, and for results, not to be blank."""

    def __init__(
        self, function: FuncOp, program: Program, blank: Sequence[int], of_ops: bool
    ) -> None:
        self._function, self._program = function, program
        self.blank = {i: outputs_of(function)[i] for i in blank}
        variable = variable_values(function)
        every = (inner for op in function.body.block.ops for inner in _within(op))
        ops = [op for op in every if not variable.isdisjoint(op.operands)]
        sizes = (spec_of(v).size for op in ops for v in (*op.operands, *op.results) if is_tensor(v))
        self._is_small = sum(sizes) < _SMALL
        watched = ops if of_ops else ()
        self._cases = {op: cases for op in watched if (cases := _cases_of(op, self._is_small))}
        self.unreached: dict[Operation, list[str]] = {op: [] for op in self._cases}
        """An empty list stands for all the cases of an op that has not run."""
        self._idle = set(self._cases)
        """Those of them whose result has been blank every time."""
        self._landmarks = sorted({n for op in ops if _cases_of(op, False) for n in _landmarks(op)})

    def stuck(self) -> list[int]:
        """The results that are still blank, after an op that is too for want of some case.

        Any other is constant by nature, as the softmax of one value is.
        """
        idle = self._idle.intersection(self.unreached)
        return [i for i, v in self.blank.items() if not idle.isdisjoint(cone(self._function, [v]))]

    def notes(self) -> list[str]:
        """On the ops whose meaning turns on a case that was never reached."""
        if not (ops := [op for op in self.unreached if _cases_of(op, lesser_too=False)]):
            return []
        cases = " or ".join(self.unreached[ops[0]]) or "any"
        more = f", nor all those of {plural(len(ops) - 1, 'more op')}" if len(ops) > 1 else ""
        return [
            f"no draw reached the case '{cases}' of {ops[0].name} at {location_of(ops[0])}{more}"
        ]

    def reaches_more(self, arrays: Sequence[Array]) -> bool:
        """Runs just the ops that lead to a case which is still open."""
        block, blank = self._function.body.block, list(self.blank.values())
        open_ = (op for op in block.ops if not self.unreached.keys().isdisjoint(_within(op)))
        if not (wanted := [*(result for op in open_ for result in op.results), *blank]):
            return False
        probe = _Probe({*block.ops} - {*cone(self._function, wanted)}, self.unreached, self._cases)
        try:
            with np.errstate(all="ignore"):
                probe.block(block, arrays, blank)
        except Error:  # Such as an index out of range, which extreme arguments may be.
            return False
        self.blank = {i: v for i, v in self.blank.items() if _stays_blank(probe.values[v])}
        self._idle -= probe.varied
        is_new = len(self.blank) < len(blank)
        for op, cases in probe.found.items():
            missing = self.unreached.pop(op) or list(cases)
            if left := [name for name in missing if not cases[name]]:
                self.unreached[op] = left
            is_new |= len(left) < len(missing)
        return is_new

    def draws(self, seed: int) -> Iterator[tuple[str, list[Array]]]:
        """Each set of arguments that reaches more than those before it, with its kind."""
        rounds = islice(cycle(KINDS.items()), len(KINDS) * (6 if self._is_small else 1))
        for number, (kind, change) in enumerate(rounds, 1):
            if not (self.unreached or self.blank):
                return
            random, arrays = np.random.default_rng([seed, number]), []
            usual = generate(self._program, seed=int(random.integers(2**31)))
            for x, port in zip(usual, self._program.inputs, strict=True):
                draw = Draw(x.astype(np.float64), port.distribution, self._landmarks, random)
                arrays.append(saturated(change(draw), DType.of(x.dtype)))
            if self.reaches_more(arrays):
                yield kind, arrays


class _Probe(Run):
    def __init__(
        self, skipped: set[Operation], watched: Collection[Operation], cases: dict[Operation, Cases]
    ) -> None:
        super().__init__()
        self._skipped, self._watched, self._cases = skipped, watched, cases
        self.found: dict[Operation, dict[str, bool]] = {}
        """Whether each case held anywhere, in any turn of a loop."""
        self._steps = _STEPS
        self.varied: set[Operation] = set()

    def results(self, op: Operation) -> Sequence[Any]:
        if op in self._skipped:
            return [None] * len(op.results)
        if (left := self._steps - 1) < 0:
            raise Error("these arguments keep a loop going for too long")
        self._steps = left
        results = super().results(op)
        if op in self._watched:
            self.varied.update([] if _stays_blank(results[0]) else [op])
            found = self.found.setdefault(op, {})
            operands = (self.values[value].astype(np.float64) for value in op.operands)
            for name, holds in self._cases[op](*operands).items():
                found[name] = found.get(name) or bool(np.any(holds))
        return results


def _within(op: Operation) -> Iterator[Operation]:
    yield op
    for body in functions_named_by(op):
        for inner in body.body.ops:
            yield from _within(inner)


def variable_values(function: FuncOp) -> set[SSAValue]:
    """Those that depend on the arguments."""
    ops = (inner for op in function.body.block.ops for inner in _within(op))
    return Dataflow(ops).downstream(function.args)


def _cases_of(op: Operation, lesser_too: bool) -> Cases | None:
    if not isinstance(op, Signature) or not all(spec_of(v).size for v in op.tensor_operands()):
        return None
    kind, is_float = op.meaning, bool(op.operands) and op.operand_dtype().is_float
    if kind in _ORDERINGS:
        if op.operands[0] is op.operands[1]:
            return (lambda a, _: {"a number": a == a, "NaN": a != a}) if is_float else None
        return lambda a, b: {"less": a < b, "equal": a == b, "greater": a > b}
    if isinstance(op, Extremum) and all(map(math.isfinite, _landmarks(op, finite=False))):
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
    return None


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


def _landmarks(op: Operation, finite: bool = True) -> list[float]:
    """The numbers that the op compares with."""
    assert isinstance(op, Signature)
    literals = (x for x in map(literal_of, op.tensor_operands()) if x is not None)
    return [n for n in (*_bounds(op), *map(float, literals)) if not finite or abs(n) < 1e15]
