"""Which of a program's ops are generated, and how they fall into segments between numpy's.

A segment grows until numpy needs one of its results. An op that needs none runs before it. A view
of a tensor from outside is no work for either side, so each takes it for itself.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tcomp.binary.model import ABSENT, Op, Program
from tcomp.runtime.kernels.kernel import Kernel, widened
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.in_place import in_place
from tcomp.runtime.native.lowering import RULES
from tcomp.runtime.native.lowering.rule import Site, require
from tcomp.runtime.native.packing import Packer
from tcomp.runtime.native.processors import Vectors
from tcomp.runtime.native.schedule import Place, Plan, Schedule
from tcomp.runtime.native.views import Buffer, View, Weight
from tcomp.runtime.watcher import WATCHER
from tcomp.runtime.weights import Shared

_STEPS = 48
_VIEWS = 10
"""An expression with more of either is stored, which bounds the time to compile a kernel."""


def partition(
    program: Program,
    ops: Sequence[Op],
    weights: Sequence[Any],
    known: Mapping[str, Kernel],
    vectors: Vectors,
    smallest: int,
    shared: Shared,
) -> list[Op]:
    """An op with fewer than `smallest` elements is generated only with a larger one."""
    walk = _Walk(program, ops, weights, vectors, shared)
    for time, op in enumerate(ops):
        follows = not walk.inside.keys().isdisjoint(op.operands)
        sizes = (program.tensors[t].spec.size for t in (*op.operands, *op.results) if t != ABSENT)
        pays = follows or max(sizes, default=0) >= smallest
        is_free = known[op.name].view or not op.operands
        if not ((pays or is_free) and walk.lower(Place(time, op), pays, known[op.name].exact)):
            if follows:
                walk.close(time)
            walk.ops.append(op)
    walk.close(len(ops))
    walk.packer.finish()
    ops = walk.ops if WATCHER.get() else _needed(walk.ops, walk.optional, program)
    return in_place(ops, program, known)


class _Walk:
    def __init__(
        self,
        program: Program,
        ops: Sequence[Op],
        weights: Sequence[Any],
        vectors: Vectors,
        shared: Shared,
    ) -> None:
        self.ops: list[Op] = []
        self.optional: set[int] = set()
        """The views that numpy need only take if one of its own ops reads them."""
        self.inside: dict[int, Expression] = {}
        self._outside: dict[int, Expression] = {}
        self._sources: dict[Buffer, tuple[int, View]] = {}
        self._makers: dict[int, Place] = {}
        self._program, self._weights, self._reused = program, weights, _reused(program, ops)
        self._liveness = Liveness(ops)
        self._liveness.keep(port.tensor for port in program.outputs)
        self.packer = Packer(vectors, shared)
        self._shared = shared
        self._schedule = Schedule(vectors, self.packer)

    def lower(self, place: Place, pays: bool, is_exact: bool) -> bool:
        """Whether it could be."""
        schedule, tensors, op = self._schedule, self._program.tensors, place.op
        schedule.place = place
        try:
            require(op.name in RULES and len(op.results) == 1)
            require(all(tensors[t].spec.size for t in (*op.operands, *op.results) if t != ABSENT))
            (result,), spec = op.results, tensors[op.results[0]].spec
            operands = [None if t == ABSENT else self._value(t) for t in op.operands]
            value = RULES[op.name].lower(Site(schedule, spec), *operands, **op.keywords)
            data = op.operands[: RULES[op.name].indices_from]
            sources = {tensors[t].spec.dtype for t in data if t != ABSENT}
            rounds = not (is_exact and sources <= {spec.dtype})
            value = value.converted(spec.dtype if rounds else widened(spec.dtype))
        except NotImplementedError:
            return False
        if (value.shape, value.dtype) != (spec.shape, widened(spec.dtype)):
            raise ValueError(
                f"{op.name} at {op.location} gives {value.shape} of {value.dtype}, not {spec}"
            )
        follows = not self.inside.keys().isdisjoint(op.operands)
        if not (follows or value.computes) and all(map(self._is_given, value.views)):
            self._outside[result] = value
            self.optional.add(result)
            self.ops.append(op)
            return True
        if not pays and value.computes:
            return False
        if result in self._reused or len(value.steps) > _STEPS or len(value.views) > _VIEWS:
            value = schedule.settled(value)
        if WATCHER.get():
            schedule.report(value)
        self.inside[result], self._makers[result] = value, place
        return True

    def close(self, time: int) -> None:
        """End the segment, which gives all that is read from `time` on."""
        schedule, results = self._schedule, dict[int, View]()
        for tensor, value in self.inside.items():
            if self._liveness.buffer_end(tensor) >= time:
                schedule.place = self._makers[tensor]
                results[tensor] = self._exported(value, [view.buffer for view in results.values()])
        if steps := schedule.steps():
            read = dict.fromkeys(view.buffer for step in steps for view in step.arguments)
            operands = dict(self._sources[buffer] for buffer in read if buffer in self._sources)
            plan = Plan(schedule.vectors, steps, [*operands.values()], [*results.values()])
            first = steps[0].op
            self.ops.append(Op(SEGMENT, (*operands,), (*results,), {"plan": plan}, first.location))
        for tensor, view in results.items():
            self._take(tensor, view._replace(buffer=replace(view.buffer)))
        self.inside.clear()
        self._schedule = Schedule(schedule.vectors, self.packer)

    def _exported(self, value: Expression, taken: Sequence[Buffer]) -> View:
        compact = value.compact()
        view = compact.view
        if not (view and view.is_whole) or self._is_given(view) or view.buffer in taken:
            self._schedule.store(compact, view := View.new(compact.shape, compact.dtype))
        return self._schedule.stored(Expression.of(view)).broadcast(value.shape)

    def _is_given(self, view: View) -> bool:
        return isinstance(view.buffer, Weight) or view.buffer in self._sources

    def _value(self, tensor: int) -> Expression:
        if tensor not in self.inside and tensor not in self._outside:
            spec = self._program.tensors[tensor].spec
            if (weight := self._weights[tensor]) is None:
                self._take(tensor, View.new(spec.shape, widened(spec.dtype)))
            else:
                view = View.of(weight)
                assert isinstance(view.buffer, Weight)
                view.buffer.number = self._shared.number(self._program, tensor)
                self._outside[tensor] = Expression.of(view)
        return self.inside.get(tensor) or self._outside[tensor]

    def _take(self, tensor: int, view: View) -> None:
        self._sources[view.buffer] = tensor, view
        self._outside[tensor] = Expression.of(view)


def _reused(program: Program, ops: Sequence[Op]) -> set[int]:
    """The tensors that lead into several kernels, each of which would compute them again."""
    sinks = defaultdict[int, set[Hashable]](set)
    for port in program.outputs:
        sinks[port.tensor].add(port.tensor)
    for time, op in reversed(list(enumerate(ops))):
        is_lazy = op.name in RULES and RULES[op.name].is_lazy and len(op.results) == 1
        for position, tensor in enumerate(op.operands):
            if is_lazy and len(sinks[op.results[0]]) == 1:
                sinks[tensor] |= sinks[op.results[0]]
            else:
                sinks[tensor].add(op.results[0] if is_lazy else (time, position))
    return {tensor for tensor, found in sinks.items() if len(found) > 1}


def _needed(ops: Sequence[Op], optional: set[int], program: Program) -> list[Op]:
    read, kept = {port.tensor for port in program.outputs}, []
    for op in reversed(ops):
        if optional.isdisjoint(op.results) or not read.isdisjoint(op.results):
            read.update(op.operands)
            kept.append(op)
    return kept[::-1]
