"""What is known of a tensor of integers: constants, plus a multiple of a run-time value.

    %start : 1xi64
    %positions = broadcast(reshape(%start + [0, 1, 2]))     is      1 * %start[0] + [[0], [1], [2]]

Arithmetic is followed in i32 and i64 only, and is taken not to overflow. Whatever is not followed
is a run-time value of its own, of which at most its bounds are known.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array, DType, Shape, convert, saturated, unbroadcast
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, resized, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.dense import Elided
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, expanded, reshaped, sliced, taken_at
from tcomp.transforms.ttir.evaluation import evaluated

DEPTH = 24
"""How many ops a value is followed back through."""

MOVES = (ttir.ReshapeOp, ttir.BroadcastOp, ttir.PermuteOp, ttir.SliceStaticOp)
POINTWISE = (
    *(ttir.AddOp, ttir.SubtractOp, ttir.MultiplyOp, ttir.NegOp, ttir.MaximumOp, ttir.MinimumOp),
    *(ttir.LessThanOp, ttir.LessEqualOp, ttir.GreaterThanOp, ttir.GreaterEqualOp),
    *(ttir.EqualOp, ttir.NotEqualOp, ttir.LogicalAndOp, ttir.LogicalOrOp, ttir.LogicalNotOp),
    *(ttir.WhereOp, ttir.TypecastOp),
)
"""Those that `pointwise` can work out."""

_FAR = 2**29
"""No position is so far out, and two nearer ones can be added in i32."""
_WORDS = (DType.I32, DType.I64)

Bounds = tuple[Array, Array]


def compact(array: Array) -> Array:
    """With size 1 along each axis on which it does not change.

    >>> compact(np.array([[1, 2], [1, 2]]))
    array([[1, 2]])
    """
    array = unbroadcast(np.asarray(array))
    for axis, size in enumerate(array.shape):
        if size > 1 and (array == (first := array.take([0], axis))).all():
            array = first
    return array


def aligned(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def counting(axis: int, shape: Shape) -> Array:
    """Each element's own place along `axis`."""
    return np.arange(shape[axis]).reshape(resized((1,) * len(shape), axis, shape[axis]))


def moved(op: TensorOp, array: Array) -> Array:
    """One of `MOVES` on a compact array, which stays compact."""
    before, after = shape_of(op.operands[0]), op.spec.shape
    if isinstance(op, ttir.PermuteOp):
        return array.transpose(plain(op.permutation))
    if isinstance(op, ttir.SliceStaticOp):
        ranges = (r if size > 1 else [0] for r, size in zip(op.ranges(), array.shape, strict=True))
        return array[np.ix_(*ranges)] if array.ndim else array
    if isinstance(op, ttir.ReshapeOp):
        kept: Shape = ()  # The last axes, which the reshape leaves alone.
        while before and after and before[-1] == after[-1]:
            before, after, kept = before[:-1], after[:-1], (array.shape[len(before) - 1], *kept)
        return np.broadcast_to(array, before + kept).reshape(after + kept)
    return array


def pointwise(op: TensorOp, *operands: Array) -> Array:
    if isinstance(op, ttir.WhereOp):
        operands = (operands[0] != 0, *operands[1:])
    rounded = saturated if ttir.SATURATING in op.attributes else convert
    return rounded(evaluated(op, *operands), op.spec.dtype)


