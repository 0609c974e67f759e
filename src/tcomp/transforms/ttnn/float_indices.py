"""Float indices that stay out of range on their way to the unsigned ones that the library takes.

A cast saturates, which would make row 0 of a negative index or a NaN. So these go to the other end:

    embedding(ui32(%i), %table)       ->      embedding(ui32(where(%i > -1, %i, inf)), %table)
"""

import math

from xdsl.ir import SSAValue

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects import ttnn
from tcomp.ir.attributes import f32
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.transforms.ttnn.placing import placed


def guarded(emit: Emitter, indices: SSAValue) -> SSAValue:
    """Integers are left as they are: a negative one wraps around to the top."""
    shape, dtype = spec_of(indices)
    if not dtype.is_float:
        return indices

    def number(value: float) -> SSAValue:
        return placed(emit, ttnn.FullOp(TensorSpec((1,) * len(shape), dtype), f32(value)))

    is_valid = placed(emit, ttnn.GreaterThanOp(indices, number(-1)))
    return placed(emit, ttnn.WhereOp(is_valid, indices, number(math.inf)))
