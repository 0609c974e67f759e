"""The leaves of a GPU's expressions. Each has an index, in terms of the expression's axes.

So any move of elements is a substitution. A transpose and then a reshape, which no strides can say:

>>> x = contents(Buffer(DType.F32, 6), (2, 3))
>>> print(reshaped(reindexed(x, (3, 2), axes((3, 2))[::-1]), (6,)).steps[0].index)
3 * (v0 % 2) + v0 // 2

A padded tensor reads outside the one that it pads, and selects its padding there. Such a read may
give anything, and is kept within its buffer when the kernel is written.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tcomp.core.dtypes import DType, Shape
from tcomp.runtime.native.expressions import Apply, Expression, Fetch, apply
from tcomp.runtime.native.gpu.affine import ZERO, Affine, axes, flattened, unflattened
from tcomp.runtime.native.views import Buffer
from tcomp.scalar import primitives as m

_LARGE = (128, 12, 4)
"""Steps, loads, and digits within digits."""


@dataclass(frozen=True)
class Indexed(Fetch):
    index: Affine

    def at(self, place: Sequence[Affine]) -> Self:
        return replace(self, index=self.index.at(dict(enumerate(place))))


@dataclass(frozen=True)
class Element(Indexed):
    """Of a buffer. With an operand, so many elements further on."""

    buffer: Buffer

    @staticmethod
    def of(buffer: Buffer, index: Affine, *operands: int) -> "Element":
        return Element(buffer.dtype, index, buffer, operands=operands)


@dataclass(frozen=True)
class Counter(Indexed):
    """The index itself."""


@dataclass(frozen=True)
class Inside(Indexed):
    """Whether the index is from 0 up to `size`."""

    size: int

    @staticmethod
    def of(index: Affine, size: int) -> "Inside":
        return Inside(DType.BOOL, index, size)

    @property
    def is_certain(self) -> bool:
        return self.index.lowest >= 0 and self.index.highest < self.size

    def normalized(self) -> "Inside":
        """So that the elements of a vector, which is all inside or all outside, agree.

        >>> t = Affine.variable(0, 100)
        >>> {Inside.of(4 * t + e, 40).normalized() for e in range(4)} == {Inside.of(t, 10)}
        True
        """
        if not (unit := self.index.alignment):
            return Inside.of(ZERO, int(self.is_certain))
        first, stop = (-((self.index.constant - end) // unit) for end in (0, self.size))
        return Inside.of((self.index - self.index.constant) // unit - first, stop - first)


@dataclass(frozen=True)
class Running(Fetch):
    """A value that the kernel has in its registers, such as a matmul's sum."""

    number: int = 0


class Destination(NamedTuple):
    """Where each element of an expression is stored, if all the guards hold for it."""

    element: Element
    guards: tuple[Inside, ...] = ()

    def at(self, place: Sequence[Affine]) -> "Destination":
        return Destination(self.element.at(place), tuple(each.at(place) for each in self.guards))

    @property
    def variables(self) -> frozenset[int]:
        return self.element.index.variables.union(*(x.index.variables for x in self.guards))

    def guarded(self, guards: Iterable[Inside]) -> "Destination":
        return Destination(self.element, (*self.guards, *guards))


def whole(buffer: Buffer, shape: Shape) -> Element:
    return Element.of(buffer, flattened(axes(shape), shape))


def contents(buffer: Buffer, shape: Shape) -> Expression:
    return Expression(shape, (whole(buffer, shape),))


def elements(value: Expression) -> list[Element]:
    return [step for step in value.steps if isinstance(step, Element)]


def mapped(value: Expression, change: Callable[[Element], Element]) -> Expression:
    steps = (change(step) if isinstance(step, Element) else step for step in value.steps)
    return Expression(value.shape, tuple(steps))


def is_large(value: Expression, times: int = 1) -> bool:
    """Storing such a one bounds a kernel's registers, and the time to compile it."""
    depth = max((x.index.depth for x in value.steps if isinstance(x, Indexed)), default=0)
    counts = len(value.steps), len(elements(value)), depth
    return any(count > times * most for count, most in zip(counts, _LARGE, strict=True))


def only_moves(value: Expression) -> bool:
    """Padding and concatenation select, which is as cheap to do again as a load."""
    return all(step.function is m.select for step in value.steps if isinstance(step, Apply))


def reindexed(value: Expression, shape: Shape, place: Sequence[Affine]) -> Expression:
    """`result[axes] = value[place]`, where `place` is in terms of the new shape's axes."""
    return Expression(
        shape, tuple(x.at(place) if isinstance(x, Indexed) else x for x in value.steps)
    )


def compact(value: Expression) -> Expression:
    """With size 1 on each axis that it does not vary along."""
    varying = {axis for x in value.steps if isinstance(x, Indexed) for axis in x.index.variables}
    return Expression(
        tuple(n if i in varying else 1 for i, n in enumerate(value.shape)), value.steps
    )


def broadcast(value: Expression, shape: Shape) -> Expression:
    """Along axes of size 1, which no index depends on."""
    return Expression(shape, value.steps)


def reshaped(value: Expression, shape: Shape) -> Expression:
    if shape == value.shape:
        return value
    return reindexed(value, shape, unflattened(flattened(axes(shape), shape), value.shape))


def where_inside(guards: Iterable[Inside], value: Expression, otherwise: Expression) -> Expression:
    for guard in guards:
        if not guard.is_certain:
            value = apply(m.select, Expression(value.shape, (guard,)), value, otherwise)
    return value
