"""Running two programs with no rounding, though one's constants may be the other's, rounded.

A compiler folds `x / 3` into `x * 0.333984`, and fuses away the `0.166992` of a hard sigmoid. Such
a constant, which only one side has, may be off by half a step of its type. All others are exact.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from xdsl.dialects.builtin import FloatAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.checker.compare.calibrate import noisy
from tcomp.checker.equivalence import NOISE, ideals
from tcomp.checker.reference.arithmetic import FLOATS, Arithmetic, Operands
from tcomp.checker.reference.rule import Rule
from tcomp.checker.slicing import with_bodies
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.creation import Constant, Full

_NUDGE = 1 / 4
"""Of a step. A comparison allows three times what its samples show, which covers half a step."""

Extremes = tuple[float, float]
"""The least and the greatest magnitude in a constant, by which it is known in any layout."""


@dataclass(frozen=True)
class Unrounded(Arithmetic):
    """Integers still wrap as their types say: one that overflows is another number."""

    nudges: Mapping[Operation, float] = field(default_factory=dict)
    """By what share of itself each of these constants moves."""

    @staticmethod
    def of(compiled: FuncOp, original: FuncOp) -> "Unrounded":
        ops = [op for function in (compiled, original) for op in with_bodies(function.body.ops)]
        known = dict(chain(_narrowed(compiled, original), ideals(ops)))
        return Unrounded(FLOATS, ideals=known, lossless=True)

    def _integers(self, dtype: DType) -> DType:
        return dtype

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        value = super().evaluate(op, rule, operands)
        return np.asarray(value * np.float64(1 + self.nudges[op])) if op in self.nudges else value

    def variants(self, loose: list[TensorOp]) -> Iterator["Unrounded"]:
        """Others that are as right, in pairs that move each of the `loose` constants both ways."""
        for number, each in enumerate(noisy(self, NOISE)):
            signs = np.random.default_rng(number // 2).choice([-1, 1], len(loose)) * (-1) ** number
            steps = [op.spec.dtype.epsilon for op in loose]
            nudges = dict[Operation, float](
                zip(loose, _NUDGE * signs * np.array(steps), strict=True)
            )
            yield replace(self, noise=each.noise, nudges=nudges)

    def loose_constants(self, function: FuncOp, other: FuncOp) -> list[TensorOp]:
        """Those of `function` that may have been rounded from what `other` has in their place."""
        known = _constants(other) | {(abs(number),) * 2 for number in self.ideals}
        return [
            op
            for op in with_bodies(function.body.ops)
            if isinstance(op, TensorOp)
            and (extremes := _extremes(op))
            and extremes not in known
            and not all(map(_is_round, extremes))
        ]


def _constants(function: FuncOp) -> set[Extremes]:
    """With attributes, such as a norm's epsilon."""
    ops = list(with_bodies(function.body.ops))
    floats = (a for op in ops for a in op.properties.values() if isinstance(a, FloatAttr))
    return {*filter(None, map(_extremes, ops)), *((abs(a.value.data),) * 2 for a in floats)}


def _narrowed(compiled: FuncOp, original: FuncOp) -> Iterator[tuple[float, float]]:
    """Each literal of `compiled` that just one of the source's rounds to, with that one."""
    numbers = np.array([least for least, most in _constants(original) if least == most])
    for op in with_bodies(compiled.body.ops):
        if isinstance(op, Full) and op.spec.dtype.is_float:
            literal = float(op.element())
            sources = numbers[convert(numbers, op.spec.dtype) == abs(literal)]
            if len(sources) == 1 and not _is_round(literal):
                yield literal, math.copysign(sources[0], literal)


def _extremes(op: Operation) -> Extremes | None:
    if not (isinstance(op, Constant | Full) and op.spec.dtype.is_float and op.spec.size):
        return None
    sizes = np.abs(op.element() if isinstance(op, Full) else op.value.data.stored)
    return float(sizes.min()), float(sizes.max())


def _is_round(number: float) -> bool:
    """Whether it is far likelier to be exact than to have been rounded: it has three bits or fewer.

    >>> _is_round(0.125), _is_round(6.0), _is_round(math.inf), _is_round(0.333984375)
    (True, True, True, False)
    """
    return not math.isfinite(number) or (8 * math.frexp(number)[0]).is_integer()
