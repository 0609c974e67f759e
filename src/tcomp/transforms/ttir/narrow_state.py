"""Store state in the type in which it is read, so that no run casts the whole of it.

Needs: the casts that `NarrowTypes` adds. Guarantees: the same results, with one type for a state in
all programs. State that a program returns keeps the source's type.

    @f(%cache : f32 {tcomp.state}) {              @f(%cache : bf16 {tcomp.state}) {
      %new = update(bf16(%cache), %x)      ->       %new = update(%cache, %x)
      return f32(%new) }                            return %new }
"""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.ir.functions import programs
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.shared_state import SharedState, shared_states


def narrow_state(module: ModuleOp, narrowed: Mapping[DType, DType]) -> None:
    for state in shared_states(module):
        if (dtype := narrowed.get(state.spec.dtype)) and _is_read_as(state, dtype):
            state.store_as(tensor_type(state.spec._replace(dtype=dtype)), ttir.TypecastOp)
    for function in programs(module):
        function.update_function_type()


def _is_read_as(state: SharedState, dtype: DType) -> bool:
    readers = [use.operation for use in state.reads()]
    return not state.is_returned and bool(readers) and all(_rounds(op, dtype) for op in readers)


def _rounds(op: Operation, dtype: DType) -> bool:
    """One that saturates keeps a mask finite, which a plain cast on the way in would not."""
    is_cast = isinstance(op, Typecast) and ttir.SATURATING not in op.attributes
    return is_cast and spec_of(op.results[0]).dtype is dtype
