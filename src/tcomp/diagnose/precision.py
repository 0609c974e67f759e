"""What `--dtype` and `--weight-dtype` cost, op by op.

Errors are root mean squares, as a share of the full-precision value's own.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp import blockfloat, progress
from tcomp.checker import Checker
from tcomp.diagnose.slicing import cone, extract
from tcomp.dialects import bfp
from tcomp.dialects.signatures.base import Precision, TensorOp
from tcomp.driver import lower
from tcomp.dtypes import Array, DType, convert, saturated
from tcomp.ir.functions import outputs_of, programs
from tcomp.ir.locations import location_of
from tcomp.options import Options
from tcomp.reference.arithmetic import Declared
from tcomp.reference.interpreter import Run, interpret
from tcomp.report.check import Cost, Ranking
from tcomp.runtime.machine import machine_for

_LISTED = 10


def ranking(checker: Checker, index: int, inputs: Sequence[Array]) -> Ranking | None:
    function = checker.functions[index]
    if not (checker.options.dtype or checker.options.weight_dtypes):
        return None
    full, weights = _weights(function, inputs)
    ops = _ops(function, inputs) if checker.options.dtype else []
    total = relative_error(checker.binary.run(*inputs, function=index), full)
    return Ranking(total, *(sorted(costs, key=lambda c: -c.error) for costs in (weights, ops)))


def relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """That of the worst result. Expected values as huge as a mask's are left out."""
    worst = 0.0
    for got, wanted in zip(actual, expected, strict=True):
        with np.errstate(all="ignore"):
            a, b = got.astype(np.float64), wanted.astype(np.float64)
            counted = np.abs(b) < 1e30
            size, difference = np.linalg.norm(b[counted]), np.linalg.norm((a - b)[counted])
            share = np.nan_to_num(difference / size, nan=np.inf) if difference else 0.0
        worst = max(worst, float(share))
    return worst


def _weights(function: FuncOp, inputs: Sequence[Array]) -> tuple[list[Array], list[Cost]]:
    """The results at full precision, and how far each weight moves them if it alone is rounded.

    The program is compiled once with the weights as arguments, so a weight costs one run.
    """
    rounds = [op for op in cone(function, outputs_of(function)) if isinstance(op, bfp.RoundOp)]
    known = dict[SSAValue, Array](zip(function.args, inputs, strict=True))
    sources = [op.input for op in rounds]
    module, given = extract(function, cone(function, sources), sources)
    exact = interpret(programs(module)[0], [known[value] for value in given])
    known.update(zip((op.result for op in rounds), exact, strict=True))

    rest = cone(function, outputs_of(function), without=rounds)
    module, given = extract(function, rest, outputs_of(function))
    package = lower(module, Options())
    run = machine_for(package).prepare(package.programs[0], False)
    full, costs = run([known[value] for value in given]), []
    by_name: dict[str, list[bfp.RoundOp]] = {}
    for op in rounds:
        by_name.setdefault(op.weight.data, []).append(op)
    for number, (name, uses) in enumerate(by_name.items()):
        progress.show(f"ranking weights: {number + 1} of {len(by_name)}")
        changed: dict[SSAValue, Array] = {
            op.result: convert(blockfloat.rounded(known[op.result], op.format.data), op.spec.dtype)
            for op in uses
        }
        results = run([changed.get(value, known[value]) for value in given])
        costs.append(
            Cost(name, uses[0].format.data, location_of(uses[0]), relative_error(results, full))
        )
    return full, costs


def _ops(function: FuncOp, inputs: Sequence[Array]) -> list[Cost]:
    """Each op's own error, if it alone takes and gives bf16. In a loop, that of its worst turn."""
    costs: dict[Operation, float] = {}

    class Twice(Run):
        def results(self, op: Operation) -> Sequence[Array]:
            results = super().results(op)
            if (
                isinstance(op, TensorOp)
                and op.PRECISION is Precision.ROUNDS
                and op.spec.dtype.is_float
            ):
                lossy = Run(Declared())
                lossy.values = {value: _as_bf16(self.values[value]) for value in op.operands}
                error = relative_error(list(map(_as_bf16, lossy.results(op))), results)
                costs[op] = max(error, costs.get(op, 0))
            return results

    progress.show("ranking ops")
    with np.errstate(all="ignore"):
        Twice(Declared()).call(function, inputs)
    return [Cost(op.name, "bf16", at, costs[op]) for op in costs if (at := location_of(op))]


def _as_bf16(values: Array) -> Array:
    return saturated(values, DType.BF16) if DType.of(values.dtype).is_float else values


def lines(ranking: Ranking | None) -> list[str]:
    if ranking is None:
        return []
    found = [f"the lower precision moves the results by {ranking.total:.1e} of their size"]
    titles = {
        "weights, by the error that each adds to the results:": ranking.weights,
        "ops, by the error that bf16 adds to each one's own result:": ranking.ops,
    }
    for title, costs in titles.items():
        if costs:
            found += [title, *(f"  {cost}" for cost in costs[:_LISTED])]
    if ranking.weights:
        found.append("to keep a weight, add --weight-dtype NAME=bf16")
    return found
