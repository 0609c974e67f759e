"""The register tile that every matmul is made of, attention's too.

It holds some rows by some vectors of sums. Each step along the depth loads one row of the right
operand's panel, and multiplies it by one number, broadcast, from each row of the left. So the left
operand may have any strides, and only the right one is packed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tcomp.core.blockfloat import GROUP
from tcomp.core.dtypes import DType, ceil_div
from tcomp.runtime.native.ir import Builder, Number, Pointer, Vector
from tcomp.runtime.native.processors import Vectors

_TALLEST = 8
"""Each row may need a register for its address."""


class Tile(NamedTuple):
    lanes: int
    vectors: int
    height: int
    """At most."""

    @staticmethod
    def of(isa: Vectors, rows: int, columns: int) -> "Tile":
        """Three quarters of the registers hold sums. With few rows it is wider, to keep 8 going.

        Weights are then used only once, and come from memory half as fast again in several streams.

        >>> from tcomp.runtime.native.processors import AVX2, AVX512
        >>> Tile.of(AVX2, 128, 768)[:], Tile.of(AVX512, 128, 768)[:], Tile.of(AVX2, 1, 768)
        ((8, 2, 6), (16, 4, 6), Tile(lanes=8, vectors=8, height=1))
        """
        sums = isa.registers * 3 // 4
        vectors = max(isa.registers // 8, 8 // rows if rows <= 2 else 0)
        while vectors > 1 and -columns % (vectors * isa.lanes) > columns // 5 + isa.lanes - 1:
            vectors //= 2
        return Tile(isa.lanes, vectors, min(sums // vectors, _TALLEST))

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def strips(self) -> int:
        """A packed panel lies in so many, one after the other, which are read side by side."""
        return max(self.width // GROUP, 1)

    def panels(self, columns: int) -> int:
        return ceil_div(columns, self.width)

    def zeros(self, fn: Builder, height: int) -> list[Vector]:
        return [fn.constant(0, DType.F32, self.lanes)] * (height * self.vectors)

    def load(self, *strips: Pointer) -> list[Vector]:
        """One row, from its place in each strip."""
        each = range(self.vectors // len(strips))
        return [at.at(j * self.lanes).load(self.lanes) for at in strips for j in each]

    def store(self, at: Pointer, stride: int, sums: Sequence[Vector], add: bool = False) -> None:
        """As rows `stride` apart. With `add`, on to what is there."""
        for i, value in enumerate(sums):
            place = at.at(i // self.vectors * stride + i % self.vectors * self.lanes)
            place.store(value.op("fadd", place.load(self.lanes)) if add else value)

    def step(
        self, left: Sequence[Pointer], offset: Number, right: Sequence[Vector], sums: list[Vector]
    ) -> list[Vector]:
        before = iter(sums)
        numbers = (row.at(offset).load(self.lanes, stride=0) for row in left)
        return [x.call("fma", weights, next(before)) for x in numbers for weights in right]


def _swapped(a: Vector, b: Vector, block: int) -> tuple[Vector, Vector]:
    """The odd blocks of `a` change places with the even ones of `b`."""
    size = a.width
    upper = [size + j - block if j & block else j for j in range(size)]
    lower = [size + j if j & block else j + block for j in range(size)]
    return a.shuffled(upper, b), a.shuffled(lower, b)


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """A square, by swapping ever larger blocks across the diagonal."""
    square, size, block = list(rows), len(rows), 1
    while block < size:
        for i in (i for i in range(size) if not i & block):
            square[i], square[i + block] = _swapped(square[i], square[i + block], block)
        block *= 2
    return square


def halves(x: Vector) -> tuple[Vector, Vector]:
    return x.resized(x.width // 2), x.shuffled(range(x.width // 2, x.width))


def narrowed(x: Vector, width: int) -> Vector:
    """With the same sum."""
    while x.width > width:
        low, high = halves(x)
        x = low.op("fadd", high)
    return x


def lane_sums(rows: Sequence[Vector]) -> Vector:
    """Lane i has the sum of row i. It is `transposed`, with the results of each swap added."""
    rows, block = [narrowed(row, len(rows)) for row in rows], 1
    while len(rows) > 1:
        pairs = (_swapped(a, b, block) for a, b in zip(rows[::2], rows[1::2], strict=True))
        rows, block = [a.op("fadd", b) for a, b in pairs], 2 * block
    return rows[0]


def gather_panel(
    fn: Builder,
    tile: Tile,
    into: Pointer,
    source: Pointer,
    strides: tuple[int, int],
    depth: Number,
    columns: Number,
) -> None:
    """`depth` rows of a panel, from a matrix with those strides and so many columns left.

    The panel's columns past those repeat the last, so nothing outside the matrix is read.
    """
    down, across = strides
    side = min(tile.lanes, 8)
    for j in fn.range(tile.width // side):
        lines = [source.at(fn.minimum(j * side + i, columns - 1) * across) for i in range(side)]
        place = into.at(j * side)
        squares = depth // side if down == 1 else 0
        for k in fn.range(squares):
            for i, row in enumerate(transposed([line.at(k * side).load(side) for line in lines])):
                place.at((k * side + i) * tile.width).store(row)
        for left in fn.range(depth - squares * side):
            k = squares * side + left
            for lane, line in enumerate(lines):
                place.at(k * tile.width + lane).store(line.at(k * down).load(1))
