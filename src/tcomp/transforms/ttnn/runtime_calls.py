"""Inline what tt-mlir leaves to its runtime, and say which tensors that runtime keeps.

Needs: verified IR. Guarantees: no trace or hoisted call is left, nor a `load_cached` that takes or
frees anything, and loops and branches are the host's. Each op keeps its location. A tensor that
stays to the end has a `deallocate` that says why it is `retained`, so memory is what tt-mlir's
runtime needs, and values are those of a first run.

    %0 = load_cached(@f, [%w])                 %0 = to_device(%w)
    %1 = matmul(%x, %0)                 ->     %1 = matmul(%x, %0)
    deallocate(%0)                             deallocate(%0) {retained = "cached"}
"""

from collections.abc import Iterator, Sequence
from importlib import import_module

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.dialects import ttnn
from tcomp.dialects.ops.cache import CacheWrite
from tcomp.dialects.ttcore import CPUModuleOp, DeviceOp, LoadCachedOp, is_weight
from tcomp.dialects.ttcore.control import Steering
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.dialects.ttnn.mesh import PointToPointOp
from tcomp.dialects.ttnn.trace import TraceCall
from tcomp.ir.functions import functions, functions_named_by, outline, programs, return_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.walk import ops_in
from tcomp.layout.placement import Retained, Space
from tcomp.transforms.ttnn.identity_shards import to_ports
from tcomp.transforms.ttnn.inlining import copy_of, inlined


class InlineRuntimeCalls(Pass):
    name = "ttnn-inline-runtime-calls"

    def run(self, module: ModuleOp) -> None:
        for cpu in [op for op in outline(module) if isinstance(op, CPUModuleOp)]:
            # Only now, so that other programs do not wait for the host's ops to be defined.
            import_module("tcomp.transforms.ttnn.hoisted").inline_hoisted(cpu)
        theirs = set(_from_tt_mlir(module))
        for function in theirs:
            _restore_frees(function)
        ops = (op for function in functions(module) for op in ops_in(function.body.block))
        steering = [op for op in ops if isinstance(op, Steering)]
        steered = dict.fromkeys(function for op in steering for function in functions_named_by(op))
        for each in steering:
            import_module("tcomp.transforms.ttnn.control").to_host(each)
        for function in (*programs(module), *steered):
            for op in ops_in(function.body.block):
                if isinstance(op, TraceCall):
                    _inline_trace(op, function)
                elif isinstance(op, LoadCachedOp) and (function in theirs or not _is_setup(op)):
                    _replace(op, inlined(op, op.function(), op.inputs), Retained.CACHED, function)
            to_ports(function)
            if function in theirs:
                _end_as_the_runtime_does(function, is_lent=function in steered)


def _is_setup(op: LoadCachedOp) -> bool:
    """Whether a binary can run it once, as it is loaded."""
    return not op.inputs and not any(map(_frees, op.results))


def _frees(value: SSAValue) -> list[ttnn.DeallocateOp]:
    return [user for user in users(value) if isinstance(user, ttnn.DeallocateOp)]


def _inline_trace(op: TraceCall, function: FuncOp) -> None:
    traced, emit, given = op.traced(), Emitter.before(op), []
    for index, (value, argument) in enumerate(zip(op.inputs, traced.args, strict=False)):
        if op.has_slot(index) or value.type != argument.type:
            value = copy_of(emit, value, argument.type)
            _retain(value, Retained.SLOT, function)
        given.append(value)
    why = Retained.CACHED if return_of(traced).operands else Retained.SLOT
    _replace(op, inlined(op, traced, given), why, function)


def _replace(call: Operation, values: Sequence[SSAValue], why: Retained, function: FuncOp) -> None:
    Rewriter.replace_op(call, [], values)
    for value in values:
        _retain(value, why, function)


def _retain(value: SSAValue, why: Retained, function: FuncOp) -> None:
    """The runtime ignores a `deallocate` of such a tensor, but for forgetting its name."""
    value = _updated(value)
    if not has_layout(value):
        return
    if not _frees(value) and (end := return_of(function)) not in users(value):
        Emitter.before(end).insert(ttnn.DeallocateOp(value))
    for op in _frees(value):
        op.properties.setdefault("retained", StringAttr(why))


def _updated(value: SSAValue) -> SSAValue:
    """The last value that its buffer holds."""
    while writes := [
        op for op in users(value) if isinstance(op, CacheWrite) and op.written is value
    ]:
        value = writes[0].result
    return value


def _from_tt_mlir(root: ModuleOp) -> Iterator[FuncOp]:
    """TTNN that stands beside tt-mlir's description of the device, and so is for its runtime."""
    for module in (op for op in (root, *outline(root)) if isinstance(op, ModuleOp)):
        if "tt.device" in module.attributes or any(isinstance(op, DeviceOp) for op in module.ops):
            own = list(functions(module))
            if any(op.dialect_name() == "ttnn" for function in own for op in function.body.ops):
                yield from own


def _restore_frees(function: FuncOp) -> None:
    """tt-mlir writes none for what a convolution frees, and one for all views of a buffer."""
    ops = ops_in(function.body.block)
    if not any(isinstance(op, ttnn.DeallocateOp) for op in ops):
        return
    last_uses = {value: op for op in ops for value in op.operands}
    for value, op in last_uses.items():
        if not has_layout(value) or isinstance(op, ttnn.DeallocateOp | ReturnOp | CacheWrite):
            continue
        is_consumed = op.name.startswith("ttnn.conv") and value is op.operands[0]
        has_view = any(_is_view(each, value) for each in (value.owner, *users(value)))
        if (has_view or (is_consumed and placement_of(value).space is Space.L1)) and not _frees(
            value
        ):
            Emitter(InsertPoint.after(op), op.location).insert(ttnn.DeallocateOp(value))


def _is_view(op: object, value: SSAValue) -> bool:
    """Whether `op` may give `value`'s buffer a second name."""
    if isinstance(op, PointToPointOp):
        return value in (op.result, op.optional_output_tensor)
    return isinstance(op, ttnn.ReshapeOp)


def _end_as_the_runtime_does(function: FuncOp, is_lent: bool) -> None:
    """Callers keep weights. tt-xla and loops keep every argument. All else goes at the end."""
    module = function.parent_op()
    assert module is not None
    is_from_xla = any(key.startswith("mhlo.") for key in module.attributes)
    for argument in function.args:
        if is_lent or is_from_xla or is_weight(function, argument.index):
            _retain(argument, Retained.ARGUMENT, function)
    for value in [result for op in function.body.ops for result in op.results]:
        if _updated(value) is value and not _frees(value):
            _retain(value, Retained.UNFREED, function)
