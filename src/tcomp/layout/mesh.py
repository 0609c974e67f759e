"""A mesh of chips, and which part of a tensor each of them holds.

The chips' parts together are a *stack*, of shape (r, c, *local). r is the mesh's rows, or 1 if all
rows hold the same, and c likewise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from types import EllipsisType
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tcomp.core.dtypes import Array, Shape, TensorSpec, format_shape
from tcomp.core.errors import Error
from tcomp.core.limits import CHIPS

Groups = tuple[tuple[int, ...], ...]
"""Of chips, by number."""
Box = tuple[range, ...]
"""A part of a tensor: a range of each dimension."""


class Mesh(NamedTuple):
    """Chip (r, c) has the number r * columns + c."""

    rows: int = 1
    columns: int = 1

    @staticmethod
    def of(sizes: Sequence[int]) -> "Mesh":
        """One axis is a row."""
        if len(sizes) > 2 or not all(size >= 1 for size in sizes) or math.prod(sizes) > CHIPS:
            raise Error(
                f"a mesh has one or two axes and 1 to {CHIPS} chips, "
                f"got {'x'.join(map(str, sizes))}"
            )
        return Mesh(*(1, 1, *sizes)[-2:])

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def groups(self, axis: int) -> Groups:
        """Those within which only the coordinate `axis` varies.

        >>> Mesh(2, 3).groups(0), Mesh(2, 3).groups(1)
        (((0, 3), (1, 4), (2, 5)), ((0, 1, 2), (3, 4, 5)))
        """
        chips = np.arange(self.size).reshape(self)
        return tuple(map(tuple, np.moveaxis(chips, axis, 1).tolist()))

    def varying(self, held: Sequence[object]) -> "Mesh":
        """The first two sizes of a stack: 1 for an axis along which the chips hold the same.

        >>> print(Mesh(2, 3).varying("abcabc"))
        1x3
        """
        rows, columns = (
            any(held[chip] != held[group[0]] for group in self.groups(axis) for chip in group)
            for axis in range(2)
        )
        return Mesh(self.rows if rows else 1, self.columns if columns else 1)

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"


ONE_CHIP = Mesh()


def pieces(size: int, count: int, unit: int = 1) -> list[range]:
    """`size` cut into so many ranges, at multiples of `unit`. The last may be short or empty.

    >>> pieces(8, 2), pieces(10, 4, unit=2)
    ([range(0, 4), range(4, 8)], [range(0, 4), range(4, 8), range(8, 10), range(10, 10)])
    """
    step = -(-size // (count * unit)) * unit
    return [range(min(i * step, size), min((i + 1) * step, size)) for i in range(count)]


@dataclass(frozen=True)
class MeshSharding:
    """Each chip holds one box of a tensor, padded at the end to the shape of the largest.

    Several may hold the same box, or an empty one. Two chips' ranges of a dimension are equal or
    disjoint, and every element is on some chip.

    >>> rows = MeshSharding.along(Mesh(1, 2), (3, 2), (None, 0))
    >>> print(rows, rows.local)
    1x2, 3x2, [0:2, 0:2], [2:3, 0:2] (2, 2)
    >>> rows.stack(np.array([[1, 2], [3, 4], [5, 6]])).tolist()
    [[[[1, 2], [3, 4]], [[5, 6], [0, 0]]]]
    """

    mesh: Mesh
    shape: Shape
    """Of the whole."""
    boxes: tuple[Box, ...]
    """By chip."""

    @staticmethod
    def replicated(mesh: Mesh, shape: Shape) -> "MeshSharding":
        return MeshSharding(mesh, shape, (tuple(map(range, shape)),) * mesh.size)

    @staticmethod
    def along(mesh: Mesh, shape: Shape, dims: Sequence[int | None]) -> "MeshSharding":
        """Each axis of the mesh cuts the dimension that `dims` names for it, the first coarsest."""
        sharding = MeshSharding.replicated(mesh, shape)
        for dim in {dim for dim in dims if dim is not None}:
            counts = [size if cuts == dim else 1 for size, cuts in zip(mesh, dims, strict=True)]
            parts = pieces(shape[dim], math.prod(counts))
            which = np.broadcast_to(np.arange(len(parts)).reshape(counts), mesh)
            sharding = sharding.cut(dim, [parts[i] for i in which.flat])
        return sharding

    @staticmethod
    def from_edges(mesh: Mesh, shape: Shape, edges: Sequence[int]) -> "MeshSharding":
        ends = np.reshape(edges, (mesh.size, len(shape), 2)).tolist()
        return MeshSharding(mesh, shape, tuple(tuple(starmap(range, box)) for box in ends))

    def edges(self) -> list[int]:
        """As a binary stores the boxes.

        >>> MeshSharding.along(Mesh(1, 2), (3, 2), (None, 0)).edges()
        [0, 2, 0, 2, 2, 3, 0, 2]
        """
        return [edge for box in self.boxes for part in box for edge in (part.start, part.stop)]

    def cut(self, dim: int, ranges: Sequence[range]) -> "MeshSharding":
        """With each chip's range of one dimension replaced."""
        pairs = zip(self.boxes, ranges, strict=True)
        boxes = tuple((*box[:dim], part, *box[dim + 1 :]) for box, part in pairs)
        return MeshSharding(self.mesh, self.shape, boxes)

    def permuted(self, order: Sequence[int]) -> "MeshSharding":
        """The same cut of the transposed tensor."""
        boxes = tuple(tuple(box[dim] for dim in order) for box in self.boxes)
        return MeshSharding(self.mesh, tuple(self.shape[dim] for dim in order), boxes)

    def ranges(self, dim: int) -> tuple[range, ...]:
        """By chip."""
        return tuple(box[dim] for box in self.boxes)

    @cached_property
    def local(self) -> Shape:
        return tuple(max(map(len, ranges)) for ranges in zip(*self.boxes, strict=True))

    @cached_property
    def is_replicated(self) -> bool:
        return set(self.boxes) == {tuple(map(range, self.shape))}

    @cached_property
    def chips(self) -> Mesh:
        """The first two sizes of its stack."""
        return self.mesh.varying(self.boxes)

    def verify(self) -> None:
        """For one that was read from a file."""
        if len(self.boxes) != self.mesh.size or {*map(len, self.boxes)} != {len(self.shape)}:
            raise Error(f"a sharding needs a range of each dimension for each chip, got {self}")
        counts = []
        for dim, size in enumerate(self.shape):
            parts = sorted({(part.start, part.stop) for part in self.ranges(dim) if part})
            edges = [0, *(stop for _, stop in parts)]
            if parts != list(pairwise(edges)) or edges[-1] != size:
                raise Error(f"the chips' ranges must tile dimension {dim}, got {self}")
            counts.append(len(parts))
        if len(set(filter(all, self.boxes))) != math.prod(counts):
            raise Error(f"every element must be on some chip, got {self}")

    def stack(self, whole: Array) -> Array:
        """A read-only view, if the boxes are of one shape and evenly spaced."""
        if (strides := self._strides(whole)) is not None:
            first = whole[_slices(self.boxes[0])]
            return as_strided(first, (*self.chips, *self.local), strides, writeable=False)
        stack = np.zeros((*self.chips, *self.local), whole.dtype)
        for row, column, box in self._held():
            stack[row, column, ...][_corner(box)] = whole[_slices(box)]
        return stack

    def assemble(self, stack: Array) -> Array:
        """The whole, as a new array. Of the chips that hold one box, the first decides."""
        stack = np.broadcast_to(stack, (*self.mesh, *self.local))
        whole, done = np.empty(self.shape, stack.dtype), set[Box]()
        for row, column, box in self._held():
            if box not in done:
                whole[_slices(box)] = stack[row, column, ...][_corner(box)]
                done.add(box)
        return whole

    def _held(self) -> Iterator[tuple[int, int, Box]]:
        """Each place in a stack, with its box."""
        for row, column in np.ndindex(self.chips):
            yield row, column, self.boxes[row * self.mesh.columns + column]

    def _strides(self, whole: Array) -> Shape | None:
        if any(tuple(map(len, box)) != self.local for box in self.boxes):
            return None
        starts = [[part.start for part in box] for *_, box in self._held()]
        offsets = (np.array(starts, np.int64) @ np.array(whole.strides, np.int64)).reshape(
            self.chips
        )
        offsets -= offsets[0, 0]
        down, across = int(offsets[1 % len(offsets), 0]), int(offsets[0, 1 % offsets.shape[1]])
        rows, columns = np.indices(self.chips)
        is_even = (offsets == rows * down + columns * across).all()
        return (down, across, *whole.strides) if is_even else None

    def __str__(self) -> str:
        boxes = (", ".join(f"{part.start}:{part.stop}" for part in box) for box in self.boxes)
        parts = [str(self.mesh), format_shape(self.shape), *(f"[{box}]" for box in boxes)]
        return ", ".join(parts)


def outer_spec(
    local: TensorSpec, sharding: MeshSharding | None, presharded: Mesh | None
) -> TensorSpec:
    """An argument or a result as callers see it: whole, or with the mesh's axes in front."""
    if sharding:
        return local._replace(shape=sharding.shape)
    return local._replace(shape=(*presharded, *local.shape)) if presharded else local


def _slices(box: Box) -> tuple[slice | EllipsisType, ...]:
    return (*(slice(part.start, part.stop) for part in box), ...)


def _corner(box: Box) -> tuple[slice | EllipsisType, ...]:
    """Where a box's elements are in its chip's padded tensor."""
    return _slices(tuple(range(len(part)) for part in box))
