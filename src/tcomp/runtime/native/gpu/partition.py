"""A program as segments of kernels, between the ops that are left to the host.

A segment grows until the host needs one of its results. An op that needs none runs before it.
When a run is watched, each op is a segment, so that all their results can be seen.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tcomp.binary.model import Op, Program
from tcomp.core.errors import Error, located
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.fetches import contents, is_large
from tcomp.runtime.native.gpu.lowering import RULES
from tcomp.runtime.native.gpu.lowering.rule import Bound, Site
from tcomp.runtime.native.gpu.schedule import Launch, Schedule
from tcomp.runtime.native.views import Buffer
from tcomp.runtime.watcher import WATCHER


class Plan(NamedTuple):
    """What only other segments read stays on the device, and is no operand or result."""

    ops: Sequence[Op]
    operands: Sequence[Buffer]
    launches: Sequence[Launch]
    results: Sequence[Buffer]
    bounds: Sequence[Bound]


def partition(
    program: Program, ops: Sequence[Op], weights: Mapping[int, Expression], chip: str
) -> list[Op]:
    walk = _Walk(program, ops, weights, chip)
    return [walk.segment(each) if isinstance(each, list) else each for each in _grouped(ops)]


def plans_of(ops: Sequence[Op]) -> list[Plan]:
    return [op.attributes["plan"] for op in ops if op.name == SEGMENT]


def _grouped(ops: Sequence[Op]) -> Iterator[Op | list[Op]]:
    group, made = list[Op](), set[int]()
    for op in ops:
        if group and (WATCHER.get() or not (op.name in RULES or made.isdisjoint(op.operands))):
            yield group
            group, made = [], set()
        if op.name in RULES:
            group.append(op)
            made.update(op.results)
        else:
            yield op
    yield from [group] * bool(group)


class _Walk:
    def __init__(
        self, program: Program, ops: Sequence[Op], weights: Mapping[int, Expression], chip: str
    ) -> None:
        self._specs = [tensor.spec for tensor in program.tensors]
        self._values, self._schedule = dict(weights), Schedule(chip)
        self._uses = Counter(tensor for op in ops if op.name in RULES for tensor in op.operands)
        self._for_host = {tensor for op in ops if op.name not in RULES for tensor in op.operands}
        self._for_host.update(port.tensor for port in program.outputs)

    def segment(self, ops: list[Op]) -> Op:
        operands, results, bounds = dict[int, Buffer](), dict[int, Buffer](), list[Bound]()
        for op in ops:
            for tensor in (each for each in op.operands if each not in self._values):
                shape, dtype = spec = self._specs[tensor]
                operands[tensor] = Buffer(dtype, spec.size)
                self._values[tensor] = contents(operands[tensor], shape)
            for tensor, x in zip(op.results, self._lowered(op, bounds), strict=True):
                shape, dtype = self._specs[tensor]
                if x.shape != shape:
                    raise ValueError(f"{op.name} at {op.location} gives {x.shape}, not {shape}")
                if tensor in self._for_host or WATCHER.get():
                    results[tensor] = self._schedule.stored(x, dtype)
                    x = contents(results[tensor], shape)
                elif is_large(x):
                    x = self._schedule.copied(x, dtype)
                elif self._uses[tensor] > 1:
                    x = self._schedule.settled(x, dtype)
                self._values[tensor] = x
                self._schedule.gave(x)
        plan = Plan(ops, [*operands.values()], self._schedule.taken(), [*results.values()], bounds)
        return Op(SEGMENT, (*operands,), (*results,), {"plan": plan}, ops[0].location)

    def _lowered(self, op: Op, bounds: list[Bound]) -> list[Expression]:
        schedule, results = self._schedule, [self._specs[tensor] for tensor in op.results]
        if not any(spec.size for spec in results):
            return [Expression.full(spec.shape, 0, spec.dtype) for spec in results]
        schedule.turn_to(op)
        site = Site(schedule, [self._specs[t].dtype for t in op.operands], results, bounds)
        with located(op.location):
            try:
                made = RULES[op.name](site, *map(self._values.get, op.operands), **op.keywords)
            except NotImplementedError as error:
                raise Error(f"{schedule.chip} has no kernel for this {op.name}: {error}") from None
        return made if isinstance(made, list) else [made]
