"""From expressions to launches of kernels: what is stored, and what is fused.

As on the CPU, a matmul or a reduction is not launched when it is met. Its result is a buffer that
is owed, and expressions grow on that. When one has to be stored, and reads no owed element twice,
its indices are inverted and it becomes the kernel's epilogue. That is how a product's sums go
straight to the next product's layout. If not, the buffer is filled first.

A buffer with several readers is stored once. If the first of them only rearranges it, as a pack
does, it is stored that way, and the others read it there.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from tcomp.binary.model import Op
from tcomp.core.dtypes import DType, Shape
from tcomp.core.errors import located
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.affine import Affine, inverted, unflattened
from tcomp.runtime.native.gpu.device import Entry
from tcomp.runtime.native.gpu.fetches import (
    Destination,
    Element,
    Inside,
    Running,
    broadcast,
    compact,
    contents,
    elements,
    mapped,
    only_moves,
    reindexed,
    whole,
)
from tcomp.runtime.native.gpu.kernels.kernel import Kernel, entry_of
from tcomp.runtime.native.gpu.kernels.loops import Loops, Scatter, Spread
from tcomp.runtime.native.gpu.vendors.thread import LOAD_BYTES
from tcomp.runtime.native.schedule import Place
from tcomp.runtime.native.views import Buffer

Producer = Callable[[str, Destination, Expression], Kernel]

_EPILOGUE = 200
"""The most instructions that a matmul takes in. It has them up to 128 times, beside its sums."""


class Launch(NamedTuple):
    op: Op
    kernel: Kernel
    buffers: list[Buffer]
    """Its result first."""

    @property
    def entry(self) -> Entry:
        return entry_of(self.kernel, len(self.buffers))


class Owed(NamedTuple):
    place: Place
    value: Expression
    address: Affine
    """Where in the buffer each element of `value` belongs."""
    producer: Producer
    spread: Spread | None
    """If `value` is made of folds, which more work on the same rows can take in."""


class Schedule:
    place: Place
    """Of the op that is being lowered."""

    def __init__(self, chip: str) -> None:
        self.chip, self._clock = chip, count()
        self._launches: list[tuple[int, Launch]] = []
        self._makers: dict[Expression, Place] = {}
        self._written: dict[Buffer, int] = {}
        self._owed: dict[Buffer, Owed] = {}
        self._shared: set[Buffer] = set()
        """Owed to several readers, so that none may have it for an epilogue."""
        self._homes: dict[Buffer, tuple[Shape, Element]] = {}
        """For one that was stored rearranged: its shape, and where each element went."""
        self._stored: dict[tuple[Expression, DType], Buffer] = {}

    def turn_to(self, op: Op) -> None:
        self.place = Place(next(self._clock), op)

    def gave(self, value: Expression) -> None:
        """If it has to be stored, that is this op's work, and not its reader's."""
        self._makers[value] = self.place

    def taken(self) -> list[Launch]:
        """Those since it was last asked. Each goes back towards its op, to free its operands."""
        launches, self._launches = self._launches, []
        return [launch for _, launch in sorted(launches, key=itemgetter(0))]

    def owe(self, value: Expression, to: Element, how: Producer | Spread) -> None:
        _require_inside(to)
        made = (partial(Loops, spread=how), how) if isinstance(how, Spread) else (how, None)
        self._owed[to.buffer] = Owed(self.place, value, to.index, *made)

    def owed_by(self, value: Expression) -> dict[Element, Owed]:
        return {x: self._owed[x.buffer] for x in elements(value) if x.buffer in self._owed}

    def store(self, value: Expression, to: Element) -> None:
        if not math.prod(value.shape):
            return
        _require_inside(to)
        if not any(self._fuse(value, read, to) for read in reversed(self.owed_by(value))):
            spread = Spread(across=min(8, LOAD_BYTES // to.dtype.itemsize))
            place = self._makers.get(value, self.place)
            self._launch(partial(Loops, spread=spread), Destination(to), value, place)

    def scatter(self, value: Expression, to: Element, further: Expression, run: int) -> None:
        """Into a buffer that is filled, and that nothing has read yet.

        `further` is added to each address. It is a multiple of `run`, and changes no more often.
        """
        spread = Spread(across=math.gcd(run, 8, LOAD_BYTES // to.dtype.itemsize))
        producer = partial(Scatter, spread=spread, further=further)
        self._launch(producer, Destination(to), value, self.place)

    def duplicate(self, value: Expression, dtype: DType) -> Buffer:
        """As `stored`, but it may be overwritten: it is no other value's, nor another's home."""
        for read in self.owed_by(value):
            if read.buffer in self._shared:
                self._fill(read.buffer)
        self.store(value, whole(buffer := Buffer(dtype, math.prod(value.shape)), value.shape))
        return buffer

    def stored(self, value: Expression, dtype: DType) -> Buffer:
        """All of a buffer, in order."""
        buffer = self._stored.get((value, dtype)) or _buffer_of(mapped(value, self._at_home))
        if buffer is None or buffer.dtype is not dtype:
            self._stored[value, dtype] = buffer = Buffer(dtype, math.prod(value.shape))
            self.store(value, whole(buffer, value.shape))
        self._fill(buffer)
        return buffer

    def settled(self, value: Expression, dtype: DType) -> Expression:
        """The same, in a form that costs nothing to use again."""
        if buffer := _buffer_of(value):
            self._shared.add(buffer)
            return value
        return value if only_moves(value) and not self.owed_by(value) else self.copied(value, dtype)

    def copied(self, value: Expression, dtype: DType) -> Expression:
        """In a buffer, which a broadcast does not make any larger."""
        least = compact(value)
        return broadcast(contents(self.stored(least, dtype), least.shape), value.shape)

    def _at_home(self, read: Element) -> Element:
        if read.buffer not in self._homes:
            return read
        shape, home = self._homes[read.buffer]
        return home.at(unflattened(read.index, shape))

    def _launch(self, producer: Producer, to: Destination, value: Expression, place: Place) -> None:
        with located(place.op.location):
            code, buffers = producer(self.chip, to, value).mapped(self._at_home).abstracted()
        for buffer in buffers:
            self._fill(buffer)
        time = max(place.time, *(self._written.get(each, 0) for each in buffers))
        self._written[buffers[0]] = time
        self._launches.append((time, Launch(place.op, code, buffers)))

    def _fill(self, buffer: Buffer) -> None:
        if owed := self._owed.pop(buffer, None):
            to = Destination(Element.of(buffer, owed.address))
            self._launch(owed.producer, to, owed.value, owed.place)

    def _fuse(self, value: Expression, read: Element, to: Element) -> bool:
        buffer, owed = read.buffer, self._owed[read.buffer]
        is_alone = [x.buffer for x in elements(value)].count(buffer) == 1
        if not is_alone or read.index.highest >= buffer.size:
            return False
        if not owed.spread and value.instructions > _EPILOGUE:
            return False
        if not (inverse := inverted(read.index, value.shape, owed.address)):
            return False
        (place, bounds), own = inverse, Running(read.dtype, -1)
        if buffer in self._shared:
            is_copy = (value.steps, to.dtype) == ((read,), read.dtype) and not bounds
            if not (is_copy and owed.address == whole(buffer, owed.value.shape).index):
                return False
            self._homes[buffer] = self._owed.pop(buffer).value.shape, to.at(place)
        epilogue = value.substituted(read, Expression(value.shape, (own,)))
        epilogue = reindexed(epilogue, owed.value.shape, place).substituted(own, owed.value)
        result = Destination(to.at(place), tuple(Inside.of(*each) for each in bounds))
        self._launch(owed.producer, result, epilogue, owed.place)
        return True


def _require_inside(to: Element) -> None:
    if not Inside.of(to.index, to.buffer.size).is_certain:
        raise ValueError(f"a result at {to.index} reaches outside its {to.buffer.size} elements")


def _buffer_of(value: Expression) -> Buffer | None:
    """If it is just that, in order."""
    if isinstance(last := value.steps[-1], Element) and last == whole(last.buffer, value.shape):
        return last.buffer if last.buffer.size == math.prod(value.shape) else None
    return None
