"""The memory that kernels work in."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, Shape

LINE = 64
"""Bytes in a line of cache."""


def aligned(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """As `np.empty`, from the start of a line."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + LINE, np.uint8)
    return raw[-raw.ctypes.data % LINE :][:size].view(dtype).reshape(shape)


class Workspaces:
    """For the temporaries of a program's segments: one for each thread that is running it."""

    def __init__(self) -> None:
        self._idle: list[Array] = []

    @contextmanager
    def borrowed(self, size: int) -> Iterator[Array]:
        """After an exception it is not lent again, since workers may still be writing to it."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = aligned((size,), np.dtype(np.uint8))
        if space.size < size:
            space = aligned((size,), space.dtype)
        yield space
        self._idle.append(space)