@dataclass(frozen=True, eq=False)
class Index:
    """`offsets + weights * base.flat[picks]`, in compact arrays of the tensor's rank."""

    offsets: Array
    weights: Array
    picks: Array
    base: SSAValue | None

    @staticmethod
    def of(offsets: Array, weights: Array, picks: Array, base: SSAValue | None) -> "Index":
        """In the one form that each has."""
        rank, weights = max(map(np.ndim, (offsets, weights, picks))), compact(weights)
        arrays = (offsets, weights, np.where(weights, compact(picks), 0))
        offsets, weights, picks = (aligned(compact(array), rank) for array in arrays)
        return Index(offsets, weights, picks, base if weights.any() else None)

    @staticmethod
    def known(numbers: Array) -> "Index":
        return Index.of(numbers.astype(np.int64), np.array(0), np.array(0), None)

    @property
    def shape(self) -> Shape:
        """1 along each axis on which it is the same in every run."""
        return np.broadcast_shapes(self.offsets.shape, self.weights.shape, self.picks.shape)

    def mapped(self, move: Callable[[Array], Array]) -> "Index":
        return Index.of(move(self.offsets), move(self.weights), move(self.picks), self.base)

    def __add__(self, numbers: Array | int) -> "Index":
        return Index.of(self.offsets + numbers, self.weights, self.picks, self.base)

    def __mul__(self, numbers: Array | int) -> "Index":
        return Index.of(self.offsets * numbers, self.weights * numbers, self.picks, self.base)

    def plus(self, other: "Index") -> "Index | None":
        """None if that would take two run-time values."""
        if self.base is None:
            return other + self.offsets
        if other.base and (other.base is not self.base or (other.picks != self.picks).any()):
            return None
        weights = self.weights + other.weights
        return Index.of(self.offsets + other.offsets, weights, self.picks, self.base)

    def minus(self, other: "Index") -> "Index | None":
        return self.plus(other * -1)

    @property
    def number(self) -> int | None:
        """The one that every element is, in every run."""
        return self.offsets.item() if self.base is None and self.offsets.size == 1 else None

    def equals(self, other: "Index") -> bool:
        return (difference := self.minus(other)) is not None and difference.number == 0

    def emitted(self, emit: Emitter, count: int = 1) -> SSAValue:
        """As a vector, for one that varies along one axis at most."""

        def vector(numbers: Array, dtype: DType) -> SSAValue:
            return emit(ttir.ConstantOp(convert(numbers.ravel(), dtype)))

        if self.base is None:
            return vector(np.broadcast_to(self.offsets.ravel(), count), DType.I32)
        value, picks = reshaped(emit, self.base, (spec_of(self.base).size,)), self.picks.ravel()
        taken = range(picks[0], picks[-1] + 1, max(np.diff(picks).max(initial=1), 1))
        is_slice = list(taken) == picks.tolist()
        value = sliced(emit, value, 0, taken) if is_slice else taken_at(emit, value, 0, picks)
        for kind, numbers, unit in (
            (ttir.MultiplyOp, self.weights, 1),
            (ttir.AddOp, self.offsets, 0),
        ):
            if (numbers != unit).any():
                value = signed(emit, value)
                value = emit(kind(value, vector(numbers, spec_of(value).dtype)))
        return expanded(emit, value, (count,))


def signed(emit: Emitter, integers: SSAValue) -> SSAValue:
    """In a type that holds both them and any position."""
    dtype = spec_of(integers).dtype
    return cast(emit, integers, DType.I32 if DType.I32.holds(dtype) else DType.I64)


