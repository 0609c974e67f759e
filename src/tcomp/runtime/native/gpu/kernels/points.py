"""The few elements that a thread works on at once, and their loads and stores.

Each is as wide as the indices prove that it can be. No load leaves its buffer, whatever the indices
and the data: one that might is clamped.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from tcomp.core.dtypes import DType
from tcomp.runtime.native.expressions import Expression, Fetch
from tcomp.runtime.native.gpu.affine import Affine
from tcomp.runtime.native.gpu.device import room
from tcomp.runtime.native.gpu.fetches import Counter, Destination, Element, Indexed, Inside, Running
from tcomp.runtime.native.gpu.kernels.kernel import start_of
from tcomp.runtime.native.gpu.vendors.thread import LOAD_BYTES, Numbers, Thread, narrowest
from tcomp.runtime.native.ir import Index, Number, Vector
from tcomp.runtime.native.kernels.evaluation import evaluate

_POINT = 1 << 16
"""The variable that counts them. No axis has that number."""
_SPELT: dict[str | bool, str] = {True: "true", False: "false"}


def point(width: int) -> Affine:
    return Affine.variable(_POINT, width)


def runs(indices: Collection[Affine], most: int) -> Iterator[tuple[Affine, int]]:
    """The first index and the length of each. A run starts at a multiple of its length.

    >>> t = Affine.variable(0, 99)
    >>> [(str(first), n) for first, n in runs([8 * t + e for e in range(1, 8)], most=4)]
    [('8 * v0 + 1', 1), ('8 * v0 + 2', 2), ('8 * v0 + 4', 4)]
    """
    left = dict.fromkeys(indices)
    while left:
        index, length = next(iter(left)), most
        while index.alignment % length or any(
            index - index.constant % length + i not in left for i in range(length)
        ):
            length //= 2
        yield (first := index - index.constant % length), length
        for i in range(length):
            del left[first + i]


class Points:
    """For straight code. `place` has an index for each axis, in terms of `point(width)`."""

    def __init__(
        self, fn: Thread, place: Sequence[Affine], width: int, running: Sequence[Vector] = ()
    ) -> None:
        self.fn, self.width, self._place, self._running = fn, width, place, running
        self._known: Numbers = {}

    def evaluate(self, value: Expression, known: Mapping[int, Vector] = {}) -> Vector:
        return evaluate(self.fn, value, self, dict(known))

    def load(self, step: Fetch, *further: Vector) -> Vector:
        match step:
            case Running():
                return self._running[step.number]
            case Counter():
                numbers = (self.fn.number(each, self._known, "i64") for each in self._indices(step))
                return self.fn.vector([f"i64 {each}" for each in numbers], DType.I64)
            case Inside():
                lanes = (
                    f"i1 {_SPELT.get(x := self._holds(each), x)}" for each in self._guards(step)
                )
                return self.fn.vector(list(lanes), DType.BOOL)
        assert isinstance(step, Element)
        return self._gathered(step, *further) if further else self._loaded(step)

    def store(self, to: Destination, value: Vector, further: Number = 0) -> None:
        """So many elements further on, which must keep each store aligned and in its buffer."""
        fn, groups = self.fn, defaultdict[tuple[Inside, ...], dict[Affine, int]](dict)
        each_point = zip(self._indices(to.element), *map(self._guards, to.guards), strict=True)
        for lane, (index, *guards) in enumerate(each_point):
            groups[tuple(guards)][index] = lane
        start, most = (
            start_of(self.fn, to.element).at(further),
            LOAD_BYTES // to.element.dtype.itemsize,
        )
        for needed, lanes in groups.items():
            if (condition := self._all_hold(needed)) is False:
                continue
            stores = [
                (fn.moved(start, first, self._known), [lanes[first + i] for i in range(length)])
                for first, length in runs(lanes, most)
            ]
            for _ in fn.when(condition):
                for pointer, chosen in stores:
                    pointer.store(value.shuffled(chosen))

    def _indices(self, step: Indexed) -> list[Affine]:
        index = step.at(self._place).index
        return [index.at({_POINT: Affine((), e)}) for e in range(self.width)]

    def _guards(self, guard: Inside) -> list[Inside]:
        return [replace(guard, index=each).normalized() for each in self._indices(guard)]

    def _holds(self, guard: Inside) -> str | bool:
        return self.fn.below(guard.index, guard.size, self._known)

    def _all_hold(self, guards: Sequence[Inside]) -> str | bool:
        total: str | bool = True
        for each in map(self._holds, dict.fromkeys(guards)):
            if each is False:
                return False
            if each is not True:
                total = each if total is True else self.fn.let(f"and i1 {total}, {each}")
        return total

    def _loaded(self, element: Element) -> Vector:
        fn, indices, start = self.fn, self._indices(element), start_of(self.fn, element)
        lanes: dict[Affine, str] = {}
        for first, length in runs(indices, LOAD_BYTES // element.dtype.itemsize):
            last = _last(element, length)
            if first.lowest >= 0 and first.highest <= last:
                pointer = fn.moved(start, first, self._known)
            else:
                type_ = narrowest(first + last)
                pointer = start.at(self._clamped(fn.number(first, self._known, type_), last, type_))
            loaded = pointer.load(length)
            lanes |= {first + i: loaded.lane(i) for i in range(length)}
        return fn.vector([lanes[each] for each in indices], loaded.dtype)

    def _gathered(self, element: Element, further: Vector) -> Vector:
        offsets = further.op("add", self.load(Counter(DType.I64, element.index)))
        start, last = start_of(self.fn, element), _last(element, 1)
        names = (offsets.lane(i).removeprefix("i64 ") for i in range(self.width))
        loaded = [start.at(self._clamped(Index(self.fn, x), last, "i64")).load(1) for x in names]
        return self.fn.vector([each.lane(0) for each in loaded], loaded[0].dtype)

    def _clamped(self, offset: Number, last: int, type_: str) -> Index:
        """Unsigned, so a negative offset goes to the end too."""
        call = f"call {type_} @llvm.umin({type_} {offset}, {type_} {last})"
        return Index(self.fn, self.fn.let(call), type_)


def _last(element: Element, length: int) -> int:
    return room(element.buffer.nbytes) // element.dtype.itemsize - length
