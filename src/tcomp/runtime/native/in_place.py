"""Dropping the copies that a write in place does not need.

The schedule never overwrites a value: it copies a cache, and writes to the copy. So it may order
its kernels by what they read, and by nothing else. Once that order is known, and that of the
segments, a copy whose source is never read again is dropped, and the source takes its place.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tcomp.binary.model import Op, Program
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.schedule import Launch, Plan
from tcomp.runtime.native.views import Buffer, View, Weight


def in_place(ops: Sequence[Op], program: Program, known: Mapping[str, Kernel]) -> list[Op]:
    liveness = Liveness(ops, is_view=lambda op: op.name != SEGMENT and known[op.name].view)
    liveness.keep(port.tensor for port in program.outputs)

    def without_copies(time: int, op: Op) -> Op:
        plan, readers = op.attributes["plan"], Counter(map(liveness.buffer, op.operands))
        needed = {
            view.buffer
            for tensor, view in zip(op.operands, plan.operands, strict=True)
            if liveness.buffer_end(tensor) > time or readers[liveness.buffer(tensor)] > 1
        }
        return replace(op, attributes={"plan": _without_copies(plan, needed)})

    return [without_copies(time, op) if op.name == SEGMENT else op for time, op in enumerate(ops)]


def _without_copies(plan: Plan, needed: Collection[Buffer]) -> Plan:
    """The operands in `needed` are seen from elsewhere."""
    kept = {*needed, *(view.buffer for view in plan.results)}
    last = {view.buffer: step for step in plan.steps for view in step.arguments}
    homes: dict[Buffer, Buffer] = {}

    def at_home(views: Sequence[View]) -> list[View]:
        return [x._replace(buffer=homes[x.buffer]) if x.buffer in homes else x for x in views]

    steps = []
    for step in plan.steps:
        if isinstance(step, Launch) and step.is_spare_copy:
            copy, source = (view.buffer for view in step.arguments)
            if last[source] is step and source not in kept and not isinstance(source, Weight):
                homes[copy] = homes.get(source, source)
                continue
        steps.append(step._replace(arguments=at_home(step.arguments)) if homes else step)
    overwritten = frozenset(homes.values()) & {view.buffer for view in plan.operands}
    return replace(plan, steps=steps, results=at_home(plan.results), overwritten=overwritten)
