"""Ops on the host, in numpy.

Most are the runtime's own kernels, copied. Here is what those expect to find in a script, and the
ops of the `host` dialect whose kernels lean on the runtime. A body is a function on scalars that
also works on whole arrays, and gives a list.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints, cast, widen
from tcomp.scalar.arrays import ordinal

Arrays = Sequence[Array]
Body = Callable[..., Arrays]
Shape = Ints
Error = ValueError
stored_as = cast


class TensorSpec(NamedTuple):
    shape: Shape
    dtype: Any


def activate(x: Array, activation: Callable[[Array], Array]) -> Array:
    return activation(x)


def broadcasting(body: Body) -> Body:
    """A body that gives results of its arguments' shape, even where it computes a constant."""

    def run(*arrays: Array) -> Arrays:
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        return [np.broadcast_to(x, shape) for x in body(*arrays)]

    return run


def while_loop(operands: Arrays, count: int, condition: Body, body: Body, limit: int) -> Arrays:
    carried, fixed, steps = operands[:count], operands[count:], 0
    while condition(*carried, *fixed)[0]:
        if steps >= limit:
            raise ValueError(f"a loop has not ended after {limit:,} steps, which is the limit")
        carried, steps = body(*carried, *fixed), steps + 1
    return carried


def switch(operands: Arrays, branches: Sequence[Body]) -> Arrays:
    index = int(operands[0])
    return branches[index if 0 <= index < len(branches) else -1](*operands[1:])


def require(x: Array, message: str, within: Ints | None = None) -> Arrays:
    x = widen(x)
    wrong = ~((x >= within[0]) & (x <= within[1])) if within else x == 0
    if wrong.any():
        raise ValueError(f"{message}, got {x[wrong][0]!s}" if within else message)
    return []


def check(actual: Array, expected: Array, measure: str, least: float, most: float) -> Arrays:
    a, b = widen(actual), widen(expected)
    if measure == "ulps":
        gaps = (ordinal(actual) + np.signbit(a)).astype(object) - ordinal(expected) - np.signbit(b)
    else:
        gaps = a.astype(object) - b.astype(object)
    same = (a == b) | ((measure != "equal") & np.isnan(a) & np.isnan(b))
    gaps = np.where(same, 0, np.where(np.isfinite(a) & np.isfinite(b), np.abs(gaps), np.inf))
    if wrong := np.count_nonzero((gaps < least) | (gaps > most)):
        raise AssertionError(f"the program's own check fails for {wrong} of {a.size} elements")
    return []


def apply(operands: Arrays, body: Body, shape: Ints) -> Arrays:
    return [np.broadcast_to(body(*operands)[0], shape)]


def reinterpret(x: Array, target: Any, shape: Ints) -> Arrays:
    flat = x.flatten()
    raw = np.packbits(flat, bitorder="little") if x.dtype == bool else flat.view(np.uint8)
    raw = np.unpackbits(raw, bitorder="little") if target is bool else raw
    return [raw.view(target).reshape(shape)]
