"""Following one walk through another, without visiting an element."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tcomp.layout.access import Access, row_major_strides
from tcomp.layout.maps import Layout
from tcomp.layout.planner import stream
from tcomp.tiling.checks import TilingError, pattern_count


def chain(first: Sequence[Access], second: Sequence[Access], buffer: int) -> Iterator[Access]:
    """`first` fills a buffer of that many elements, again and again, and `second` reads each fill.

    The left half of a 4x8 matrix, with each 2x4 fill read by columns:

    >>> print(*chain([Access(0, (4, 4), (8, 1))], [Access(0, (4, 2), (1, 4))], buffer=8))
    offset 0, sizes [2, 4, 2], strides [16, 1, 8]
    """
    starts = list(accumulate((access.count for access in first), initial=0))
    fills, left = divmod(starts[-1], buffer)
    if left:
        raise TilingError(
            f"a chained pattern reads whole buffers of {buffer:,} elements, "
            f"but the stream that fills them has {starts[-1]:,}"
        )
    if len(second) == 1 and fills:
        reads = iter([Access.of(second[0].offset, [(fills, buffer), *second[0].dims])])
    else:
        pattern_count(fills * len(second))
        reads = (access.shifted(fill * buffer) for fill in range(fills) for access in second)
    for read in reads:
        for index, part in _cut(read, starts):
            yield from stream(Layout.of(first[index]).select(part.shifted(-starts[index])))


def _cut(access: Access, starts: Sequence[int]) -> Iterator[tuple[int, Access]]:
    """`access` in order, as parts that each stay between one of `starts` and the next."""
    pending = [access]
    while pending:
        part = pending.pop().coalesced()
        index = bisect_right(starts, part.offset) - 1
        excess = part.end - starts[index + 1]
        if excess <= 0:
            yield index, part
            continue
        (size, stride), *inner = part.dims
        head = max(1, size + -excess // stride) if stride else 1
        pending.append(Access.of(part.offset + head * stride, [(size - head, stride), *inner]))
        pending.append(Access.of(part.offset, [(head, stride), *inner]))


def invert(access: Access, elements: int) -> Access:
    """The walk whose visit n is the time at which `access` visits address n.

    >>> print(invert(Access(0, (3, 2), (1, 3)), 6))
    offset 0, sizes [2, 3], strides [1, 2]
    """
    walk = access.coalesced()
    loops = zip(walk.strides, walk.sizes, row_major_strides(walk.sizes), strict=True)
    strides, sizes, periods = zip(*sorted(loops, reverse=True), strict=True)
    if walk.count != elements or strides != row_major_strides(sizes):
        raise TilingError(
            f"only a pattern that visits each of its tensor's {elements:,} elements once "
            f"has an inverse, and {access} does not"
        )
    return Access(0, sizes, periods)
