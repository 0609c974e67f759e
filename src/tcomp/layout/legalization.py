"""Splitting an access into descriptors that a DMA engine accepts, in the same order of visits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.layout.access import Access, Dim
from tcomp.layout.descriptors import DescriptorLimits

MAX_DESCRIPTORS = 2**16


def legalize(access: Access, limits: DescriptorLimits, dtype: DType) -> list[Access]:
    """Accesses that fit one descriptor each, with one dimension for each of its slots.

    A size past the limit is factored into two slots if it can be, and cut if it cannot:

    >>> limits = DescriptorLimits((255, 255, 255), max_stride=8192, max_length=16383)
    >>> print(*legalize(Access(0, (300, 8), (16, 1)), limits, DType.I32))
    offset 0, sizes [2, 150, 8], strides [2400, 16, 1]
    >>> print(*legalize(Access(0, (257, 8), (16, 1)), limits, DType.I32), sep="\\n")
    offset 0, sizes [1, 255, 8], strides [0, 16, 1]
    offset 4080, sizes [1, 2, 8], strides [0, 16, 1]
    """
    if not access.count:
        return []
    fitter = _Fitter(limits, limits.per_word(dtype))
    if not limits.violation(access, dtype):
        return [fitter.descriptor(access.dims).shifted(access.offset)]
    walk = access.coalesced()
    if problem := limits.misalignment(walk, dtype):
        raise Error(f"no descriptor can express {access}: it breaks {problem}")
    schedule = fitter.fit(walk.dims, [])
    if schedule.total > MAX_DESCRIPTORS:
        raise Error(
            f"{access} needs {schedule.total:,} descriptors, and the limit is "
            f"{MAX_DESCRIPTORS:,}: {limits.violation(walk, dtype)}"
        )
    return list(schedule.unroll(access.offset))


class _Schedule(NamedTuple):
    """At each address that `starts` visits, the whole of `body` in order."""

    starts: Access
    body: tuple["_Schedule | Access", ...]

    @property
    def total(self) -> int:
        """The number of descriptors."""
        each = sum(1 if isinstance(part, Access) else part.total for part in self.body)
        return self.starts.count * each

    def unroll(self, base: int) -> Iterator[Access]:
        for start in self.starts.shifted(base):
            for part in self.body:
                yield from [part.shifted(start)] if isinstance(part, Access) else part.unroll(start)


@dataclass(frozen=True)
class _Fitter:
    """Fills a descriptor's slots from the innermost, trying the few ways that each can be filled.

    In every method `filled` is the slots taken so far and `dims` is what is left outside them.
    """

    limits: DescriptorLimits
    per_word: int

    def descriptor(self, filled: list[Dim]) -> Access:
        dims = [(size, stride if size > 1 else 0) for size, stride in filled[:-1]]
        dims += [(size, stride if size > 1 else 1) for size, stride in filled[-1:] or [(1, 1)]]
        return Access.of(0, [(1, 0)] * (self.limits.slots - len(dims)) + dims)

    def fit(self, dims: list[Dim], filled: list[Dim]) -> _Schedule:
        """The schedule with the fewest descriptors."""
        options = list(self._options(dims, filled)) if dims else []
        if filled or self.per_word == 1:  # Less than a word cannot move alone.
            options.append(_Schedule(Access.of(0, dims), (self.descriptor(filled),)))
        return min(options, key=lambda schedule: schedule.total)

    def _options(self, dims: list[Dim], filled: list[Dim]) -> Iterator[_Schedule]:
        limits, (size, stride) = self.limits, dims[-1]
        rank = len(limits.max_sizes)
        if len(filled) == limits.slots or stride > limits.max_stride * self.per_word:
            return
        if stride and len(filled) < rank:
            unit = 1 if filled else self.per_word
            room = limits.max_length * self.per_word // math.prod(size for size, _ in filled)
            if stride == 1 and not filled:  # A lone run: unit sizes close the other slots.
                yield from self._fill(dims, [], room, unit, closed=rank - 1)
            yield from self._fill(
                dims, filled, min(limits.max_sizes[~len(filled)] * unit, room), unit
            )
            empty = rank - 1 - len(filled)
            most = min(limits.max_sizes[0], room)
            if empty and unit == 1 and limits.max_sizes[empty] < size <= most:
                # The outermost slot may take whole a size that has no factors for this one.
                yield from self._fill(dims, [*[(1, 0)] * empty, *filled], most, 1)
        if limits.max_iterations > 1 and (filled or self.per_word == 1):
            addressed = self.descriptor(filled).dims[1:]
            yield from self._fill(dims, addressed, limits.max_iterations, 1)

    def _fill(
        self, dims: list[Dim], filled: list[Dim], most: int, unit: int, closed: int = 0
    ) -> Iterator[_Schedule]:
        """Ways to put the innermost of `dims`, `most` or fewer steps at a time, in the next slot.

        The steps come in multiples of `unit`, and the `closed` slots after this one stay empty.
        """
        *outer, (size, stride) = dims

        def take(steps: int, times: int, outer: list[Dim]) -> _Schedule:
            left = [*outer, (times, steps * stride)] if times > 1 else outer
            return self.fit(left, [*[(1, 0)] * closed, (steps, stride), *filled])

        if size <= most:
            yield take(size, 1, outer)
            return
        # Fewer steps here can leave a stride that is short enough for the next slot.
        reachable = self.limits.max_stride * self.per_word // max(stride, 1) // unit * unit
        for steps in dict.fromkeys((most, min(most, reachable))):
            if steps < 2:
                continue
            if factor := _largest_factor(size, steps, unit):
                yield take(factor, size // factor, outer)
            times, tail = divmod(size, steps)
            if tail:
                last = _Schedule(Access((size - tail) * stride, (), ()), (take(tail, 1, []),))
                yield _Schedule(Access.of(0, outer), (take(steps, times, []), last))


def _largest_factor(size: int, most: int, unit: int) -> int | None:
    """The largest multiple of `unit` up to `most` that divides `size`, if one is worth taking.

    >>> _largest_factor(1024, 1023, 1), _largest_factor(3000, 1022, 2), _largest_factor(257, 255, 1)
    (512, 1000, None)
    """
    # Only the length of a lone run allows more than this range, and it is as well cut as factored.
    candidates = range(most, 1, -unit)[:1024]
    return next((factor for factor in candidates if size % factor == 0), None)
