"""Each op's cost, by its rule. Loops count by their trips, and a choice by its longest branch."""

from collections.abc import Hashable
from functools import partial

from tcomp.binary.model import ABSENT, Op, Package, Program
from tcomp.runtime.devices.tenstorrent.kernel_memory import is_dump
from tcomp.runtime.estimate import elementwise, links, movement, products
from tcomp.runtime.estimate.cost import FREE, GUESS, Cost, total
from tcomp.runtime.estimate.traffic import Rule
from tcomp.runtime.flops import loops
from tcomp.runtime.flops.products import multiply_adds
from tcomp.targets import rates
from tcomp.targets.description import recorded
from tcomp.targets.ttnn.l1 import Launch

_RULES: dict[str, Rule] = {**elementwise.RULES, **movement.RULES, **products.RULES}
"""Any other op streams its tiles through the vector unit."""
_BOOKKEEPING = ("deallocate", "alloc", "arg_alloc", "dealloc", "empty", "get_device")


def kind_of(op: Op) -> str:
    return op.name.partition(".")[2]


def costs(package: Package, program: Program) -> list[Cost]:
    """One for each of `program.ops`. The package is for a Tenstorrent target."""
    return _Estimator(package, is_dump(program)).costs(program)


def runs(op: Op, program: Program) -> list[list[tuple[Program, int]]]:
    """The ways in which an op may steer: for each, the programs that it calls, and how often."""
    if op.name == "host.while":
        trips = loops.trips(op, program)
        return [[(op.attributes["condition"], trips + 1), (op.attributes["body"], trips)]]
    return [[(branch, 1)] for branch in op.programs] if op.name == "host.case" else []


def transferred(op: Op, program: Program) -> int:
    """The bytes that an op moves between the host and one chip."""
    tensors = [program.tensors[t] for t in (*op.operands, *op.results) if t != ABSENT]
    on_host = [spec.nbytes for spec, placement in tensors if not placement.on_device]
    return max(on_host) if 0 < len(on_host) < len(tensors) and not _reads_weights(op) else 0


def _reads_weights(op: Op) -> bool:
    """A convolution takes them from the host once, and keeps them."""
    return kind_of(op).startswith("conv") and not op.host_reason


class _Estimator:
    def __init__(self, package: Package, as_written: bool) -> None:
        self._device, self._mesh = recorded(package.target, package.device), package.mesh
        self._config: dict[str, object] | None = {} if as_written else None
        self._known: dict[Hashable, Cost] = {}

    def costs(self, program: Program) -> list[Cost]:
        found = [self._of(op, program) for op in program.ops]
        busy = [index for index, cost in enumerate(found) if cost.seconds]
        for index in busy[1:]:
            found[index] = _after_a_gap(found[index])
        return found

    def _of(self, op: Op, program: Program) -> Cost:
        if kind_of(op) in _BOOKKEEPING:
            return FREE
        if ways := runs(op, program):
            each = (total(total(self.costs(p)).times(count) for p, count in way) for way in ways)
            return max(each, key=lambda cost: cost.seconds + cost.host)
        operands = tuple(None if t == ABSENT else program.tensors[t] for t in op.operands)
        results = tuple(program.tensors[t] for t in op.results)
        config = op.attributes.get("config", self._config)
        launch = Launch(self._device, operands, results, op.attributes, config)
        if size := transferred(op, program):
            return Cost(bound="host", host=rates.HOST_CALL + size / rates.PCIE_BYTES)
        if op.host_reason or not any(placement.on_device for _, placement in results):
            return _on_host(launch, multiply_adds(op, program))
        if not any(operands):  # The library makes a tensor on the host, and sends it.
            size = sum(spec.nbytes for spec, _ in results)
            return Cost(bound="host", host=rates.HOST_CALL + size / rates.PCIE_BYTES)
        if not launch.runs_on_cores:
            return FREE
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


def _on_host(op: Launch, multiply_adds: int) -> Cost:
    size = sum(spec.nbytes for spec, _ in op.tensors())
    work = max(size / rates.HOST_BYTES, multiply_adds / rates.HOST_MULTIPLY_ADDS)
    return Cost(bound="host", host=rates.HOST_CALL + work)


def _after_a_gap(cost: Cost) -> Cost:
    later = {
        name: getattr(cost, name) + rates.GAP for name in ("overhead", "seconds", "low", "high")
    }
    return cost._replace(**later)
