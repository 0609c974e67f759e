"""Turning tt-mlir's loops and branches into the host's, in TTIR and in TTNN.

A loop gets two new functions, which call its own. A counted one also gets a counter.

    ttcore.while_loop(%x) {body_program = @f, initial = 0, limit = 4, step = 1}

    host.while(%zero, %x, %four, %one) {condition = @main_while_0, body = @main_while_1}
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import host, ttcore, ttir, ttnn
from tcomp.dialects.ttcore.control import Bound, Steering
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.attributes import i32_list, plain
from tcomp.ir.definition import BaseOp
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import add_function
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of, tensor_type
from tcomp.layout.placement import ON_HOST, Placement, Space

_WHY = StringAttr("it steers a loop or a branch")


def to_host(op: Steering) -> None:
    if isinstance(op, ttcore.WhileLoopOp):
        new = _loop(op)
    else:
        branches = {"branches": op.properties["branch_programs"]}
        new = host.CaseOp.create(
            operands=op.operands, result_types=op.result_types, properties=branches
        )
    new.location = op.location
    Rewriter.replace_op(op, new, new.results[len(new.results) - len(op.results) :])


def _loop(op: ttcore.WhileLoopOp) -> Operation:
    """The host's loop carries its first operands: the counter, then those that the body updates."""
    updated = plain(op.output_indices)
    order = [*updated, *(i for i in range(len(op.inputs)) if i not in updated)]
    operands, is_counted = [op.inputs[i] for i in order], op.condition_program is None
    if is_counted:
        first, *others = (_Scalars(op, Emitter.before(op)).bound(each) for each in op.bounds())
        operands = [first, *operands, *others]

    def call(name: SymbolRefAttr, block: Block, emit: Emitter) -> Sequence[SSAValue]:
        given = [block.args[is_counted + order.index(i)] for i in range(len(order))]
        emit.insert(
            made := CallOp(name, given, op.program(name, op.inputs).function_type.outputs.data)
        )
        return made.results

    test, step = (Block(arg_types=[value.type for value in operands]) for _ in range(2))
    in_test, in_step = (Emitter(InsertPoint.at_end(block), op.location) for block in (test, step))
    state = list(call(op.body_program, step, in_step))
    if op.condition_program is None:
        goes_on = _Scalars(op, in_test).apply(
            ttir.LessThanOp, DType.BOOL, test.args[0], test.args[-2]
        )
        state.insert(
            0, _Scalars(op, in_step).apply(ttir.AddOp, DType.I32, step.args[0], step.args[-1])
        )
    else:
        (flag,) = call(op.condition_program, test, in_test)
        goes_on = _Scalars(op, in_test).read(flag, DType.BOOL)
        if has_layout(flag) and placement_of(flag).on_device:
            in_test.insert(ttnn.DeallocateOp(flag))
    in_test.insert(ReturnOp(goes_on))
    in_step.insert(ReturnOp(*state))

    caller = op.parent_op()
    assert isinstance(caller, FuncOp)
    names = {
        key: SymbolRefAttr(add_function(caller, "while", block, op.location).sym_name)
        for key, block in (("condition", test), ("body", step))
    }
    types = [value.type for value in state]
    return host.WhileOp.create(operands=operands, result_types=types, properties=names)


class _Scalars:
    """Makes scalars in the dialect of a loop: TTIR, or TTNN on the host."""

    def __init__(self, loop: ttcore.WhileLoopOp, emit: Emitter) -> None:
        self._loop, self._emit = loop, emit
        self._is_ttnn = any(map(has_layout, loop.inputs))

    def apply(
        self, kind: type[BaseOp], dtype: DType, *operands: SSAValue, **properties: Attribute
    ) -> SSAValue:
        spec = TensorSpec((), dtype)
        if not self._is_ttnn:
            return self._emit(
                kind.create(
                    operands=operands, result_types=[tensor_type(spec)], properties=properties
                )
            )
        twin = ttnn.TWINS[kind].create(
            operands=operands,
            result_types=[placed_type(spec, ON_HOST)],
            properties=properties,
            attributes={ttnn.ON_HOST_BECAUSE: _WHY},
        )
        return self._emit(twin)

    def bound(self, bound: Bound) -> SSAValue:
        if bound.input is not None:
            return self.read(self._loop.inputs[bound.input], DType.I32)
        value = DenseAttr(Elements(np.array(bound.constant, np.int32)))
        return self.apply(ttir.ConstantOp, DType.I32, value=value)

    def read(self, value: SSAValue, dtype: DType) -> SSAValue:
        if self._is_ttnn:
            spec, now = spec_of(value), placement_of(value)
            for kind, then in (
                (ttnn.FromDeviceOp, Placement(Space.HOST, now.layout)),
                (ttnn.ToLayoutOp, ON_HOST),
            ):
                if placement_of(value) != then:
                    value = self._emit(
                        kind.create(operands=[value], result_types=[placed_type(spec, then)])
                    )
        if spec_of(value).shape:
            value = self.apply(ttir.ReshapeOp, spec_of(value).dtype, value, shape=i32_list(()))
        return value if spec_of(value).dtype is dtype else self.apply(ttir.TypecastOp, dtype, value)
