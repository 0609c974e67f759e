"""What the passes that place tensors share."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import Signature, TensorOp
from tcomp.dialects.ttcore.placed import placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.rewrite import Emitter, rebuilt, retype
from tcomp.ir.types import is_tensor, spec_of
from tcomp.layout.placement import ON_HOST, Placement
from tcomp.targets.tenstorrent import IN_DRAM, STORABLE
from tcomp.targets.ttnn import NEEDS
from tcomp.targets.ttnn.needs import Needs

Form = tuple[DType, Placement]


def form_of(value: SSAValue) -> Form:
    return spec_of(value).dtype, placement_of(value)


def default_placement(spec: TensorSpec) -> Placement:
    return IN_DRAM if spec.dtype in STORABLE and spec.size else ON_HOST


def placed(emit: Emitter, op: TensorOp) -> SSAValue:
    """The result of a new op, in the default placement."""
    retype(result := emit(op), placed_type(op.spec, default_placement(op.spec)))
    return result


def needs_of(op: Operation) -> Needs | None:
    """None unless `op` is a call into the library that is still meant for the device."""
    return None if ttnn.ON_HOST_BECAUSE in op.attributes else NEEDS.get(op.name)


def converted(emit: Emitter, value: SSAValue, form: Form) -> SSAValue:
    return value if form_of(value) == form else emit(ttnn.ToTensorSpecOp(value, *form))


def slot_specs(op: Signature) -> dict[int, TensorSpec]:
    """The types of the tensor operands that are present, by the positions that `Needs` uses."""
    return {i: spec_of(value) for i, value in enumerate(op.slots()) if value is not None}


def in_forms(
    emit: Emitter, op: Operation, operands: Sequence[Form], *results: Form
) -> list[SSAValue]:
    """A copy of `op` that takes and gives other forms, with conversions on both sides."""
    forms = iter(operands)
    values = [converted(emit, v, next(forms)) if is_tensor(v) else v for v in op.operands]
    types = [
        placed_type(TensorSpec(spec_of(result).shape, dtype), placement)
        for result, (dtype, placement) in zip(op.results, results, strict=True)
    ]
    emit.insert(copy := rebuilt(op, values, *types))
    pairs = zip(copy.results, op.results, strict=True)
    return [converted(emit, new, form_of(old)) for new, old in pairs]
