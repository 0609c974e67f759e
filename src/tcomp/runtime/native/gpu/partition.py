"""A program as segments of kernels, between the ops that are left to the host.

A segment grows until the host needs one of its results. An op that needs none runs before it.
When a run is watched, each op is a segment, so that all their results can be seen.

A scatter writes into state directly if nothing else reads the old value. Any other new value is
copied there by a last segment, when nothing needs the old ones any more.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tcomp.binary.model import Op, Program
from tcomp.core.errors import Error, located
from tcomp.runtime.native import SEGMENT
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.fetches import contents, is_large, whole
from tcomp.runtime.native.gpu.lowering import RULES
from tcomp.runtime.native.gpu.lowering.rule import Bound, Site
from tcomp.runtime.native.gpu.schedule import Launch, Schedule
from tcomp.runtime.native.gpu.state import State
from tcomp.runtime.native.views import Buffer
from tcomp.runtime.watcher import WATCHER

_KEEP_MEMORY = ("tensor.expand_shape", "tensor.collapse_shape")


@dataclass(frozen=True, eq=False)
class Plan:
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
    steps = [walk.segment(each) if isinstance(each, list) else each for each in _grouped(ops)]
    return [*steps, walk.commit()] if any(port.state for port in program.outputs) else steps


def for_host(program: Program, ops: Sequence[Op]) -> set[int]:
    """The tensors that its ops or its caller read."""
    returned = (port.tensor for port in program.outputs if not port.state)
    return {tensor for op in ops if op.name not in RULES for tensor in op.operands}.union(returned)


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
        self._program, self._specs = program, [tensor.spec for tensor in program.tensors]
        self._values, self._schedule = dict(weights), Schedule(chip)
        self._uses = Counter(tensor for op in ops if op.name in RULES for tensor in op.operands)
        self._uses.update(port.tensor for port in program.outputs if port.state)
        self._for_host = for_host(program, ops)
        self._checked: set[tuple[Expression, int]] = set()
        self._owners: set[int] = set()
        """The tensors that are all of a buffer which no earlier one still has."""
        self._state: dict[str, State] = {}
        for port in (port for port in program.inputs if port.state):
            spec = program.spec(port)
            self._state[port.state] = State(spec.dtype, spec.size, port.state)
            self._own(port.tensor, self._state[port.state])

    def _own(self, tensor: int, buffer: Buffer) -> None:
        self._values[tensor] = contents(buffer, self._specs[tensor].shape)
        self._owners.add(tensor)

    def _upload(self, tensors: Sequence[int], operands: dict[int, Buffer]) -> None:
        for tensor in (each for each in tensors if each not in self._values):
            operands[tensor] = Buffer(self._specs[tensor].dtype, self._specs[tensor].size)
            self._own(tensor, operands[tensor])

    def _may_overwrite(self, op: Op) -> bool:
        if not op.operands or (first := op.operands[0]) not in self._owners:
            return False
        return self._uses[first] == 1 and first not in self._for_host

    def commit(self) -> Op:
        """All the new values are stored before any is copied, since one may read another's old."""
        schedule, operands, stored = self._schedule, dict[int, Buffer](), dict[State, Buffer]()
        ports = [port for port in self._program.outputs if port.state]
        self._upload([port.tensor for port in ports], operands)
        schedule.turn_to(op := Op("func.return", (), (), {}, self._program.location))
        for port in ports:
            x, state = self._values[port.tensor], self._state[port.state]
            if state.size and (new := schedule.stored(x, state.dtype)) is not state:
                stored[state] = schedule.duplicate(x, new.dtype) if isinstance(new, State) else new
        launches = schedule.taken()
        for state, new in stored.items():
            schedule.store(contents(new, (new.size,)), whole(state, (state.size,)))
        plan = Plan((), [*operands.values()], launches + schedule.taken(), (), ())
        return Op(SEGMENT, (*operands,), (), {"plan": plan}, op.location)

    def segment(self, ops: list[Op]) -> Op:
        operands, results, bounds = dict[int, Buffer](), dict[int, Buffer](), list[Bound]()
        for op in ops:
            self._upload(op.operands, operands)
            if op.name == "tensor.scatter" or (op.name in _KEEP_MEMORY and self._may_overwrite(op)):
                self._owners.update(op.results)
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
        types = [self._specs[tensor].dtype for tensor in op.operands]
        site = Site(schedule, types, results, bounds, self._checked, self._may_overwrite(op))
        with located(op.location):
            try:
                made = RULES[op.name](site, *map(self._values.get, op.operands), **op.keywords)
            except NotImplementedError as error:
                raise Error(f"{schedule.chip} has no kernel for this {op.name}: {error}") from None
        return made if isinstance(made, list) else [made]
