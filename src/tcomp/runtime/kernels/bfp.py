"""Kernels for block floats, which a run holds as the f32 values that they stand for."""

from tcomp.core import blockfloat
from tcomp.core.dtypes import Array, TensorSpec
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels("bfp")


@kernels.add("constant", exact=True)
def constant(*, data: Array, format: str, result: TensorSpec) -> Array:
    return blockfloat.unpack(data, result.shape, format)


@kernels.add("round", exact=True)
def round_(x: Array, *, format: str) -> Array:
    return blockfloat.rounded(x, format)
