"""Run all the ops on a KV cache in one place and one type, so that no run moves or casts it.

Needs: layouts; fold conversions and place state afterwards. Guarantees: if the device refuses a
cache's attention or its update, in any program, all of them are on the host. With `narrow`, a
cache is written and stored in the bf16 that its attention takes. The values are otherwise the same.

    %new = update_cache(%cache, %x) : f32          update_cache(...) {tcomp.host = "its cache ..."}
    attention(%q, %new, ...)                 ->    attention(...), which the device has in bf16 only
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import ttnn
from tcomp.dialects.ops.attention import Attending
from tcomp.dialects.ops.base import Precision, TensorOp
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ops.indexing import Scatter
from tcomp.dialects.ops.movement import Pad
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.functions import programs
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, replace_op
from tcomp.ir.types import spec_of
from tcomp.layout.placement import ON_HOST
from tcomp.targets.tenstorrent import IN_DRAM
from tcomp.transforms.common.shared_state import Ports, SharedState, shared_states
from tcomp.transforms.ttnn.meet_requirements import MeetRequirements
from tcomp.transforms.ttnn.placing import form_of, in_forms, needs_of


@dataclass(eq=False)
class _Caches:
    """States that one op reads together, such as keys and values, with all the ops on them."""

    states: list[SharedState]
    ops: dict[TensorOp, None]


class UnifyCaches(Pass):
    """The options are those of --ttnn-workaround, which chooses the types that ops run in."""

    name = "ttnn-unify-caches"

    narrow: bool = False
    keep_f32: bool = False

    def run(self, module: ModuleOp) -> None:
        for caches in _all_caches(module):
            dtypes = {op: self._device_dtype(op) for op in caches.ops}
            declared = {state.spec.dtype for state in caches.states}
            written = {dtypes[op] for op in dtypes if isinstance(op, CacheWrite)}
            if None in dtypes.values() or not written <= declared:
                _move_to_host([op for op in dtypes if dtypes[op] is not None])
            elif declared == {DType.F32} and _is_read_in_bf16(caches, dtypes):
                _store_in_bf16(caches)
        for function in programs(module):
            function.update_function_type()

    def _device_dtype(self, op: TensorOp) -> DType | None:
        needs = needs_of(op)
        return needs and MeetRequirements(self.narrow, self.keep_f32).device_dtype(op, needs)


def _all_caches(module: ModuleOp) -> list[_Caches]:
    groups: dict[TensorOp, _Caches] = {}
    for state in shared_states(module):
        group = _Caches([state], {op: None for ports in state.ports for op in _ops_on(ports)})
        for other in dict.fromkeys(groups[op] for op in list(group.ops) if op in groups):
            group.states += other.states
            group.ops |= other.ops
        groups |= dict.fromkeys(group.ops, group)
    found = dict.fromkeys(groups.values())
    return [
        each for each in found if any(isinstance(op, Attending | CacheWrite) for op in each.ops)
    ]


def _ops_on(ports: Ports) -> list[TensorOp]:
    """Those that take a state as keys or values, and that move it there or to its next value."""
    moved, attending = set[SSAValue]([ports.argument]), []
    for value in (pending := list(moved)):
        for use in value.uses:
            if isinstance(op := use.operation, Attending) and use.index in (1, 2):
                attending.append(op)
            elif _moves(op, use.index) and op.results[0] not in moved:
                moved.add(op.results[0])
                pending.append(op.results[0])
    ends = [ports.following, *(value for op in attending for value in op.operands[1:3])]
    movers = []
    for value in ends:
        if value in moved and isinstance(op := value.owner, TensorOp):
            moved.remove(value)
            movers.append(op)
            ends += op.operands
    return [*movers, *attending]


def _moves(op: Operation, position: int) -> bool:
    if not isinstance(op, TensorOp) or not op.is_data(position):
        return False
    return op.PRECISION is Precision.COPIES or isinstance(op, Pad | Scatter)


def _move_to_host(ops: list[TensorOp]) -> None:
    """`ops` are those that the device would take. It gives its own reason for the others."""
    for op in ops:
        op.attributes[ttnn.ON_HOST_BECAUSE] = StringAttr("its cache is kept on the host")
        *operands, result = ((spec_of(v).dtype, ON_HOST) for v in (*op.operands, op.result))
        replace_op(op, in_forms(Emitter.before(op), op, operands, result))


def _is_read_in_bf16(caches: _Caches, dtypes: dict[TensorOp, DType | None]) -> bool:
    read = {dtype for op, dtype in dtypes.items() if isinstance(op, Attending)}
    return read == {DType.BF16} and not any(state.is_returned for state in caches.states)


def _store_in_bf16(caches: _Caches) -> None:
    in_bf16 = DType.BF16, IN_DRAM
    for op in caches.ops:
        operands = [in_bf16 if op.is_data(i) else form_of(v) for i, v in enumerate(op.operands)]
        replace_op(op, in_forms(Emitter.before(op), op, operands, in_bf16))
    for state in caches.states:
        stored = placed_type(state.spec._replace(dtype=DType.BF16), IN_DRAM)
        state.store_as(stored, ttnn.ToTensorSpecOp)
