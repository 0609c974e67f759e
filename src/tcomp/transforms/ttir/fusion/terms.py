"""The matcher: reading a pattern off the IR, whatever its spelling.

A `Term` is a value as the root of a pattern sees it, past reshapes, broadcasts and exact casts. Two
terms are equal if they give the same number at every position of the root. `Product` and
`Polynomial` then forget the order and the grouping of the arithmetic.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, Shape, promote
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.movement import Repeat
from tcomp.dialects.ops.reduction import Reduction
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import cast, reshaped
from tcomp.transforms.ttir.broadcasts import Broadcast, broadcast_of, within
from tcomp.transforms.ttir.evaluation import splat_element

_DEPTH = 4
"""How far a pattern is followed from its root, so that a long chain is not walked at each link."""


def splat_of(value: SSAValue) -> float | None:
    """The number that fills a constant."""
    return None if (element := splat_element(value)) is None else float(element)


@dataclass(slots=True, unsafe_hash=True)  # Never changed, but a frozen one is slow to make.
class Term:
    value: SSAValue
    broadcast: Broadcast
    precision: DType = field(compare=False)
    """The root's type. A cast to one at least as fine is only a rounding on the way."""
    shared: bool = field(compare=False, default=False)
    """Whether the value has other uses than the one by which it was reached."""

    @staticmethod
    def root(op: TensorOp) -> "Term":
        shape, dtype = op.spec
        return Term(op.result, broadcast_of(shape, shape), dtype)

    def sees(self, value: SSAValue) -> "Term":
        """Any value, as the root of a pattern of its own that has the same precision."""
        return self._past_views(value, broadcast_of(shape_of(value), shape_of(value)), False)

    def _past_views(
        self, value: SSAValue, broadcast: Broadcast, shared: bool, roundings: bool = False
    ) -> "Term":
        while True:
            op = value.owner
            shared = shared or not (value is self.value or value.has_one_use())
            if isinstance(op, Repeat) and op.is_broadcast:
                if (
                    wider := within(broadcast, broadcast_of(shape_of(op.input), op.spec.shape))
                ) is None:
                    break
                broadcast = wider
            elif isinstance(op, ttir.TypecastOp):
                if not (_is_exact(op) or (roundings and _only_rounds(op, self.precision))):
                    break
            elif not isinstance(op, ttir.ReshapeOp):
                break
            value = op.input
        return Term(value, broadcast, self.precision, shared)

    @property
    def unrounded(self) -> "Term":
        if not isinstance(self.value.owner, ttir.TypecastOp):
            return self
        return self._past_views(self.value, self.broadcast, self.shared, roundings=True)

    @property
    def op(self) -> object:
        """What computes this, but for roundings."""
        return self.unrounded.value.owner

    @property
    def number(self) -> float | None:
        return splat_of(self.value)

    @property
    def dtype(self) -> DType:
        return spec_of(self.value).dtype

    def operands(self, kind: type[Elementwise]) -> list["Term"]:
        """None at all, unless an op of this kind computes the term."""
        made = self.unrounded
        if not isinstance(op := made.value.owner, kind):
            return []
        terms, shape = [], shape_of(made.value)
        for operand in op.operands:
            if (
                broadcast := within(made.broadcast, broadcast_of(shape_of(operand), shape))
            ) is None:
                return []
            terms.append(self._past_views(operand, broadcast, False))
        return terms

    def operand(self, kind: type[Elementwise]) -> "Term | None":
        return next(iter(self.operands(kind)), None)

    def either_way(self, kind: type[Elementwise]) -> Iterator[tuple["Term", "Term"]]:
        """The operands of an op that commutes, in both orders."""
        if operands := self.operands(kind):
            yield operands[0], operands[1]
            yield operands[1], operands[0]

    def reduced(self, kind: type[Reduction]) -> "Term | None":
        """The term that such an op reduces, if the results are broadcast back along its axis."""
        made = self.unrounded
        if not isinstance(op := made.value.owner, kind):
            return None
        shape, axes = shape_of(op.input), op.axes()
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        return self.sees(op.input) if made.broadcast == broadcast_of(kept, shape) else None

    def is_near(self, number: float, target: float, roundings: int = 1) -> bool:
        """Whether `number` can be `target`, rounded so often to the root's type."""
        if DType.BF16.has_digits_for(target):
            return number == target
        return abs(number - target) <= abs(target) * roundings * self.precision.epsilon / 2

    def shaped(self, emit: Emitter, shape: Shape, dtype: DType) -> SSAValue:
        """The term's own elements, with none repeated."""
        return cast(emit, reshaped(emit, self.value, shape), dtype)


def _is_exact(op: ttir.TypecastOp) -> bool:
    """Integers are left out: their arithmetic is not that of the floats they become."""
    source = spec_of(op.input).dtype
    return (source.is_float or source is DType.BOOL) and op.spec.dtype.holds(source)


