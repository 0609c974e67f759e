"""Indices that are linear in the digits of some variables, simplified as they are built.

A thread that takes elements 8 t to 8 t + 7 of rows of 48 stays within a row, at a multiple of 8:

>>> t = Affine.variable(0, 600)
>>> row, column = divmod(8 * t + 5, 48)
>>> print(row, "and", column)
v0 // 6 and 8 * (v0 % 6) + 5

Digits that are put together again give what they came from:

>>> print(48 * row + column)
8 * v0 + 5
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from tcomp.core.dtypes import Shape, ceil_div
from tcomp.layout.access import row_major_strides


class Variable(NamedTuple):
    size: int
    number: int

    def __str__(self) -> str:
        return f"v{self.number}"


class Digit(NamedTuple):
    """`of // step % size`, where `of` is not negative."""

    size: int
    step: int
    of: "Affine"

    @property
    def wraps(self) -> bool:
        return self.of.highest // self.step >= self.size

    def __str__(self) -> str:
        of = f"({self.of})" if " " in str(self.of) else str(self.of)
        return of + f" // {self.step}" * (self.step > 1) + f" % {self.size}" * self.wraps


Atom = Variable | Digit
"""Its values are from 0 up to its size."""
Term = tuple[int, Atom]


@dataclass(frozen=True, order=True)
class Affine:
    terms: tuple[Term, ...] = ()
    """The greatest coefficient first."""
    constant: int = 0

    @staticmethod
    def variable(number: int, size: int) -> "Affine":
        return _sum([(1, Variable(size, number))], 0)

    @cached_property
    def lowest(self) -> int:
        return self.constant + sum(c * (atom.size - 1) for c, atom in self.terms if c < 0)

    @cached_property
    def highest(self) -> int:
        return self.constant + sum(c * (atom.size - 1) for c, atom in self.terms if c > 0)

    @cached_property
    def variables(self) -> frozenset[int]:
        each = (x.of.variables if isinstance(x, Digit) else {x.number} for _, x in self.terms)
        return frozenset().union(*each)

    @cached_property
    def depth(self) -> int:
        """Of digits within digits."""
        return max((x.of.depth + 1 for _, x in self.terms if isinstance(x, Digit)), default=0)

    @property
    def alignment(self) -> int:
        """What it is a multiple of, but for its constant."""
        return math.gcd(*(c for c, _ in self.terms))

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        return _sum(self.terms + other.terms, self.constant + other.constant)

    def __sub__(self, other: "Affine | int") -> "Affine":
        return self + other * -1

    def __mul__(self, factor: int) -> "Affine":
        return _sum(((c * factor, atom) for c, atom in self.terms), self.constant * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Affine":
        return self * -1

    def __divmod__(self, divisor: int) -> tuple["Affine", "Affine"]:
        return _divided(self, divisor)

    def __floordiv__(self, divisor: int) -> "Affine":
        return _divided(self, divisor)[0]

    def __mod__(self, divisor: int) -> "Affine":
        return _divided(self, divisor)[1]

    def at(self, values: Mapping[int, "Affine"]) -> "Affine":
        """With those in place of some variables. Past a variable's size, it may be anything."""
        terms, constant = list[Term](), self.constant
        for c, atom in self.terms:
            if isinstance(atom, Variable):
                value = values.get(atom.number) or Affine(((1, atom),))
            elif atom.of.variables.isdisjoint(values):
                value = Affine(((1, atom),))
            else:
                value = atom.of.at(values) // atom.step
                value = value % atom.size if atom.wraps else value
            terms += ((c * inner, each) for inner, each in value.terms)
            constant += c * value.constant
        return _sum(terms, constant)

    def __str__(self) -> str:
        def shown(c: int, atom: Atom) -> str:
            return str(atom) if c == 1 else f"{c} * " + (f"({atom})" if atom[2:] else str(atom))

        constant = [str(self.constant)] * bool(self.constant or not self.terms)
        return " + ".join([*(shown(*term) for term in self.terms), *constant])


ZERO = Affine()


def axes(shape: Shape) -> list[Affine]:
    """An expression's variables go by the numbers of its axes."""
    return [Affine.variable(axis, size) for axis, size in enumerate(shape)]


def dot(indices: Iterable[Affine], strides: Iterable[int]) -> Affine:
    return sum((index * stride for index, stride in zip(indices, strides, strict=True)), ZERO)


def flattened(indices: Sequence[Affine], shape: Shape) -> Affine:
    return dot(indices, row_major_strides(shape))


def unflattened(index: Affine, shape: Shape) -> list[Affine]:
    """
    >>> print(*unflattened(Affine.variable(0, 24), (2, 3, 4)), sep=", ")
    v0 // 12, v0 // 4 % 3, v0 % 4
    """
    indices = []
    for size in reversed(shape[1:]):
        index, digit = divmod(index, size)
        indices.append(digit)
    return [index, *reversed(indices)][: len(shape)]


