"""Going through a program's loops, and checking each descriptor where it lands.

The audit does this with no data and no arguments. A run does it again with both.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product

from tcomp.core.dtypes import ceil_div
from tcomp.core.errors import Error, plural
from tcomp.runtime.devices.aie.buffers.steps import (
    Assign,
    Bounds,
    Buffer,
    Compute,
    Free,
    Loop,
    Part,
    Step,
    Transfer,
)

MAX_ITERATIONS = 2**18
"""Of a loop's body, counting the loops around it."""


class Trace(ABC):
    def __init__(self) -> None:
        self.indices: dict[int, int | None] = {}
        self.live: dict[int, Buffer] = {}

    @abstractmethod
    def allocated(self, buffer: Buffer) -> None: ...

    @abstractmethod
    def freed(self, buffer: Buffer) -> None: ...

    @abstractmethod
    def move(self, transfer: Transfer, target: int, source: int) -> None:
        """With the offsets of its two descriptors."""

    @abstractmethod
    def compute(self, step: Compute) -> None: ...

    def follow(self, steps: Sequence[Step], iterations: int = 1) -> None:
        for step in steps:
            try:
                self._step(step, iterations)
            except Error as error:  # Not `located`, which would cost as much as the step.
                error.location = error.location or step.location
                raise

    def _step(self, step: Step, iterations: int) -> None:
        match step:
            case Transfer():
                self.move(step, self._word_offset(step.target), self._word_offset(step.source))
            case Compute():
                self.compute(step)
            case Buffer():
                self.live[step.tensor] = step
                self.allocated(step)
            case Free():
                self._require_live(step.buffer)
                self.freed(self.live.pop(step.buffer.tensor))
            case Assign():
                self.indices[step.tensor] = step.value(self.indices)
            case Bounds():
                self._bounds(step)
            case Loop():
                self._loop(step, iterations)

    def _require_live(self, buffer: Buffer) -> None:
        if buffer.tensor not in self.live:
            raise Error(f"the buffer from {buffer.location} is used after it was deallocated")

    def offset(self, part: Part) -> int:
        buffer, offset, access = part
        self._require_live(buffer)
        first = offset(self.indices) or 0  # If it is unknown, 0 asks for the least.
        if access.count and not 0 <= first <= buffer.spec.size - access.end:
            raise Error(
                f"a walk from element {first} to {first + access.end - 1} is out of bounds "
                f"for a buffer of {plural(buffer.spec.size, 'element')}"
            )
        return first

    def _word_offset(self, part: Part) -> int:
        (buffer, _, access), first = part, self.offset(part)
        limits, dtype = buffer.tile.limits, buffer.spec.dtype
        if first * dtype.itemsize % limits.word_bytes:
            raise Error(f"a descriptor breaks {limits.misalignment(access.shifted(first), dtype)}")
        return first

    def _bounds(self, step: Bounds) -> None:
        for axis in step.axes:
            first, last, extent = (index(self.indices) for index in axis)
            if first is None or last is None or extent is None or 0 <= first <= last < extent:
                continue
            raise Error(
                f"a view or subscript is out of bounds: it takes indices {first} to {last} "
                f"on an axis of {extent}"
            )

    def _loop(self, loop: Loop, iterations: int) -> None:
        ranges = []
        for bounds in loop.ranges:
            start, stop, step = (index(self.indices) for index in bounds)
            if start is None or stop is None or step is None:
                raise Error("a loop's bounds cannot depend on an argument, or on data")
            if step < 1:
                raise Error(f"a loop's step must be positive, got {step}")
            ranges.append(range(start, stop, step))
        iterations *= math.prod(max(ceil_div(r.stop - r.start, r.step), 0) for r in ranges)
        if iterations > MAX_ITERATIONS:
            raise Error(f"the body runs {iterations:,} times, and the limit is {MAX_ITERATIONS:,}")
        own = [step.tensor for step in loop.body if isinstance(step, Buffer)]
        for point in product(*ranges) if iterations else ():
            self.indices.update(zip(loop.variables, point, strict=True))
            self.follow(loop.body, iterations)
            for tensor in filter(self.live.__contains__, own):
                self.freed(self.live.pop(tensor))
