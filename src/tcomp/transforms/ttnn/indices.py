"""Indices that stay out of range on their way to the 32 bits that the library takes.

A float's cast saturates, which would make row 0 of a negative index or a NaN, so these go to the
other end. An integer's cast wraps, so one of 64 bits is clamped first, which only the host can do.

    embedding(ui32(%i : f32), %table)     ->      embedding(ui32(where(%i > -1, %i, inf)), %table)
    embedding(ui32(%i : i64), %table)     ->      embedding(ui32(clamp(%i, -2**31, 2**31 - 1)), ...)
"""

import math

from xdsl.ir import SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import ttir, ttnn
from tcomp.ir.attributes import f32
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.ttnn.placing import placed


def guarded(emit: Emitter, indices: SSAValue, wanted: DType) -> SSAValue:
    """A negative integer is left as it is: unsigned, it wraps around to the top."""
    shape, dtype = spec_of(indices)
    if dtype.bits > 32:
        return placed(emit, ttir.ClampScalarOp.TTNN(indices, -(2**31), 2**31 - 1))
    if not dtype.is_float or wanted.is_signed:
        return indices

    def number(value: float) -> SSAValue:
        return placed(emit, ttnn.FullOp(TensorSpec((1,) * len(shape), dtype), f32(value)))

    is_valid = placed(emit, ttnn.GreaterThanOp(indices, number(-1)))
    return placed(emit, ttnn.WhereOp(is_valid, indices, number(math.inf)))
