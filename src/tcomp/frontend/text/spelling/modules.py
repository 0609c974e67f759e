"""What tt-mlir has spelt differently around its ops: functions, devices and destinations."""

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr, UnregisteredAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from tcomp.core.errors import Error
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attributes import DeviceType
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ttcore import CPUModuleOp, DeviceOp, RuntimeCall
from tcomp.dialects.ttnn.trace import TraceCall
from tcomp.frontend.text.spelling.edits import SEGMENTS, respell
from tcomp.frontend.text.spelling.meshes import declare_mesh, drop_semaphores
from tcomp.ir.functions import functions, outline, siblings
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.verify import operand_range
from tcomp.ir.walk import ops_in


def upgrade_modules(module: ModuleOp) -> None:
    for cpu in (op for op in outline(module) if isinstance(op, CPUModuleOp)):
        for function in functions(cpu):
            _give_own_destination(function)
    for device in (op for op in outline(module) if isinstance(op, DeviceOp)):
        declare_mesh(device)
    for function in functions(module):
        for op in ops_in(function.body.block):
            if isinstance(op, ttnn.GetDeviceOp):
                _upgrade_device(op)
                declare_mesh(op)
            elif isinstance(op, RuntimeCall):
                _upgrade_call(op, function)
    drop_semaphores(module)


def refuse_lowered(module: ModuleOp) -> None:
    for op in outline(module):
        if isinstance(op, CPUModuleOp) and op.lowered_to is not None:
            raise Error(
                f"the host's functions here are already lowered to {op.lowered_to.data}, which "
                "only tcomp inspect can do without; use the dump that tt-xla names ttnn_*.mlir, "
                "and not ttnn_runtime_*.mlir",
                location_of(op),
            )


def _upgrade_device(op: ttnn.GetDeviceOp) -> None:
    for result in op.results:
        if isinstance(result.type, UnregisteredAttr):  # `!tt.device<...>`, until March 2025.
            retype(result, DeviceType())


def _upgrade_call(op: RuntimeCall, caller: FuncOp) -> None:
    """Until late 2025 the functions that the runtime calls were public, as programs are."""
    if isinstance(op, TraceCall):
        respell(op, [SEGMENTS], {})
    _make_callees_private(op, siblings(caller))


def _make_callees_private(op: Operation, by_name: dict[str, FuncOp]) -> None:
    for name in op.properties.values():
        if isinstance(name, SymbolRefAttr) and (callee := by_name.pop(name.string_value(), None)):
            callee.sym_visibility = StringAttr("private")
            for call in (inner for inner in callee.walk() if isinstance(inner, CallOp)):
                _make_callees_private(call, by_name)


def _give_own_destination(function: FuncOp) -> None:
    """A hoisted op once wrote into the function's last argument, where others had an `empty`."""
    done = function.get_return_op()
    if not (done and len(done.operands) == 1 and function.args):
        return
    op, last = done.operands[0].owner, function.args[-1]
    if not (isinstance(op, Signature) and op.dialect_name() == "ttir" and op.operands):
        return
    _, most = operand_range(op)
    is_hoisted_alone = (
        op is function.body.block.first_op and "tt.function_type" not in function.attributes
    )
    is_spare = len(op.operands) > most if most is not None else is_hoisted_alone
    if op.operands[-1] is last and last.type == op.results[0].type and is_spare:
        op.operands[-1] = Emitter.before(op)(ttir.EmptyOp.create(result_types=[last.type]))
