"""The memory under a binary's weights: nobody else can change it, and it can be given back.

Mapping the user's own file would not do. Writing to that file changes the weights, and truncating
it kills the process at their next use, even if the mapping is private.
"""

import ctypes
import mmap
import sys
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tcomp.core.dtypes import Array

SMALL = 8 << 20
"""So many bytes are not worth a file and its descriptor."""
_AROUND = 2 << 20
"""With a page that is read, Linux may map so much of the file around it."""


def snapshot(write: Callable[[IO[bytes]], object], size: int) -> memoryview:
    """What `write` writes, which is about `size` bytes, mapped from a temporary file with no name.

    If it is small, or there is no room for the file, it is held in memory.
    """
    if size > SMALL:
        with suppress(OSError), TemporaryFile() as file:
            write(file)
            file.flush()
            if file.tell():  # mmap refuses an empty file.
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    write(held := BytesIO())
    return held.getbuffer().toreadonly()


def release(data: Array | memoryview | bytes) -> None:
    """If `data` lies in a mapped file, its pages stop counting. A later read brings them back."""
    owner: object = data
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly and hasattr(owner, "madvise"):
        origin, _ = byte_bounds(np.frombuffer(owner, np.uint8))
        start, end = (address - origin for address in byte_bounds(np.asarray(data)))
        if (first := max(start - _AROUND, 0) // _AROUND * _AROUND) < end:
            owner.madvise(mmap.MADV_DONTNEED, first, end + _AROUND - first)


def release_library(folder: Path) -> None:
    """The same for the shared libraries in `folder`, but for pages that the loader has changed."""
    if sys.platform != "linux":
        return
    import psutil

    for region in psutil.Process().memory_maps(grouped=False):
        if Path(region.path).parent == folder and not (
            region.anonymous or region.swap or "w" in region.perms
        ):
            start, end = (int(address, 16) for address in region.addr.split("-"))
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED
            )