def inverted(
    index: Affine, shape: Shape, value: Affine
) -> tuple[list[Affine], list[tuple[Affine, int]]] | None:
    """The place in `shape` where `index` is `value`, and what must be under what for there to be
    one. None unless `index` only rearranges the digits of the axes.

    Here 3 rows of 5 are read from rows of 8:

    >>> row, column = axes((3, 5))
    >>> place, bounds = inverted(8 * row + column, (3, 5), Affine.variable(0, 32))
    >>> print(*place, *(f"{index} < {size}" for index, size in bounds), sep=", ")
    v0 // 8, v0 % 8, v0 // 8 < 3, v0 % 8 < 5
    """
    digits: dict[int, list[tuple[int, int, Affine]]] = {axis: [] for axis in range(len(shape))}
    bounds, rest, stride = [], value, 0
    for c, atom in index.terms:
        of, step = (atom.of, atom.step) if isinstance(atom, Digit) else (Affine(((1, atom),)), 1)
        if c < 1 or stride % c or 0 < stride < c * atom.size or of not in axes(shape):
            return None
        (digit, rest), stride = divmod(rest, c), c
        digits[min(of.variables)].append((step, atom.size, digit))
        bounds.append((digit, atom.size))
    place = []
    for size, found in zip(shape, digits.values(), strict=True):
        covered = 1
        for step, count, _ in sorted(found):
            covered = covered * count * (step == covered)
        if covered < size:
            return None
        place.append(sum((digit * step for step, _, digit in found), ZERO))
    bounds += [(rest, 1), *zip(place, shape, strict=True)]
    needed = [(each, size) for each, size in dict.fromkeys(bounds) if each.highest >= size]
    return None if index.constant else (place, needed)


def _sum(terms: Iterable[Term], constant: int) -> Affine:
    total: dict[Atom, int] = {}
    for c, atom in terms:
        total[atom] = total.get(atom, 0) + c
    kept = [(c, atom) for atom, c in total.items() if c and atom.size > 1]
    digits = {(c, atom.step, atom.of): atom for c, atom in kept if isinstance(atom, Digit)}
    for (c, _, _), low in digits.items():
        if high := digits.get((c * low.size, low.step * low.size, low.of)):
            joined = _digit(low.of, low.step, low.size * high.size)
            others = [term for term in kept if term[1] not in (low, high)]
            others += ((c * inner, atom) for inner, atom in joined.terms)
            return _sum(others, constant + c * joined.constant)
    return Affine(tuple(sorted(kept, key=lambda term: (-abs(term[0]), term))), constant)


def _digit(of: Affine, step: int, size: int) -> Affine:
    size = min(size, count := of.highest // step + 1)
    if step == 1 and size == count:
        return of
    return Affine(((1, Digit(size, step, of)),) * (size > 1))


def _split(atom: Atom, low: int) -> tuple[Affine, Affine] | None:
    """Its quotient and remainder, if they are digits of the same thing."""
    of, step = (atom.of, atom.step) if isinstance(atom, Digit) else (Affine(((1, atom),)), 1)
    if isinstance(atom, Digit) and atom.wraps and atom.size % low:
        return None
    return _digit(of, step * low, ceil_div(atom.size, low)), _digit(of, step, min(low, atom.size))


@lru_cache(1 << 16)
def _divided(index: Affine, divisor: int) -> tuple[Affine, Affine]:
    whole, part = divmod(index.constant, divisor)
    quotient, rest = Affine((), whole), Affine((), part)
    for c, atom in index.terms:
        if c % divisor == 0:
            quotient += Affine(((c // divisor, atom),))
        elif c > 0 and divisor % c == 0 and (parts := _split(atom, divisor // c)):
            quotient, rest = quotient + parts[0], rest + parts[1] * c
        else:
            rest += Affine(((c, atom),))
    carry = rest.lowest // divisor
    quotient, rest = quotient + carry, rest - carry * divisor
    if rest.highest < divisor:
        return quotient, rest
    for count in range(1, len(rest.terms) + 1):  # Can the least terms be set aside?
        unit = math.gcd(divisor, *(c for c, _ in rest.terms[:count]))
        small = Affine(rest.terms[count:], rest.constant % unit)
        if unit > 1 and small.lowest >= 0 and small.highest < unit:
            large = tuple((c // unit, atom) for c, atom in rest.terms[:count])
            above, below = _divided(Affine(large, rest.constant // unit), divisor // unit)
            return quotient + above, below * unit + small
    return quotient + _digit(rest, divisor, rest.highest), _digit(rest, 1, divisor)
