"""Indices as sums of multiples of other indices, which is all that an offset needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeGuard

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from tcomp.core.dtypes import ceil_div
from tcomp.core.errors import Error
from tcomp.dialects import buffers, linalg
from tcomp.dialects.buffers.indices import Index, constant_of
from tcomp.dialects.buffers.loops import ranges_of
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import is_index


class _Merged(Mapping[SSAValue, int]):
    """The terms of a sum, collected when they are first read."""

    def __init__(self, parts: Sequence[Mapping[SSAValue, int]]) -> None:
        self._parts = parts

    @cached_property
    def _terms(self) -> dict[SSAValue, int]:
        terms, pending = defaultdict[SSAValue, int](int), list(self._parts[::-1])
        while pending:
            if isinstance(part := pending.pop(), _Merged):
                pending += part._parts[::-1]
                continue
            for value, factor in part.items():
                terms[value] += factor
        self._parts = [found := {value: factor for value, factor in terms.items() if factor}]
        return found

    def __getitem__(self, value: SSAValue) -> int:
        return self._terms[value]

    def __iter__(self) -> Iterator[SSAValue]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)


@dataclass(frozen=True)
class Linear:
    """`constant + sum(value * factor for value, factor in terms.items())`."""

    constant: int = 0
    terms: Mapping[SSAValue, int] = field(default_factory=dict)

    @staticmethod
    def of(index: Index) -> "Linear":
        return Linear(index) if isinstance(index, int) else Linear(0, {index: 1})

    @staticmethod
    def sum(*parts: "Linear") -> "Linear":
        """It copies no terms, so that a chain which adds one at each step takes linear time."""
        terms = [part.terms for part in parts if isinstance(part.terms, _Merged) or part.terms]
        constant = sum(part.constant for part in parts)
        return Linear(constant, _Merged(terms)) if len(terms) > 1 else Linear(constant, *terms)

    def __add__(self, other: "Linear") -> "Linear":
        """With its terms collected: `x + x`, taken again and again, would double a `sum`."""
        total = Linear.sum(self, other)
        return Linear(total.constant, dict(total.terms))

    def __mul__(self, by: int) -> "Linear":
        terms = {value: factor * by for value, factor in self.terms.items() if by}
        return Linear(self.constant * by, terms)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1

    def __divmod__(self, by: int) -> "tuple[Linear, Linear]":
        """A term goes to the quotient only if its factor is a multiple of `by`."""
        whole = {value: factor // by for value, factor in self.terms.items() if factor % by == 0}
        quotient = Linear(self.constant // by, whole)
        return quotient, self - quotient * by

    def __bool__(self) -> bool:
        return bool(self.constant or self.terms)

    def emit(self, emit: Emitter) -> Index:
        """With `arith.muli` and `arith.addi`, where it is not a number or one value as it is."""

        def constant(number: int) -> SSAValue:
            if not -(2**63) < number < 2**63:
                raise Error(f"an offset of {number:,} does not fit 64 bits")
            return emit(linalg.ConstantOp.of(number, IndexType()))

        def total(terms: Sequence[tuple[SSAValue, int]]) -> SSAValue:
            """By halves: reading a sum back takes time for each term of each part of it."""
            if len(terms) > 1:
                half = ceil_div(len(terms), 2)
                return emit(arith.AddiOp(total(terms[:half]), total(terms[half:])))
            ((value, factor),) = terms
            return value if factor == 1 else emit(arith.MuliOp(value, constant(factor)))

        if not self.terms:
            return self.constant
        varying = total(list(self.terms.items()))
        return emit(arith.AddiOp(varying, constant(self.constant))) if self.constant else varying


class Counter(NamedTuple):
    """A loop's variable that takes `trips` values, `step` apart from `start`."""

    start: int
    trips: int
    step: int


class Sweep(NamedTuple):
    """The values of an index as the loops run: `first`, plus steps along each of `dims`."""

    first: int
    dims: list[tuple[int, int]]
    """Sizes and strides, which may be negative."""
    unknown: Mapping[SSAValue, int]
    """The terms that are left out."""

    @property
    def lowest(self) -> int:
        return self.first + sum(min((size - 1) * stride, 0) for size, stride in self.dims)

    @property
    def highest(self) -> int:
        return self.first + sum(max((size - 1) * stride, 0) for size, stride in self.dims)


