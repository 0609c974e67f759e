"""Handing out ranges of addresses, and taking them back."""

from bisect import insort

from tcomp.core.dtypes import round_up


class Allocator:
    """First fit, with no upper limit: `end` says how much memory that took.

    >>> memory = Allocator(base=1024, alignment=32)
    >>> first, second = memory.take(100), memory.take(8)
    >>> memory.release(first)
    >>> first, second, memory.take(64), memory.end
    (1024, 1152, 1024, 1184)
    """

    def __init__(self, base: int, alignment: int) -> None:
        self._base = self.end = round_up(base, alignment)
        self._alignment = alignment
        self._taken: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        size, address = round_up(max(size, 1), self._alignment), self._base
        for start, stop in self._taken:
            if address + size <= start:
                break
            address = stop
        insort(self._taken, (address, address + size))
        self.end = max(self.end, address + size)
        return address

    def release(self, address: int) -> None:
        self._taken = [taken for taken in self._taken if taken[0] != address]
