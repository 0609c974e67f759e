"""Which ops bf16 cannot carry, found by data flow.

With 8 bits, bf16 holds a weight or an activation well enough, but not position 1001, an angle of
2000 radians, a total that grows by small steps, or `1 - 1e-4`. So an op stays in f32 if it

- leads to an integer, an index or an angle;
- follows from an integer, a running sum, or a number whose meaning bf16 loses; or
- updates what a loop carries, or computes a state's next value from its last.

Both directions end at a matmul, a convolution or attention. Forward they also end where an
activation is mixed in, which is no better than bf16 already:

    f32:  cos(f32(%positions) * %frequencies)         bf16:  matmul(%x, %w) * bf16(%cos)
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, convert
from tcomp.dialects import bfp, host, ttir
from tcomp.dialects.ops.attention import Attending
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import Precision, Signature
from tcomp.dialects.ops.contraction import Contraction
from tcomp.dialects.ops.convolution import Convolution
from tcomp.dialects.ops.creation import Constant
from tcomp.dialects.ops.elementwise import BinaryPredicate, Bitcast, ClampScalar, Typecast, Where
from tcomp.dialects.ops.indexing import Embedding, Scatter
from tcomp.dialects.ops.movement import Movement, Pad
from tcomp.dialects.ops.normalization import GroupNorm, Softmax
from tcomp.dialects.ops.pooling import Upsample
from tcomp.dialects.ops.reduction import ArgMax, Scan
from tcomp.dialects.ops.sharding import ShardedConstant
from tcomp.dialects.ops.sorting import Ranking
from tcomp.ir.attributes import plain
from tcomp.ir.functions import functions_named_by, return_of
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor, spec_of
from tcomp.transforms.ttir.dataflow import Dataflow, Through
from tcomp.transforms.ttir.fold_literals import literal_of

_ANGULAR = (ttir.SinOp, ttir.CosOp, ttir.TanOp)
_STEPPED = (ttir.FloorOp, ttir.CeilOp, ttir.TruncOp, ttir.FracOp, ttir.RemainderOp)
_ONLY_IN_BF16 = (Embedding, GroupNorm, Ranking, Upsample, ttir.Pooling)
"""On a Tenstorrent device. In f32 they cost a trip to the host."""
_MASKING = (ttir.AddOp, ttir.SubtractOp, ttir.MultiplyOp, ttir.DivOp, Typecast)

Values = set[SSAValue]


class MixedPrecision:
    """For all the functions of a module, with loops and branches followed into their bodies."""

    def __init__(self, functions: Sequence[FuncOp], kept: Collection[Operation] = ()) -> None:
        self._ops = [op for function in functions for op in function.body.block.ops]
        self._flow = Dataflow(self._ops, _is_float)
        self._matmuls = set(filter(_is_matmul, self._ops))
        self._matmuls -= self._of_positions()
        self._activations = self._flow.downstream(_results(self._matmuls))
        self._scores = self._before_softmax()

        sensitive = {op for op in self._ops if self._needs_exact(op)}
        leading = self._leading_to(sensitive)
        following = self._following(_results(filter(self._starts, self._ops)), leading)
        carried = [value for op in self._ops for value in self._carried(op)]
        carried += (value for function in functions for value in self._accumulated(function))
        self.wide: set[object] = {*sensitive, *(value.owner for value in (*following, *carried))}
        """The ops that stay in f32."""
        compares = (op for op in self._ops if isinstance(op, BinaryPredicate))
        self.wide.update(op for op in compares if not following.isdisjoint(op.operands))
        self.wide.update(value.owner for value in self._leading_to(self.wide))
        self.wide.update(kept, (value.owner for value in self._moved_to(kept)))
        self.wide.update(op for op in self._ops if has_finer_attributes(op))

        huge = (v for op in self._ops if op in self.wide for v in op.operands if _is_huge(v))
        self.masks = self._scores | self._flow.downstream(huge, self.wide.__contains__)
        """The values that may hold f32's lowest, which a plain cast to bf16 would make infinite."""

    def _is_light(self, op: object) -> bool:
        return op not in self._matmuls

    def _of_positions(self) -> set[Operation]:
        """The matmuls that turn integers into angles, as a rotary embedding in two axes does."""
        taken = (op.operands[0] for op in self._ops if _means(op, _ANGULAR))
        angles = self._flow.upstream(taken, self._is_light)
        counts = _results(filter(_counts, self._ops))
        positions = self._flow.downstream(counts, self._is_light)
        positions -= self._flow.downstream(_results(self._matmuls))
        return {
            op for op in self._matmuls if op.results[0] in angles and positions & {*op.operands}
        }

    def _before_softmax(self) -> Values:
        """Scores and their masks. All that a mask means there is "far below the others"."""

        def masks(op: object) -> bool:
            return _means(op, _MASKING) or getattr(op, "PRECISION", None) is not Precision.ROUNDS

        scores = [op.operands[0] for op in self._ops if _means(op, (Softmax, ttir.ExpOp))]
        scores += [v for op in self._ops if isinstance(op, Attending) for v in op.operands[3:]]
        return self._flow.upstream(_floats(scores), masks)

    def _starts(self, op: Operation) -> bool:
        """Whether its result needs more than bf16's digits, whatever its operands are."""
        if op in self._matmuls or not op.results:
            return False
        if isinstance(op, Scan | host.ReduceWindowOp) or _means(op, _STEPPED):
            return True
        if _counts(op):
            return self._activations.isdisjoint(op.operands)
        return op.results[0] not in self._scores and _loses_a_number(op)

    def _following(self, starts: Iterable[SSAValue], exact: Values) -> Values:
        """Activations end it, but for those that are `exact` for another reason."""
        rough = self._activations - exact
        found = set(pending := list(starts))
        while pending:
            for value in self._flow.users[pending.pop()]:
                mixes = any(v in rough and v not in found for v in self._flow.sources[value])
                ends = value in self._activations and isinstance(value.owner, _ONLY_IN_BF16)
                if value not in found and self._is_light(value.owner) and not (ends or mixes):
                    found.add(value)
                    pending.append(value)
        return found

    def _carried(self, loop: Operation) -> Iterator[SSAValue]:
        """The values between what a loop carries and its next value, if no matmul is."""
        if not isinstance(loop, host.WhileOp):
            return
        body = functions_named_by(loop, "body")[0]

        def inside(op: object) -> bool:
            return op is not body.body.block and self._is_light(op)

        for before, after in zip(body.args, return_of(body).operands, strict=False):
            yield from self._flow.downstream([before], inside) & self._flow.upstream(
                [after], inside
            )

    def _accumulated(self, function: FuncOp) -> Iterator[SSAValue]:
        """The same for state, unless it is only moved, as a cache is, and so rounded once."""
        returned = return_of(function).operands
        for state in states(function):
            made = self._flow.downstream([state.argument], self._is_light)
            between = {value.owner for value in made}
            if (following := returned[state.result]) in made:
                path = made & self._flow.upstream([following], between.__contains__)
                yield from path if any(_computes(value.owner) for value in path) else ()

    def _needs_exact(self, op: Operation) -> bool:
        """Whether an error in an operand's ninth bit changes the result by a step or more."""
        if isinstance(op, BinaryPredicate | ArgMax | Ranking):
            return self._activations.isdisjoint(op.operands)
        if isinstance(op, Typecast):
            return not op.spec.dtype.is_float and op.spec.dtype is not DType.BOOL
        if op.dialect_name() == "host":
            return isinstance(op, host.HasFormulas | host.BitcastOp | host.AssertOp)
        return _means(op, (*_ANGULAR, *_STEPPED, Bitcast, bfp.RoundOp))

    def _leading_to(self, wide: Collection[object]) -> Values:
        """What the ops in `wide` take, and float indices, and all that those are made from."""
        exact: list[SSAValue] = []
        rough: list[SSAValue] = []
        for op in self._ops:
            exact += _floats(_indices(op))
            if op not in wide:
                continue
            operands = _floats(op.operands)
            if self._needs_exact(op) or _loses_a_number(op):
                (exact if self._activations.isdisjoint(operands) else rough).extend(operands)
            else:
                rough += [value for value in operands if value not in self._activations]

        def cheap(op: object) -> bool:
            return self._is_light(op) and not isinstance(op, _ONLY_IN_BF16)

        return self._made_by(exact, self._is_light) | self._made_by(rough, cheap)

    def _made_by(self, values: Iterable[SSAValue], through: Through) -> Values:
        return {value for value in self._flow.upstream(values, through) if through(value.owner)}

    def _moved_to(self, kept: Collection[Operation]) -> Values:
        """A weight's transpose must not round what the op that takes it is to keep."""
        operands = _floats(value for op in kept for value in op.operands)
        return self._made_by(operands, lambda op: isinstance(op, Movement | Typecast))


