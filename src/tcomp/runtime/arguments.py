"""Choosing a program, and checking the arrays that a user hands to it."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tcomp.binary.model import Program
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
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


def parameters(program: Program) -> list[Parameter]:
    return [Parameter(port.name, program.spec(port), port.location) for port in program.inputs]


def conform(
    arrays: Sequence[ArrayLike], wanted: Sequence[Parameter], location: Location | None
) -> list[Array]:
    if len(arrays) != len(wanted):
        shown = [f"{name}: {spec}" for name, spec, _ in wanted[:6]] + ["..."] * (len(wanted) > 6)
        takes = f"{plural(len(wanted), 'array')} ({', '.join(shown)})"
        raise Error(f"the program takes {takes}, got {len(arrays)}", location)
    return list(map(_conform, arrays, wanted))


def _conform(given: ArrayLike, wanted: Parameter) -> Array:
    """`given` as an array of the wanted type.

    A type that widens to it is converted silently, as is a bool for bf16, in which tt-mlir holds
    one. numpy makes f64 and i64 unless told otherwise, and its files cannot hold bf16, so those are
    narrowed, with a warning. Any other mismatch is more likely a mistake.
    """
    name, spec, location = wanted
    try:
        array = as_array(given)
    except Error as error:
        raise Error(f"'{name}' needs an array of {spec}: {error}", location) from None
    kind = array.dtype.name
    is_exact = widens(array, spec.dtype) or (kind == "bool" and spec.dtype is DType.BF16)
    narrows = (
        (kind == "float64" and spec.dtype.is_float)
        or (kind == "float32" and spec.dtype is DType.BF16)
        or (kind == "int64" and not spec.dtype.is_float)
    )
    if array.shape != spec.shape or not (is_exact or narrows):
        needs = f"shape {spec.shape} and type {spec.dtype.numpy_name}"
        got = f"shape {array.shape} and type {kind}"
        raise Error(f"'{name}' needs {spec}: {needs}, got {got}", location)
    result = convert(array, spec.dtype)
    if not is_exact:
        lost = np.isfinite(array) & ~np.isfinite(result) if spec.dtype.is_float else result != array
        if lost.any():
            raise Error(
                f"'{name}' needs {spec.dtype}, which cannot hold {array[lost][0]}", location
            )
        warnings.warn(
            f"'{name}' was converted from {kind} to {spec.dtype.numpy_name}", stacklevel=4
        )
    return result
