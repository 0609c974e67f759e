"""Making the host's ops, and the formulas that stand for regions."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue

from tcomp.core.dtypes import convert
from tcomp.dialects import host, stablehlo
from tcomp.dialects.host.formula import Formula, FormulaAttr, Step
from tcomp.ir.attributes import i64_array, plain
from tcomp.ir.dense import DenseAttr
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.transforms.stablehlo.known import known

_SHAPING = (stablehlo.Reshape, stablehlo.BroadcastInDim, stablehlo.BroadcastOp)


def on_host(
    kind: type[stablehlo.Op],
    op: stablehlo.Op,
    emit: Emitter,
    operands: Sequence[SSAValue] | None = None,
    **properties: Attribute,
) -> Sequence[SSAValue]:
    """An op with the results of `op`, and those of its properties that it has a use for."""
    for name in op.properties.keys() & kind.get_irdl_definition().properties.keys():
        is_old_list = isinstance(op.properties[name], DenseAttr) and name != "padding"
        properties.setdefault(
            name, i64_array(op.ints(name)) if is_old_list else op.properties[name]
        )
    operands = list(op.operands if operands is None else operands)
    if op.regions:
        properties["bodies"] = ArrayAttr([FormulaAttr(formula_of(r, operands)) for r in op.regions])
    properties = dict(sorted(properties.items()))
    hosted = kind.create(operands=operands, result_types=op.result_types, properties=properties)
    emit.insert(hosted)
    return hosted.results


def mapped(op: stablehlo.Elementwise, emit: Emitter, operands: Sequence[SSAValue]) -> SSAValue:
    count = len(operands)
    step = Step(op.function(), tuple(range(count)), op.spec.dtype, op.parameters())
    body = Formula(tuple(spec_of(value).dtype for value in operands), (step,), (count,))
    return on_host(host.MapOp, op, emit, operands, bodies=ArrayAttr([FormulaAttr(body)]))[0]


def formula_of(region: Region, operands: list[SSAValue]) -> Formula:
    """Adds to `operands` the values from outside the region that are not constants."""
    numbers: dict[SSAValue, int] = {argument: argument.index for argument in region.block.args}
    steps: list[Step] = []

    def define(value: SSAValue, step: Step) -> None:
        if step not in steps:
            steps.append(step)
        numbers[value] = len(region.block.args) + steps.index(step)

    def number(value: SSAValue) -> int:
        if value not in numbers and (element := known(value)) is not None:
            define(value, Step.constant(element))
        elif value not in numbers:
            define(value, Step("operand", (), spec_of(value).dtype, (len(operands),)))
            operands.append(value)
        return numbers[value]

    *body, end = region.block.ops
    for op in body:
        if any(spec_of(value).shape for value in op.operands if value not in numbers) or any(
            spec_of(result).size != 1 for result in op.results
        ):
            raise _not_elementwise(op, region)
        match op:
            case stablehlo.Constant():
                define(op.result, Step.constant(op.value.data.stored))
            case stablehlo.ConstantLikeOp():
                define(op.result, Step.constant(convert(plain(op.value), op.spec.dtype)))
            case stablehlo.Elementwise():
                inputs = tuple(map(number, op.operands))
                define(op.result, Step(op.function(), inputs, op.spec.dtype, op.parameters()))
            case _ if isinstance(op, _SHAPING):
                numbers[op.results[0]] = number(op.operands[0])
            case _:
                raise _not_elementwise(op, region)
    results = tuple(map(number, end.operands))
    return Formula(tuple(spec_of(arg).dtype for arg in region.block.args), tuple(steps), results)


def _not_elementwise(op: Operation, region: Region) -> Exception:
    owner = region.parent.name if region.parent else "an op"
    return error_at(op, f"the body of {owner} may hold only elementwise ops on scalars")


def spelt(body: Formula) -> list[str]:
    """Each result as one expression, to compare with a known body. Empty if the body is long.

    >>> from tcomp.core.dtypes import DType
    >>> steps = Step("negate", (1,), DType.F32), Step("add", (0, 2), DType.F32)
    >>> spelt(Formula((DType.F32, DType.F32), steps, (3,)))
    ['add(a, negate(b))']
    """
    if len(body.steps) > 12:  # A value that is used twice is spelt twice.
        return []
    texts = [chr(ord("a") + i) for i in range(len(body.arguments))]
    for step in body.steps:
        if step.function == "constant":
            value = float(step.element())
            texts.append("-" * (math.copysign(1, value) < 0) + str(abs(value)))  # NaN has a sign.
        else:
            texts.append(f"{step.function}({', '.join(texts[i] for i in step.operands)})")
    return [texts[result] for result in body.results]