def has_finer_attributes(op: Operation) -> bool:
    """Whether bf16 would round a number that the op holds as an attribute."""
    return any(convert(number, DType.BF16) != number for number in _attributes(op))


def _attributes(op: Operation) -> list[float]:
    if not isinstance(op, ClampScalar | Pad) or not op.spec.dtype.is_float:
        return []
    numbers = op.bounds() if isinstance(op, ClampScalar) else [plain(op.value)]
    return [float(number) for number in numbers if math.isfinite(number)]


def _is_float(value: SSAValue) -> bool:
    return is_tensor(value) and spec_of(value).dtype.is_float


def _floats(values: Iterable[SSAValue]) -> list[SSAValue]:
    return list(filter(_is_float, values))


def _results(ops: Iterable[Operation]) -> list[SSAValue]:
    return _floats(result for op in ops for result in op.results)


def _means(op: object, kinds: tuple[type, ...]) -> bool:
    return isinstance(op, Signature) and issubclass(op.meaning, kinds)


def _computes(op: object) -> bool:
    if isinstance(op, Scatter):
        return op.scatter_reduce_type.data is not Combiner.REPLACE
    return isinstance(op, Signature) and op.PRECISION is Precision.ROUNDS


def _is_matmul(op: Operation) -> bool:
    """An outer product is none: it sums nothing, and is how some models spell a multiplication."""
    if isinstance(op, Contraction | ttir.DotGeneralOp):
        return op.depth() != 1
    return isinstance(op, Attending | Convolution | ttir.SpatialConvolution)


