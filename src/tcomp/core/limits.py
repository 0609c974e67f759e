"""The most that tcomp takes. Each is far above any model's, and low enough to refuse quickly."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tcomp.core.errors import Error, byte_size

RANK = 24
LOWERED_RANK = 64
"""Tiling splits axes. This is numpy's own limit."""
ELEMENTS = 2**48
"""In one tensor, counting an empty axis as 1."""
OPS = 500_000
"""In one text, and in one module once its calls are inlined."""
CHIPS = 256
"""In a mesh."""
NESTING = 48
"""Of regions, and of attributes or types inside one another."""


def check_shape(shape: tuple[int, ...], rank: int = RANK) -> None:
    if len(shape) > rank:
        raise Error(f"a tensor may have {rank} dimensions, and this one has {len(shape)}")
    if (size := math.prod(filter(None, shape))) > ELEMENTS:
        raise Error(f"a tensor may have {ELEMENTS:,} elements, and this one has {size:,}")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise Error(f"{name} must be an integer of at least {least}, got {value!r}")


def machine_memory() -> int:
    """Bytes, or fewer if this process's container allows no more."""
    import psutil

    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    total: int = psutil.virtual_memory().total
    return total if allowed == "max" else min(total, int(allowed))


def require_memory(size: int, purpose: str) -> None:
    """The system says whether it has so much to give. None of it is touched."""
    try:
        np.empty(size, np.uint8)
    except (MemoryError, ValueError):
        raise Error(
            f"{purpose} needs at least {byte_size(size)} of this machine's memory, which it does "
            "not have; tcomp inspect needs none"
        ) from None


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise Error(f"this machine is out of memory: {error}".rstrip(": ")) from None


@contextmanager
def without_collecting() -> Iterator[None]:
    """Nearly all that we make stays alive, so Python's search for cycles only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
