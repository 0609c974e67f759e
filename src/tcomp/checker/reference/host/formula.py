"""Evaluating a formula step by step, and the ops that need nothing more."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcomp.checker.reference import scalar
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.rule import Rules, widened
from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects import host
from tcomp.dialects.host.formula import Step
from tcomp.ir.types import spec_of

rules = Rules()


def body(
    op: host.HasFormulas, index: int, run: Run, operands: Sequence[Array]
) -> Callable[..., list[Array]]:
    """One of the op's formulas, as a function that applies at every position of its arguments."""
    formula = op.bodies.data[index].data
    dtypes = formula.dtypes()

    def call(*arguments: Any) -> list[Array]:
        values = list(map(widened, arguments, formula.arguments))
        shape = np.broadcast_shapes(*(value.shape for value in values))
        for step in formula.steps:
            if step.function == "constant":
                value = step.element()
            elif step.function == "operand":
                value = operands[step.parameters[0]]
            else:
                value = _apply(
                    step, [values[i] for i in step.operands], dtypes[step.operands[0]], run
                )
            values.append(widened(value, step.dtype))
        return [np.broadcast_to(values[i], shape) for i in formula.results]

    return call


def stored(op: host.HasFormulas, run: Run, results: Sequence[Array]) -> list[Array]:
    """Results that a formula has already rounded, in the types that the run holds them in."""
    pairs = zip(results, op.results, strict=True)
    return [run.arithmetic.converted(x, spec_of(value).dtype) for x, value in pairs]


def _apply(step: Step, inputs: list[Array], source: DType, run: Run) -> Array:
    name, dtype = step.function, step.dtype
    if name == "bitcast_convert":
        return convert(inputs[0], source).view(dtype.numpy)
    if name == "next_after":
        return convert(scalar.next_after(inputs[0], inputs[1], dtype), dtype)
    if name == "reduce_precision":
        return convert(scalar.reduce_precision(inputs[0], dtype, *step.parameters), dtype)
    value = scalar.evaluate(name, *inputs)
    if source.is_float and scalar.rounds(name):
        return run.arithmetic.result(value, dtype)
    return run.arithmetic.converted(value, dtype) if name == "convert" else value


@rules.of(host.MapOp)
def _map(op: host.MapOp, run: Run, *operands: Array) -> list[Array]:
    count = len(op.bodies.data[0].data.arguments)
    (result,) = body(op, 0, run, operands)(*operands[:count])
    return stored(op, run, [np.broadcast_to(result, spec_of(op.results[0]).shape)])


@rules.of(host.BitcastOp)
def _bitcast(op: host.BitcastOp, run: Run, x: Array) -> list[Array]:
    source, target = spec_of(op.operand).dtype, op.spec.dtype
    words = convert(x, source).view(f"u{source.itemsize}").astype(np.uint64)
    narrow, wide = sorted((source.bits, target.bits))
    shifts = np.arange(0, wide, narrow, dtype=np.uint64)
    if source.bits > target.bits:
        words = (words[..., None] >> shifts) % 2**narrow
    elif source.bits < target.bits:
        words = (words << shifts).sum(-1)
    return [np.asarray(words, f"u{target.itemsize}").view(target.numpy)]