def _indices(op: Operation) -> list[SSAValue]:
    if not isinstance(op, Signature) or isinstance(op, Where | Attending):
        return []
    return [value for i, value in enumerate(op.operands) if not op.is_data(i)]


def _counts(op: Operation) -> bool:
    """Whether it gives floats that stand for integers, which may be more than bf16 counts to."""
    if isinstance(op, Constant | ShardedConstant):
        values = op.value.data.stored
        if not op.spec.dtype.is_float or op.value.data.is_splat or not values.size:
            return False
        whole = all((part == np.rint(part)).all() for part in (values.flat[:64], values))
        return whole and bool((convert(values, DType.BF16) != values).any())
    if isinstance(op, Bitcast | host.BitcastOp | ttir.ArangeOp | ttir.GetDimensionSizeOp):
        return True
    if not isinstance(op, Signature | host.MapOp):
        return False
    data = (v for v in op.operands if is_tensor(v) and v not in _indices(op))
    return any(not (t := spec_of(v).dtype).is_float and not DType.BF16.holds(t) for v in data)


def _is_huge(value: SSAValue) -> bool:
    if not isinstance(op := value.owner, Constant | ShardedConstant):
        return (number := literal_of(value)) is not None and _overflows(number)
    return _overflows(op.value.data.stored)


def _overflows(values: np.typing.ArrayLike) -> bool:
    return bool((np.isinf(convert(values, DType.BF16)) & np.isfinite(values)).any())


def _loses_a_number(op: Operation) -> bool:
    """Whether rounding a literal changes what it means to the op.

    What counts of a factor is how far it is from 1, and of any other number, from the next integer.
    """
    if not isinstance(op, Signature) or _is_matmul(op) or isinstance(op, Typecast):
        return False
    literals = (x for x in map(literal_of, _floats(op.operands)) if x is not None)
    for number in (*_attributes(op), *filter(math.isfinite, map(float, literals))):
        landmark = 1 if _means(op, (ttir.MultiplyOp, ttir.DivOp)) else abs(round(number))
        error = abs(float(convert(number, DType.BF16)) - number)
        if len(op.operands) + len(_attributes(op)) > 1 and error > abs(abs(number) - landmark) / 16:
            return True
    return False
