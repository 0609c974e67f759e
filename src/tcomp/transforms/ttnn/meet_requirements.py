"""Convert each op's operands to the types and layouts that the library demands of them.

Needs: layouts. Guarantees: an op that the device can run with no loss has operands that it takes,
and its result is converted back; any other op is left as it is. With `narrow`, a loss is allowed,
but with `keep_f32` not that from f32 to bf16, and for integers only in `GuardIntegers`' arithmetic.

    %1 = add(%a, %b) : f16, on the host       %a32, %b32 = to_tensor_spec(...) : f32, in DRAM
                                      ->      %sum = add(%a32, %b32)
                                              %1 = to_tensor_spec(%sum) : f16, on the host
"""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import TILE, DType, round_up
from tcomp.dialects import ttnn
from tcomp.dialects.ops.attention import Attending
from tcomp.dialects.ops.base import Precision, Signature
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ops.collectives import MeshPartition
from tcomp.dialects.ops.elementwise import Predicate
from tcomp.dialects.ops.indexing import Embedding
from tcomp.dialects.ops.sorting import Choice, TopK
from tcomp.ir.attributes import plain_properties
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.ir.types import spec_of
from tcomp.layout.placement import ON_HOST, Layout, Placement, Space
from tcomp.targets.ttnn.collectives import splits_tiles
from tcomp.targets.ttnn.needs import Needs, chosen_index_dtype
from tcomp.transforms.ttir.guard_integers import computes_only_in_floats
from tcomp.transforms.ttnn.indices import guarded
from tcomp.transforms.ttnn.placing import Form, converted, form_of, in_forms, needs_of, slot_specs

_ON_RESIDENTS = (Embedding, CacheWrite, Attending)
"""Their table or cache stays on the device, which is worth the host's narrowing of the indices."""


class MeetRequirements(Pass):
    name = "ttnn-workaround"

    narrow: bool = False
    keep_f32: bool = False

    def run(self, module: ModuleOp) -> None:
        rewrite(module, self._meet)

    def _meet(self, op: Operation, emit: Emitter) -> SSAValue | list[SSAValue] | None:
        if isinstance(op, ttnn.TypecastOp) and needs_of(op):
            # One conversion like any other, so that it can merge with its neighbours.
            return converted(emit, op.input, form_of(op.result))
        if not isinstance(op, Signature) or (needs := needs_of(op)) is None:
            return None
        if (dtype := self.device_dtype(op, needs)) is None:
            return None
        layout = needs.layout or (Layout.ROW_MAJOR if _splits_tiles(op) else Layout.TILE)
        operands = [_operand_form(i, needs, dtype, layout) for i in slot_specs(op)]
        given = [spec_of(op.results[0]).dtype if needs.converts else needs.result_dtype or dtype]
        if isinstance(op, Choice):
            given.append(_index_dtype(op))
        results = [(held, Placement(Space.DRAM, needs.result_layout or layout)) for held in given]
        if [*operands, *results] == list(map(form_of, [*op.tensor_operands(), *op.results])):
            return None
        for i, position in enumerate(slot_specs(op)):
            if needs.holds_indices(position):
                op.operands[i] = guarded(emit, op.operands[i], needs.index_dtype)
        return in_forms(emit, op, operands, *results)

    def device_dtype(self, op: Signature, needs: Needs) -> DType | None:
        """The type in which the device can run `op`, if there is one."""
        specs, result = slot_specs(op), spec_of(op.results[0])
        shapes = [spec.shape for spec in specs.values()]
        if not result.size or needs.shape_refusal(shapes, plain_properties(op)):
            return None
        if needs.converts and result.dtype not in needs.dtypes:
            return None
        wide = {s.dtype for i, s in specs.items() if needs.holds_indices(i) and s.dtype.bits > 32}
        if wide and (DType.F64 in wide or not isinstance(op, _ON_RESIDENTS)):
            return None
        dtype = op.operand_dtype()
        if dtype in needs.dtypes:
            return dtype
        if op.depends_on_width():
            return None
        wider = [wide for wide in needs.dtypes if wide.holds(dtype)]
        if dtype is not DType.BOOL:
            # Integers wrap and truncate, so floats can stand in only where nothing is computed.
            selects = op.PRECISION is Precision.COPIES or isinstance(op, Predicate)
            wider = [wide for wide in wider if wide.is_float == dtype.is_float] or (
                wider if selects else []
            )
        if wider or not self.narrow:
            return wider[0] if wider else None
        if not dtype.is_float and not computes_only_in_floats(op, needs):
            return None
        floats = [DType.F32, DType.BF16] if dtype.is_float and not self.keep_f32 else [DType.F32]
        return next((lossy for lossy in floats if lossy in needs.dtypes), None)


def _splits_tiles(op: Signature) -> bool:
    return isinstance(op, MeshPartition) and splits_tiles(op.spec.shape, op.dimension())


def _index_dtype(op: Choice) -> DType:
    """A sort pads its axis to a power of two, and `topk` only to whole tiles."""
    if isinstance(op, TopK) and round_up(op.count(), TILE) < 2**16:
        return DType.U16
    return chosen_index_dtype(op.count())


def _operand_form(position: int, needs: Needs, dtype: DType, layout: Layout) -> Form:
    if needs.holds_indices(position):
        return needs.index_dtype, Placement(Space.DRAM, needs.index_layout)
    return dtype, ON_HOST if position and needs.weights_on_host else Placement(Space.DRAM, layout)