def _only_rounds(op: ttir.TypecastOp, precision: DType) -> bool:
    """A fused op works in f32 at least, but no more than that."""
    source, target = spec_of(op.input).dtype, op.spec.dtype
    return source.is_float and DType.F32.holds(source) and target.holds(precision)


class Product(NamedTuple):
    """`coefficient * above[0] * above[1] ... / below[0] ...`, with nothing cancelled."""

    coefficient: float
    above: tuple[Term, ...] = ()
    below: tuple[Term, ...] = ()

    def times(self, other: "Product") -> "Product":
        coefficient = self.coefficient * other.coefficient
        return Product(coefficient, self.above + other.above, self.below + other.below)

    def inverse(self) -> "Product":
        return Product(1 / self.coefficient, self.below, self.above)

    @property
    def only(self) -> Term | None:
        """The term that this is a multiple of."""
        return self.above[0] if len(self.above) == 1 and not self.below else None


def is_moderate(number: float) -> bool:
    """Whether two such numbers can be multiplied in f32 and give neither zero nor an infinity."""
    return 1e-18 < abs(number) < 1e18


def product(term: Term, depth: int = _DEPTH) -> Product:
    """Factors that have other uses stay whole."""
    if (number := term.number) is not None and is_moderate(number):
        return Product(number)
    if depth == _DEPTH or (depth and not term.unrounded.shared):
        kind = type(term.op)
        operands = (
            term.operands(kind) if kind in _PRODUCTS and issubclass(kind, Elementwise) else []
        )
        if kind is ttir.PowOp and operands and (power := operands[1].number) in (2, 3):
            return Product(1, (operands[0],) * int(power or 0))
        if kind is not ttir.PowOp and operands:
            *others, last = (product(operand, depth - 1) for operand in operands)
            last = last.inverse() if kind in (ttir.DivOp, ttir.ReciprocalOp) else last
            return (others[0] if others else Product(-1 if kind is ttir.NegOp else 1)).times(last)
    return Product(1, (term,))


_PRODUCTS = (ttir.MultiplyOp, ttir.DivOp, ttir.ReciprocalOp, ttir.NegOp, ttir.PowOp)


def differences(term: Term) -> Iterator[tuple[Term, Product]]:
    """Each way to read the term as `a - b`."""
    if operands := term.operands(ttir.SubtractOp):
        yield operands[0], product(operands[1])
    for a, b in term.either_way(ttir.AddOp):
        yield a, Product(-1).times(product(b))


Polynomial = dict[int, float]
"""Coefficients by degree."""


def polynomial(term: Term, variable: Term, depth: int = _DEPTH) -> Polynomial | None:
    """None also where like powers would be added, since infinities of theirs might cancel."""
    if term == variable:
        return {1: 1}
    if not depth:
        return None
    for kind, sign in ((ttir.AddOp, 1), (ttir.SubtractOp, -1)):
        if operands := term.operands(kind):
            a, b = (polynomial(operand, variable, depth - 1) for operand in operands)
            if a is None or b is None or a.keys() & b.keys():
                return None
            return a | {degree: sign * factor for degree, factor in b.items()}
    coefficient, above, below = product(term)
    others = [factor for factor in above if factor != variable]
    if below or len(others) > 1 or term in others:
        return None
    rest = polynomial(others[0], variable, depth - 1) if others else {0: 1.0}
    shift = len(above) - len(others)
    return rest and {degree + shift: coefficient * factor for degree, factor in rest.items()}


def owns_pattern(root: TensorOp, leaves: Iterable[Term | None]) -> bool:
    """Whether nothing else needs the work between `root` and the leaves of its pattern.

    In `%e / sum(%e)` the division owns `%e`. If `%e` is also returned, it does not, and a fused
    softmax would compute it a second time.
    """
    ends, frame = {leaf.value for leaf in leaves if leaf}, Term.root(root)
    inside: set[Operation] = {root}
    pending = list(root.operands)
    while pending:
        value = pending.pop()
        if value in ends or value.owner in inside or splat_of(value) is not None:
            continue
        if frame.sees(value).value not in ends:
            assert isinstance(value.owner, Operation), "the pattern has a leaf that was not named"
            inside.add(value.owner)
            pending.extend(value.owner.operands)
    uses = (use for op in inside - {root} for use in op.results[0].uses)
    return all(use.operation in inside for use in uses)


def working_dtype(root: TensorOp, *leaves: Term | None) -> DType:
    return promote(root.spec.dtype, *(leaf.dtype for leaf in leaves if leaf))


def as_result(emit: Emitter, root: TensorOp, fused: Operation) -> SSAValue:
    """Emit `fused`, and give its result the type of `root`."""
    return reshaped(emit, cast(emit, emit(fused), root.spec.dtype), root.spec.shape)
