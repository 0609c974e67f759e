"""Each op's cost, by its rule. Loops count by their trips, and a choice by its longest branch."""

from collections.abc import Hashable, Sequence
from functools import partial

from tcomp.binary.model import ABSENT, Op, Package, Program
from tcomp.layout.mesh import Mesh
from tcomp.layout.placement import Retained
from tcomp.runtime.devices.tenstorrent.kernel_memory import is_dump
from tcomp.runtime.estimate import elementwise, links, movement, products
from tcomp.runtime.estimate.copies import Copies, Tracer
from tcomp.runtime.estimate.cost import FREE, GUESS, Cost, total
from tcomp.runtime.estimate.host import Host
from tcomp.runtime.estimate.traffic import Rule
from tcomp.runtime.flops import loops
from tcomp.targets import rates
from tcomp.targets.description import recorded
from tcomp.targets.ttnn.l1 import Launch

_RULES: dict[str, Rule] = {**elementwise.RULES, **movement.RULES, **products.RULES}
"""Any other op streams its tiles through the vector unit."""
_BOOKKEEPING = ("deallocate", "alloc", "arg_alloc", "dealloc", "empty")


def kind_of(op: Op) -> str:
    return op.name.partition(".")[2]


def costs(package: Package, program: Program) -> list[Cost]:
    """One for each of `program.ops`. The package is for a Tenstorrent target."""
    return _Estimator(package, is_dump(program)).costs(program)


def ways_through(op: Op, program: Program) -> list[list[tuple[Program, int]]]:
    """For each way that a loop or a choice may go, the programs that it calls, and how often."""
    if op.name == "host.while":
        trips = loops.trips(op, program)
        return [[(op.attributes["condition"], trips + 1), (op.attributes["body"], trips)]]
    return [[(branch, 1)] for branch in op.programs] if op.name == "host.case" else []


def first_run_only(program: Program) -> set[int]:
    """The positions of the ops whose results tt-mlir's runtime keeps for later runs.

    It keeps a trace's results too, but those come from the trace's slots, and are written again.
    """
    kept = {op.operands[0]: why for op in program.ops if (why := op.attributes.get("retained"))}
    changing = {tensor for tensor, why in kept.items() if why == Retained.SLOT}
    for op in program.ops:
        changing.update(() if changing.isdisjoint(op.operands) else op.results)
    wanted = {tensor for tensor, why in kept.items() if why == Retained.CACHED} - changing
    found = set()
    for position, op in reversed(list(enumerate(program.ops))):
        if not wanted.isdisjoint(op.results):
            wanted.update(op.operands)
            found.add(position)
    return found


class _Estimator:
    def __init__(self, package: Package, as_written: bool) -> None:
        self._device, self._mesh = recorded(package.target, package.device), package.mesh
        self._config: dict[str, object] | None = {} if as_written else None
        self._known: dict[Hashable, Cost] = {}
        self._tracer = Tracer(package.mesh)

    def costs(self, program: Program, arguments: Sequence[Mesh] | None = None) -> list[Cost]:
        """`arguments` are how those of a called program differ from chip to chip."""
        inputs = [port.chips for port in program.inputs] if arguments is None else arguments
        once, copies = first_run_only(program), self._tracer.copies(program, inputs)
        host = Host(program, self._mesh, copies, is_called=arguments is not None)
        found = [
            FREE if i in once else self._of(op, program, copies, host)
            for i, op in enumerate(program.ops)
        ]
        for position in [i for i, cost in enumerate(found) if cost.seconds][1:]:
            found[position] = found[position].after(rates.GAP)
        return found

    def _of(self, op: Op, program: Program, copies: Copies, host: Host) -> Cost:
        if kind_of(op) in _BOOKKEEPING:
            return FREE
        if ways := ways_through(op, program):
            given = self._tracer.arguments(op, [copies[tensor] for tensor in op.operands])
            each = (total(total(self.costs(p, given)).times(n) for p, n in way) for way in ways)
            return max(each, key=lambda cost: cost.seconds + cost.host)
        operands = tuple(None if t == ABSENT else program.tensors[t] for t in op.operands)
        results = tuple(program.tensors[t] for t in op.results)
        config = op.attributes.get("config", self._config)
        launch = Launch(self._device, operands, results, op.attributes, config)
        if op.host_reason or not launch.runs_on_cores:
            return host.cost(op)
        key = op.name, operands, results, str(op.attributes)
        if key not in self._known:
            self._known[key] = self._rule(op)(launch)
        return self._known[key]

    def _rule(self, op: Op) -> Rule:
        if op.name == "ttmetal.dispatch":
            return partial(movement.copy, doubt=GUESS)
        if kind_of(op) in links.RULES:
            return lambda launch: links.RULES[kind_of(op)](launch, self._mesh)
        return _RULES.get(kind_of(op), elementwise.pointwise)
