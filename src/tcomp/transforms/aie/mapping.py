"""How a loop nest is shared among an array's cores, and the choice of its tile sizes.

One parallel loop fans out over the rows of cores and one over the columns; they may be the same.
An index along a loop is `((step * columns + column) * rows + row) * tile + i`, less the terms for
a fan-out that the loop does not have. All the cores go through the steps together.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, pairwise, product
from typing import NamedTuple

from tcomp.core.dtypes import DType, Shape, TensorSpec, ceil_div, round_up
from tcomp.layout.access import merge_loops, row_major_strides
from tcomp.targets.aie import CORE, SHIM, STACK_BYTES

ROWS = len(CORE.rows)
DEPTH = 2
"""Objects at each end of a FIFO: one is filled while the other is used."""

# Rough cycles, to weigh one choice against another. They are not measured.
_STEP_CYCLES = 256
_DESCRIPTOR_CYCLES = 256
_POINTS_A_CYCLE = 64


class Operand(NamedTuple):
    axes: Shape
    """The loop of each axis."""
    dtype: DType


class Nest(NamedTuple):
    """The parallel loops come first, in the order of the output's axes."""

    loops: Shape
    inputs: tuple[Operand, ...]
    output: Operand
    accumulator: DType | None = None
    """The type of a tile of sums that each core keeps beside its output, if it needs one."""

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (*self.inputs, self.output)


@dataclass(frozen=True)
class Mapping:
    nest: Nest
    columns: int
    by_row: int
    by_column: int
    tile: Shape

    def fan_out(self, loop: int) -> int:
        return (ROWS if loop == self.by_row else 1) * (
            self.columns if loop == self.by_column else 1
        )

    @cached_property
    def steps(self) -> Shape:
        sizes = enumerate(zip(self.nest.loops, self.tile, strict=True))
        return tuple(ceil_div(size, tile * self.fan_out(loop)) for loop, (size, tile) in sizes)

    def steps_of(self, position: int) -> Shape:
        """Those at which an operand's tile moves: the output stays through a reduction."""
        is_input = position < len(self.nest.inputs)
        return self.steps if is_input else self.steps[: len(self.nest.output.axes)]

    def tile_of(self, operand: Operand) -> TensorSpec:
        """A scalar takes a whole word."""
        shape = tuple(self.tile[loop] for loop in operand.axes)
        return TensorSpec(shape or (CORE.limits.per_word(operand.dtype),), operand.dtype)

    def padded(self, operand: Operand) -> TensorSpec:
        shape = tuple(self.steps[a] * self.fan_out(a) * self.tile[a] for a in operand.axes)
        return TensorSpec(shape, operand.dtype) if shape else self.tile_of(operand)

    def is_private(self, operand: Operand) -> bool:
        """Whether each core has a tile of its own. A column's four then travel together."""
        return self.by_row in operand.axes and self.by_column in operand.axes

    def is_picked(self, position: int) -> bool:
        """Whether each core is sent its column's four tiles, and picks its own.

        A memory tile has six output channels, so it can deal out one input but not two.
        """
        return position == 1 < len(self.nest.inputs) and all(map(self.is_private, self.nest.inputs))

    def streams(self, operand: Operand) -> int:
        """How many shims move it: one for each column of cores, one for each row, or one."""
        if self.by_column in operand.axes:
            return self.columns
        return ROWS if self.by_row in operand.axes else 1

    @property
    def core_bytes(self) -> int:
        total = STACK_BYTES
        for position, operand in enumerate(self.nest.operands):
            tiles = DEPTH * (ROWS if self.is_picked(position) else 1)
            total += tiles * self.tile_of(operand).nbytes
        sums = self.nest.accumulator
        return total + (self.tile_of(self.nest.output).size * sums.itemsize if sums else 0)

    @cached_property
    def floor(self) -> float:
        """The cost if descriptors were free. It is much quicker to find."""
        cycles = math.prod(self.steps) * (_STEP_CYCLES + math.prod(self.tile) / _POINTS_A_CYCLE)
        for position, operand in enumerate(self.nest.operands):
            tiles = math.prod(self.steps_of(position)) * (ROWS if self.is_private(operand) else 1)
            words = tiles * self.tile_of(operand).nbytes / SHIM.limits.word_bytes
            cycles += words * self.streams(operand) / self.columns
        return cycles

    @cached_property
    def cost(self) -> float:
        streams = enumerate(map(self.streams, self.nest.operands))
        descriptors = sum(count * self._descriptors(position) for position, count in streams)
        return self.floor + _DESCRIPTOR_CYCLES * descriptors / self.columns

    def _descriptors(self, position: int) -> int:
        """About as many as one of an operand's streams needs: its loops that get no slot."""
        operand, limits = self.nest.operands[position], SHIM.limits
        strides = row_major_strides(self.padded(operand).shape)
        within = dict(zip(operand.axes, strides, strict=False))
        across = {loop: stride * self.tile[loop] for loop, stride in within.items()}
        steps = enumerate(self.steps_of(position))
        dims = merge_loops(
            [
                *((count, across.get(loop, 0) * self.fan_out(loop)) for loop, count in steps),
                *([(ROWS, across[self.by_row])] if self.is_private(operand) else []),
                *((self.tile[loop], stride) for loop, stride in within.items()),
            ]
        )
        longest = limits.max_stride * limits.per_word(operand.dtype)
        for _ in limits.max_sizes:
            if dims and 0 < dims[-1][1] <= longest:
                dims.pop()
        iterations = dims.pop()[0] if dims and dims[-1][1] <= longest else 1
        return math.prod(size for size, _ in dims) * ceil_div(iterations, limits.max_iterations)


