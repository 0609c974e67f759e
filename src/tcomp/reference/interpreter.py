"""Running a function op by op."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from tcomp.dialects import ttnn
from tcomp.dialects.signatures.base import TensorOp
from tcomp.dialects.signatures.elementwise import Typecast
from tcomp.dialects.signatures.movement import Embedding, Movement
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dtypes import Array, DType, convert
from tcomp.ir.functions import return_of
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.reference import RULES
from tcomp.reference.arithmetic import Declared

_NO_EFFECT = ReturnOp | ttnn.GetDeviceOp | ttnn.DeallocateOp


def interpret(
    function: FuncOp,
    inputs: Sequence[Array],
    arithmetic: Declared | None = None,
    also: Sequence[SSAValue] = (),
) -> list[Array]:
    """The function's results, then the values in `also`. They may be read-only views."""
    arithmetic = arithmetic or Declared()
    wanted = [*return_of(function).operands, *also]
    ops = [op for op in function.body.block.ops if not isinstance(op, _NO_EFFECT)]
    last_use = {value: op for op in ops for value in op.operands if value not in wanted}
    values: dict[SSAValue, Array] = dict(zip(function.args, inputs, strict=True))
    for op in ops:
        if isinstance(op, LoadCachedOp):
            values.update(zip(op.results, interpret(op.function(), [], arithmetic), strict=True))
        elif isinstance(op, TensorOp) and op.meaning in RULES:
            values[op.result] = _evaluate(op, values, arithmetic)
        else:
            raise error_at(op, "the reference interpreter runs TTIR and TTNN only")
        for operand in op.operands:
            if last_use.get(operand) is op:
                values.pop(operand, None)
    return [convert(values[value], spec_of(value).dtype) for value in wanted]


def _evaluate(op: TensorOp, values: dict[SSAValue, Array], arithmetic: Declared) -> Array:
    operands = [None if value is None else values[value] for value in op.slots()]
    if not isinstance(op, Movement | Embedding | Typecast):
        dtype = DType.F64 if op.compute_dtype().is_float else op.compute_dtype()
        operands = [
            array if array is None or position == op.SELECTOR else convert(array, dtype)
            for position, array in enumerate(operands)
        ]
    with np.errstate(all="ignore"):
        result = arithmetic.evaluate(op, RULES[op.meaning], operands)
    assert result.shape == op.spec.shape, (
        f"the rule for {op.name} gave {result.shape}, not {op.spec}"
    )
    return result
