"""Choosing a program, and checking the arrays that a user hands to it."""

import traceback
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tcomp.binary.model import Program
from tcomp.core.dtypes import Array, DType, Shape, TensorSpec, convert
from tcomp.core.errors import Error, Location, plural
from tcomp.core.interop import as_array, widens

Function = str | int | None
"""A program's name or number; None if there is only one."""


def select(names: Sequence[str], function: Function) -> int:
    """The number of the program that `function` means."""
    matches = [i for i, name in enumerate(names) if function in (None, name, i)]
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"{i} @{name}" for i, name in enumerate(names))
    if not matches:
        raise Error(f"there is no program {function!r}; the programs are {listed}")
    how = "by name or number" if function is None else "by number"
    raise Error(f"{len(matches)} programs could be meant; choose one {how}: {listed}")


class Parameter(NamedTuple):
    name: str
    spec: TensorSpec
    location: Location | None
    is_presharded: bool = False
    """Whether its first two axes are the mesh's."""


def passed(program: Program, count: int = -1) -> list[int]:
    """The inputs that a caller gives, with `count` arrays.

    State is not among them, but a caller may give all that the source has as arguments.
    """
    declared = [i for i, port in enumerate(program.inputs) if not port.is_hidden]
    return [i for i in declared if count == len(declared) or not program.inputs[i].state]


def returned(program: Program, count: int = -1) -> list[int]:
    """The outputs that this caller gets. A cache only if it passed one, or would get nothing."""
    declared = [i for i, port in enumerate(program.outputs) if not port.is_hidden]
    if passed(program, count) != passed(program):
        return declared
    return [i for i in declared if not program.outputs[i].state] or declared


def parameters(program: Program, places: Sequence[int] | None = None) -> list[Parameter]:
    """By default, of every input."""
    ports = program.inputs if places is None else [program.inputs[i] for i in places]
    return [
        Parameter(port.name, program.spec(port), port.location, bool(port.presharded))
        for port in ports
    ]


def conform(
    arrays: Sequence[ArrayLike], wanted: Sequence[Parameter], location: Location | None
) -> list[Array]:
    if len(arrays) != len(wanted):
        shown = [f"{x.name}: {x.spec}" for x in wanted[:6]] + ["..."] * (len(wanted) > 6)
        takes = f"{plural(len(wanted), 'array')} ({', '.join(shown)})"
        raise Error(f"the program takes {takes}, got {len(arrays)}", location)
    return list(map(_conform, arrays, wanted))


def _depth() -> int:
    """The `stacklevel` at which the caller's warning names the user's line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return next((i for i, name in enumerate(modules, 1) if not name.startswith("tcomp.")), 1)


def _conform(given: ArrayLike, wanted: Parameter) -> Array:
    """`given` as an array of the wanted type.

    A type that widens to it is converted silently, as is a bool for bf16, in which tt-mlir holds
    one. numpy makes f64 and i64 unless told otherwise, and its files cannot hold bf16, so those are
    narrowed, with a warning. Any other mismatch is more likely a mistake.
    """
    name, spec, location, is_presharded = wanted
    try:
        array = as_array(given)
    except Error as error:
        raise Error(f"'{name}' needs an array of {spec}: {error}", location) from None
    if array.shape == spec.shape and array.dtype == spec.dtype.numpy:
        return array
    kind = array.dtype.name
    is_exact = widens(array, spec.dtype) or (kind == "bool" and spec.dtype is DType.BF16)
    narrows = (
        (kind == "float64" and spec.dtype.is_float)
        or (kind == "float32" and spec.dtype is DType.BF16)
        or (kind == "int64" and not spec.dtype.is_float)
    )
    fits = array.shape == spec.shape or (is_presharded and _is_for_all(array.shape, spec.shape))
    if not (fits and (is_exact or narrows)):
        same = f", or {spec.shape[2:]} to give every chip the same," * is_presharded
        needs = f"shape {spec.shape}{same} and type {spec.dtype.numpy_name}"
        got = f"shape {array.shape} and type {kind}"
        raise Error(f"'{name}' needs {spec}: {needs}, got {got}", location)
    result = convert(array, spec.dtype)
    if not is_exact:
        lost = np.isfinite(array) & ~np.isfinite(result) if spec.dtype.is_float else result != array
        if lost.any():
            raise Error(
                f"'{name}' needs {spec.dtype}, which cannot hold {array[lost][0]}", location
            )
        message = f"'{name}' was converted from {kind} to {spec.dtype.numpy_name}"
        warnings.warn(message, stacklevel=_depth())
    return result if result.shape == spec.shape else np.broadcast_to(result, spec.shape)


def _is_for_all(given: Shape, stack: Shape) -> bool:
    """Whether it is one chip's shape, or a stack with one entry along an axis of the mesh.

    >>> [_is_for_all(given, (2, 4, 8)) for given in [(8,), (2, 1, 8), (4, 8), (2, 4, 1)]]
    [True, True, False, False]
    """
    is_stack = len(given) == len(stack) and given[2:] == stack[2:]
    return given == stack[2:] or (
        is_stack and given[0] in (1, stack[0]) and given[1] in (1, stack[1])
    )