def choose(nest: Nest, columns: int) -> Mapping:
    """The cheapest mapping found whose tiles fit a core's memory, double-buffered.

    >>> a, b, c = (Operand(axes, DType.BF16) for axes in ((0, 2), (2, 1), (0, 1)))
    >>> best = choose(Nest((512, 512, 512), (a, b), c, DType.F32), columns=4)
    >>> best.tile, best.steps
    ((64, 64, 32), (2, 2, 16))
    """
    parallel = range(len(nest.output.axes))
    ideals = [_in_one_step(nest, columns, *loops) for loops in product(parallel, parallel)]
    best = _cheapest(list(_grow(first := min(ideals, key=lambda ideal: ideal.floor))))
    hopeful = (ideal for ideal in ideals if ideal.floor <= best.cost)
    found = ([best] if ideal is first else _grow(ideal) for ideal in hopeful)
    return _cheapest(list(chain.from_iterable(found)))


def _in_one_step(nest: Nest, columns: int, by_row: int, by_column: int) -> Mapping:
    """As if a core's memory had no limit. No mapping with these fan-outs has a lower floor."""
    smallest = Mapping(nest, columns, by_row, by_column, (1,) * len(nest.loops))
    return replace(smallest, tile=smallest.steps)


def _cheapest(mappings: Collection[Mapping]) -> Mapping:
    """Only those whose floor leaves them a chance have their descriptors counted."""
    bound = min(mappings, key=lambda mapping: mapping.floor).cost
    return min((each for each in mappings if each.floor <= bound), key=lambda each: each.cost)


def _grow(ideal: Mapping) -> Iterator[Mapping]:
    """From the smallest tile, lengthen the side that saves most, for as long as one fits."""
    units = tuple(_unit(ideal.nest, loop) for loop in range(len(ideal.tile)))
    with_tile = partial(Mapping, ideal.nest, ideal.columns, ideal.by_row, ideal.by_column)
    current = with_tile(units)
    sides = [dict(pairwise(each)) for each in map(_sides, ideal.tile, units)]
    while True:
        yield current
        options = (
            with_tile((*current.tile[:loop], longer[side], *current.tile[loop + 1 :]))
            for loop, (side, longer) in enumerate(zip(current.tile, sides, strict=True))
            if side in longer
        )
        if not (fitting := [each for each in options if each.core_bytes <= CORE.memory_bytes]):
            return
        current = _cheapest(fitting)


def _unit(nest: Nest, loop: int) -> int:
    """A DMA moves whole words, so the rows of every tile must be whole words."""
    ending = (operand for operand in nest.operands if operand.axes[-1:] == (loop,))
    return max((CORE.limits.per_word(operand.dtype) for operand in ending), default=1)


def _sides(size: int, unit: int) -> list[int]:
    """A tile size for each power of two: one that divides `size`, or else that pads it least.

    >>> _sides(196, 2), _sides(97, 1)
    ([2, 4, 8, 14, 28, 50, 98, 196], [1, 2, 4, 8, 14, 25, 49, 97])
    """
    sides, most = [unit], unit
    while most < min(size, CORE.memory_bytes):
        most *= 2
        exact = (side for side in range(most, most // 2, -unit) if size % side == 0)
        side = next(exact, round_up(ceil_div(size, ceil_div(size, most)), unit))
        sides += [side] * (side > sides[-1])
    return sides