class Indices:
    """Sees through index arithmetic, to loop variables, arguments and what is not linear."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, Linear] = {}

    def __getitem__(self, index: Index) -> Linear:
        if isinstance(index, int):
            return Linear(index)
        pending = [index]
        while pending:  # A chain of sums can be as long as a chain of views.
            value = pending[-1]
            if value in self._known:
                pending.pop()
                continue
            operands = op.operands if is_arithmetic(op := value.owner) and is_index(value) else ()
            if missing := [operand for operand in operands if operand not in self._known]:
                pending += missing
            else:
                self._known[value] = _linear(value, [self._known[each] for each in operands])
        return self._known[index]

    def resolved(self, index: Linear) -> Linear:
        terms = (self[value] * factor for value, factor in index.terms.items())
        return Linear.sum(Linear(index.constant), *terms)

    def counter(self, value: SSAValue) -> Counter | None:
        """If `value` is the variable of a loop with constant bounds, whose body runs."""
        loop = value.block.parent_op() if isinstance(value, BlockArgument) else None
        if not (isinstance(value, BlockArgument) and isinstance(loop, buffers.Loop)):
            return None
        if value.index >= len(ranges := ranges_of(loop)):
            return None
        bounds = [self[index] for index in ranges[value.index]]
        start, stop, step = (bound.constant for bound in bounds)
        if any(bound.terms for bound in bounds) or step < 1 or stop <= start:
            return None
        return Counter(start, ceil_div(stop - start, step), step)

    def sweep(self, index: Linear) -> Sweep:
        first, dims, unknown = index.constant, [], {}
        for value, factor in index.terms.items():
            if (counter := self.counter(value)) is None:
                unknown[value] = factor
            else:
                first += counter.start * factor
                dims += [(counter.trips, counter.step * factor)] * (counter.trips > 1)
        return Sweep(first, dims, unknown)

    def always_runs(self, op: Operation) -> bool:
        """Whether `op` meets every value of the loop variables around it."""
        while (parent := op.parent_op()) is not None:
            if isinstance(parent, buffers.IfOp) or (
                isinstance(parent, buffers.Loop)
                and not all(map(self.counter, parent.body.block.args[: len(ranges_of(parent))]))
            ):
                return False
            op = parent
        return True


def is_arithmetic(op: object) -> TypeGuard[Operation]:
    return isinstance(op, Operation) and op.dialect_name() in ("arith", "affine")


def _linear(value: SSAValue, operands: Sequence[Linear]) -> Linear:
    found, op = None, value.owner
    if (constant := constant_of(value)) is not None:
        found = Linear(constant)
    elif isinstance(op, buffers.ApplyOp):
        found = _affine(op.map.data.results[0], operands, op.map.data.num_dims)
    elif isinstance(op, Operation) and len(operands) == 2:
        found = _combined(op.name, *operands)
    return Linear.of(value) if found is None else found


def _combined(name: str, a: Linear, b: Linear) -> Linear | None:
    match name:
        case "arith.addi":
            return a + b
        case "arith.subi":
            return a - b
        case "arith.muli" if not (a.terms and b.terms):
            return b * a.constant if b.terms else a * b.constant
    return None


def _affine(part: AffineExpr, operands: Sequence[Linear], dims: int) -> Linear | None:
    if isinstance(part, AffineConstantExpr):
        return Linear(part.value)
    if isinstance(part, AffineDimExpr | AffineSymExpr):
        return operands[part.position + dims * isinstance(part, AffineSymExpr)]
    assert isinstance(part, AffineBinaryOpExpr)
    a, b = _affine(part.lhs, operands, dims), _affine(part.rhs, operands, dims)
    if a is None or b is None:
        return None
    if not (a.terms or b.terms):
        numbers = AffineConstantExpr(a.constant), AffineConstantExpr(b.constant)
        return Linear(AffineBinaryOpExpr(part.kind, *numbers).eval((), ()))
    names = {AffineBinaryOpKind.Add: "arith.addi", AffineBinaryOpKind.Mul: "arith.muli"}
    return _combined(names.get(part.kind, ""), a, b)
