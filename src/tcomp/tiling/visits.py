"""When, and how often, accesses visit each element of a tensor."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tcomp.layout.access import Access, row_major_strides
from tcomp.tiling.checks import TilingError

Map = NDArray[np.int32]
"""A number for each element of a tensor."""

MAX_ELEMENTS = 2**26
MAX_VISITS = 2**31 - 1


def order_and_count(shape: Sequence[int], accesses: Sequence[Access]) -> tuple[Map, Map]:
    """The time of each element's last visit, or -1, and the number of its visits.

    >>> order, count = order_and_count([4], [Access(1, (3,), (1,)), Access(0, (2, 2), (0, 2))])
    >>> print(order, count)
    [5 0 6 2] [2 1 3 1]
    """
    _limit(math.prod(shape), MAX_ELEMENTS, "elements")
    _limit(sum(access.count for access in accesses), MAX_VISITS, "visits")
    order, count = np.full(math.prod(shape), -1, np.int32), np.zeros(math.prod(shape), np.int32)
    elapsed = 0
    for access in accesses:
        places, times = _last_pass(access)
        _limit(places.count, MAX_ELEMENTS, "visits in one pass of a pattern")
        addresses = places.addresses()
        np.maximum.at(order, addresses, times.shifted(elapsed).addresses().astype(np.int32))
        np.add.at(count, addresses, np.int32(access.count // places.count))
        elapsed += access.count
    return order.reshape(shape), count.reshape(shape)


def _last_pass(access: Access) -> tuple[Access, Access]:
    """Where and when `access` visits, on the last trip of each loop that stands still."""
    loops = list(zip(access.sizes, access.strides, row_major_strides(access.sizes), strict=True))
    start = sum((size - 1) * period for size, stride, period in loops if not stride)
    return (
        Access.of(access.offset, [(size, stride) for size, stride, _ in loops if stride]),
        Access.of(start, [(size, period) for size, stride, period in loops if stride]),
    )


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise TilingError(f"an access map covers at most {most:,} {what}, but this has {count:,}")
