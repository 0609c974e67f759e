"""Running accesses and plans on numpy arrays, with every bound checked."""

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.core.errors import Error, plural
from tcomp.layout.access import Access, Copy
from tcomp.layout.planner import Plan


def view(buffer: Array, access: Access) -> Array:
    """The elements of a flat, contiguous `buffer` that `access` visits, sharing its memory.

    >>> view(np.arange(12), Access(1, (2, 3), (1, 4)))
    array([[ 1,  5,  9],
           [ 2,  6, 10]])
    """
    if buffer.ndim != 1 or not buffer.flags.c_contiguous:
        raise Error(
            f"a buffer must be flat and contiguous, but has shape {buffer.shape} "
            f"and byte strides {buffer.strides}"
        )
    if access.end > buffer.size:
        raise Error(
            f"an access with {access} reaches element {access.end - 1}, "
            f"but its buffer has {plural(buffer.size, 'element')}"
        )
    if not access.count:
        return buffer[:0].reshape(access.sizes)
    width = buffer.itemsize
    # The bound above says nothing of a stride that is never taken, and numpy's are 64 bits.
    strides = [stride * width if size > 1 else 0 for size, stride in access.dims]
    return np.ndarray(access.sizes, buffer.dtype, buffer, access.offset * width, strides)


def move(copy: Copy, source: Array, destination: Array) -> None:
    """Run one copy between two flat buffers."""
    if source.dtype != destination.dtype or copy.source.sizes != copy.destination.sizes:
        raise Error(
            f"a copy needs the same sizes and type on both sides, but goes from "
            f"{list(copy.source.sizes)} of {source.dtype} "
            f"to {list(copy.destination.sizes)} of {destination.dtype}"
        )
    reading, writing = view(source, copy.source), view(destination, copy.destination)
    if 1 < copy.run <= _SHORT_RUN:
        run = np.dtype((np.void, copy.run * source.itemsize))
        reading, writing = reading.view(run), writing.view(run)
    writing[...] = reading


_SHORT_RUN = 64
"""numpy pays for each inner loop, so runs this short move faster as one wide element each."""


def execute(plan: Plan, source: Array, destination: Array) -> None:
    """Run `plan` between two flat buffers. What the destination's layout skips keeps its value."""
    if np.may_share_memory(source, destination):
        source = source.copy()
    buffers = [source, destination, *(np.empty(size, source.dtype) for size in plan.temporaries)]
    for stage in plan.stages:
        for copy in stage.copies:
            move(copy, buffers[stage.source], buffers[stage.destination])
