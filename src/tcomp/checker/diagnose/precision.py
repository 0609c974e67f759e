"""What a lower precision costs, which weights and ops are to blame, and the flags that mend it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tcomp.checker.compare.drift import relative_error
from tcomp.checker.diagnose.blame import Measure, ops_of, worst_ops
from tcomp.checker.diagnose.remedy import remedy
from tcomp.checker.reference.chips import mapped
from tcomp.checker.reference.interpreter import Run
from tcomp.checker.reference.ports import distributed
from tcomp.checker.report import EVERY_LAYER, Cost, Ranking
from tcomp.checker.slicing import extract, passed_to
from tcomp.checker.trial import Trial
from tcomp.core import blockfloat, progress
from tcomp.core.dtypes import Array, convert
from tcomp.core.options import Options
from tcomp.dialects import bfp
from tcomp.ir.functions import cone, outputs_of, programs
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import result_port
from tcomp.ir.rewrite import clone
from tcomp.ir.state import states
from tcomp.ir.types import is_tensor, spec_of
from tcomp.pipelines.driver import lower

_LISTED = 10
_ONE_BY_ONE = 32
"""Weights. A run of a model with caches is slow, so past this its layers' are ranked together."""
_RUNS, _ELEMENTS = 96, 1 << 26
"""For ranking ops. Results that are good enough get only the runs that so many elements allow."""


def ranking(trial: Trial, is_degraded: bool) -> Ranking | None:
    options = trial.compilation.options
    if not (is_degraded or options.dtype or options.weight_dtypes):
        return None

    def overall(results: Sequence[Array]) -> float:
        pairs = (trial.declared.comparable(i, result) for i, result in enumerate(results))
        return max((relative_error(*pair) for pair in pairs), default=0)

    def worst_part(results: Sequence[Array]) -> float:
        return max(trial.declared.drift(i, result).share for i, result in enumerate(results))

    measure = worst_part if is_degraded else overall
    runs = _RUNS if is_degraded else min(_RUNS, _ELEMENTS // _elements(trial))
    blamed = list(worst_ops(trial, measure, runs)) if options.narrow and runs > 8 else []
    ops = {op: Cost(op.name, "bf16", location_of(op), effect) for op, effect in blamed}
    weights = list(_weights(trial, measure)) if is_degraded or options.weight_dtypes else []
    mended = remedy(trial, measure, weights, ops) if is_degraded else None
    return Ranking(overall(trial.results), _ranked(weights), _ranked(ops.values()), mended)


def _ranked(costs: Iterable[Cost]) -> list[Cost]:
    return sorted(costs, key=lambda cost: -cost.error)


def _elements(trial: Trial) -> int:
    values = (value for op in ops_of(trial) for value in op.operands if is_tensor(value))
    return 1 + sum(spec_of(value).size for value in values)


def _weights(trial: Trial, measure: Measure) -> Iterator[Cost]:
    """How far each weight moves the results if it alone is rounded.

    The program is compiled once with the weights as arguments, so a weight costs one run.
    """
    function = trial.function(trial.compilation.rounded)
    rounds = [op for op in cone(function, outputs_of(function)) if isinstance(op, bfp.RoundOp)]
    if not rounds:
        return
    known = dict[SSAValue, Any](
        zip(function.args, distributed(function, trial.inputs), strict=True)
    )
    sources = [op.input for op in rounds]
    module, given = extract(function, cone(function, sources), sources)
    part = programs(module)[0]
    exact = Run().held(part, passed_to(part, map(known.get, given)), outputs_of(part))
    known.update(zip((op.result for op in rounds), exact, strict=True))

    rest = cone(function, outputs_of(function), without=rounds)
    module, given = extract(function, rest, outputs_of(function))
    part = programs(clone(module))[0]
    package = lower(module, Options())
    run = trial.compilation.prepared(package, package.programs[0])
    by_name: dict[str, list[bfp.RoundOp]] = {}
    in_groups = len(rounds) > _ONE_BY_ONE and bool(states(trial.source))
    for op in rounds:
        name = re.sub(r"\.[0-9]+\.", EVERY_LAYER, op.weight.data) if in_groups else op.weight.data
        by_name.setdefault(name, []).append(op)
    for number, (name, uses) in enumerate(by_name.items()):
        progress.show(f"ranking weights: {number + 1} of {len(by_name)}")
        changed = known | {
            op.result: mapped(partial(_rounded, op), known[op.result]) for op in uses
        }
        results = run(passed_to(part, map(changed.get, given)))
        effect = measure(list(map(partial(_as_returned, function), count(), results)))
        yield Cost(name, uses[0].format.data, location_of(uses[0]), effect)


def _rounded(op: bfp.RoundOp, weight: Array) -> Array:
    return convert(blockfloat.rounded(weight, op.format.data), op.spec.dtype)


def _as_returned(function: FuncOp, index: int, result: Array) -> Array:
    """A part gives a stack where the whole program may say how to join it."""
    _, sharding, presharded = port = result_port(function, index)
    if presharded or result.shape == port.outer.shape:
        return np.broadcast_to(result, port.outer.shape)
    return sharding.assemble(result) if sharding else np.asarray(result[0, 0])


def lines(ranking: Ranking | None) -> list[str]:
    if ranking is None:
        return []
    found = [f"the lower precision moves the results by {ranking.total:.1e} of their size"]
    titles = {
        "weights, by the error that each adds to the results:": ranking.weights,
        "ops, by the error that each adds to the results:": ranking.ops,
    }
    for title, costs in titles.items():
        if costs:
            found += [title, *list(dict.fromkeys(f"  {cost}" for cost in costs))[:_LISTED]]
    if ranking.remedy:
        found.append(f"to mend it: {ranking.remedy}")
    return found
