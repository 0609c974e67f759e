"""Planning copies between layouts. The cost follows the accesses emitted, not the elements."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from tcomp.core.dtypes import format_shape
from tcomp.core.errors import Error
from tcomp.layout.access import Access, Copy
from tcomp.layout.maps import Chain, Layout
from tcomp.layout.nest import Nest, push

SOURCE, DESTINATION = 0, 1


class Stage(NamedTuple):
    """Copies, in any order, between two of a plan's buffers."""

    source: int
    destination: int
    copies: tuple[Copy, ...]


class Plan(NamedTuple):
    """Stages to run in order. Buffer 0 is the source, 1 the destination, the rest temporary."""

    stages: tuple[Stage, ...]
    temporaries: tuple[int, ...]
    """The sizes of buffers 2, 3 and so on."""


def direct_copies(source: Layout, destination: Layout) -> Iterator[Copy]:
    """Copies that between them move each element once, however many that takes.

    `destination` must give each element an address of its own. Tiling 4x6 by 2x3 takes one copy:

    >>> tiles = Layout((2, 2, 2, 3)).transpose((0, 2, 1, 3)).reshape((4, 6))
    >>> for copy in direct_copies(Layout((4, 6)), tiles):
    ...     print(*copy, sep="\\n")
    offset 0, sizes [2, 2, 2, 3], strides [12, 3, 6, 1]
    offset 0, sizes [2, 2, 2, 3], strides [12, 6, 3, 1]
    """
    _require_same_shape(source, destination)
    return _copies(source.size, _simplified(source), _simplified(destination))


def plan_copy(source: Layout, destination: Layout, budget: int = 128) -> Plan:
    """A plan that goes through temporaries wherever a stage would exceed `budget` copies.

    Some pairs of layouts share no structure. A transpose, reshape and transpose with coprime
    sides takes about as many direct copies as it has rows and columns, but two when staged:

    >>> source = Layout((97, 89)).transpose((1, 0)).reshape((97, 89))
    >>> destination = Layout((89, 97)).transpose((1, 0))
    >>> len(list(direct_copies(source, destination)))
    199
    >>> [len(stage.copies) for stage in plan_copy(source, destination).stages]
    [1, 1]

    A stage with a single map cannot be divided, so it alone may exceed the budget.
    """
    _require_same_shape(source, destination)
    planner = _Stager(budget)
    planner.move(
        source.size,
        _Side(SOURCE, _simplified(source)),
        _Side(DESTINATION, _simplified(destination)),
    )
    return Plan(tuple(planner.stages), tuple(planner.temporaries))


def stream(layout: Layout) -> Iterator[Access]:
    """Accesses that, one after another, visit the elements of `layout` in row-major order.

    >>> for access in stream(Layout((3, 4)).transpose((1, 0)).reshape((12,)).slice((1,), (4,))):
    ...     print(access)
    offset 4, sizes [2], strides [4]
    offset 1, sizes [1], strides [1]
    offset 5, sizes [1], strides [1]
    """
    if layout.size:
        for nest in push(Nest.over(layout.size), _simplified(layout), ordered=True):
            yield Access.of(nest.rest, [(loop.size, loop.rest) for loop in nest.loops]).coalesced()


def _require_same_shape(source: Layout, destination: Layout) -> None:
    if source.shape != destination.shape:
        raise Error(
            f"a copy keeps its shape, but this one goes from {format_shape(source.shape)} "
            f"to {format_shape(destination.shape)}"
        )


def _simplified(layout: Layout) -> Chain:
    return tuple(link.simplified() for link in layout.chain if not link.is_identity)


def _copies(size: int, source: Chain, destination: Chain) -> Iterator[Copy]:
    if not size:
        return
    for read in push(Nest.over(size), source):
        for nest in push(read.swapped(), destination):
            loops = ((loop.size, loop.partner, loop.rest) for loop in nest.loops)
            yield Copy.of(nest.partner, nest.rest, loops)


class _Side(NamedTuple):
    buffer: int
    chain: Chain = ()


@dataclass
class _Stager:
    budget: int
    stages: list[Stage] = field(default_factory=list)
    temporaries: list[int] = field(default_factory=list)

    def move(self, size: int, source: _Side, destination: _Side) -> None:
        """Plan one stage if it is within budget. Otherwise halve the maps and plan each half."""
        divisible = len(source.chain) + len(destination.chain) > 1
        copies = _copies(size, source.chain, destination.chain)
        found = tuple(islice(copies, self.budget + 1 if divisible else None))
        if len(found) <= self.budget or not divisible:
            self.stages.append(Stage(source.buffer, destination.buffer, found))
        elif source.chain and destination.chain:
            dense = self._temporary(size)
            self.move(size, source, dense)
            self.move(size, dense, destination)
        elif source.chain:
            view, stored, dense = self._halve(source)
            self.move(stored.chain[0].size, stored, dense)
            self.move(size, view, destination)
        else:
            view, stored, dense = self._halve(destination)
            whole = stored.chain[0].size
            # All of `dense` is written back, so what the view skips must be in it.
            if size < whole:
                self.move(whole, stored, dense)
            self.move(size, source, view)
            self.move(whole, dense, stored)

    def _halve(self, side: _Side) -> tuple[_Side, _Side, _Side]:
        """Put a temporary mid-chain. Gives the view of it, where it is stored, and itself."""
        middle = len(side.chain) // 2
        dense = self._temporary(side.chain[middle].size)
        front, back = side.chain[:middle], side.chain[middle:]
        return _Side(dense.buffer, front), _Side(side.buffer, back), dense

    def _temporary(self, size: int) -> _Side:
        self.temporaries.append(size)
        return _Side(DESTINATION + len(self.temporaries))
