"""Checking the numbers that describe a pattern."""

import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tcomp.core.errors import Error

MAX_PATTERNS = 2**20


class TilingError(Error, ValueError):
    """A refusal that code written for mlir-aie, which expects a `ValueError`, catches too."""


@contextmanager
def as_tiling_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise TilingError(error.message, error.location) from None


def integer(name: str, value: int, least: int) -> int:
    """`value` as a Python integer, which cannot overflow as numpy's can."""
    try:
        if operator.index(value) >= least:
            return operator.index(value)
    except TypeError:
        pass
    raise TilingError(f"{name} must be an integer of at least {least}, but is {value!r}")


def integers(name: str, values: Sequence[int], least: int) -> Sequence[int]:
    """A copy of `values`. A tuple stays a tuple, because callers compare it with their own."""
    try:
        found = [operator.index(value) for value in values]
    except TypeError:
        found = []
    if not found or min(found) < least:
        raise TilingError(
            f"{name} must be one or more integers of at least {least}, but is {values!r}"
        )
    return tuple(found) if isinstance(values, tuple) else found


def dims(name: str, values: Sequence[int], least: int = 1) -> Sequence[int]:
    """One number for each axis. A vector is a matrix of one row.

    >>> dims("tensor_dims", (16,)), dims("overlap", (2,), least=0)
    ([1, 16], [0, 2])
    """
    found = integers(name, values, least)
    return [least, *found] if len(found) == 1 else found


def offset_in(tensor_dims: Sequence[int], offset: int) -> int:
    offset, elements = integer("offset", offset, 0), math.prod(tensor_dims)
    if offset >= elements:
        raise TilingError(
            f"offset must be less than the tensor's size, {elements}, but is {offset}"
        )
    return offset


def loops(sizes: Sequence[int], strides: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
    """Sizes and strides, with a stride of 0 for each unused outer dimension.

    >>> loops([1, 2, 1, 4], [9, 8, 7, 1])
    ([1, 2, 1, 4], [0, 8, 7, 1])
    """
    sizes, strides = integers("sizes", sizes, 1), integers("strides", strides, 0)
    if len(sizes) != len(strides):
        raise TilingError(
            f"each size needs a stride, but sizes is {sizes} and strides is {strides}"
        )
    unused = next((axis for axis, size in enumerate(sizes) if size > 1), len(sizes) - 1)
    return sizes, [*[0] * unused, *strides[unused:]] if unused else strides


def pattern_count(count: int) -> int:
    if count > MAX_PATTERNS:
        raise TilingError(
            f"a sequence is made with at most {MAX_PATTERNS:,} patterns, "
            f"but this one needs {count:,} or more"
        )
    return count
