"""Running two programs with no rounding, though one's constants may be the other's, rounded.

A constant that is the source's own in a narrower type is read as the source's. But a compiler also
folds `x / 3` into `x * 0.333984`, and fuses away the `0.166992` of a hard sigmoid. Such a constant,
which only one side has, may be off by half a step of its type. All others are exact.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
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
from tcomp.core.blockfloat import FORMATS
from tcomp.core.dtypes import Array, DType, Shape, convert
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ops.creation import Constant, Full
from tcomp.dialects.ops.sharding import ShardedConstant
from tcomp.dialects.ttcore.placed import has_layout, placement_of

_CONSTANTS = (Constant, Full, ShardedConstant)
_NUDGE = 1 / 4
"""Of a step. A comparison allows three times what its samples show, which covers half a step."""
_MOST = 3 / 4
"""If so many elements of a weight are the source's, it is that weight, and the others are wrong."""

Extremes = tuple[float, float]
"""The least magnitude but 0 and the greatest, which tell a constant in any layout and padding."""


@dataclass(frozen=True)
class Unrounded(Arithmetic):
    """Integers still wrap as their types say: one that overflows is another number."""

    sources: Mapping[Operation, Array] = field(default_factory=dict)
    """For a weight that is stored rounded, what it was rounded from."""
    nudged: Sequence[Operation] = ()
    turn: int = 0
    """Which way those move. Turns `2n` and `2n + 1` are opposites."""

    @staticmethod
    def of(compiled: FuncOp, original: FuncOp) -> "Unrounded":
        ops = [op for function in (compiled, original) for op in with_bodies(function.body.ops)]
        known = dict(chain(_narrowed_literals(compiled, original), ideals(ops)))
        sources = dict(_narrowed_weights(compiled, original))
        return Unrounded(FLOATS, ideals=known, lossless=True, sources=sources)

    def _integers(self, dtype: DType) -> DType:
        return dtype

    def evaluate(self, op: TensorOp, rule: Rule, operands: Operands) -> Array:
        value = self.sources[op] if op in self.sources else super().evaluate(op, rule, operands)
        if op not in self.nudged:
            return value
        random, stored = np.random.default_rng([self.turn // 2, self.nudged.index(op)]), _stored(op)
        stored = value if isinstance(op, ShardedConstant) else stored
        signs = random.choice([-1.0, 1.0], stored.shape) * (-1) ** self.turn
        return np.asarray(value + _NUDGE * signs * _steps(op, stored))

    def variants(self, loose: Sequence[Operation]) -> Iterator["Unrounded"]:
        """Others that are as right, as each rounds the `loose` constants another way."""
        for turn, each in enumerate(noisy(self, NOISE)):
            yield replace(self, noise=each.noise, nudged=loose, turn=turn)

    def loose_constants(self, function: FuncOp, other: FuncOp) -> Sequence[Operation]:
        """Those of `function` that may have been rounded from what `other` has in their place."""
        known = _numbers(other) | {(abs(number),) * 2 for number in self.ideals}
        known |= set(map(_extremes, self.sources.values()))
        ends = {op: _extremes(_stored(op)) for op in _constants(function) if op not in self.sources}
        return [op for op in ends if not (ends[op] in known or all(map(_is_round, ends[op])))]


def _constants(function: FuncOp) -> list[TensorOp]:
    ops = (op for op in with_bodies(function.body.ops) if isinstance(op, _CONSTANTS))
    return [op for op in ops if op.spec.dtype.is_float and op.spec.size]


def _stored(op: TensorOp) -> Array:
    """With one element along an axis on which it repeats."""
    assert isinstance(op, _CONSTANTS)
    return op.element() if isinstance(op, Full) else op.value.data.stored


def _steps(op: TensorOp, values: Array) -> Array:
    """Those of its type. A block float's follow the largest in a block, wherever the blocks lie."""
    sizes = np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)
    if has_layout(op.result) and (packing := placement_of(op.result).packing):
        return np.asarray(sizes.max() * 2.0 ** (2 - FORMATS[packing]))
    return np.asarray(sizes * op.spec.dtype.epsilon)


def _extremes(values: Array) -> Extremes:
    sizes = np.abs(values)
    most = sizes.max()
    return float(sizes.min(where=sizes != 0, initial=most)), float(most)


def _numbers(function: FuncOp) -> set[Extremes]:
    """Its constants, and attributes such as a norm's epsilon."""
    attributes = (a for op in with_bodies(function.body.ops) for a in op.properties.values())
    floats = ((abs(a.value.data),) * 2 for a in attributes if isinstance(a, FloatAttr))
    return {*(_extremes(_stored(op)) for op in _constants(function)), *floats}


def _narrowed_literals(compiled: FuncOp, original: FuncOp) -> Iterator[tuple[float, float]]:
    """Each literal of `compiled` that just one of the source's rounds to, with that one."""
    numbers = np.array([least for least, most in _numbers(original) if least == most])
    for op in _constants(compiled):
        if _stored(op).size == 1 and not _is_round(literal := float(_stored(op).item())):
            sources = numbers[convert(numbers, op.spec.dtype) == abs(literal)]
            if len(sources) == 1:
                yield literal, math.copysign(sources[0], literal)


def _narrowed_weights(compiled: FuncOp, original: FuncOp) -> Iterator[tuple[Operation, Array]]:
    theirs = defaultdict[Shape, list[Array]](list)
    for weight in (x for op in _constants(original) if (x := _stored(op)).size > 1):
        for source in (weight, weight.T) if weight.ndim == 2 else (weight,):
            theirs[source.shape].append(source)
    for op in (op for op in _constants(compiled) if not isinstance(op, ShardedConstant)):
        candidates = theirs[(held := _stored(op)).shape]
        if candidates and not any(np.array_equal(held, source) for source in candidates):
            source = min(candidates, key=partial(_distance, held))
            if (agrees := _rounds_to(source, op)).mean() > _MOST:
                restored = np.where(agrees, source.astype(float), held.astype(float))
                yield op, np.broadcast_to(restored, op.spec.shape)


def _distance(a: Array, b: Array) -> float:
    """Between their first elements, which are enough to tell one weight from another."""
    return float(np.nansum(np.abs(a.flat[:256].astype(float) - b.flat[:256].astype(float))))


def _rounds_to(source: Array, op: TensorOp) -> Array:
    held, wide = _stored(op).astype(np.float64), source.astype(np.float64)
    return np.asarray(np.abs(held - wide) <= _steps(op, wide))


def _is_round(number: float) -> bool:
    """Whether it is far likelier to be exact than to have been rounded: it has three bits or fewer.

    >>> _is_round(0.125), _is_round(6.0), _is_round(math.inf), _is_round(0.333984375)
    (True, True, True, False)
    """
    return not math.isfinite(number) or (8 * math.frexp(number)[0]).is_integer()
