"""Inlining the functions that tt-mlir hoists from the device to the CPU.

The device's module declares each, and a `ttcore.cpu_module` beside it holds the body. In TTNN that
body becomes ops on the host, whose tensors have the layout of host memory.

    %1 = call @hoisted(%0)      ->      %1 = ttnn.exp(%0) {tcomp.host = "tt-mlir hoisted it ..."}
"""

from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.dialects import host, ttir, ttnn
from tcomp.dialects.ttcore import CPUModuleOp
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.functions import functions, functions_named_by, is_hoisted, return_of
from tcomp.ir.rewrite import Emitter, between, retype
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.layout.placement import ON_HOST
from tcomp.transforms.common.inline import Inline
from tcomp.transforms.stablehlo.convert_to_ttir import ConvertStableHLOToTTIR
from tcomp.transforms.ttir.decompose import Decompose
from tcomp.transforms.ttir.leave_on_host import LeaveOnHost
from tcomp.transforms.ttnn.inlining import inlined, view_of

_WHY = StringAttr("tt-mlir hoisted it to the CPU")


def inline_hoisted(cpu: CPUModuleOp) -> None:
    """Replaces every call of its functions, and then erases it."""
    assert cpu.parent is not None
    beside = (op for each in cpu.parent.ops if each is not cpu for op in each.walk())
    calls = [op for op in beside if isinstance(op, CallOp) and is_hoisted(op)]
    is_ttnn = any(has_layout(result) for call in calls for result in call.results)
    for module in (op for op in cpu.body.ops if isinstance(op, ModuleOp)):
        _lower(module, is_ttnn)
    bodies = {function.sym_name.data: function for function in functions(cpu)}
    for call in calls:
        name, previous = call.callee.string_value(), call.prev_op
        if cpu.lowered_to is not None:
            results = _left_lowered(call)
        elif body := bodies.get(name) or bodies.get(name.removesuffix("_decl")):
            results = _inlined(call, body)
        else:
            raise error_at(call, f"@{name} is not defined in the CPU's module")
        for op in between(previous, call) if is_ttnn else ():
            op.attributes[ttnn.ON_HOST_BECAUSE] = _WHY
        Rewriter.replace_op(call, [], results)
    Rewriter.erase_op(cpu)


def _lower(module: ModuleOp, to_ttnn: bool) -> None:
    for function in functions(module):
        function.sym_visibility = None  # Or they would be dropped, since nothing here calls them.
    Inline().run(module)
    if not to_ttnn:
        return
    for step in (ConvertStableHLOToTTIR(), Decompose(), LeaveOnHost()):
        step.run(module)
    for function in functions(module):
        for value in (*function.args, *(each for op in function.body.ops for each in op.results)):
            if isinstance(plain := value.type, TensorType):
                in_rows = placed_type(spec_of(plain), ON_HOST).encoding
                retype(value, TensorType(plain.element_type, plain.get_shape(), in_rows))
        function.update_function_type()


def _left_lowered(call: CallOp) -> list[SSAValue]:
    stand_in = host.LoweredOp.create(
        operands=call.operands,
        result_types=call.result_types,
        properties={"function": call.callee.root_reference},
    )
    Emitter.before(call).insert(stand_in)
    return list(stand_in.results)


def _inlined(call: CallOp, body: FuncOp) -> list[SSAValue]:
    inner, outer = (*body.args, *return_of(body).operands), (*call.operands, *call.results)
    shapes = [[spec_of(value).shape for value in side] for side in (inner, outer)]
    if len(body.args) != len(call.operands) or shapes[0] != shapes[1]:
        raise error_at(call, f"its shapes are not those of the CPU's @{body.sym_name.data}")
    _bring_callees(body, call)
    emit = Emitter.before(call)
    given = [_as(emit, x, own.type) for x, own in zip(call.operands, body.args, strict=True)]
    results = zip(inlined(call, body, given), call.result_types, strict=True)
    return [_as(emit, value, type_) for value, type_ in results]


def _bring_callees(function: FuncOp, call: CallOp) -> None:
    """The functions that its loops and branches name must stand beside its new place."""
    caller = call.parent_op()
    assert caller is not None and caller.parent is not None
    for callee in [each for op in function.walk() for each in functions_named_by(op)]:
        if callee.parent is not caller.parent:
            _bring_callees(callee, call)
            callee.detach()
            callee.sym_visibility = StringAttr("private")
            caller.parent.insert_op_before(callee, caller)


def _as(emit: Emitter, value: SSAValue, type_: Attribute) -> SSAValue:
    """The two sides spell integers differently, and the CPU's have no sign."""
    if spec_of(value) == spec_of(type_):
        return value if value.type == type_ else view_of(emit, value, type_)
    kind = ttnn.TypecastOp if has_layout(value) else ttir.TypecastOp
    return emit(kind.create(operands=[value], result_types=[type_]))
