"""Giving back the memory under a mapped binary, once its bytes have been used."""

import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tcomp.dtypes import Array


def release(array: Array) -> None:
    """If `array` lies in a mapped file, its pages stop counting. A later read brings them back."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly and hasattr(owner, "madvise"):
        origin, _ = byte_bounds(np.frombuffer(owner, np.uint8))
        start, end = (address - origin for address in byte_bounds(array))
        if (first := start - start % mmap.PAGESIZE) < end:
            owner.madvise(mmap.MADV_DONTNEED, first, end - first)
