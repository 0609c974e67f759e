"""Spell TTIR's general ops with fewer, simpler ones.

Guarantees: an op's data operands have the type it computes in, and only `typecast` converts;
convolutions are 2D and channel-last, and no image is flattened; argmax, prod and norms work on one
axis; the ops that have a more general cousin, or a short formula, are gone. Nothing rounds twice.

    dot_general(%a, %b), contracting [1] with [1]     ->      matmul(%a, permute(%b, [1, 0]))
    add(%bf16, %f32) : bf16                           ->      typecast(add(typecast(%bf16), %f32))
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttir
from tcomp.dialects.ops.base import Signature, TensorOp
from tcomp.dialects.ops.creation import Creation
from tcomp.dialects.ops.movement import Movement
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, retype, rewrite
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.common.reshaping import cast
from tcomp.transforms.ttir.decompose import elementwise, movement, reduction, rows, scans, window

_RULES = (
    elementwise.RULES | movement.RULES | reduction.RULES | rows.RULES | scans.RULES | window.RULES
)


class Decompose(Pass):
    name = "ttir-to-ttir-decomposition"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _decompose)


def _decompose(op: Operation, emit: Emitter) -> SSAValue | Sequence[SSAValue] | None:
    if not isinstance(op, Signature) or op.dialect_name() != "ttir":
        return None
    if isinstance(op, TensorOp) and (uniform := _explicit_casts(op, emit)):
        return uniform
    return _RULES[type(op)](op, emit) if type(op) in _RULES else None


def _explicit_casts(op: TensorOp, emit: Emitter) -> SSAValue | None:
    if isinstance(op, Creation | ttir.TypecastOp | ttir.ToLayoutOp):
        return None
    dtypes = {spec_of(value).dtype for value in (*op.operands, op.result)}
    if len(dtypes) == 1 and isinstance(op, Movement):
        return None
    dtype = op.compute_dtype()
    if dtypes == {dtype} and op.infer_dtype() is dtype:
        return None
    operands = [cast(emit, v, dtype) if op.is_data(i) else v for i, v in enumerate(op.operands)]
    if isinstance(op, ttir.WhereOp) and spec_of(op.first).dtype is not dtype:
        operands[0] = cast(emit, op.first, DType.BOOL)
    if operands == list(op.operands) and op.infer_dtype() is op.spec.dtype:
        return None
    uniform = rebuilt(op, operands, op.result.type)
    retype(uniform.result, tensor_type(uniform.infer()))
    return cast(emit, emit(uniform), op.spec.dtype)
