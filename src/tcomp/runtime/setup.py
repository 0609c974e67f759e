"""Setting a program's weights up, once: as narrow as they can be, and then as numpy wants them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.core.dtypes import Array, Shape
from tcomp.core.errors import located
from tcomp.runtime import weights
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.steps import Prepare, Step, Values, computing, follow, plan, read_only
from tcomp.runtime.watcher import WATCHER


def set_up(
    program: Program, known: Mapping[str, Kernel], prepare: Prepare, shared: weights.Shared
) -> Values:
    """The weights, each as narrow as its type. Those that `shared` has are not made again."""
    needed = {port.tensor for port in program.outputs}
    needed.update(tensor for op in computing(program.ops) for tensor in op.operands)
    loaded: Values = [None] * (len(program.tensors) + 1)
    ready = {tensor for tensor in needed if shared.has(program, tensor)}
    ops = _but_for(computing(program.setup), ready, needed)
    for step in plan(program, ops, needed, known, prepare):
        made = _load(program, step, known[step.op.name], [loaded[t] for t in step.op.operands])
        for tensor, weight in zip(step.op.results, made, strict=True):
            loaded[tensor] = weight
        for tensor in step.dead:
            loaded[tensor] = None
    for tensor in needed - {ABSENT}:
        loaded[tensor] = shared.take(program, tensor, loaded[tensor])
    return loaded


def _but_for(ops: Sequence[Op], ready: set[int], needed: set[int]) -> Sequence[Op]:
    """Without the ops that only lead to what is `ready`."""
    if not ready:
        return ops
    wanted, kept = needed - ready, []
    for op in reversed(ops):
        if not wanted.isdisjoint(op.results):
            wanted.update(op.operands)
            kept.append(op)
    return kept[::-1]


def _load(program: Program, step: Step, kernel: Kernel, operands: Values) -> Values:
    op, watcher = step.op, WATCHER.get()

    def compute() -> Values:
        values: Any = dict(zip(op.operands, map(weights.working, operands), strict=True))
        follow(program, [step._replace(dead=(), reusable=())], values)
        for operand in operands:
            weights.let_go(operand)
        pairs = zip(op.results, step.results, strict=True)
        return [weights.narrowed(values[tensor], spec.dtype) for tensor, spec in pairs]

    if len(step.results) != 1:
        return compute()
    with located(op.location):
        kept = weights.passed_on(op, kernel, step.call, operands, *step.results)
    if kept is not None:
        if watcher:
            watcher.computed(program, op, [weights.working(kept)])
        return [kept]
    if not watcher and weights.Deferred.suits(*step.results, kernel, operands):
        return [weights.Deferred(*step.results, lambda: compute()[0], operands)]
    return compute()


def for_numpy(
    program: Program,
    loaded: Values,
    ops: Sequence[Op],
    known: Mapping[str, Kernel],
    shared: weights.Shared,
) -> Values:
    """The weights that `ops` read, as their kernels want them. `loaded` is left empty."""
    ready: Values = [None] * len(loaded)
    uses = [(t, known[op.name], i) for op in ops for i, t in enumerate(op.operands)]
    wide = {port.tensor for port in program.outputs}
    for op in ops:
        narrow = known[op.name].takes_narrow(op)
        wide.update(tensor for i, tensor in enumerate(op.operands) if i not in narrow)
    orders = {tensor: order for tensor, kernel, i in uses if (order := kernel.memory_order.get(i))}
    for tensor in wide.union(tensor for tensor, _, _ in uses):
        if (stored := loaded[tensor]) is None:
            continue
        how = tensor in wide, orders.get(tensor)
        make = partial(_as_operand, stored, *how)
        ready[tensor], loaded[tensor] = shared.form(shared.number(program, tensor), how, make), None
    loaded.clear()
    return ready


def _as_operand(stored: weights.Stored, is_wide: bool, order: Shape | None) -> Array:
    weight = weights.working(stored) if is_wide else weights.as_array(stored)
    if order:
        weight = np.ascontiguousarray(weight.transpose(order)).transpose(np.argsort(order))
    if weight is not stored:
        weights.let_go(stored)
    return read_only(weight)
