"""What a Python subscript takes from a tensor."""

from typing import Any

import numpy as np

from tcomp.core.dtypes import Shape, format_shape
from tcomp.core.errors import Error


def index_ranges(key: Any, shape: Shape) -> tuple[list[range], Shape]:
    """The indices taken along each axis, and the shape that they are given in.

    >>> index_ranges((-1, None, ..., slice(1, None, 2)), (4, 3, 6))
    ([range(3, 4), range(0, 3), range(1, 6, 2)], (1, 3, 3))
    """
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    spare = len(shape) - sum(item is not None and item is not Ellipsis for item in items)
    if spare < 0 or len(ellipses) > 1:
        raise Error(f"the subscript has too many entries for {format_shape(shape)}")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * spare

    ranges: list[range] = []
    result = []
    for item in items:
        if item is None:
            result.append(1)
            continue
        size = shape[len(ranges)]
        if isinstance(item, slice) and (item.step is None or item.step > 0):
            ranges.append(range(size)[item] or range(0))
            result.append(len(ranges[-1]))
        elif isinstance(item, bool) or not isinstance(item, int | np.integer):
            raise Error(f"a subscript takes integers and slices with positive steps, got {item!r}")
        elif -size <= item < size:
            ranges.append(range(item % size, item % size + 1))
        else:
            raise Error(f"index {item} is outside dimension {len(ranges)} of {format_shape(shape)}")
    return [
        range(r.start, min(r.stop, n), r.step) for r, n in zip(ranges, shape, strict=True)
    ], tuple(result)
