"""Between TTIR's elementwise ops and the functions on scalars that they compute."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from tcomp import scalar
from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.scalar.function import Function
from tcomp.scalar.tracing import Tracer
from tcomp.transforms.common import reshaping

OPS: dict[Function, Any] = {
    scalar.BY_OP[name]: op
    for op in ttir.TTIR.operations
    if issubclass(op, Elementwise) and (name := op.name.removeprefix("ttir.")) in scalar.BY_OP
}


def function_of(op: Signature) -> Function:
    return scalar.BY_OP[op.meaning.name.removeprefix("ttir.")]


class _Tensors(Tracer[SSAValue]):
    """Traces a formula to TTIR, keeping each function that is an op with no attributes."""

    def __init__(self, emit: Emitter) -> None:
        self._emit = emit

    def dtype(self, value: SSAValue) -> DType:
        return spec_of(value).dtype

    def typed_as(self, like: SSAValue, given: Any) -> SSAValue:
        if isinstance(given, SSAValue):
            return reshaping.cast(self._emit, given, self.dtype(like))
        return reshaping.scalar(self._emit, given, like)

    def builder(self, function: Function, dtype: DType) -> Callable[..., SSAValue] | None:
        if (op := OPS.get(function)) is None or op.get_irdl_definition().properties:
            return None
        return lambda *operands: self._emit(op(*operands))


def expand_formula(
    emit: Emitter, function: Function, operands: Sequence[SSAValue], dtype: DType, **attributes: Any
) -> SSAValue:
    """The ops of the function's formula, which round to `dtype` only at the end."""
    assert function.formula is not None
    wide = [reshaping.widened(emit, x) if function.needs_f32(attributes) else x for x in operands]
    return reshaping.cast(emit, _Tensors(emit).trace(function.formula, *wide, **attributes), dtype)
