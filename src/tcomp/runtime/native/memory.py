"""The memory that kernels work in."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array, Shape, round_up

LINE = 64
"""Bytes in a line of cache."""


def address(array: Array) -> int:
    """A token passes every layer's caches, and numpy's own way takes several times as long."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is read-only, has gaps, is empty, or is bf16.
        return array.ctypes.data


def aligned(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """As `np.empty`, from the start of a line."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + LINE, np.uint8)
    return raw[-raw.ctypes.data % LINE :][:size].view(dtype).reshape(shape)


class Block:
    """One allocation for many arrays, made when the first of them is wanted."""

    def __init__(self) -> None:
        self._size = 0

    @cached_property
    def _memory(self) -> Array:
        return aligned((self._size,), np.dtype(np.uint8))

    def reserve(self, shape: Shape, dtype: np.dtype[Any]) -> Callable[[], Array]:
        start = self._size
        self._size += round_up(math.prod(shape) * dtype.itemsize, LINE)
        return lambda: self._memory[start:].view(dtype)[: math.prod(shape)].reshape(shape)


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
