"""Leave layouts to `to_layout` alone: ttmetal moves data, and the host computes.

Guarantees: every other op takes and gives tensors with no layout, and no `to_layout` changes an
element type.

    %1 = exp(%0) : in L1      ->      %1 = to_layout(exp(to_layout(%0) : on the host)) : in L1
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, rewrite, users
from tcomp.ir.types import spec_of, tensor_type
from tcomp.ir.verify import error_at
from tcomp.transforms.common.reshaping import cast


class IsolateLayouts(Pass):
    """Take tensors to the host around every op that computes."""

    name = "ttir-isolate-layouts"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, _isolate)


def _moved(emit: Emitter, value: SSAValue, type_: Attribute) -> SSAValue:
    if value.type == type_:
        return value
    destination = emit(ttir.EmptyOp.create(result_types=[type_]))
    return emit(ttir.ToLayoutOp.create(operands=[value, destination], result_types=[type_]))


def _bare(emit: Emitter, value: SSAValue) -> SSAValue:
    return _moved(emit, value, tensor_type(spec_of(value))) if has_layout(value) else value


def _is_destination(value: SSAValue) -> bool:
    return all(isinstance(op, ttir.ToLayoutOp) and op.input is not value for op in users(value))


def _isolate(op: Operation, emit: Emitter) -> SSAValue | list[SSAValue] | None:
    if isinstance(op, ttir.ToLayoutOp):
        if spec_of(op.input) == op.spec:
            return None
        return _moved(emit, cast(emit, _bare(emit, op.input), op.spec.dtype), op.result.type)
    if isinstance(op, ReturnOp) or (isinstance(op, ttir.EmptyOp) and _is_destination(op.result)):
        return None
    if not any(map(has_layout, (*op.operands, *op.results))):
        return None
    if op.dialect_name() != "ttir":
        raise error_at(op, "cannot take or give a layout in a function that has TTIR")
    operands = [_bare(emit, operand) for operand in op.operands]
    emit.insert(bare := rebuilt(op, operands, *(tensor_type(spec_of(r)) for r in op.results)))
    return [_moved(emit, new, old.type) for new, old in zip(bare.results, op.results, strict=True)]
