"""Moving a logical array into banked memory and back.

Banked memory is an array with one row for each bank. It may be a window on a larger one, such as
`l1[:, address : address + storage.bank_size]`.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tcomp.core.dtypes import Array, format_shape
from tcomp.core.errors import Error
from tcomp.layout.execution import execute
from tcomp.layout.maps import Layout
from tcomp.layout.planner import Plan, plan_copy
from tcomp.layout.tenstorrent import Storage


def scatter(array: Array, storage: Storage, memory: Array) -> None:
    """Store `array` in `memory`. Padding keeps the values it had.

    >>> storage = Storage.sharded((3, 2), (2, 1), tiled=False)
    >>> memory = np.full((storage.banks, storage.bank_size), -1)
    >>> scatter(np.arange(6).reshape(3, 2), storage, memory)
    >>> memory
    array([[ 0,  1,  2,  3],
           [ 4,  5, -1, -1]])
    """
    if array.shape != storage.shape:
        raise Error(
            f"the layout is for {format_shape(storage.shape)}, "
            f"but the array is {format_shape(array.shape)}"
        )
    flat, pitch = _flatten(memory, storage)
    execute(_plan(Layout(array.shape), storage.layout(pitch)), array.ravel(), flat)


def gather(storage: Storage, memory: Array) -> Array:
    """The logical array that `memory` holds, as a new array."""
    flat, pitch = _flatten(memory, storage)
    array = np.empty(storage.shape, memory.dtype)
    execute(_plan(storage.layout(pitch), Layout(array.shape)), flat, array.reshape(-1))
    return array


@lru_cache(maxsize=1024)
def _plan(source: Layout, destination: Layout) -> Plan:
    return plan_copy(source, destination)


def _flatten(memory: Array, storage: Storage) -> tuple[Array, int]:
    """All from the first bank's start to the last one's end, and the distance between banks."""
    banks, size, width = storage.banks, storage.bank_size, memory.itemsize
    if memory.shape != (banks, size):
        raise Error(
            f"the layout takes {banks}x{size} elements (banks x bank size), "
            f"but the memory is {format_shape(memory.shape)}"
        )
    if memory.flags.c_contiguous:
        return memory.reshape(-1), size
    pitch, odd_bytes = divmod(memory.strides[0], width)
    if odd_bytes or pitch < size or not memory[0].flags.c_contiguous:
        raise Error(
            f"banks must be contiguous, ascending and a whole number of {width}-byte elements "
            f"apart, but the memory has byte strides {memory.strides}"
        )
    # Through bytes, because `as_strided` does not know the types that ml_dtypes adds.
    span = as_strided(memory[0].view(np.uint8), (((banks - 1) * pitch + size) * width,), (1,))
    return span.view(memory.dtype), pitch
