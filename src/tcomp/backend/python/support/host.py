"""Ops on the host, in numpy.

Most are the runtime's own kernels, copied. Here is what those expect to find in a script, and the
ops of the `host` dialect whose kernels lean on the runtime. A body is a function on scalars that
also works on whole arrays, and gives a list.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tcomp.backend.python.support.tensors import Array, Ints, cast

if TYPE_CHECKING:
    from tcomp.runtime.kernels.host.control import gaps_between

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


def check(actual: Array, expected: Array, measure: str, least: float, most: float) -> Arrays:
    gaps = gaps_between(actual, expected, measure)
    if wrong := np.count_nonzero((gaps < least) | (gaps > most)):
        raise AssertionError(f"the program's own check fails for {wrong} of {gaps.size} elements")
    return []


def callee(program: Callable[..., Arrays], device: Any) -> Callable[..., Arrays]:
    """A script's functions never overwrite their arguments, so they have no use for spare ones."""
    return lambda *arrays, spare=0: program(device, *arrays)


def apply(operands: Arrays, body: Body, shape: Ints) -> Arrays:
    return [np.broadcast_to(body(*operands)[0], shape)]


def reinterpret(x: Array, target: Any, shape: Ints) -> Arrays:
    flat = x.flatten()
    raw = np.packbits(flat, bitorder="little") if x.dtype == bool else flat.view(np.uint8)
    raw = np.unpackbits(raw, bitorder="little") if target is bool else raw
    return [raw.view(target).reshape(shape)]
