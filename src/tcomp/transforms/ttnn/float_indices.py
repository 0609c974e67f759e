"""Float indices that stay out of range on their way to the unsigned ones that the library takes.

A cast saturates, which would make row 0 of a negative index or a NaN. So these go to the other end:

    embedding(ui32(%i), %table)       ->      embedding(ui32(where(%i > -1, %i, inf)), %table)
"""

import math

from xdsl.ir import SSAValue

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.attributes import f32
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import spec_of
from tcomp.transforms.ttnn.placing import default_placement


def guarded(emit: Emitter, indices: SSAValue) -> SSAValue:
    """Integers are left as they are: a negative one wraps around to the top."""
    shape, dtype = spec_of(indices)
    if not dtype.is_float:
        return indices

    def placed(op: TensorOp) -> SSAValue:
        retype(result := emit(op), placed_type(op.spec, default_placement(op.spec)))
        return result

    def number(value: float) -> SSAValue:
        return placed(ttnn.FullOp(TensorSpec((1,) * len(shape), dtype), f32(value)))

    is_valid = placed(ttnn.GreaterThanOp(indices, number(-1)))
    return placed(ttnn.WhereOp(is_valid, indices, number(math.inf)))
