"""Index maps, and layouts as chains of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error
from tcomp.layout.access import Access, row_major_strides


class Digit(NamedTuple):
    """One place of a mixed-radix number: every `step` indices advance the address by `stride`."""

    step: int
    stride: int


@dataclass(frozen=True)
class IndexMap:
    """A function from `range(size)` to addresses.

    Each digit in turn takes `d, index = divmod(index, step)` and adds `d * stride`. Steps need
    not divide one another, which is how shards come to be ragged and padded. With 53 rows on 3
    cores, 18 to a core and each core padded to 32, row 40 is row 4 of core 2:

    >>> IndexMap(53, (Digit(18, 32), Digit(1, 1)))(40)
    68
    """

    size: int
    digits: tuple[Digit, ...]
    offset: int = 0

    @staticmethod
    def of(access: Access) -> "IndexMap":
        """The map from the number of a visit to its address."""
        steps = row_major_strides(access.sizes) if access.count else ()
        return IndexMap(access.count, tuple(map(Digit, steps, access.strides)), access.offset)

    def __call__(self, index: int) -> int:
        address = self.offset
        for step, stride in self.digits:
            digit, index = divmod(index, step)
            address += digit * stride
        return address

    def simplified(self) -> "IndexMap":
        """The same function, less the digits that are always 0 or that the next one implies.

        >>> IndexMap(24, (Digit(24, 99), Digit(12, 50), Digit(4, 4), Digit(1, 1))).simplified()
        IndexMap(size=24, digits=(Digit(step=12, stride=50), Digit(step=1, stride=1)), offset=0)
        """
        kept: list[Digit] = []
        bound = self.size
        for step, stride in self.digits:
            if step >= bound:
                continue
            if kept and bound % step == 0 and kept[-1].stride == bound // step * stride:
                kept.pop()
            kept.append(Digit(step, stride))
            bound = step
        return IndexMap(self.size, tuple(kept), self.offset)

    @property
    def is_identity(self) -> bool:
        return self.offset == 0 and self.simplified().digits == (Digit(1, 1),)


Chain = tuple[IndexMap, ...]
"""Maps applied first to last: the addresses of each are the indices of the next."""


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements are stored: each one's row-major index, sent through `chain`.

    `Layout(shape)` is dense and row major, and the methods give views of it as numpy's do.
    Padding is storage that no index reaches. A 3x5 matrix in 2x4 tiles is a corner of a 4x8 one,
    and its element (2, 4) opens the fourth tile:

    >>> tiles = Layout((2, 2, 2, 4)).transpose((0, 2, 1, 3)).reshape((4, 8))
    >>> tiles.slice((0, 0), (3, 5)).address(2 * 5 + 4)
    24
    """

    shape: Shape
    chain: Chain = ()

    def __post_init__(self) -> None:
        if min(self.shape, default=0) < 0:
            raise Error(f"a shape cannot be negative, but is {list(self.shape)}")
        assert not self.chain or self.chain[0].size == self.size

    @staticmethod
    def of(access: Access) -> "Layout":
        """A strided tensor, whose shape is the access's sizes."""
        return Layout(access.sizes, (IndexMap.of(access),))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def address(self, index: int) -> int:
        """Where the element with this row-major index is."""
        for link in self.chain:
            index = link(index)
        return index

    def select(self, access: Access) -> "Layout":
        """The elements that `access` visits, taking its addresses as row-major indices."""
        if access.end > self.size:
            raise Error(
                f"a view with {access} reaches element {access.end - 1}, "
                f"but {format_shape(self.shape)} has {self.size}"
            )
        return Layout(access.sizes, (IndexMap.of(access), *self.chain))

    def reshape(self, shape: Shape) -> "Layout":
        if math.prod(shape) != self.size:
            raise Error(
                f"cannot reshape {format_shape(self.shape)} ({self.size} elements) "
                f"to {format_shape(shape)} ({math.prod(shape)})"
            )
        return Layout(shape, self.chain)

    def transpose(self, axes: Sequence[int]) -> "Layout":
        if sorted(axes) != list(range(len(self.shape))):
            raise Error(f"{list(axes)} does not permute the axes of {format_shape(self.shape)}")
        strides = row_major_strides(self.shape)
        return self.select(Access.of(0, [(self.shape[axis], strides[axis]) for axis in axes]))

    def slice(self, starts: Shape, sizes: Shape, steps: Shape | None = None) -> "Layout":
        """Along each axis, `size` elements from `start`, `step` apart."""
        steps = (1,) * len(self.shape) if steps is None else steps
        if not len(starts) == len(sizes) == len(steps) == len(self.shape):
            raise Error(
                f"a slice of {format_shape(self.shape)} needs a start, size and step for each "
                f"axis, but has {list(starts)}, {list(sizes)} and {list(steps)}"
            )
        offset, dims = 0, []
        for axis, stride in enumerate(row_major_strides(self.shape)):
            start, size, step = starts[axis], sizes[axis], steps[axis]
            if start < 0 or (size and start + (size - 1) * step >= self.shape[axis]):
                raise Error(
                    f"a slice of {size} from {start} in steps of {step} "
                    f"leaves axis {axis} of {format_shape(self.shape)}"
                )
            offset += start * stride
            dims.append((size, step * stride))
        return self.select(Access.of(offset, dims))
