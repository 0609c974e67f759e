"""Annotations vanish, checks go to the host, and other custom calls become the ops they spell."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FloatAttr, StringAttr, f64
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import host, stablehlo, ttir
from tcomp.ir.dense import DenseAttr
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.verify import verify_op
from tcomp.transforms.common.reshaping import cast
from tcomp.transforms.stablehlo.tenstorrent import from_custom_call


def _custom_call(op: stablehlo.CustomCallOp, emit: Emitter) -> Sequence[SSAValue]:
    if (expectation := op.expectation()) is not None:
        return _check(op, emit, expectation)
    if op.target in stablehlo.TENSTORRENT:
        return from_custom_call(op, emit)
    if (meant := op.stands_for()) is None:
        return op.operands
    emit.insert(meant)
    verify_op(meant)
    if not isinstance(meant, stablehlo.CholeskyOp):
        return meant.results
    is_nan = emit(ttir.NotEqualOp(meant.result, meant.result))
    return [meant.result, cast(emit, emit(ttir.ReduceOrOp(is_nan, [-2, -1], False)), DType.I32)]


def _check(op: stablehlo.Op, emit: Emitter, expectation: stablehlo.Expectation) -> list[SSAValue]:
    operands = list(op.operands)
    if isinstance(value := op.properties.get("value"), DenseAttr):
        operands.append(emit(ttir.ConstantOp(value.plain())))
    properties = {
        "measure": StringAttr(expectation.measure),
        "most": FloatAttr(float(expectation.most), f64),
        "least": FloatAttr(float(expectation.least), f64),
    }
    emit.insert(host.CheckOp.create(operands=operands, properties=properties))
    return []


RULES: dict[type[Operation], Rule] = {
    stablehlo.Identity: lambda op, emit: op.operands,
    stablehlo.CustomCallOp: _custom_call,
    stablehlo.Expect: lambda op, emit: _check(op, emit, op.expectation()),
}