class Indices:
    """Each answer is kept, since the layers of a model ask the same."""

    def __init__(self) -> None:
        self.constant = cache(self._constant)
        self.index = cache(self._index)
        self._limits: dict[SSAValue, Bounds] = {}

    def _constant(self, value: SSAValue, depth: int = DEPTH) -> Array | None:
        """Its elements, compact, if they follow from constants."""
        if not spec_of(value).size:
            return None
        if isinstance(op := value.owner, ttir.ConstantOp):
            return None if isinstance(op.value.data, Elided) else compact(op.value.plain())
        if not depth or not isinstance(op, (*MOVES, *POINTWISE)):
            return None
        operands = []
        for operand in op.operands:
            if (known := self.constant(operand, depth - 1)) is None:
                return None
            operands.append(known)
        return compact(moved(op, *operands) if isinstance(op, MOVES) else pointwise(op, *operands))

    def _index(self, value: SSAValue, depth: int = DEPTH) -> Index | None:
        """None unless it holds integers."""
        spec = spec_of(value)
        if spec.dtype is DType.BOOL or spec.dtype.is_float or not DType.I64.holds(spec.dtype):
            return None
        if not spec.size:
            return None
        known = self.constant(value)
        found = self._followed(value, depth) if known is None else Index.known(known)
        if found and found.offsets.min() > -_FAR and found.offsets.max() < _FAR:
            return found
        low, high = self._limits[value] = self._limits_of(value, depth)
        is_fixed, picks = (low == high) & (abs(low) < _FAR), np.arange(spec.size)
        offsets = np.where(is_fixed, low, 0).astype(np.int64)
        return Index.of(offsets, np.where(is_fixed, 0, 1), picks.reshape(spec.shape), value)

    def _all(self, values: Sequence[SSAValue], depth: int) -> list[Index]:
        """Or none at all."""
        found = [self.index(value, depth - 1) for value in values] if depth else []
        return [index for index in found if index] if all(found) else []

    def _followed(self, value: SSAValue, depth: int) -> Index | None:
        op = value.owner
        if isinstance(op, ttir.WhereOp):
            return self._chosen(op, depth)
        if not isinstance(op, (*MOVES, *POINTWISE, ttir.ConcatOp)):
            return None
        is_word = op.spec.dtype in _WORDS
        match op, self._all(op.operands, depth):
            case ttir.ConcatOp(), [_, *_] as parts:
                return _joined(op, parts)
            case ttir.TypecastOp(), [x] if op.spec.dtype.holds(spec_of(op.input).dtype):
                return x
            case _, [x] if isinstance(op, MOVES):
                return x.mapped(lambda array: moved(op, array))
            case ttir.AddOp(), [a, b] if is_word:
                return a.plus(b)
            case ttir.SubtractOp(), [a, b] if is_word:
                return a.minus(b)
            case ttir.NegOp(), [x] if is_word:
                return x * -1
        return None

    def _chosen(self, op: ttir.WhereOp, depth: int) -> Index | None:
        """Where bounds settle the condition, as they may whether an index is negative."""
        if not depth or (margin := self.margin(op.first, depth - 1)) is None:
            return None
        low, high = self.bounds(margin)
        chosen = [op.second] if low.min() >= 0 else [op.third] if high.max() < 0 else []
        return next(
            (x.mapped(lambda a: aligned(a, op.spec.rank)) for x in self._all(chosen, depth)), None
        )

    def margin(self, value: SSAValue, depth: int = DEPTH) -> Index | None:
        """For a comparison of integers, what is at least 0 exactly where it holds."""
        op = value.owner
        if not isinstance(op, _ORDERS) or not (sides := self._all(op.operands, depth)):
            return None
        less, more = sides if isinstance(op, ttir.LessThanOp | ttir.LessEqualOp) else sides[::-1]
        gap = more.minus(less)
        return gap + -1 if gap and isinstance(op, ttir.LessThanOp | ttir.GreaterThanOp) else gap

    def bounds(self, index: Index) -> Bounds:
        """The least and the greatest that each element can be, as floats."""
        if index.base is None:
            return index.offsets, index.offsets
        shape = shape_of(index.base)
        limits = (np.broadcast_to(x, shape).flat[index.picks] for x in self._limits[index.base])
        a, b = (index.offsets + index.weights * limit for limit in limits)
        return np.minimum(a, b), np.maximum(a, b)

    def is_within(self, index: Index, count: int) -> bool:
        low, high = self.bounds(index)
        return bool(low.min() >= 0 and high.max() < count)

    def _limits_of(self, value: SSAValue, depth: int) -> Bounds:
        op, limits = value.owner, np.iinfo(spec_of(value).dtype.numpy)
        if isinstance(op, _MONOTONIC) and (operands := self._all(op.operands, depth)):
            ends = zip(*map(self.bounds, operands), strict=True)
            low, high = (evaluated(op, *(x.astype(float) for x in end)) for end in ends)
            return low, high
        if isinstance(op, ttir.ClampScalarOp):
            least, most = map(float, op.bounds())
            return np.array(min(least, most)), np.array(most)
        return np.array(float(limits.min)), np.array(float(limits.max))


_ORDERS = (ttir.LessThanOp, ttir.LessEqualOp, ttir.GreaterThanOp, ttir.GreaterEqualOp)
_MONOTONIC = (ttir.MaximumOp, ttir.MinimumOp, ttir.ClampTensorOp)


def _joined(op: ttir.ConcatOp, parts: Sequence[Index]) -> Index | None:
    if len(bases := {part.base for part in parts if part.base}) > 1:
        return None
    fields = zip(*((part.offsets, part.weights, part.picks) for part in parts), strict=True)
    shapes = list(map(shape_of, op.operands))
    offsets, weights, picks = (evaluated(op, *map(np.broadcast_to, x, shapes)) for x in fields)
    return Index.of(offsets, weights, picks, next(iter(bases), None))
