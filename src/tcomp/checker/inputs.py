"""Arguments for a run that was given none."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from tcomp.binary.model import Distribution, Family, Program
from tcomp.core.dtypes import Array, DType, TensorSpec, convert
from tcomp.core.errors import Error
from tcomp.runtime.arguments import passed
from tcomp.runtime.footprint import require_room

INITS = ("randn", "arange", "zeros", "ones")


Kept = Mapping[int, Array]
"""The inputs that are not to be drawn, by their places."""
NONE_KEPT: Kept = MappingProxyType({})


def require_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise Error(f"the seed must be a whole number, 0 or more, got {seed!r}")
    return seed


def generate(
    program: Program, init: str = "randn", seed: int = 0, kept: Kept = NONE_KEPT
) -> list[Array]:
    """Those that a caller passes, so not the state."""
    if init not in INITS:
        raise Error(f"unknown init {init!r}; choose from {', '.join(INITS)}")
    random = np.random.default_rng(require_seed(seed))
    require_room(program, has_arguments=False)
    arrays = []
    for place in passed(program):
        if place in kept:
            arrays.append(kept[place])
            continue
        spec, how = program.spec(port := program.inputs[place]), port.distribution
        if init == "randn":
            values = _draw(random, spec, how)
        elif init == "arange":
            values = np.arange(spec.size).reshape(spec.shape)
        else:
            values = np.full(spec.shape, init == "ones")
        if init != "randn" and how.family is Family.INTEGERS and how.first == 0:
            values = values % int(how.second)  # Indices stay in range.
        arrays.append(convert(values, spec.dtype))
    return arrays


def _draw(random: np.random.Generator, spec: TensorSpec, how: Distribution) -> Array:
    if how.family is Family.INTEGERS:
        # No more than the type counts exactly: bf16 would round an index up, out of range.
        exact = (
            2 / spec.dtype.epsilon
            if spec.dtype.is_float
            else 2 ** (spec.dtype.bits - spec.dtype.is_signed)
        )
        return random.integers(int(how.first), int(min(how.second, exact)), spec.shape)
    dtype = np.float64 if spec.dtype is DType.F64 else np.float32
    if how.family is Family.UNIFORM:
        values, scale = random.random(spec.shape, dtype), how.second - how.first
    else:
        values, scale = random.standard_normal(spec.shape, dtype), how.second
    values *= scale
    values += how.first
    return values
